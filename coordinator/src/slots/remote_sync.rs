//! What is sent to a remote worker before each job, and the files that come back from it.
//!
//! The worker only names a tree. The lead checks that tree, makes the commit and chooses the branch.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pleach_git::{Oid, Repo};
use pleach_worker::files_under;
use pleach_worker::protocol::{INCLUDED_FOLDER, Job, JobKind, Outcome, ToWorker, transfer_path};
use tokio::task::block_in_place;

use super::stream::WorkerStream;

/// Remember only the newest commits that the worker has: git infers their ancestors.
const MAX_KNOWN_IDS: usize = 6;

const MAX_PACK_BYTES: u64 = 2 << 30;

/// What one remote worker has been sent, and what it is sending back.
pub(super) struct RemoteSync {
    /// Tags, which go with the first pack.
    unsent_tags: Vec<Oid>,
    /// The newest commits and trees that the worker has.
    known_ids: VecDeque<Oid>,
    /// The files from outside git that the worker has, by the name under which each was sent.
    sent_files: BTreeMap<PathBuf, LocalFile>,
    /// `None` unless the running job may change files.
    upload: Option<Upload>,
}

/// A file on this machine, with enough of its metadata to tell when it has changed.
#[derive(PartialEq)]
struct LocalFile {
    path: PathBuf,
    is_program: bool,
    size: u64,
    modified: Option<SystemTime>,
}

/// The files that are coming back from the running job.
struct Upload {
    /// The commit that the job started from.
    start: Oid,
    branch: Option<String>,
    /// The commit of the latest checkpoint.
    saved: Option<Oid>,
    /// The parts of the next checkpoint's pack that have arrived.
    pack: Option<File>,
}

impl RemoteSync {
    pub fn new(tags: Vec<Oid>) -> RemoteSync {
        RemoteSync {
            unsent_tags: tags,
            known_ids: VecDeque::new(),
            sent_files: BTreeMap::new(),
            upload: None,
        }
    }

    /// Sends the commits and files that the worker lacks for this job.
    pub async fn send_inputs(
        &mut self,
        job: &mut Job,
        repo: &Repo,
        stream: &WorkerStream,
    ) -> io::Result<()> {
        self.send_commits(job, repo, stream).await?;
        self.send_files(job, repo, stream).await?;
        let upload_to =
            |branch| Upload { start: job.commit.clone(), branch, saved: None, pack: None };
        self.upload = match &job.kind {
            JobKind::Agent(agent) => Some(upload_to(agent.branch.clone())),
            JobKind::Hooks(hooks) => {
                Some(upload_to(Some(hooks.branch.clone()).filter(|name| !name.is_empty())))
            }
            JobKind::Edit(_) => Some(upload_to(None)),
            JobKind::Check(_) => None,
        };
        Ok(())
    }

    pub fn receive_pack_part(&mut self, part: &[u8]) -> io::Result<()> {
        let upload = self.upload()?;
        let pack = match &mut upload.pack {
            Some(pack) => pack,
            None => upload.pack.insert(tempfile::tempfile()?),
        };
        if pack.metadata()?.len() + part.len() as u64 > MAX_PACK_BYTES {
            let gibibytes = MAX_PACK_BYTES >> 30;
            return Err(io::Error::other(format!("it sent over {gibibytes} GiB of files at once")));
        }
        pack.write_all(part)
    }

    /// Checks the tree that the received pack holds, and commits it on the job's branch.
    pub fn save_tree(&mut self, tree: Oid, repo: &Repo) -> io::Result<()> {
        let Upload { start, branch, saved, pack } = self.upload()?;
        let Some(pack) = pack.take() else {
            return Err(io::Error::other("it named files that it had not sent"));
        };
        let commit = block_in_place(|| {
            repo.admit_tree(&tree, start, &pack)?;
            repo.save_work(&tree, start, branch.as_deref(), saved.as_ref())
        });
        match commit {
            Ok(commit) => *saved = Some(commit),
            Err(error) => return Err(io::Error::other(format!("its files were refused: {error}"))),
        }
        Ok(())
    }

