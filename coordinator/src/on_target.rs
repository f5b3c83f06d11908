//! Checks the journal's landings against git, where people reset, rebase and revert.

use std::collections::HashSet;

use pleach_git::{Commit, Oid, Repo};

use crate::Result;
use crate::core::{Event, Phase, ReasonCode, RunState, Task, TaskState};
use crate::plan::TRAILER;

/// `git revert` writes this, and then the id of the commit.
const REVERT_NOTE: &str = "This reverts commit ";

/// The run as git now has it. This copy is for showing, and is never stored.
pub fn as_in_git(repo: &Repo, mut state: RunState) -> Result<RunState> {
    // A run whose target is gone is shown as it ended.
    if let Ok(Some(tip)) = repo.branch_tip(&state.run.into) {
        for event in corrections(repo, &state, &tip)? {
            state.apply(state.last_event_at, &event);
        }
    }
    Ok(state)
}

/// The events to record if the target has gained or lost a task since the run last looked at it.
pub(crate) fn catch_up(repo: &Repo, state: &RunState, tip: &Oid) -> Result<Vec<Event>> {
    let mut events = corrections(repo, state, tip)?;
    restore_branches(repo, state, &events)?;
    // A build or a landing that is under way will find the move by itself.
    if !events.is_empty() && !state.queue.is_git_busy() {
        events.insert(0, Event::TargetMoved { tip: tip.clone(), keeps_baseline: false });
    }
    Ok(events)
}

/// An event for each task whose state is not true of a target that stands at `tip`.
fn corrections(repo: &Repo, state: &RunState, tip: &Oid) -> Result<Vec<Event>> {
    let known_tip = &state.queue.tip;
    if tip == known_tip {
        return Ok(Vec::new());
    }
    let trailer = TRAILER.trim_end_matches(':');
    // Old commits may have been pruned, and then nothing can be told.
    if !repo.has_commit(known_tip)? {
        return Ok(Vec::new());
    }
    let gained = repo.commits_since(known_tip, tip, trailer)?;
    let lost = repo.commits_since(tip, known_tip, trailer)?;
    let mut lost_tasks = HashSet::new();
    if !lost.is_empty() && !was_squashed(repo, known_tip, tip, &gained)? {
        lost_tasks.extend(lost.into_iter().flat_map(|commit| commit.trailers));
    }
    let reverted_tasks = reverted_tasks(repo, &gained, trailer)?;

    let mut events = Vec::new();
    for task in state.board.tasks() {
        let id = task.spec.id.clone();
        let is_reverted = reverted_tasks.contains(&*id);
        // A rebase, an amend or a cherry-pick leaves a copy of its commit.
        let copy = gained.iter().find(|commit| is_landing_of(commit, task) && !is_reverted);
        match (&task.phase, copy) {
            (Phase::Landed { commit }, None) if is_reverted || lost_tasks.contains(&*id) => {
                if !has_change_of(repo, tip, commit)? {
                    events.push(Event::TakenOffTarget { task: id });
                }
            }
            (Phase::Landed { .. } | Phase::Working { .. }, _) => {}
            (_, Some(copy)) => {
                events.push(Event::FoundOnTarget { task: id, commit: copy.id.clone() })
            }
            // The revert of a revert has no trailer.
            (_, None) => {
                if was_taken_off(task)
                    && let Some(work) = &task.work
                    && repo.has_change(tip, &work.base, &work.commit)?
                {
                    events.push(Event::FoundOnTarget { task: id, commit: tip.clone() });
                }
            }
        }
    }
    Ok(events)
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

fn has_change_of(repo: &Repo, tip: &Oid, commit: &Oid) -> Result<bool> {
    match repo.first_parent(commit)? {
        Some(parent) => Ok(repo.has_change(tip, &parent, commit)?),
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
fn reverted_tasks(repo: &Repo, commits: &[Commit], trailer: &str) -> Result<HashSet<String>> {
    let mut tasks = HashSet::new();
    for commit in commits {
        for rest in commit.message.split(REVERT_NOTE).skip(1) {
            let hex: String = rest.chars().take_while(char::is_ascii_hexdigit).collect();
            if let Ok(reverted) = Oid::try_from(hex)
                && let Some(parent) = repo.first_parent(&reverted)?
            {
                let undone = repo.commits_since(&parent, &reverted, trailer)?;
                tasks.extend(undone.into_iter().flat_map(|commit| commit.trailers));
            }
        }
    }
    Ok(tasks)
}

/// A task's branch is deleted when it lands. If it is taken off the target, nothing else keeps its work.
fn restore_branches(repo: &Repo, state: &RunState, events: &[Event]) -> Result<()> {
    for event in events {
        let Event::TakenOffTarget { task } = event else { continue };
        let branch = state.branch(task);
        if let Some(Task { work: Some(work), .. }) = state.board.get(task)
            && repo.branch_tip(&branch)?.is_none()
            && repo.has_commit(&work.commit)?
        {
            repo.set_branch(&branch, &work.commit)?;
        }
    }
    Ok(())
}
