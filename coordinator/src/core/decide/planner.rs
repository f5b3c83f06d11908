//! When the planner starts, and when it tries again.

use crate::core::{Event, Planning, Reason, ReasonCode, RunState, Terms};
use crate::text::counted;

/// After a failed attempt, the planner gets another or its round ends.
pub(super) fn follow_up(state: &RunState) -> Option<Event> {
    let attempts = &state.rounds.attempts;
    let failure = attempts.undecided.as_ref()?;
    let Planning::UnderWay { slot } = state.planning else { return None };
    if attempts.failures >= state.terms.limits.attempts {
        let text = format!("the planner wrote no valid plan: {}", failure.cause());
        return Some(Event::NotPlanned { reason: Some(Reason::new(ReasonCode::NoPlan, text)) });
    }
    if !state.wants_worker(&state.planner()) {
        return Some(Event::NotPlanned { reason: None });
    }
    Some(Event::PlannerRetried { slot })
}

pub(super) fn start_round(state: &RunState) -> Option<Event> {
    // No money goes on a plan until the target has passed, unless the plan must name the test command.
    let awaits_first_test = state.tests_the_target() && state.queue.score.is_none();
    if awaits_first_test || !state.can_call_a_model() || state.has_reached_score_target() {
        return None;
    }
    match state.planning {
        Planning::Wanted => start(state, state.rounds.number.max(1)),
        Planning::Done if state.terms.plans_in_rounds() && !is_complete(state) => next_round(state),
        _ => None,
    }
}

/// Whether a run of several rounds is done: the planner has nothing left or, with a score, gains nothing.
pub(super) fn is_complete(state: &RunState) -> bool {
    let Terms { until_green, seeks_gains, limits, .. } = &state.terms;
    let has_stalled =
        *seeks_gains && state.rounds.stalled_for(limits.rounds_without_gain).is_some();
    (state.queue.is_green() || !until_green)
        && (state.rounds.found_nothing() || has_stalled)
        && state.board.is_idle()
}

fn next_round(state: &RunState) -> Option<Event> {
    if let Some(reason) = reason_to_give_up(state) {
        // The tasks that are still under way may yet make progress.
        if !state.board.is_idle() {
            return None;
        }
        return Some(Event::NotPlanned { reason: Some(reason) });
    }
    // Planning ahead keeps workers from standing idle between rounds.
    let should_plan_ahead = state.rounds.is_half_done() && !state.board.has_ready_tasks();
    if state.board.is_idle() || should_plan_ahead {
        start(state, state.rounds.number + 1)
    } else {
        None
    }
}

fn start(state: &RunState, round: u32) -> Option<Event> {
    let slot = state.board.free_slot(state.terms.limits.workers, None)?;
    Some(Event::PlanningStarted { slot, round })
}

fn reason_to_give_up(state: &RunState) -> Option<Reason> {
    if let Some(limit) = state.run_cap_hit {
        return Some(state.describe_cap(limit, &state.planner()));
    }
    let stalled = state.rounds.stalled_for(state.terms.limits.rounds_without_gain)?;
    let rounds = counted(stalled as usize, "round");
    let text = if state.queue.is_green() {
        format!(
            "the tests pass, but the planner has found more to do for {rounds} without adding to them"
        )
    } else {
        format!("{rounds} in a row mended no failing test")
    };
    Some(Reason::new(ReasonCode::NoProgress, text))
}