    /// Returns the outcome with the lead's own commit in place of the one that the worker names.
    pub fn finish_job(&mut self, mut outcome: Outcome, repo: &Repo) -> io::Result<Outcome> {
        if let Outcome::Worked { commit, .. }
        | Outcome::Hooked { commit, .. }
        | Outcome::Edited { commit, .. } = &mut outcome
        {
            let Upload { start, saved, .. } = self.upload()?;
            *commit = saved.as_ref().unwrap_or(start).clone();
            self.remember(repo.tree_of(commit).map_err(io::Error::other)?);
        }
        self.upload = None;
        Ok(outcome)
    }

    async fn send_commits(
        &mut self,
        job: &Job,
        repo: &Repo,
        stream: &WorkerStream,
    ) -> io::Result<()> {
        let mut missing = vec![job.base().clone(), job.commit.clone()];
        missing.dedup();
        missing.retain(|id| !self.known_ids.contains(id));
        if missing.is_empty() {
            return Ok(());
        }
        let mut wanted = std::mem::take(&mut self.unsent_tags);
        wanted.extend_from_slice(&missing);
        let pack = tempfile::tempfile()?;
        block_in_place(|| repo.write_pack(&wanted, self.known_ids.make_contiguous(), &pack))
            .map_err(io::Error::other)?;
        stream.send_in_parts(&ToWorker::Pack, pack).await?;
        for id in missing {
            self.remember(id);
        }
        Ok(())
    }

    /// Files that this job does not need stay on the worker, since the next job may need them again.
    async fn send_files(
        &mut self,
        job: &mut Job,
        repo: &Repo,
        stream: &WorkerStream,
    ) -> io::Result<()> {
        let needed = block_in_place(|| files_outside_git(job, repo))?;
        if block_in_place(|| self.has_stale_files(&needed)) {
            stream.send(&ToWorker::NewFiles, &[]).await?;
            self.sent_files.clear();
        }
        for (name, file) in needed {
            if self.sent_files.contains_key(&name) {
                continue;
            }
            let message = ToWorker::File { path: name.clone(), is_program: file.is_program };
            stream.send_in_parts(&message, File::open(&file.path)?).await?;
            self.sent_files.insert(name, file);
        }
        Ok(())
    }

    /// Whether a file that was sent has changed, or is no longer listed in `.worktreeinclude`.
    fn has_stale_files(&self, needed: &BTreeMap<PathBuf, LocalFile>) -> bool {
        self.sent_files.iter().any(|(name, file)| {
            let has_changed = LocalFile::at(&file.path).as_ref() != Some(file);
            has_changed || (name.starts_with(INCLUDED_FOLDER) && !needed.contains_key(name))
        })
    }

    fn upload(&mut self) -> io::Result<&mut Upload> {
        self.upload
            .as_mut()
            .ok_or_else(|| io::Error::other("it sent files, though its job was only to test"))
    }

    fn remember(&mut self, id: Oid) {
        self.known_ids.push_front(id);
        self.known_ids.truncate(MAX_KNOWN_IDS);
    }
}

impl LocalFile {
    /// `None` if there is no regular file at this path.
    fn at(path: &Path) -> Option<LocalFile> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(LocalFile {
            path: path.to_owned(),
            is_program: metadata.permissions().mode() & 0o111 != 0,
            size: metadata.len(),
            modified: metadata.modified().ok(),
        })
    }
}

/// The files outside git that a job needs, by the name under which each is sent.
fn files_outside_git(job: &mut Job, repo: &Repo) -> io::Result<BTreeMap<PathBuf, LocalFile>> {
    let mut files = BTreeMap::new();
    let mut add = |name: PathBuf, path: &Path| {
        if let Some(file) = LocalFile::at(path) {
            files.insert(name, file);
        }
    };
    if let Some(checkout) = repo.checkout() {
        for path in repo.included_files().map_err(io::Error::other)? {
            add(Path::new(INCLUDED_FOLDER).join(&path), &checkout.join(path));
        }
    }
    for path in job.outside_paths() {
        if path.is_dir() {
            for file in files_under(path) {
                let file = path.join(file);
                add(transfer_path(&file), &file);
            }
        } else {
            add(transfer_path(path), path);
        }
    }
    Ok(files)
}
