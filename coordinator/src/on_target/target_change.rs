//! What people have done to the target since a run last looked at it, and what that means for a task.

use std::collections::HashSet;

use pleach_git::{ChangeKind, Commit, Oid, Repo};

use crate::Result;
use crate::core::{Phase, ReasonCode, RunState, Task, TaskState};
use crate::plan::TRAILER;

/// `git revert` writes this, and then the id of the commit.
pub(crate) const REVERT_NOTE: &str = "This reverts commit ";

pub(super) struct TargetChange<'a> {
    repo: &'a Repo,
    tip: &'a Oid,
    gained: Vec<Commit>,
    /// The ids of the tasks that a gained commit says it reverts.
    reverted_tasks: HashSet<String>,
    /// Those of them that `pleach undo` has reverted.
    undone_tasks: HashSet<String>,
    /// `None` if git has pruned the old tip, as it does some weeks after a reset.
    comparison: Option<WithOldTip>,
}

struct WithOldTip {
    /// The commits that are gone, unless a squash has kept all of their changes.
    lost: Vec<Commit>,
    /// The files that differ from the old tip. None count if one is new, since it may be a rename.
    changed_files: HashSet<String>,
}

impl<'a> TargetChange<'a> {
    pub fn read(repo: &'a Repo, state: &RunState, tip: &'a Oid) -> Result<TargetChange<'a>> {
        let old_tip = &state.queue.tip;
        let has_old_tip = repo.has_commit(old_tip)?;
        let since = if has_old_tip { old_tip } else { &state.run.origin };
        let gained = commits_since(repo, since, tip)?;
        let mut comparison = None;
        if has_old_tip {
            let mut lost = commits_since(repo, tip, old_tip)?;
            if !lost.is_empty() && was_squashed(repo, old_tip, tip, &gained)? {
                lost.clear();
            }
            let mut changes = repo.changes(old_tip, tip)?;
            if changes.iter().any(|change| change.kind == ChangeKind::Added) {
                changes.clear();
            }
            let changed_files = changes.into_iter().map(|change| change.path).collect();
            comparison = Some(WithOldTip { lost, changed_files });
        }
        let undone_tasks =
            reverted_tasks(repo, gained.iter().filter(|commit| !commit.trailers.is_empty()))?;
        let reverted_tasks = reverted_tasks(repo, &gained)?;
        Ok(TargetChange { repo, tip, gained, reverted_tasks, undone_tasks, comparison })
    }

    pub fn was_undone(&self, task: &Task) -> bool {
        self.undone_tasks.contains(&*task.spec.id)
    }

    /// Whether the work of a task that landed as `commit` is gone.
    pub fn has_removed(&self, task: &Task, commit: &Oid) -> Result<bool> {
        if self.copy_of(task).is_some() {
            return Ok(false);
        }
        // A sync that only moved the target forward has no commit of its own.
        if task.submission.as_ref().is_some_and(|submission| submission.work.commit == *commit) {
            return Ok(!self.repo.has_commit(commit)? || !self.repo.contains(self.tip, commit)?);
        }
        let Some(parent) = self.repo.first_parent(commit)? else { return Ok(true) };
        let is_in_doubt = match &self.comparison {
            _ if self.reverted_tasks.contains(&*task.spec.id) => true,
            Some(old) => match old.lost.iter().find(|lost| is_landing_of(lost, task)) {
                Some(lost) => !self.was_amended(lost, &parent)?,
                None => self.has_old_files(&parent, commit, &old.changed_files)?,
            },
            None => true,
        };
        // The files decide: a revert may itself have been reverted.
        Ok(is_in_doubt && !self.repo.has_change(self.tip, &parent, commit)?)
    }

    /// The commit with which a task is on the target, though the run does not count it as landed.
    pub fn find_landing(&self, task: &Task) -> Result<Option<Oid>> {
        if let Some(copy) = self.copy_of(task) {
            return Ok(Some(copy.id.clone()));
        }
        // The revert of a revert has no trailer.
        if was_taken_off(task)
            && let Some(work) = &task.work
            && self.repo.has_change(self.tip, &work.base, &work.commit)?
        {
            return Ok(Some(self.tip.clone()));
        }
        Ok(None)
    }

    /// A rebase or a cherry-pick leaves a copy of a task's commit, with its trailer.
    fn copy_of(&self, task: &Task) -> Option<&Commit> {
        if self.reverted_tasks.contains(&*task.spec.id) {
            return None;
        }
        self.gained.iter().find(|commit| is_landing_of(commit, task))
    }

    /// An amend may change the message and the lines, but keeps the time and the files.
    fn was_amended(&self, lost: &Commit, parent: &Oid) -> Result<bool> {
        for commit in &self.gained {
            if commit.author_time == lost.author_time
                && self.repo.first_parent(&commit.id)?.as_ref() == Some(parent)
            {
                let files = changed_files(self.repo, parent, &lost.id)?;
                return Ok(files.is_subset(&changed_files(self.repo, parent, &commit.id)?));
            }
        }
        Ok(false)
    }

    /// Whether the new commits have put every file that `commit` changed back as it was before.
    fn has_old_files(&self, parent: &Oid, commit: &Oid, changed: &HashSet<String>) -> Result<bool> {
        let files = changed_files(self.repo, parent, commit)?;
        if files.is_empty() || !files.is_subset(changed) {
            return Ok(false);
        }
        Ok(files.is_disjoint(&changed_files(self.repo, parent, self.tip)?))
    }
}

