//! What the merge queue does next.

use super::FREE_LOSSES;
use crate::core::batch::BatchStatus;
use crate::core::screening::Screening;
use crate::core::{Event, ProbeKind, Reason, ReasonCode, RunState, Task, Verdict};
use crate::plan::TaskId;

/// A landing that was rolled back is tried this often in all. Then its tasks are held.
const MAX_LANDING_TRIES: usize = 3;

/// Ends a test whose slot has failed. With no verdict it will start again, a few times at most.
pub(super) fn follow_up(state: &RunState) -> Option<Event> {
    for (&test, running) in &state.queue.running {
        let Some(failure) = &running.loss else { continue };
        let mut verdict = None;
        if state.wants_test(test) && state.queue.losses_of(test) > FREE_LOSSES {
            verdict = Some(Verdict::CouldNotRun(failure.clone()));
        }
        return Some(Event::TestEnded { test, verdict });
    }
    None
}

/// The queue's next step. The earlier a step stands here, the higher its priority.
pub(super) fn advance(state: &RunState) -> Option<Event> {
    let queue = &state.queue;
    if !state.tests_the_target() {
        return None;
    }
    if let Some(tests) = &queue.unrecorded_flakes {
        return Some(Event::Flaked { tests: tests.clone() });
    }
    // Nothing is merged until the target itself has passed.
    let target_needs_test = queue.score.is_none() || queue.tip_failures.is_some();
    if target_needs_test {
        return pause_for_red_target(state).or_else(|| test_target(state));
    }
    if let Some(screening) = &queue.screening {
        return screen(state, screening);
    }
    conclude_first_batch(state)
        .or_else(|| start_screening(state))
        .or_else(|| name_culprit(state))
        .or_else(|| test_target_for_suspects(state))
        .or_else(|| test_batch(state))
        .or_else(|| form_batch(state))
        .or_else(|| test_untested_target(state))
}

/// A target that fails its reruns too is no task's fault.
fn pause_for_red_target(state: &RunState) -> Option<Event> {
    let failures = state.queue.tip_failures.as_ref()?;
    let mut reruns = state.terms.limits.reruns;
    if state.has_begun {
        // With work under way, a single flake on the target must not pause the run.
        reruns = reruns.max(1);
    }
    if failures.count <= reruns {
        return None;
    }
    let code = if failures.could_not_run { ReasonCode::CouldNotRun } else { ReasonCode::TargetRed };
    let text = format!("on {} itself, {}", state.run.into, failures.latest.summary);
    Some(Event::Paused { reason: Reason::new(code, text) })
}

fn conclude_first_batch(state: &RunState) -> Option<Event> {
    let queue = &state.queue;
    if queue.git_busy_with.is_some() || queue.postponed.is_some() {
        return None;
    }
    let first = queue.stack.front()?;
    if let Some(reason) = queue.landing_failures.get(MAX_LANDING_TRIES - 1) {
        return Some(Event::LandingRefused { tasks: first.tasks.clone(), reason: reason.clone() });
    }
    match first.status {
        BatchStatus::Passed { .. } => Some(Event::LandingStarted { batch: first.number }),
        BatchStatus::Failed { .. } => match first.tasks.as_slice() {
            [task]
                if state.board.get(task).is_some_and(|task| task.is_untested)
                    && !queue.first_failure().is_some_and(|it| it.code.is_measured()) =>
            {
                Some(Event::Unqueued { task: task.clone() })
            }
            _ => Some(Event::BatchFailed { batch: first.number }),
        },
        BatchStatus::Building | BatchStatus::Untested | BatchStatus::Testing { .. } => None,
    }
}

/// Tries the cheapest way that has not just failed. On one slot, probes of the whole suite would
/// take more runs than the search does.
fn start_screening(state: &RunState) -> Option<Event> {
    let queue = &state.queue;
    let search = queue.search.as_ref()?;
    if !search.is_new
        || search.red_prefix < 2
        || !queue.stack.is_empty()
        || queue.git_busy_with.is_some()
        // A probe only runs tests, and measures nothing.
        || search.failure.code.is_measured()
    {
        return None;
    }
    let tried = queue.screened.as_ref().and_then(|it| it.in_vain.as_ref()).map(|(kind, _)| *kind);
    let are_tests_at_fault =
        search.failure.doubts_target && search.failure.code == ReasonCode::GateFailed;
    if tried.is_none() && are_tests_at_fault && state.terms.rule.can_pick_tests() {
        Some(Event::ScreeningStarted { probes: ProbeKind::FailingTests })
    } else if tried != Some(ProbeKind::WholeSuite) && state.terms.limits.gate_slots > 1 {
        Some(Event::ScreeningStarted { probes: ProbeKind::WholeSuite })
    } else {
        None
    }
}

fn screen(state: &RunState, screening: &Screening) -> Option<Event> {
    if screening.is_over() {
        return Some(match screening.culprits.first() {
            Some(culprit) if !screening.is_useless => {
                Event::Suspected { task: culprit.task.clone() }
            }
            _ => Event::ScreeningEnded,
        });
    }
    let tasks = screening.next_group()?.to_vec();
    Some(Event::ProbeStarted {
        test: state.queue.last_test_number + 1,
        slot: free_slot(state)?,
        tasks,
    })
}

