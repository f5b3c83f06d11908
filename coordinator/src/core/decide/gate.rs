//! What the merge queue does next.

use crate::core::{Event, Queue, Reason, ReasonCode, State, Verdict};

pub(super) fn advance(state: &State) -> Option<Event> {
    let queue = &state.queue;
    if !state.tests_the_target() {
        return None;
    }
    if let Some(tests) = &queue.flaked {
        return Some(Event::Flaked { tests: tests.clone() });
    }
    if queue.score.is_none() || queue.tip_failure.is_some() {
        return give_up_on_target(state).or_else(|| test_target(state));
    }
    // Any green batch clears the target too, so one suspect gets a test of its own only when there
    // is nothing else to test. Two in a row suggest that the machine is at fault.
    let suspects = state.board.suspects().take(2).count();
    let is_idle = queue.stack.is_empty() && queue.line.is_empty();
    conclude_first_batch(queue)
        .or_else(|| name_culprit(state))
        .or_else(|| (suspects > 1 || (suspects == 1 && is_idle)).then(|| test_target(state))?)
        .or_else(|| test_batch(state))
        .or_else(|| form_batch(state))
}

/// A target that fails, on its reruns too, is no task's fault.
fn give_up_on_target(state: &State) -> Option<Event> {
    let (verdict, failures) = state.queue.tip_failure.as_ref()?;
    // With work at stake, one flake on the target must not pause the run.
    if *failures <= state.terms.limits.reruns.max(state.has_begun.into()) {
        return None;
    }
    let (code, failure) = match verdict {
        Verdict::Fail(failure) => (ReasonCode::TargetRed, failure),
        Verdict::CouldNotRun(failure) => (ReasonCode::CouldNotRun, failure),
        Verdict::Pass(_) => return None,
    };
    let text = format!("on {} itself, {}", state.run.into, failure.summary);
    Some(Event::Paused { reason: Reason::new(code, text) })
}

fn test_target(state: &State) -> Option<Event> {
    state.queue.tip_test.is_none().then(|| start_test(state, None))?
}

fn conclude_first_batch(queue: &Queue) -> Option<Event> {
    let first = queue.stack.front().filter(|_| queue.git_has.is_none())?;
    Some(match first.verdict.as_ref()? {
        Verdict::Pass(_) => Event::LandingStarted { batch: first.number },
        Verdict::Fail(_) | Verdict::CouldNotRun(_) => Event::BatchFailed { batch: first.number },
    })
}

fn name_culprit(state: &State) -> Option<Event> {
    let queue = &state.queue;
    let search =
        queue.search.as_ref().filter(|search| search.tasks == 1 && queue.stack.is_empty())?;
    let task = queue.line.front()?.clone();
    (search.reds > state.terms.limits.reruns).then_some(Event::Suspected { task })
}

fn test_batch(state: &State) -> Option<Event> {
    let batch =
        state.queue.stack.iter().find(|batch| batch.commit.is_some() && batch.test.is_none())?;
    start_test(state, Some(batch.number))
}

/// A batch is formed only when a slot is free to test it, so that it is as large as can be.
fn form_batch(state: &State) -> Option<Event> {
    let queue = &state.queue;
    let free_slots = state.terms.limits.gate_slots.saturating_sub(queue.running.len());
    let builds_on_red =
        queue.stack.iter().any(|batch| !matches!(batch.verdict, None | Some(Verdict::Pass(_))));
    if free_slots == 0 || queue.git_has.is_some() || builds_on_red {
        return None;
    }
    let stacked: usize = queue.stack.iter().map(|batch| batch.tasks.len()).sum();
    let size = match queue.search.as_ref().map(|search| search.tasks.saturating_sub(stacked)) {
        None => queue.batch_limit(),
        // The last task under search needs no test to be known red, only its reruns.
        Some(0 | 1) => usize::from(queue.stack.is_empty()),
        Some(left) if left <= state.terms.limits.gate_slots + 1 => 1,
        // Each slot tests one cut, and so n slots split the suspects n + 1 ways. Those whose tests
        // have been called off will be free in a moment.
        Some(left) => {
            let called_off = queue.running.keys().filter(|test| !queue.awaits(**test)).count();
            left.div_ceil(free_slots + called_off + 1)
        }
    };
    let tasks: Vec<_> = queue.line.iter().take(size).cloned().collect();
    (!tasks.is_empty()).then_some(Event::BatchFormed { batch: queue.last_batch + 1, tasks })
}

fn start_test(state: &State, batch: Option<u64>) -> Option<Event> {
    let running = &state.queue.running;
    let slot = (1..=state.terms.limits.gate_slots)
        .find(|slot| !running.values().any(|busy| busy == slot))?;
    Some(Event::TestStarted { test: state.queue.last_test + 1, slot, batch })
}
