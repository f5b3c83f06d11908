//! Checks the journal's landings against git, where people reset, rebase and revert.

mod earlier;
mod target_change;

use pleach_git::{Oid, Repo};

pub(crate) use self::earlier::EarlierLandings;
pub(crate) use self::target_change::REVERT_NOTE;
use self::target_change::TargetChange;
use crate::Result;
use crate::core::{Event, Phase, Reason, RunState, Task};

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
    for event in &events {
        if let Event::TakenOffTarget { task } = event
            && let Some(task) = state.board.get(task)
        {
            restore_branch(repo, state, task)?;
        }
    }
    // A build or a landing that is under way will find the move by itself.
    if !events.is_empty() && !state.queue.is_git_busy() {
        events.insert(0, Event::TargetMoved { tip: tip.clone(), keeps_baseline: false });
    }
    Ok(events)
}

/// An event for each task whose state is not true of a target that stands at `tip`.
fn corrections(repo: &Repo, state: &RunState, tip: &Oid) -> Result<Vec<Event>> {
    if *tip == state.queue.tip || state.has_pull_per_task() {
        return Ok(Vec::new());
    }
    let change = TargetChange::read(repo, state, tip)?;
    let mut events = Vec::new();
    for task in state.board.tasks() {
        let id = task.spec.id.clone();
        match &task.phase {
            Phase::Working { .. } => {}
            Phase::Landed { commit } => {
                if change.has_removed(task, commit)? {
                    events.push(Event::TakenOffTarget { task: id.clone() });
                    if change.was_undone(task) {
                        events.push(Event::Dropped { task: id, why: Reason::UNDONE.into() });
                    }
                }
            }
            _ => {
                if let Some(commit) = change.find_landing(task)? {
                    events.push(Event::FoundOnTarget { task: id, commit });
                }
            }
        }
    }
    Ok(events)
}

/// A task's branch is deleted when it lands. If it is taken off the target, nothing else keeps its work.
pub(crate) fn restore_branch(repo: &Repo, state: &RunState, task: &Task) -> Result<()> {
    let branch = state.branch(&task.spec.id);
    if let Some(work) = &task.work
        && repo.branch_tip(&branch)?.is_none()
        && repo.has_commit(&work.commit)?
    {
        repo.set_branch(&branch, &work.commit)?;
    }
    Ok(())
}
