//! When the planner is put to work.

use crate::core::{Event, Planning, Reason, ReasonCode, State};
use crate::text::counted;

pub(super) fn plan(state: &State) -> Option<Event> {
    // The planner is paid only once the target has passed, unless the test command is its to name.
    if state.queue.score.is_none() && state.tests_the_target() || !state.can_call_a_model() {
        return None;
    }
    let round = match state.planning {
        Planning::Wanted => state.rounds.number.max(1),
        Planning::Done if state.terms.until_green && !is_complete(state) => {
            match why_not_again(state) {
                Some(reason) => {
                    return is_idle(state).then_some(Event::NotPlanned { reason: Some(reason) });
                }
                // Planning ahead keeps slots from draining between rounds.
                None if is_idle(state)
                    || (state.rounds.is_half_done() && !state.board.has_ready_tasks()) =>
                {
                    state.rounds.number + 1
                }
                None => return None,
            }
        }
        _ => return None,
    };
    Some(Event::PlanningStarted {
        slot: state.board.free_slot(state.terms.limits.workers, None)?,
        round,
    })
}

/// The suite is green, and the planner has nothing left.
pub(super) fn is_complete(state: &State) -> bool {
    state.queue.is_green() && state.rounds.found_nothing() && is_idle(state)
}

fn is_idle(state: &State) -> bool {
    state.board.holding().next().is_none() && !state.board.has_ready_tasks()
}

fn why_not_again(state: &State) -> Option<Reason> {
    let no_progress = |rounds| {
        let rounds = counted(rounds as usize, "round");
        let text = match state.queue.is_green() {
            true => format!(
                "the tests pass, but the planner has found more to do for {rounds} without adding to them"
            ),
            false => format!("{rounds} in a row mended no failing test"),
        };
        Reason::new(ReasonCode::NoProgress, text)
    };
    let capped = state.run_cap_hit.map(|limit| state.describe_cap(limit, &state.planner()));
    capped.or_else(|| {
        state.rounds.stalled_for(state.terms.limits.rounds_without_gain).map(no_progress)
    })
}
