//! The lock that a landing holds on a checkout's index, and the rollback of that checkout.
//!
//! The lock is git's own `index.lock`. It names the landing, so that a later lead can tell it from
//! the user's, and knows what to undo.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufReader, ErrorKind, Read, Write};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::checkouts::Checkout;
use crate::command::{Git, nul_separated, nul_terminated, output_text};
use crate::files::{self, io_error};
use crate::{ChangeKind, Error, Oid, Repo, Result};

/// The copy of the index that a landing works on, in the checkout's git directory.
pub(crate) const DRAFT_INDEX: &str = "pleach-index";

const NOTE_PREFIX: &str = "pleach is landing:";

/// Shell prompts and editors take the lock for a moment, to run `git status`.
const PATIENCE: Duration = Duration::from_secs(4);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// One move of a branch.
#[derive(Clone)]
pub(crate) struct Move {
    pub branch: String,
    pub from: Oid,
    pub to: Oid,
}

pub(crate) struct IndexLock {
    pub dir: PathBuf,
    pub git_dir: PathBuf,
    pub step: Move,
    /// Another git held the lock at first.
    pub had_to_wait: bool,
}

impl IndexLock {
    /// Takes the lock, and copies the index.
    pub fn take(checkout: &Checkout, step: &Move) -> Result<IndexLock> {
        let mut lock = IndexLock::new(checkout, step.clone());
        let path = lock.path();
        // The note is written first and then linked, so that the lock never exists without it.
        let mut note = tempfile::NamedTempFile::new_in(&lock.git_dir).map_err(io_error(&path))?;
        note.write_all(lock.note().as_bytes()).map_err(io_error(&path))?;
        note.as_file().sync_data().map_err(io_error(&path))?;
        let deadline = Instant::now() + PATIENCE;
        while let Err(failure) = note.persist_noclobber(&path) {
            if failure.error.kind() != ErrorKind::AlreadyExists {
                return Err(io_error(path)(failure.error));
            }
            if Instant::now() >= deadline {
                return Err(Error::Locked(path));
            }
            note = failure.file;
            lock.had_to_wait = true;
            std::thread::sleep(RETRY_INTERVAL);
        }
        let index = lock.git_dir.join("index");
        if let Err(error) = files::copy_with_time(&index, &lock.draft())
            && error.kind() != ErrorKind::NotFound
        {
            lock.release()?;
            return Err(io_error(index)(error));
        }
        Ok(lock)
    }

    /// The lock of a landing that was cut off, if this checkout has one.
    pub fn left_in(checkout: &Checkout) -> Option<IndexLock> {
        let note = files::read_if_present(&checkout.git_dir().join("index.lock"))?;
        let note = output_text(note.strip_prefix(NOTE_PREFIX.as_bytes())?);
        let [branch, from, to] = note.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let step = Move {
            branch: branch.to_owned(),
            from: from.to_owned().try_into().ok()?,
            to: to.to_owned().try_into().ok()?,
        };
        Some(IndexLock::new(checkout, step))
    }

    /// Does what the landing has left undone: installs the new index, or restores the old files.
    pub fn conclude(&self, repo: &Repo, has_landed: bool) -> Result<()> {
        if !files::has_content(&self.path(), self.note().as_bytes()) {
            return Ok(());
        }
        if !has_landed {
            restore_files(repo, &self.dir, &self.step, modified_at(&self.path())?)?;
        } else if self.draft().exists() {
            fs::rename(self.draft(), self.git_dir.join("index")).map_err(io_error(self.draft()))?;
        }
        self.release()
    }

    pub fn release(&self) -> Result<()> {
        files::remove(&self.draft().with_extension("lock"))?;
        files::remove(&self.draft())?;
        files::remove(&self.path())
    }

    fn new(checkout: &Checkout, step: Move) -> IndexLock {
        IndexLock {
            dir: checkout.dir.clone(),
            git_dir: checkout.git_dir(),
            step,
            had_to_wait: false,
        }
    }

