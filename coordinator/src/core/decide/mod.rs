//! The one function that turns a state into what happens next.

mod caps;
mod gate;
mod planner;
mod tasks;

pub(crate) use tasks::FREE_LOSSES;

use super::{Event, Planning, ReasonCode, State, TaskState};

/// The next decision, or `None` while there is only waiting to do.
pub fn decide(state: &State) -> Option<Event> {
    if state.exit_code.is_some() {
        return None;
    }
    let start_something =
        || gate::advance(state).or_else(|| tasks::start(state)).or_else(|| planner::plan(state));
    tasks::settle(state)
        .or_else(|| (!state.is_winding_down()).then(start_something)?)
        .or_else(|| is_over(state).then(|| Event::Finished { exit_code: exit_code(state) }))
}

/// Called when nothing can be decided: is there anything left to wait for?
fn is_over(state: &State) -> bool {
    let effects_are_running = state.board.busy_slots() > 0
        || !state.queue.running.is_empty()
        || state.queue.git_has.is_some()
        || !state.open_calls.is_empty();
    let waits_for_a_lock =
        || tasks::startable(state).any(|task| state.board.outsider_in_the_way(task).is_some());
    let waits_for_a_reset = || {
        state.resting_until.is_some() && (state.board.has_ready_tasks() || has_plans_to_make(state))
    };
    !effects_are_running
        && (state.is_winding_down() || !(waits_for_a_reset() || waits_for_a_lock()))
}

fn has_plans_to_make(state: &State) -> bool {
    match state.planning {
        Planning::Done => state.terms.until_green && !planner::is_complete(state),
        _ => state.planning == Planning::Wanted,
    }
}

fn exit_code(state: &State) -> u8 {
    let is_done = match state.terms.until_green {
        true => planner::is_complete(state),
        false => state.run.plan_only || state.count(TaskState::Landed) == state.board.tasks().len(),
    };
    let is_capped = state.obstacle().is_some_and(|why| why.code.task_state() == TaskState::Capped);
    let workers_got_nowhere = || {
        state.board.tasks().all(|task| {
            task.state() == TaskState::Waiting
                && task.failures == 0
                && state.spend_of(&task.spec.id).tokens.total() == 0
        })
    };
    let is_refused = state.halted.as_ref().is_some_and(|why| why.code != ReasonCode::Quota)
        || state.paused.as_ref().is_some_and(|why| why.code == ReasonCode::LaunchFailed);
    if is_done && state.planning == Planning::Done && (state.has_begun || state.paused.is_none()) {
        0
    } else if state.interrupted {
        130
    } else if is_capped || state.count(TaskState::Capped) > 0 {
        3
    } else if (!state.has_begun && state.rounds.number <= 1)
        || (is_refused && workers_got_nowhere())
    {
        2
    } else {
        1
    }
}
