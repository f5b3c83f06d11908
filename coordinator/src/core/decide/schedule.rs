//! Which waiting task starts next.

use crate::core::{Event, RunState, Step, Task, TaskState};

/// No new task starts while this many wait for the gate, or one for each worker if that is more.
/// Its work would only grow stale in the line.
const MAX_LINE_LENGTH: usize = 256;

pub(super) fn start_task(state: &RunState) -> Option<Event> {
    if let Some(limit) = state.run_cap_hit
        && let Some(task) = startable(state).find(|task| task.next == Step::Agent)
    {
        let reason = state.describe_cap(limit, &task.spec.id);
        return Some(Event::Stopped { task: task.spec.id.clone(), reason });
    }
    let workers = state.terms.limits.workers;
    if state.board.busy_slots() >= workers {
        return None;
    }
    let is_line_full = state.queue.line.len() >= workers.max(MAX_LINE_LENGTH);
    for task in startable(state) {
        // Tasks that were begun come first, so after one new task all the rest are new too.
        let is_new = task.attempts == 0;
        if is_new && is_line_full {
            return None;
        }
        if state.board.blocker_of(task).is_some() {
            continue;
        }
        if is_new && !state.funding().can_afford_another_task {
            return None;
        }
        let slot = state.board.free_slot(workers, task.last_slot)?;
        return Some(Event::Started { task: task.spec.id.clone(), slot, step: task.next });
    }
    None
}

/// Once the score has reached its target, no more money goes on the plan's tasks.
pub(super) fn drop_needless_task(state: &RunState) -> Option<Event> {
    if !state.has_reached_score_target() || state.queue.is_git_busy() {
        return None;
    }
    let is_needless = |task: &&Task| {
        let is_under_way =
            matches!(task.state(), TaskState::Waiting | TaskState::Working | TaskState::Queued);
        is_under_way
            && task.stop_request.is_none()
            && !task.is_added_by_user
            && task.landed_before.is_none()
    };
    let task = state.board.tasks().find(is_needless)?;
    Some(Event::Dropped {
        task: task.spec.id.clone(),
        why: "the score has reached its target".into(),
    })
}

/// The ready tasks that only a slot or a lock could keep from starting.
pub(super) fn startable(state: &RunState) -> impl Iterator<Item = &Task> {
    let tasks_may_start = state.queue.score.is_some() && !state.run.plan_only;
    let ready = state.board.ready().take_while(move |_| tasks_may_start);
    ready.filter(|task| state.can_call_a_model() || !task.next.needs_model())
}
