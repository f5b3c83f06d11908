//! When a run ends, and with which exit code.

use super::{planner, schedule};
use crate::core::exit_code::{CAPPED, COULD_NOT_START, FAILURE, INTERRUPTED, SUCCESS};
use crate::core::{Event, Planning, ReasonCode, RunState, Task, TaskState};

/// Ends the run if there is nothing left to wait for. Call it only when nothing can be started.
pub(super) fn finish(state: &RunState) -> Option<Event> {
    // A run that can't call its model has more to tell the user than to wait for.
    let stays_open = state.terms.keeps_open
        && !state.run.plan_only
        && state.is_open()
        && state.obstacle().is_none()
        && state.run_cap_hit.is_none();
    if stays_open || has_more_to_come(state) {
        return None;
    }
    Some(Event::Finished { exit_code: exit_code(state) })
}

pub(super) fn has_more_to_come(state: &RunState) -> bool {
    if has_running_effects(state) {
        return true;
    }
    !state.is_winding_down()
        && (waits_for_usage_reset(state)
            || waits_for_outside_lock(state)
            || state.queue.postponed.is_some()
            || state.waits_for_forge())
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
        Planning::Done => state.terms.plans_in_rounds() && !planner::is_complete(state),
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
        FAILURE
    }
}

fn has_succeeded(state: &RunState) -> bool {
    // Tasks that an earlier run has landed count as a beginning, though this run has done nothing.
    let has_worked = state.has_begun
        && state.board.tasks().any(|task| task.attempts > 0 || task.submission.is_some());
    let paused_at_start = !has_worked && state.paused.is_some();
    if paused_at_start || state.pulls.is_trouble_lasting || state.pulls.has_unpublished_work() {
        return false;
    }
    let is_settled = |task: &Task| matches!(task.state(), TaskState::Landed | TaskState::Dropped);
    let are_users_tasks_settled =
        || state.board.tasks().filter(|task| task.is_added_by_user).all(is_settled);
    if state.has_reached_score_target() {
        return are_users_tasks_settled();
    }
    let has_missed_target = state.terms.rule.score.is_some()
        && state.terms.limits.score_target.is_some()
        && !state.terms.is_for_submissions;
    if state.planning != Planning::Done || (has_missed_target && !state.run.plan_only) {
        return false;
    }
    if state.terms.plans_in_rounds() {
        // The planner answers for its own tasks, and plans anew for those that fail.
        let has_gained = !state.terms.seeks_gains || state.total_gain() > 0.0;
        return planner::is_complete(state) && has_gained && are_users_tasks_settled();
    }
    state.run.plan_only || state.board.tasks().all(is_settled)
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
