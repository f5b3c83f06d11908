//! Moves the target branch and every checkout of it, as one transaction.
//!
//! 1. Lock the index of each checkout, which keeps the user's git from committing or switching there.
//! 2. Update the files, through a copy of the index.
//! 3. Move the branch by compare-and-swap. This is the moment at which the landing has happened.
//! 4. Put the new index in place, and unlock it.
//!
//! A failure before the branch moves is rolled back. After a power cut, the next lead does that.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::checkouts::Checkout;
use crate::command::Git;
use crate::files::io_error;
use crate::index_lock::{DRAFT_INDEX, IndexLock, Move};
use crate::operations::find_operation;
use crate::repo::{branch_ref, uncommitted_files};
use crate::{Error, Oid, Operation, Repo, Result};

/// This file is locked for as long as any process of a landing is running.
pub(crate) const LANDING_LOCK: &str = "pleach/landing.lock";

/// Steps 2 to 4. They are a script of their own, so that they finish even if the lead is killed.
/// The arguments are the folder and the git directory of each checkout.
const SCRIPT: &str = r#"
in_each_checkout() {
    step=$1
    shift
    while [ $# -gt 0 ]; do
        cd "$1" || return
        export GIT_DIR="$2" GIT_WORK_TREE="$1" GIT_INDEX_FILE="$2/$DRAFT"
        $step || return
        shift 2
    done
}
check() {
    if [ "$(git symbolic-ref -q HEAD)" != "$REF" ]; then
        echo "it changed branch during the landing" >&2
        return 1
    fi
    git update-index -q --refresh && git read-tree --dry-run -m -u "$FROM" "$TO"
}
update_files() { git read-tree -m -u "$FROM" "$TO"; }
install_index() { mv -f "$GIT_INDEX_FILE" "$GIT_DIR/index"; }
unlock() { rm -f "$GIT_INDEX_FILE" "$GIT_DIR/index.lock"; }

if ! in_each_checkout check "$@"; then
    in_each_checkout unlock "$@"
    exit 1
fi
in_each_checkout update_files "$@"
git -c core.filesRefLockTimeout=4000 -c reftable.lockTimeout=4000 \
    update-ref -m "pleach: land" "$REF" "$TO" "$FROM"
in_each_checkout install_index "$@"
in_each_checkout unlock "$@"
"#;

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
    /// A lock stayed taken, or git failed. All is as it was, and another try may succeed.
    Busy {
        checkout: PathBuf,
        why: String,
    },
    /// The user is in the middle of an operation on the branch.
    Postponed(Operation),
}

impl Repo {
    /// Moves `branch` from `from` to its descendant `to`, or changes nothing.
    pub fn land(&self, branch: &str, from: &Oid, to: &Oid) -> Result<Landing> {
        let landing_lock = self.take_landing_lock()?;
        let step = Move { branch: branch.to_owned(), from: from.clone(), to: to.clone() };
        if let Some(outcome) = self.outcome_if_moved(&step)? {
            return Ok(outcome);
        }
        let mut locks = Vec::new();
        let refusal = self.lock_checkouts(&step, &mut locks);
        if !matches!(refusal, Ok(None)) {
            for lock in &locks {
                lock.release()?;
            }
        }
        if let Some(refusal) = refusal? {
            return Ok(refusal);
        }

        let attempt = self.run_script(&step, &locks, &landing_lock);
        // The branch's position decides the outcome, whatever the script's exit status was.
        let outcome = self.outcome_if_moved(&step);
        let has_landed = matches!(outcome, Ok(Some(Landing::Landed)));
        for lock in &locks {
            lock.conclude(self, has_landed)?;
        }
        if has_landed {
            self.follow_switches(&step, &locks);
        }
        if let Some(outcome) = outcome? {
            return Ok(outcome);
        }
        let checkout = locks.first().map_or(self.common_dir(), |lock| &lock.dir).to_owned();
        let why = attempt.err().map_or_else(|| "the branch did not move".to_owned(), cause_of);
        Ok(Landing::Busy { checkout, why })
    }

    /// Waits until no landing is running, and completes or rolls back one that was cut off.
    pub fn wait_for_landing(&self) -> Result<()> {
        let _landing_lock = self.take_landing_lock()?;
        for checkout in self.checkouts()? {
            if let Some(lock) = IndexLock::left_in(&checkout) {
                let tip = self.branch_tip(&lock.step.branch)?;
                lock.conclude(self, tip.as_ref() == Some(&lock.step.to))?;
            }
        }
        Ok(())
    }

