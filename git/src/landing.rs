//! Moves the target branch, and updates the user's checkout if it is on that branch.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::checkouts::git_dir_of;
use crate::command::Git;
use crate::files::{io_error, read_if_present};
use crate::repo::{branch_ref, uncommitted_files};
use crate::{Change, ChangeKind, Error, Oid, Repo, Result};

/// This file is locked during a fast-forward, and its modification time says when the last one began.
const LANDING_LOCK: &str = "pleach/landing.lock";
/// An `index.lock` written more than this long after a fast-forward began is another git command's.
const MAX_FAST_FORWARD_TIME: Duration = Duration::from_secs(20);
/// File systems round modification times, so a later file can seem this much older.
const FILE_TIME_TOLERANCE: Duration = Duration::from_secs(1);

/// The outcome of trying to move the target branch.
#[derive(Debug, PartialEq, Eq)]
pub enum Landing {
    Landed,
    /// Someone else moved the branch first, to this commit.
    Moved(Oid),
    /// The user's uncommitted files would be overwritten.
    InTheWay {
        checkout: PathBuf,
        files: Vec<String>,
    },
    /// The checkout is in the middle of something else, such as a rebase.
    Busy {
        checkout: PathBuf,
        why: String,
    },
}

impl Repo {
    /// Moves `branch` from `from` to its descendant `to`, or changes nothing.
    pub fn land(&self, branch: &str, from: &Oid, to: &Oid) -> Result<Landing> {
        if let Some(outcome) = self.outcome_if_moved(branch, from, to)? {
            return Ok(outcome);
        }
        let name = branch_ref(branch);
        let checkouts = self.checkouts()?;
        // A rebase ends by overwriting its branch, so whatever landed meanwhile would be lost.
        if let Some(checkout) = checkouts.iter().find(|checkout| checkout.is_rebasing(&name)) {
            let why = "it is being rebased".into();
            return Ok(Landing::Busy { checkout: checkout.dir.clone(), why });
        }
        let checkout = checkouts
            .into_iter()
            .find(|checkout| checkout.is_on(&name) && checkout.dir.is_dir())
            .map(|checkout| checkout.dir);

        let attempt = match &checkout {
            Some(dir) => fast_forward(dir, branch, to, self.take_landing_lock()?),
            None => self
                .git()
                .args(["update-ref", "-m", "pleach: land", &name, to.as_str(), from.as_str()])
                .run(),
        };
        // The branch's position decides the outcome, whatever git's exit status was.
        if let Some(outcome) = self.outcome_if_moved(branch, from, to)? {
            return Ok(outcome);
        }
        let Some(checkout) = checkout else {
            attempt?;
            let stderr = format!("the branch {branch} did not move");
            return Err(Error::Failed { command: "update-ref".into(), stderr });
        };
        self.find_obstacle(checkout, from, to, attempt)
    }

    /// Waits until no fast-forward is running. One can outlive a lead that was killed.
    pub fn wait_for_landing(&self) -> Result<()> {
        self.take_landing_lock()?;
        Ok(())
    }

    /// Restores the checkout after a fast-forward that a power cut stopped halfway.
    ///
    /// A file is touched only if it is missing, is empty, or holds exactly what the landing writes.
    pub fn undo_half_landing(&self, branch: &str, from: &Oid, to: &Oid) -> Result<()> {
        let Some(checkout) = self.checkout_of(branch)? else { return Ok(()) };
        let index_lock = git_dir_of(&checkout).join("index.lock");
        if !self.was_left_by_fast_forward(&index_lock) {
            return Ok(());
        }
        fs::remove_file(&index_lock).map_err(io_error(&index_lock))?;
        for change in self.changes(from, to)? {
            let landed_content = self.read_file(to, &change.path)?;
            let content = read_if_present(&checkout.join(&change.path)).unwrap_or_default();
            let is_users_content = !content.is_empty() && Some(content) != landed_content;
            if !is_users_content {
                undo_change(&checkout, &change)?;
            }
        }
        Ok(())
    }

    /// Whether an index lock exists, and dates from the last fast-forward. With no lock, git never
    /// began to change files. A lock from any other time belongs to someone else.
    fn was_left_by_fast_forward(&self, index_lock: &Path) -> bool {
        let Ok(began) = modified_at(&self.common_dir().join(LANDING_LOCK)) else { return false };
        let Ok(locked) = modified_at(index_lock) else { return false };
        locked + FILE_TIME_TOLERANCE >= began && locked <= began + MAX_FAST_FORWARD_TIME
    }

