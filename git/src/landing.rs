//! Moving the target branch, and with it the checkout that the user may have of it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::command::{Git, fields};
use crate::repo::{full_name, uncommitted_files};
use crate::{ChangeKind, Error, Oid, Repo, Result, at};

const LANDING_LOCK: &str = "pleach/landing.lock";
const LONGEST_FAST_FORWARD: Duration = Duration::from_secs(20);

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
        if let Some(outcome) = self.moved_already(branch, from, to)? {
            return Ok(outcome);
        }
        let name = full_name(branch);
        let mut checkouts = Vec::new();
        for checkout in self.checkouts()? {
            if checkout.is_rebasing(&name) {
                return Ok(Landing::Busy {
                    checkout: checkout.dir,
                    why: "it is being rebased".into(),
                });
            }
            if checkout.branch.as_ref() == Some(&name) && checkout.dir.is_dir() {
                checkouts.push(checkout.dir);
            }
        }
        let moved = match checkouts.first() {
            Some(dir) => fast_forward(dir, branch, to, self.landing_lock()?),
            None => {
                let swap = ["update-ref", "-m", "pleach: land", &name, to.as_str(), from.as_str()];
                self.git().args(swap).run()
            }
        };
        match (self.moved_already(branch, from, to)?, moved, checkouts.into_iter().next()) {
            (Some(outcome), _, _) => Ok(outcome),
            (None, Err(error), None) => Err(error),
            (None, moved, checkout) => self.obstacle(checkout.unwrap_or_default(), from, to, moved),
        }
    }

    /// A fast-forward outlives a killed lead. This waits until it has ended.
    pub fn wait_for_landing(&self) -> Result<()> {
        self.landing_lock().map(drop)
    }

    /// Puts back the checkout of a fast-forward that a power cut stopped halfway.
    ///
    /// Only files that hold exactly what the landing writes, or that it left missing or empty, are touched.
    pub fn undo_half_landing(&self, branch: &str, from: &Oid, to: &Oid) -> Result<()> {
        let is_ours = |checkout: &Checkout| checkout.branch == Some(full_name(branch));
        let Some(Checkout { dir, .. }) = self.checkouts()?.into_iter().find(is_ours) else {
            return Ok(());
        };
        let changed_at = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let Some(began) = changed_at(&self.common_dir().join(LANDING_LOCK)) else { return Ok(()) };
        let index_lock = git_dir_of(&dir).join("index.lock");
        let margin = Duration::from_secs(1);
        // A lock from any other moment is somebody else's, and with none, git never began.
        if !changed_at(&index_lock)
            .is_some_and(|at| at + margin >= began && at <= began + LONGEST_FAST_FORWARD)
        {
            return Ok(());
        }
        fs::remove_file(&index_lock).map_err(at(&index_lock))?;
        for change in self.changes(from, to)? {
            let (file, landing) = (dir.join(&change.path), self.read_file(to, &change.path)?);
            if fs::read(&file).is_ok_and(|found| !found.is_empty() && Some(found) != landing) {
                continue;
            }
            match change.kind {
                ChangeKind::Added => _ = fs::remove_file(&file),
                _ => Git::within(&dir)
                    .args(["checkout-index", "--force", "--index", "--", &change.path])
                    .run()?,
            }
        }
        Ok(())
    }

    pub fn is_checked_out(&self, branch: &str) -> Result<bool> {
        Ok(self.branches_in_use()?.contains(&full_name(branch)))
    }

    /// The full names of the branches that worktrees have checked out.
    pub(crate) fn branches_in_use(&self) -> Result<Vec<String>> {
        Ok(self.checkouts()?.into_iter().filter_map(|checkout| checkout.branch).collect())
    }

    /// Git inherits this lock, so it is held for as long as git runs.
    fn landing_lock(&self) -> Result<File> {
        let path = self.common_dir().join(LANDING_LOCK);
        let file = File::options()
            .create(true)
            .truncate(false)
            .read(true)
            .write(true)
            .open(&path)
            .map_err(at(&path))?;
        file.lock().map_err(at(&path))?;
        Ok(file)
    }

    /// The outcome, if the branch no longer stands at `from`.
    fn moved_already(&self, branch: &str, from: &Oid, to: &Oid) -> Result<Option<Landing>> {
        let tip = self.branch_tip(branch)?.ok_or_else(|| Error::Failed {
            command: "rev-parse".into(),
            stderr: format!("the branch {branch} is gone"),
        })?;
        Ok(match tip {
            tip if tip == *from => None,
            tip if self.contains(&tip, to)? => Some(Landing::Landed),
            tip => Some(Landing::Moved(tip)),
        })
    }

    fn obstacle(
        &self,
        checkout: PathBuf,
        from: &Oid,
        to: &Oid,
        attempt: Result<()>,
    ) -> Result<Landing> {
        let mut theirs = uncommitted_files(&checkout, &["--ignored=matching"])?;
        theirs.iter_mut().for_each(|path| path.truncate(path.trim_end_matches('/').len()));
        let collides = |ours: &String| {
            theirs.iter().any(|theirs| {
                let inside_theirs = Path::new(ours).starts_with(theirs)
                    && (ours == theirs
                        || !checkout.join(theirs).is_dir()
                        || checkout.join(ours).symlink_metadata().is_ok());
                inside_theirs || Path::new(theirs).starts_with(ours)
            })
        };
        let changed = self.changes(from, to)?.into_iter().map(|change| change.path);
        let files: Vec<_> = changed.filter(collides).collect();
        Ok(match attempt {
            _ if !files.is_empty() => Landing::InTheWay { checkout, files },
            Err(Error::Failed { stderr, .. }) => Landing::Busy {
                checkout,
                why: stderr.lines().next().unwrap_or_default().to_owned(),
            },
            Err(other) => return Err(other),
            Ok(()) => {
                Landing::Busy { checkout, why: "it changed branch during the landing".into() }
            }
        })
    }

    fn checkouts(&self) -> Result<Vec<Checkout>> {
        let list = self.git().args(["worktree", "list", "--porcelain", "-z"]).bytes()?;
        let mut checkouts: Vec<Checkout> = Vec::new();
        for field in fields(&list) {
            if let Some(dir) = field.strip_prefix(b"worktree ") {
                let mut dir = PathBuf::from(OsStr::from_bytes(dir));
                // Git names the git directory where that lies apart from its main worktree.
                if let Some(checkout) = self.checkout().filter(|_| dir == self.common_dir())
                    && git_dir_of(checkout) == dir
                {
                    dir = checkout.to_owned();
                }
                checkouts.push(Checkout { dir, branch: None });
            } else if let (Some(branch), Some(last)) =
                (field.strip_prefix(b"branch "), checkouts.last_mut())
            {
                last.branch = Some(String::from_utf8_lossy(branch).into_owned());
            }
        }
        Ok(checkouts)
    }
}