    /// Locks each checkout of the branch. Returns the outcome if the landing can't go ahead.
    fn lock_checkouts(&self, step: &Move, locks: &mut Vec<IndexLock>) -> Result<Option<Landing>> {
        let name = branch_ref(&step.branch);
        let checkouts = self.checkouts()?;
        let operation = || find_operation(&checkouts, &name).map(Landing::Postponed);
        if let Some(postponed) = operation() {
            return Ok(Some(postponed));
        }
        let on_branch = checkouts.iter().filter(|checkout| checkout.has_files_of(&name));
        let dirs: Vec<&Path> = on_branch.clone().map(|checkout| checkout.dir.as_path()).collect();
        // This comes before the locks, so that a lead that is killed here leaves none.
        if let Some(in_the_way) = self.find_files_in_the_way(&dirs, step)? {
            return Ok(Some(in_the_way));
        }
        for checkout in on_branch {
            match IndexLock::take(checkout, step) {
                Ok(lock) => locks.push(lock),
                Err(error) => {
                    let busy =
                        Landing::Busy { checkout: checkout.dir.clone(), why: cause_of(error) };
                    return Ok(Some(operation().unwrap_or(busy)));
                }
            }
        }
        // The user may have committed, or saved a file, while this waited for a lock.
        if let Some(outcome) = self.outcome_if_moved(step)? {
            return Ok(Some(outcome));
        }
        if locks.iter().any(|lock| lock.had_to_wait) {
            return self.find_files_in_the_way(&dirs, step);
        }
        Ok(None)
    }

    fn run_script(&self, step: &Move, locks: &[IndexLock], landing_lock: &File) -> Result<()> {
        // The script inherits the lock, so it stays held even if this process is killed.
        let landing_lock = landing_lock.try_clone().map_err(io_error(LANDING_LOCK))?;
        let mut script = Git::script(self.common_dir(), SCRIPT)
            .stdin_from(landing_lock)
            .env("GIT_DIR", self.common_dir())
            .env("DRAFT", DRAFT_INDEX)
            .env("REF", branch_ref(&step.branch))
            .env("FROM", step.from.as_str())
            .env("TO", step.to.as_str());
        for lock in locks {
            script = script.arg(&lock.dir).arg(&lock.git_dir);
        }
        script.run()
    }

    /// Puts right a checkout that joined or left the branch while it moved. No lock prevents that:
    /// the first was not locked, and `git switch -c` needs no lock on the index.
    fn follow_switches(&self, step: &Move, locks: &[IndexLock]) {
        let follow = |checkout: &Checkout| -> Result<()> {
            let was_updated = locks.iter().any(|lock| lock.dir == checkout.dir);
            let (old, new) = match (was_updated, checkout.has_files_of(&branch_ref(&step.branch))) {
                (false, true) => (&step.from, &step.to),
                (true, false) if checkout.head.as_ref() == Some(&step.from) => {
                    (&step.to, &step.from)
                }
                _ => return Ok(()),
            };
            Git::in_dir(&checkout.dir).args(["update-index", "-q", "--refresh"]).run()?;
            Git::in_dir(&checkout.dir)
                .args(["read-tree", "-m", "-u", old.as_str(), new.as_str()])
                .run()
        };
        if let Err(error) = self.checkouts().and_then(|all| all.iter().try_for_each(follow)) {
            tracing::warn!(%error, "could not update a checkout that changed branch during a landing");
        }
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
    fn outcome_if_moved(&self, step: &Move) -> Result<Option<Landing>> {
        let Some(tip) = self.branch_tip(&step.branch)? else {
            let stderr = format!("the branch {} is gone", step.branch);
            return Err(Error::Failed { command: "rev-parse".into(), stderr });
        };
        if tip == step.from {
            Ok(None)
        } else if self.contains(&tip, &step.to)? {
            Ok(Some(Landing::Landed))
        } else {
            Ok(Some(Landing::Moved(tip)))
        }
    }

    /// Looks for files of the landing that would overwrite something uncommitted, ignored or not.
    fn find_files_in_the_way(&self, checkouts: &[&Path], step: &Move) -> Result<Option<Landing>> {
        for &checkout in checkouts {
            let uncommitted = uncommitted_files(checkout, &["--ignored=matching"])?;
            let mut files = Vec::new();
            for change in self.changes(&step.from, &step.to)? {
                if uncommitted.iter().any(|path| would_overwrite(checkout, &change.path, path)) {
                    files.push(change.path);
                }
            }
            if !files.is_empty() {
                return Ok(Some(Landing::InTheWay { checkout: checkout.to_owned(), files }));
            }
        }
        Ok(None)
    }
}

/// The line in which git names the cause. Those after it give advice, or repeat it for other files.
fn cause_of(error: Error) -> String {
    match error {
        Error::Failed { stderr, .. } => stderr.lines().next().unwrap_or_default().to_owned(),
        other => other.to_string(),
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
