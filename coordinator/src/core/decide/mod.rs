//! The one function that turns a state into what happens next.

mod caps;
mod gate;
mod tasks;

use super::{Event, Planning, State, TaskState};

/// The next decision, or `None` while there is only waiting to do.
pub fn decide(state: &State) -> Option<Event> {
    if state.exit_code.is_some() {
        return None;
    }
    let next = tasks::settle(state).or_else(|| {
        let may_start = !state.is_winding_down();
        may_start
            .then(|| gate::advance(state).or_else(|| plan(state)).or_else(|| tasks::start(state)))?
    });
    next.or_else(|| is_over(state).then(|| Event::Finished { exit_code: exit_code(state) }))
}

/// The planner is paid only once the target has passed, unless the test command is its to name.
fn plan(state: &State) -> Option<Event> {
    let target_is_fit =
        state.queue.score.is_some() || state.terms.rule.test.is_none() || state.run.plan_only;
    let slot = state.board.free_slot(state.terms.limits.workers, None)?;
    (state.planning == Planning::Wanted && target_is_fit && state.can_call_a_model())
        .then_some(Event::PlanningStarted { slot })
}

/// Called when nothing can be decided: is there anything left to wait for?
fn is_over(state: &State) -> bool {
    let effects_are_running = state.board.any_slot_is_busy()
        || !state.queue.running.is_empty()
        || state.queue.git_has.is_some()
        || !state.open_calls.is_empty();
    let waits_for_a_lock = || {
        !state.is_winding_down()
            && tasks::startable(state).any(|task| state.board.outsider_in_the_way(task).is_some())
    };
    let has_work_left = state.board.has_ready_tasks() || state.planning == Planning::Wanted;
    let waits_for_a_reset =
        state.resting_until.is_some() && has_work_left && !state.is_winding_down();
    !effects_are_running && !waits_for_a_reset && !waits_for_a_lock()
}

fn exit_code(state: &State) -> u8 {
    let all_done =
        state.run.plan_only || state.count(TaskState::Landed) == state.board.tasks().len();
    let planner_was_capped = matches!(&state.planning, Planning::Failed(why) if why.code.task_state() == TaskState::Capped);
    let workers_got_nowhere = || {
        state.board.tasks().all(|task| {
            task.state() == TaskState::Waiting
                && task.failures == 0
                && state.spend_of(&task.spec.id).tokens.total() == 0
        })
    };
    if all_done && state.planning == Planning::Done && state.paused.is_none() {
        0
    } else if state.interrupted {
        130
    } else if planner_was_capped || state.count(TaskState::Capped) > 0 {
        3
    } else if !state.has_begun || (state.halted.is_some() && workers_got_nowhere()) {
        2
    } else {
        1
    }
}
