//! Finds a git operation that the user is in the middle of, and that a landing would spoil.

use std::path::{Path, PathBuf};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::checkouts::Checkout;
use crate::command::Git;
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
/// moves. So this looks for its process.
fn is_committing(checkout: &Path) -> bool {
    let system =
        System::new().inspect_err(|error| tracing::warn!(%error, "could not list processes"));
    let Ok(mut system) = system else { return false };
    let names_only = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, names_only);
    let gits: Vec<Pid> = system.processes_by_exact_name("git".as_ref()).map(Process::pid).collect();
    let details = names_only.with_cwd(UpdateKind::Always).with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&gits), true, details);

    gits.iter().filter_map(|pid| system.process(*pid)).any(|git| {
        git.cwd() == Some(checkout)
            && git.cmd().iter().any(|word| word == "commit")
            && !has_started_us(&system, git.pid())
    })
}

/// Whether pleach runs under this process, as from a `post-commit` hook. Then it would wait for ever.
fn has_started_us(system: &System, process: Pid) -> bool {
    let own = Pid::from_u32(std::process::id());
    let ancestors = std::iter::successors(Some(own), |pid| system.process(*pid)?.parent());
    // The list is not read at one instant, so reused ids could form a loop.
    ancestors.take(system.processes().len()).any(|ancestor| ancestor == process)
}
