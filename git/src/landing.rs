//! Moving the target branch, and with it the checkout that the user may have of it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::command::{Git, fields};
use crate::repo::{full_name, uncommitted_files};
use crate::{Error, Oid, Repo, Result};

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
            Some(dir) => fast_forward(dir, branch, to),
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

fn git_dir_of(checkout: &Path) -> PathBuf {
    let dot_git = checkout.join(".git");
    let pointer = std::fs::read_to_string(&dot_git).unwrap_or_default();
    let dir = pointer.strip_prefix("gitdir: ").map_or(dot_git, |dir| checkout.join(dir.trim_end()));
    dir.canonicalize().unwrap_or(dir)
}

fn fast_forward(checkout: &Path, branch: &str, to: &Oid) -> Result<()> {
    Git::within(checkout)
        .env("GIT_REFLOG_ACTION", "pleach")
        // The user's own `--squash` or `--no-ff` would land something that was never tested.
        .env("PLEACH_NO_OPTIONS", "")
        .option(&format!("--config-env=branch.{branch}.mergeOptions=PLEACH_NO_OPTIONS"))
        .args(["merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore"])
        .args(["--no-verify-signatures", to.as_str()])
        .run()
}