/// Names the task that the search has come down to, once it has failed its reruns too.
fn name_culprit(state: &RunState) -> Option<Event> {
    let queue = &state.queue;
    let search = queue.search.as_ref()?;
    let has_reruns_left =
        search.times_red <= state.terms.limits.reruns && !search.failure.code.is_measured();
    if search.red_prefix != 1 || !queue.stack.is_empty() || has_reruns_left {
        return None;
    }
    Some(Event::Suspected { task: queue.line.front()?.clone() })
}

/// A suspect is blamed only once the target has passed again. Any landing shows that, so for one
/// suspect the target is retested only when the queue is empty. For two it is retested at once,
/// since the machine may be at fault.
fn test_target_for_suspects(state: &RunState) -> Option<Event> {
    let suspects = state.board.suspects().take(2).count();
    let is_idle = state.queue.stack.is_empty() && state.queue.line.is_empty();
    if suspects > 1 || (suspects == 1 && is_idle) { test_target(state) } else { None }
}

/// A landing would show that the tip is sound. With nothing to land, the tip is tested by itself.
fn test_untested_target(state: &RunState) -> Option<Event> {
    let queue = &state.queue;
    let is_idle = queue.stack.is_empty() && queue.line.is_empty();
    if queue.is_tip_untested && is_idle { test_target(state) } else { None }
}

fn test_target(state: &RunState) -> Option<Event> {
    if state.queue.running_tip_test.is_some() {
        return None;
    }
    start_test(state, None)
}

fn test_batch(state: &RunState) -> Option<Event> {
    let mut batches = state.queue.stack.iter();
    let batch = batches.find(|batch| matches!(batch.status, BatchStatus::Untested))?;
    start_test(state, Some(batch.number))
}

fn start_test(state: &RunState, batch: Option<u64>) -> Option<Event> {
    Some(Event::TestStarted {
        test: state.queue.last_test_number + 1,
        slot: free_slot(state)?,
        batch,
    })
}

fn free_slot(state: &RunState) -> Option<usize> {
    let is_free = |slot: &usize| state.queue.running.values().all(|test| test.slot != *slot);
    (1..=state.terms.limits.gate_slots).find(is_free)
}

/// A batch is formed only when a slot is free to test it, so that it is as large as it can be.
fn form_batch(state: &RunState) -> Option<Event> {
    let queue = &state.queue;
    let free_slots = state.terms.limits.gate_slots.saturating_sub(queue.running.len());
    let would_build_on_red =
        queue.stack.iter().any(|batch| matches!(batch.status, BatchStatus::Failed { .. }));
    // A batch is measured against the best commit so far, which an earlier batch may yet become.
    let waits_to_be_measured = (state.terms.rule.has_measures() && !queue.stack.is_empty())
        || (state.scores_without_agents() && state.board.busy_slots() > 0);
    if queue.line.is_empty()
        || waits_to_be_measured
        || free_slots == 0
        || queue.git_busy_with.is_some()
        || would_build_on_red
    {
        return None;
    }
    let tasks = take_from_line(state, batch_size(state, free_slots));
    if tasks.is_empty() {
        return None;
    }
    Some(Event::BatchFormed { batch: queue.last_batch + 1, tasks })
}

/// Normally the batch limit. During a search, the size that splits the red prefix evenly among the
/// gate slots.
fn batch_size(state: &RunState, free_slots: usize) -> usize {
    let queue = &state.queue;
    let Some(search) = &queue.search else {
        return match &queue.screened {
            Some(screened) if screened.cleared > 0 => screened.cleared,
            _ => queue.batch_limit(state.terms.rule.can_pick_tests()),
        };
    };
    let in_batches: usize = queue.stack.iter().map(|batch| batch.tasks.len()).sum();
    let unbatched = search.red_prefix.saturating_sub(in_batches);
    if unbatched <= 1 {
        // The last task of the prefix is at fault if those before it pass. Wait for them (0), then
        // test it alone (1) to rule out a flake.
        return if queue.stack.is_empty() { 1 } else { 0 };
    }
    if unbatched <= state.terms.limits.gate_slots + 1 {
        return 1;
    }
    // Each slot tests one prefix, so n slots split the tasks n + 1 ways. Slots whose tests have
    // been cancelled count too, since they will be free in a moment.
    let cancelled = queue.running.keys().filter(|test| !queue.awaits(**test)).count();
    unbatched.div_ceil(free_slots + cancelled + 1)
}

/// Up to `size` tasks from the front of the line, or just one that must be tested alone.
fn take_from_line(state: &RunState, size: usize) -> Vec<TaskId> {
    let rule = &state.terms.rule;
    // With a score, each task must earn its own gain.
    let needs_own_batch = |task: &Task| {
        task.must_be_tested_alone()
            || task.is_untested
            || rule.score.is_some()
            || (rule.has_measures() && task.is_exempt_from_measures())
    };
    let mut tasks = Vec::new();
    for id in state.queue.line.iter().take(size) {
        if state.board.get(id).is_some_and(needs_own_batch) {
            if tasks.is_empty() {
                tasks.push(id.clone());
            }
            break;
        }
        tasks.push(id.clone());
    }
    tasks
}