    fn note(&self) -> String {
        let Move { branch, from, to } = &self.step;
        format!("{NOTE_PREFIX} {branch} {from} {to}\n")
    }

    fn path(&self) -> PathBuf {
        self.git_dir.join("index.lock")
    }

    fn draft(&self) -> PathBuf {
        self.git_dir.join(DRAFT_INDEX)
    }
}

/// Puts the files of a landing that `began` and did not finish back as the index has them.
///
/// The user may have saved a file since. So one is touched only if it is missing, or holds what the
/// landing writes or the start of that.
pub(crate) fn restore_files(
    repo: &Repo,
    checkout: &Path,
    step: &Move,
    began: SystemTime,
) -> Result<()> {
    let unlike_landing = files_unlike(checkout, &step.to)?;
    // The tag `H` marks the files that a sparse checkout has too.
    let index = Git::in_dir(checkout).args(["ls-files", "-t", "-z"]).bytes()?;
    let tracked: HashSet<&[u8]> =
        nul_separated(&index).filter_map(|entry| entry.strip_prefix(b"H ")).collect();

    let mut to_check_out = Vec::new();
    for (path, kind) in repo.changed_paths(&step.from, &step.to)? {
        let file = checkout.join(&path);
        let written = file.symlink_metadata().ok().filter(|metadata| !metadata.is_dir());
        if let Some(metadata) = &written {
            let is_untouched = metadata.modified().is_ok_and(|modified| modified < began);
            if is_untouched || kind == ChangeKind::Deleted {
                continue;
            }
            if unlike_landing.contains(&path) && !is_half_written(checkout, &step.to, &path)? {
                continue;
            }
        }
        if tracked.contains(path.as_os_str().as_bytes()) {
            to_check_out.push(path.as_os_str().as_bytes().to_vec());
        } else if kind == ChangeKind::Added {
            if written.is_some() {
                files::remove(&file)?;
            }
            remove_empty_folders_above(checkout, &path);
        }
    }
    let check_out = Git::in_dir(checkout).args(["checkout-index", "--force", "-z", "--stdin"]);
    check_out.input(nul_terminated(&to_check_out)).run()
}

/// The files of `commit` whose content in the checkout is something else.
fn files_unlike(checkout: &Path, commit: &Oid) -> Result<HashSet<PathBuf>> {
    let scratch = tempfile::tempdir().map_err(io_error(std::env::temp_dir()))?;
    let git = || Git::in_dir(checkout).env("GIT_INDEX_FILE", scratch.path().join("index"));
    git().setting("core.splitIndex=false").args(["read-tree", commit.as_str()]).run()?;
    let listing = git().args(["ls-files", "-z", "--modified"]).bytes()?;
    Ok(nul_separated(&listing).map(|path| OsStr::from_bytes(path).into()).collect())
}

/// Whether a file holds only the start of what a checkout of `commit` would write there.
fn is_half_written(checkout: &Path, commit: &Oid, path: &Path) -> Result<bool> {
    let file = checkout.join(path);
    if !files::is_regular_file(&file) {
        return Ok(false);
    }
    let mut written = BufReader::new(File::open(&file).map_err(io_error(&file))?).bytes();
    let mut object = OsString::from(format!("{commit}:"));
    object.push(path);
    let mut is_cut_short = false;
    Git::in_dir(checkout).args(["cat-file", "--filters"]).arg(object).stream_lines(|line| {
        for expected in line {
            let byte = written.next();
            is_cut_short = byte.is_none();
            if !matches!(byte, Some(Ok(byte)) if byte == *expected) {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    })?;
    Ok(is_cut_short)
}

fn remove_empty_folders_above(checkout: &Path, path: &Path) {
    for folder in path.ancestors().skip(1) {
        if folder.as_os_str().is_empty() || fs::remove_dir(checkout.join(folder)).is_err() {
            return;
        }
    }
}

pub(crate) fn modified_at(path: &Path) -> Result<SystemTime> {
    File::open(path).and_then(|file| file.metadata()?.modified()).map_err(io_error(path))
}
