//! When a run ends, and with which exit code.

use super::{planner, schedule};
use crate::core::{Event, Planning, ReasonCode, RunState, TaskState};

const SUCCESS: u8 = 0;
const WORK_IS_LEFT: u8 = 1;
const COULD_NOT_START: u8 = 2;
const CAPPED: u8 = 3;
const INTERRUPTED: u8 = 130;

/// Ends the run if there is nothing left to wait for. Call it only when nothing can be started.
pub(super) fn finish(state: &RunState) -> Option<Event> {
    if has_running_effects(state) {
        return None;
    }
    let has_cause_to_wait = waits_for_usage_reset(state)
        || waits_for_outside_lock(state)
        || state.queue.postponed.is_some();
    if has_cause_to_wait && !state.is_winding_down() {
        return None;
    }
    Some(Event::Finished { exit_code: exit_code(state) })
}

fn has_running_effects(state: &RunState) -> bool {
    state.board.busy_slots() > 0
        || !state.queue.running.is_empty()
        || state.queue.git_busy_with.is_some()
        || !state.open_calls.is_empty()
}

fn waits_for_usage_reset(state: &RunState) -> bool {
    state.resting_until.is_some() && (state.board.has_ready_tasks() || has_plans_to_make(state))
}

fn waits_for_outside_lock(state: &RunState) -> bool {
    schedule::startable(state).any(|task| state.board.outside_blocker_of(task).is_some())
}

fn has_plans_to_make(state: &RunState) -> bool {
    match state.planning {
        Planning::Wanted => true,
        Planning::Done => state.terms.until_green && !planner::is_complete(state),
        Planning::UnderWay { .. } | Planning::Failed(_) => false,
    }
}

fn exit_code(state: &RunState) -> u8 {
    if has_succeeded(state) {
        SUCCESS
    } else if state.interrupted {
        INTERRUPTED
    } else if is_capped(state) {
        CAPPED
    } else if could_not_start(state) {
        COULD_NOT_START
    } else {
        WORK_IS_LEFT
    }
}

fn has_succeeded(state: &RunState) -> bool {
    let paused_at_start = !state.has_begun && state.paused.is_some();
    if paused_at_start || state.planning != Planning::Done {
        return false;
    }
    if state.terms.until_green {
        // The planner answers for its own tasks, and plans anew for those that fail.
        let mut users_tasks = state.board.tasks().filter(|task| task.is_added_by_user);
        return planner::is_complete(state)
            && users_tasks.all(|task| task.state() == TaskState::Landed);
    }
    state.run.plan_only || state.count(TaskState::Landed) == state.board.tasks().len()
}

fn is_capped(state: &RunState) -> bool {
    state.obstacle().is_some_and(|why| why.code.task_state() == TaskState::Capped)
        || state.count(TaskState::Capped) > 0
}

/// No task started, or the provider or launcher refused the first ones before they did anything.
fn could_not_start(state: &RunState) -> bool {
    if !state.has_begun && state.rounds.number <= 1 {
        return true;
    }
    let provider_refused = state.halted.as_ref().is_some_and(|why| why.code != ReasonCode::Quota);
    let launch_failed =
        state.paused.as_ref().is_some_and(|why| why.code == ReasonCode::LaunchFailed);
    if !provider_refused && !launch_failed {
        return false;
    }
    state.board.tasks().all(|task| {
        task.state() == TaskState::Waiting
            && task.failures == 0
            && state.spend_of(&task.spec.id).tokens.total() == 0
    })
}