struct Checkout {
    dir: PathBuf,
    branch: Option<String>,
}

impl Checkout {
    /// A rebase detaches HEAD, and at its end overwrites whatever landed on its branch meanwhile.
    fn is_rebasing(&self, branch: &str) -> bool {
        let git_dir = git_dir_of(&self.dir);
        ["rebase-merge/head-name", "rebase-apply/head-name"].iter().any(|file| {
            std::fs::read_to_string(git_dir.join(file)).is_ok_and(|name| name.trim_end() == branch)
        })
    }
}

pub(crate) fn git_dir_of(checkout: &Path) -> PathBuf {
    let dot_git = checkout.join(".git");
    let pointer = std::fs::read_to_string(&dot_git).unwrap_or_default();
    let dir = pointer.strip_prefix("gitdir: ").map_or(dot_git, |dir| checkout.join(dir.trim_end()));
    dir.canonicalize().unwrap_or(dir)
}

fn fast_forward(checkout: &Path, branch: &str, to: &Oid, lock: File) -> Result<()> {
    _ = lock.set_modified(SystemTime::now());
    Git::within(checkout)
        .reading(lock)
        .env("GIT_REFLOG_ACTION", "pleach")
        // The user's own `--squash` or `--no-ff` would land something that was never tested.
        .env("PLEACH_NO_OPTIONS", "")
        .option(&format!("--config-env=branch.{branch}.mergeOptions=PLEACH_NO_OPTIONS"))
        .args(["merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore"])
        .args(["--no-verify-signatures", to.as_str()])
        .run()
}
