//! The one function that turns a state into what happens next.

mod caps;
mod ending;
mod forge;
mod planner;
mod queue;
mod reports;
mod schedule;

use super::{Event, RunState};

/// A lost worker or slot is nobody's fault, and is retried for free this many times in a row.
pub(super) const FREE_LOSSES: u32 = 3;

/// An agent that a failing provider has stopped is restarted for free this many times in a row.
/// The meter halts a provider that fails everyone well before that.
pub(super) const FREE_INTERRUPTIONS: u32 = 50;

/// The next decision, or `None` while there is only waiting to do.
pub fn decide(state: &RunState) -> Option<Event> {
    if state.exit_code.is_some() {
        return None;
    }
    if let Some(event) = follow_up(state) {
        return Some(event);
    }
    if !state.is_winding_down()
        && let Some(event) = start_something(state)
    {
        return Some(event);
    }
    ending::finish(state)
}

pub(super) fn is_idle(state: &RunState) -> bool {
    follow_up(state).is_none()
        && start_something(state).is_none()
        && !ending::has_more_to_come(state)
}

/// Decides on what has just been reported. This goes on even while the run winds down.
fn follow_up(state: &RunState) -> Option<Event> {
    reports::follow_up(state)
        .or_else(|| planner::follow_up(state))
        .or_else(|| queue::follow_up(state))
        .or_else(|| forge::reopen_task(state))
        .or_else(|| schedule::drop_needless_task(state))
}

fn start_something(state: &RunState) -> Option<Event> {
    if let Some(event) = queue::advance(state) {
        return Some(event);
    }
    let has_work_to_score = !state.queue.line.is_empty() || !state.queue.stack.is_empty();
    if state.scores_without_agents() && has_work_to_score {
        return None;
    }
    schedule::start_task(state).or_else(|| planner::start_round(state))
}
