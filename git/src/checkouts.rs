//! Lists a repository's worktrees, and the branches that they have checked out.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::command::nul_separated;
use crate::files::read_if_present;
use crate::repo::branch_ref;
use crate::{Repo, Result};

/// The main worktree or a linked one.
pub(crate) struct Checkout {
    pub dir: PathBuf,
    /// The full name of the branch that is checked out, unless HEAD is detached.
    branch_ref: Option<String>,
}

impl Checkout {
    pub fn is_on(&self, branch_ref: &str) -> bool {
        self.branch_ref.as_deref() == Some(branch_ref)
    }

    /// Whether the branch is being rebased here. `is_on` does not show that, because a rebase
    /// detaches HEAD.
    pub fn is_rebasing(&self, branch_ref: &str) -> bool {
        let git_dir = git_dir_of(&self.dir);
        ["rebase-merge/head-name", "rebase-apply/head-name"].iter().any(|file| {
            read_if_present(&git_dir.join(file))
                .is_some_and(|name| name.trim_ascii_end() == branch_ref.as_bytes())
        })
    }
}

impl Repo {
    /// Whether any worktree has the branch checked out.
    pub fn is_checked_out(&self, branch: &str) -> Result<bool> {
        Ok(self.checkout_of(branch)?.is_some())
    }

    /// The folder of the first worktree that has the branch checked out.
    pub(crate) fn checkout_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        let name = branch_ref(branch);
        let checkout = self.checkouts()?.into_iter().find(|checkout| checkout.is_on(&name));
        Ok(checkout.map(|checkout| checkout.dir))
    }

    pub(crate) fn checkouts(&self) -> Result<Vec<Checkout>> {
        let list = self.git().args(["worktree", "list", "--porcelain", "-z"]).bytes()?;
        let mut checkouts: Vec<Checkout> = Vec::new();
        for field in nul_separated(&list) {
            if let Some(dir) = field.strip_prefix(b"worktree ") {
                let dir = self.real_checkout_dir(Path::new(OsStr::from_bytes(dir)));
                checkouts.push(Checkout { dir, branch_ref: None });
            } else if let Some(name) = field.strip_prefix(b"branch ")
                && let Some(checkout) = checkouts.last_mut()
            {
                checkout.branch_ref = Some(pleach_text::from_output(name));
            }
        }
        Ok(checkouts)
    }

    /// Corrects a folder from `git worktree list`. If the git directory lies apart from the main
    /// worktree (`--separate-git-dir`), git lists that directory in place of the worktree.
    fn real_checkout_dir(&self, listed: &Path) -> PathBuf {
        if listed == self.common_dir()
            && let Some(checkout) = self.checkout()
            && git_dir_of(checkout) == listed
        {
            return checkout.to_owned();
        }
        listed.to_owned()
    }
}

/// A checkout's git directory: its `.git` folder, or the folder that its `.git` file points at.
pub(crate) fn git_dir_of(checkout: &Path) -> PathBuf {
    let mut git_dir = checkout.join(".git");
    if let Some(pointer) = read_if_present(&git_dir)
        && let Some(target) = pointer.strip_prefix(b"gitdir: ")
    {
        git_dir = checkout.join(OsStr::from_bytes(target.trim_ascii_end()));
    }
    // A directory that does not exist has no canonical path.
    git_dir.canonicalize().unwrap_or(git_dir)
}
