//! Lists a repository's worktrees, and the branches that they have checked out.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::command::nul_separated;
use crate::files::read_if_present;
use crate::repo::branch_ref;
use crate::{Oid, Repo, Result};

/// The main worktree or a linked one.
pub(crate) struct Checkout {
    pub dir: PathBuf,
    pub head: Option<Oid>,
    /// The full name of the branch that is checked out, unless HEAD is detached.
    branch_ref: Option<String>,
}

impl Checkout {
    pub fn is_on(&self, branch_ref: &str) -> bool {
        self.branch_ref.as_deref() == Some(branch_ref)
    }

    /// Whether the branch is checked out here, in a folder that still exists.
    pub fn has_files_of(&self, branch_ref: &str) -> bool {
        self.is_on(branch_ref) && self.dir.join(".git").exists()
    }

    pub fn uses(&self, branch_ref: &str) -> bool {
        self.is_on(branch_ref) || self.is_rebasing(branch_ref)
    }

    pub fn git_dir(&self) -> PathBuf {
        git_dir_of(&self.dir)
    }

    /// Whether the branch is being rebased here. `is_on` does not show that, because a rebase
    /// detaches HEAD.
    pub fn is_rebasing(&self, branch_ref: &str) -> bool {
        let git_dir = self.git_dir();
        ["rebase-merge/head-name", "rebase-apply/head-name"].iter().any(|file| {
            read_if_present(&git_dir.join(file))
                .is_some_and(|name| name.trim_ascii_end() == branch_ref.as_bytes())
        })
    }
}

impl Repo {
    /// Whether any worktree has the branch checked out.
    pub fn is_checked_out(&self, branch: &str) -> Result<bool> {
        let name = branch_ref(branch);
        Ok(self.checkouts()?.iter().any(|checkout| checkout.uses(&name)))
    }

    pub(crate) fn checkouts(&self) -> Result<Vec<Checkout>> {
        let list = self.git().args(["worktree", "list", "--porcelain", "-z"]).bytes()?;
        let mut checkouts: Vec<Checkout> = Vec::new();
        for field in nul_separated(&list) {
            if let Some(dir) = field.strip_prefix(b"worktree ") {
                let dir = self.real_checkout_dir(Path::new(OsStr::from_bytes(dir)));
                checkouts.push(Checkout { dir, head: None, branch_ref: None });
            } else if let Some(id) = field.strip_prefix(b"HEAD ")
                && let Some(checkout) = checkouts.last_mut()
            {
                checkout.head = Some(pleach_text::from_output(id).try_into()?);
            } else if let Some(name) = field.strip_prefix(b"branch ")
                && let Some(checkout) = checkouts.last_mut()
            {
                checkout.branch_ref = Some(pleach_text::from_output(name));
            }
        }
        Ok(checkouts)
    }

    /// Corrects git's record of where the checkout that pleach runs in is. Git lists the old place
    /// of a worktree that was moved, and with `--separate-git-dir` it lists the git directory.
    fn real_checkout_dir(&self, listed: &Path) -> PathBuf {
        let Some(checkout) = self.checkout() else { return listed.to_owned() };
        let git_dir = git_dir_of(checkout);
        let recorded = read_if_present(&git_dir.join("gitdir"))
            .map(|path| git_dir.join(OsStr::from_bytes(path.trim_ascii_end())));
        if listed == git_dir || recorded == Some(listed.join(".git")) {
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
