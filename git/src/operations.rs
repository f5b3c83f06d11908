//! Finds a git operation that the user is in the middle of, and that a landing would spoil.

use std::fs;
use std::path::{Path, PathBuf};

use crate::checkouts::Checkout;
use crate::command::Git;
use crate::files::list_if_present;
use crate::repo::branch_ref;
use crate::{Repo, Result};

/// The file that each unfinished operation keeps in the git directory.
const STATE_FILES: [(&str, &str); 5] = [
    ("rebase-apply/applying", "git am"),
    ("MERGE_HEAD", "git merge"),
    ("CHERRY_PICK_HEAD", "git cherry-pick"),
    ("REVERT_HEAD", "git revert"),
    ("sequencer/todo", "git cherry-pick"),
];

#[derive(Debug, PartialEq, Eq)]
pub struct Operation {
    pub checkout: PathBuf,
    /// The command that began it, such as `git rebase`.
    pub command: &'static str,
}

impl Repo {
    /// An unfinished operation on this branch, in any worktree.
    pub fn operation_on(&self, branch: &str) -> Result<Option<Operation>> {
        Ok(find_operation(&self.checkouts()?, &branch_ref(branch)))
    }
}

pub(crate) fn find_operation(checkouts: &[Checkout], branch_ref: &str) -> Option<Operation> {
    for checkout in checkouts {
        if let Some(command) = checkout.operation_on(branch_ref) {
            return Some(Operation { checkout: checkout.dir.clone(), command });
        }
    }
    None
}

impl Checkout {
    fn operation_on(&self, branch_ref: &str) -> Option<&'static str> {
        if self.is_rebasing(branch_ref) {
            return Some("git rebase");
        }
        if !self.is_on(branch_ref) {
            return None;
        }
        let git_dir = self.git_dir();
        for (file, command) in STATE_FILES {
            // With reftable, these are refs and not files.
            let is_a_ref = file.ends_with("_HEAD") && git_dir.join("reftable").is_dir();
            if git_dir.join(file).exists() || (is_a_ref && self.has_ref(file)) {
                return Some(command);
            }
        }
        is_committing(&self.dir).then_some("git commit")
    }

    fn has_ref(&self, name: &str) -> bool {
        let find = Git::in_dir(&self.dir).args(["rev-parse", "--quiet", "--verify", name]);
        matches!(find.optional_text(), Ok(Some(_)))
    }
}

/// A commit that waits for its editor or hooks keeps no file that says so, and fails if its branch
/// moves. So this looks for its process, and finds none on a system without `/proc`.
fn is_committing(checkout: &Path) -> bool {
    for entry in list_if_present(Path::new("/proc")) {
        let process = entry.path();
        // Processes end at any time, and other users' can't be read.
        if !fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == checkout) {
            continue;
        }
        let is_git = fs::read(process.join("comm")).is_ok_and(|name| name == b"git\n");
        let command_line = fs::read(process.join("cmdline")).unwrap_or_default();
        let is_commit = command_line.split(|&byte| byte == 0).any(|word| word == b"commit");
        if is_git && is_commit && !has_started_us(&process) {
            return true;
        }
    }
    false
}

/// Whether pleach runs under this process, as from a `post-commit` hook. Then it would wait for ever.
fn has_started_us(process: &Path) -> bool {
    let mut ancestor = PathBuf::from("/proc/self");
    while let Ok(status) = fs::read_to_string(ancestor.join("status"))
        && let Some(parent) = status.lines().find_map(|line| line.strip_prefix("PPid:"))
    {
        ancestor = Path::new("/proc").join(parent.trim());
        if ancestor == process {
            return true;
        }
    }
    false
}
