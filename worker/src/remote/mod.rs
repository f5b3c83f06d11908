//! A slot that shares no disk with its lead. It works from a mirror, in a temporary folder.

mod checkpoint;
mod supervisor;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub(crate) use checkpoint::Checkpointer;
use pleach_git::Repo;
use pleach_locks::FileLock;
pub(crate) use supervisor::wait_for_stop_request;
pub use supervisor::{SUPERVISOR_SOCKET_VARIABLE, supervise_pod};

use crate::protocol::{INCLUDED_FOLDER, Job, RemoteSpec, SlotSpec, transfer_path};
use crate::records::ignore_missing;
use crate::slot::{SlotError, io_error_at};
use crate::{runner, sandbox};

// The contents of a remote slot's temporary folder.
const MIRROR_DIR: &str = "mirror";
const SLOT_DIR: &str = "slot";
const RECEIVED_DIR: &str = "sent";
const PACK_FILE: &str = "incoming.pack";
const LOCK_FILE: &str = "owner";

/// The temporary folder of a remote slot. Dropping it removes the folder.
pub(crate) struct RemoteSlot {
    pub spec: SlotSpec,
    pub repo: Repo,
    dir: PathBuf,
    _lock: FileLock,
}

impl RemoteSlot {
    pub fn open(remote: RemoteSpec) -> Result<RemoteSlot, String> {
        let RemoteSpec { slot: mut spec, seed, confinements } = remote;
        spec.policy.confinement = sandbox::first_that_works(&confinements, sandbox::probe)
            .map_err(|reasons| {
                format!("no sandbox works there ({reasons}); to do without one, add --sandbox off")
            })?;
        let (dir, lock) = create_locked_folder()
            .map_err(|error| format!("it has no temporary folder: {error}"))?;
        let repo =
            Repo::create_mirror(&dir.join(MIRROR_DIR), &seed).map_err(|error| error.to_string())?;
        let slot = RemoteSlot { spec: relocate(spec, &dir), repo, dir, _lock: lock };
        slot.repo.require_supported_git().map_err(|error| error.to_string())?;
        Ok(slot)
    }

    /// Stores the next part of the pack that the next job needs.
    pub fn append_to_pack(&self, bytes: &[u8]) -> io::Result<()> {
        append(&self.dir.join(PACK_FILE), 0o600, bytes)
    }

    /// Stores the next part of a file from the lead's machine.
    pub fn append_to_file(&self, path: &Path, is_program: bool, bytes: &[u8]) -> io::Result<()> {
        let mode = if is_program { 0o755 } else { 0o644 };
        append(&self.dir.join(RECEIVED_DIR).join(path), mode, bytes)
    }

    /// Removes all the files that the lead has sent so far.
    pub fn clear_files(&self) -> io::Result<()> {
        ignore_missing(fs::remove_dir_all(self.dir.join(RECEIVED_DIR)))
    }

    /// Stores the job's commits, and points the job at the files that came with it.
    pub fn prepare_job(&self, job: &mut Job) -> Result<(), SlotError> {
        // There is no pack if the mirror already has the commits.
        let pack_path = self.dir.join(PACK_FILE);
        if let Ok(pack) = File::open(&pack_path) {
            fs::remove_file(&pack_path).map_err(io_error_at(&self.dir))?;
            self.repo.store_pack(&pack)?;
        }
        for path in job.outside_paths() {
            *path = local_copy(&self.dir, path);
        }
        Ok(())
    }
}

impl Drop for RemoteSlot {
    fn drop(&mut self) {
        remove_folder(&self.dir);
    }
}

/// Replaces the paths of the lead's machine with paths under `dir`.
fn relocate(mut spec: SlotSpec, dir: &Path) -> SlotSpec {
    let policy = &mut spec.policy;
    let copies: Vec<_> = policy.readable.iter().map(|path| local_copy(dir, path)).collect();
    policy.readable.extend(copies);
    // Hide the other remote slots on this machine, which are in the same parent folder.
    if let Some(parent) = dir.parent() {
        policy.hidden.push(parent.to_owned());
    }
    // Hide the lead's repository, which has the gates' logs, in case a cluster shares its disk.
    policy.hidden.push(spec.repository.clone());
    SlotSpec {
        repository: dir.join(MIRROR_DIR),
        checkout: None,
        included: Some(dir.join(RECEIVED_DIR).join(INCLUDED_FOLDER)),
        dir: dir.join(SLOT_DIR),
        ..spec
    }
}

/// Where this machine has its copy of a path on the lead's machine.
fn local_copy(dir: &Path, lead_path: &Path) -> PathBuf {
    dir.join(RECEIVED_DIR).join(transfer_path(lead_path))
}

fn append(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    File::options().create(true).append(true).mode(mode).open(path)?.write_all(bytes)
}

/// Makes the folder that holds this user's remote slots on this machine.
pub fn remote_slots_folder() -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let folder = std::env::temp_dir().canonicalize()?.join(format!("pleach-{user}"));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    if !folder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user) {
        return Err(io::Error::other(format!("{} is someone else's", folder.display())));
    }
    Ok(folder)
}

/// Makes and locks the folder for a new remote slot.
fn create_locked_folder() -> io::Result<(PathBuf, FileLock)> {
    let parent = remote_slots_folder()?;
    // Workers take turns, so that none removes a folder that another has made but not yet locked.
    let _turn = FileLock::wait(&parent.join("turn"))?;
    remove_abandoned_folders(&parent)?;
    let dir = tempfile::Builder::new().prefix("").tempdir_in(&parent)?.keep();
    let lock = FileLock::wait(&dir.join(LOCK_FILE))?;
    Ok((dir, lock))
}

/// Removes the folders that nobody has locked, whose workers were killed.
fn remove_abandoned_folders(parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(parent)?.flatten() {
        let dir = entry.path();
        if !dir.is_dir() {
            continue;
        }
        match FileLock::try_take(&dir.join(LOCK_FILE)) {
            Ok(Some(_lock)) => {
                runner::kill_orphans(&dir.join(SLOT_DIR));
                remove_folder(&dir);
            }
            Ok(None) => {}
            Err(error) => {
                tracing::debug!(path = %dir.display(), %error, "could not test a remote slot's lock");
            }
        }
    }
    Ok(())
}

fn remove_folder(dir: &Path) {
    if let Err(error) = pleach_git::remove_path(dir) {
        tracing::warn!(path = %dir.display(), %error, "could not remove a remote slot");
    }
}