fn commits_since(repo: &Repo, old: &Oid, new: &Oid) -> Result<Vec<Commit>> {
    Ok(repo.commits_since(old, new, TRAILER.trim_end_matches(':'))?)
}

fn changed_files(repo: &Repo, from: &Oid, to: &Oid) -> Result<HashSet<String>> {
    Ok(repo.changes(from, to)?.into_iter().map(|change| change.path).collect())
}

/// Whether the commits up to `old_tip` were replaced with others that make the same changes.
fn was_squashed(repo: &Repo, old_tip: &Oid, tip: &Oid, gained: &[Commit]) -> Result<bool> {
    let old_tree = repo.tree_of(old_tip)?;
    for commit in gained {
        if repo.tree_of(&commit.id)? == old_tree {
            return Ok(true);
        }
    }
    match repo.merge_base(old_tip, tip)? {
        Some(base) => Ok(repo.has_change(tip, &base, old_tip)?),
        None => Ok(false),
    }
}

fn was_taken_off(task: &Task) -> bool {
    matches!(&task.phase, Phase::Stopped(reason) if reason.code == ReasonCode::NotOnTarget)
}

/// Another run, or a teammate's, can have a task with the same id, so the text must match too.
fn is_landing_of(commit: &Commit, task: &Task) -> bool {
    if !commit.trailers.iter().any(|id| *id == *task.spec.id) {
        return false;
    }
    let has_landed_before = task.state() == TaskState::Landed || was_taken_off(task);
    has_landed_before || commit.message.contains(&task.spec.title())
}

/// The tasks whose commits, or whose batch's merge commit, these commits revert.
pub(super) fn reverted_tasks<'a>(
    repo: &Repo,
    commits: impl IntoIterator<Item = &'a Commit>,
) -> Result<HashSet<String>> {
    let mut tasks = HashSet::new();
    for commit in commits {
        for rest in commit.message.split(REVERT_NOTE).skip(1) {
            let hex: String = rest.chars().take_while(char::is_ascii_hexdigit).collect();
            if let Some(reverted) = repo.find_commit(&hex)?
                && let Some(parent) = repo.first_parent(&reverted)?
            {
                let undone = commits_since(repo, &parent, &reverted)?;
                tasks.extend(undone.into_iter().flat_map(|commit| commit.trailers));
            }
        }
    }
    Ok(tasks)
}