    /// Waits for the landing lock, which is held until every handle to the file is closed.
    fn take_landing_lock(&self) -> Result<File> {
        let path = self.common_dir().join(LANDING_LOCK);
        let file = File::options()
            .create(true)
            .truncate(false)
            .read(true)
            .write(true)
            .open(&path)
            .map_err(io_error(&path))?;
        file.lock().map_err(io_error(&path))?;
        Ok(file)
    }

    /// The outcome of the landing, if the branch no longer points at `from`.
    fn outcome_if_moved(&self, branch: &str, from: &Oid, to: &Oid) -> Result<Option<Landing>> {
        let Some(tip) = self.branch_tip(branch)? else {
            let stderr = format!("the branch {branch} is gone");
            return Err(Error::Failed { command: "rev-parse".into(), stderr });
        };
        if tip == *from {
            Ok(None)
        } else if self.contains(&tip, to)? {
            Ok(Some(Landing::Landed))
        } else {
            Ok(Some(Landing::Moved(tip)))
        }
    }

    /// Works out why `attempt` left the branch where it was.
    fn find_obstacle(
        &self,
        checkout: PathBuf,
        from: &Oid,
        to: &Oid,
        attempt: Result<()>,
    ) -> Result<Landing> {
        let uncommitted = uncommitted_files(&checkout, &["--ignored=matching"])?;
        let mut files = Vec::new();
        for change in self.changes(from, to)? {
            if uncommitted.iter().any(|path| would_overwrite(&checkout, &change.path, path)) {
                files.push(change.path);
            }
        }
        if !files.is_empty() {
            return Ok(Landing::InTheWay { checkout, files });
        }
        let why = match attempt {
            Ok(()) => "it changed branch during the landing".to_owned(),
            Err(Error::Failed { stderr, .. }) => {
                stderr.lines().next().unwrap_or_default().to_owned()
            }
            Err(error) => return Err(error),
        };
        Ok(Landing::Busy { checkout, why })
    }
}

/// Whether writing the file `landing` would overwrite the user's `uncommitted` file or folder.
fn would_overwrite(checkout: &Path, landing: &str, uncommitted: &str) -> bool {
    let landing = Path::new(landing);
    let uncommitted = Path::new(uncommitted.trim_end_matches('/'));
    // The user's path is the landing file itself, or lies in a folder that the file would replace.
    if uncommitted.starts_with(landing) {
        return true;
    }
    if !landing.starts_with(uncommitted) {
        return false;
    }
    // The landing file lies below the user's path. That is harmless if the path is a folder which
    // has no such file yet.
    !checkout.join(uncommitted).is_dir() || checkout.join(landing).symlink_metadata().is_ok()
}

/// Puts one file back as it was before a landing, which is how the index still has it.
fn undo_change(checkout: &Path, change: &Change) -> Result<()> {
    if change.kind != ChangeKind::Added {
        return Git::in_dir(checkout)
            .args(["checkout-index", "--force", "--index", "--", &change.path])
            .run();
    }
    let path = checkout.join(&change.path);
    if let Err(error) = fs::remove_file(&path)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(path = %path.display(), %error, "could not remove a half-landed file");
    }
    Ok(())
}

fn modified_at(path: &Path) -> io::Result<SystemTime> {
    path.metadata()?.modified()
}

fn fast_forward(checkout: &Path, branch: &str, to: &Oid, landing_lock: File) -> Result<()> {
    if let Err(error) = landing_lock.set_modified(SystemTime::now()) {
        tracing::warn!(%error, "could not record when a landing began");
    }
    Git::in_dir(checkout)
        // Git inherits the lock, so it stays held while git runs even if this process is killed.
        .stdin_from(landing_lock)
        .env("GIT_REFLOG_ACTION", "pleach")
        // Clear the branch's merge options: a `--squash` or `--no-ff` would land an untested commit.
        .env("PLEACH_NO_OPTIONS", "")
        .global_option(&format!("--config-env=branch.{branch}.mergeOptions=PLEACH_NO_OPTIONS"))
        .args(["merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore"])
        .args(["--no-verify-signatures", to.as_str()])
        .run()
}
