//! A slot that shares no disk with its lead. It works from a mirror, in a temporary folder.

mod courier;
mod keeper;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub(crate) use courier::Courier;
pub(crate) use keeper::wait_for_dismissal;
pub use keeper::{KEEPER_SOCKET, keep};
use pleach_git::Repo;
use pleach_locks::FileLock;

use crate::protocol::{INCLUDED, Job, RemoteSpec, SlotSpec, ToWorker, sent_as};
use crate::slot::{SlotError, at};
use crate::{retire, runner, sandbox};

/// The folder of a remote slot. Dropping it removes the folder.
pub(crate) struct Outpost {
    pub spec: SlotSpec,
    pub repo: Repo,
    dir: PathBuf,
    _lock: FileLock,
}

impl Outpost {
    pub fn open(remote: RemoteSpec) -> Result<Outpost, String> {
        let RemoteSpec { slot: mut spec, seed, confinements } = remote;
        spec.policy.confinement = sandbox::first_that_works(&confinements, sandbox::probe)
            .map_err(|faults| {
                format!("no sandbox works there ({faults}); to do without one, add --sandbox off")
            })?;
        let (dir, _lock) =
            new_folder().map_err(|error| format!("it has no temporary folder: {error}"))?;
        let repo =
            Repo::create_mirror(&dir.join("mirror"), &seed).map_err(|error| error.to_string())?;
        let outpost = Outpost { spec: settle(spec, &dir), repo, dir, _lock };
        outpost.repo.require_supported_git().map_err(|error| error.to_string())?;
        Ok(outpost)
    }

    /// Stores what the lead sends ahead of a job.
    pub fn take_in(&self, message: &ToWorker, payload: &[u8]) -> io::Result<()> {
        let (path, mode) = match message {
            ToWorker::Pack => (self.pack(), 0o600),
            ToWorker::File { path, is_program } => {
                (sent(&self.dir).join(path), if *is_program { 0o755 } else { 0o644 })
            }
            _ => {
                return fs::create_dir_all(sent(&self.dir))
                    .and_then(|()| fs::remove_dir_all(sent(&self.dir)));
            }
        };
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::options().create(true).append(true).mode(mode).open(path)?.write_all(payload)
    }

    /// Stores the job's commits, and points it at the files that came with it.
    pub fn adopt(&self, job: &mut Job) -> Result<(), SlotError> {
        if let Ok(pack) = File::open(self.pack()) {
            fs::remove_file(self.pack()).map_err(at(&self.dir))?;
            self.repo.store_pack(&pack)?;
        }
        for path in job.outside_paths() {
            *path = sent(&self.dir).join(sent_as(path));
        }
        Ok(())
    }

    fn pack(&self) -> PathBuf {
        self.dir.join("incoming.pack")
    }
}

impl Drop for Outpost {
    fn drop(&mut self) {
        remove(&self.dir);
    }
}

/// Moves a slot's folders to this machine.
fn settle(mut spec: SlotSpec, dir: &Path) -> SlotSpec {
    let copies: Vec<_> =
        spec.policy.readable.iter().map(|path| sent(dir).join(sent_as(path))).collect();
    spec.policy.readable.extend(copies);
    // Other slots on this machine lie beside this one.
    spec.policy.hidden.extend(dir.parent().map(Path::to_owned));
    // A cluster may share the lead's disk after all, and the gates' logs are in there.
    spec.policy.hidden.push(spec.repository.clone());
    SlotSpec {
        repository: dir.join("mirror"),
        checkout: None,
        included: Some(sent(dir).join(INCLUDED)),
        dir: slot_dir(dir),
        ..spec
    }
}

fn sent(dir: &Path) -> PathBuf {
    dir.join("sent")
}

fn slot_dir(dir: &Path) -> PathBuf {
    dir.join("slot")
}

/// Makes the folder that holds this user's remote slots on this machine.
pub fn remote_slots_folder() -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let all = std::env::temp_dir().canonicalize()?.join(format!("pleach-{user}"));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&all)?;
    if !all.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user) {
        return Err(io::Error::other(format!("{} is someone else's", all.display())));
    }
    Ok(all)
}

/// A locked folder for one more.
fn new_folder() -> io::Result<(PathBuf, FileLock)> {
    let all = remote_slots_folder()?;
    let _turn = FileLock::wait(&all.join("turn"))?;
    // Whoever no longer holds a folder was killed.
    for stray in
        fs::read_dir(&all)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir())
    {
        if let Ok(Some(_lock)) = FileLock::try_take(&stray.join("owner")) {
            runner::end_strays(&slot_dir(&stray));
            remove(&stray);
        }
    }
    let dir = tempfile::Builder::new().prefix("").tempdir_in(&all)?.keep();
    FileLock::wait(&dir.join("owner")).map(|lock| (dir, lock))
}

fn remove(dir: &Path) {
    retire::make_writable(dir);
    _ = fs::remove_dir_all(dir);
}
