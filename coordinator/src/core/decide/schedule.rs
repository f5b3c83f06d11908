//! Which waiting task starts next.

use pleach_meter::Cap;

use crate::core::{Event, Phase, RunState, Step, Task};

/// No new task starts while this many wait for the gate, or one for each worker if that is more.
/// Its work would only grow stale in the line.
const MAX_LINE_LENGTH: usize = 256;

/// A working task is expected to need at least this share of a typical task's cost to finish.
const MIN_SHARE_TO_FINISH: f64 = 0.25;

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
        if is_new && !can_afford_another_task(state) {
            return None;
        }
        let slot = state.board.free_slot(workers, task.last_slot)?;
        return Some(Event::Started { task: task.spec.id.clone(), slot, step: task.next });
    }
    None
}

/// The ready tasks that only a slot or a lock could keep from starting.
pub(super) fn startable(state: &RunState) -> impl Iterator<Item = &Task> {
    let tasks_may_start = state.queue.score.is_some() && !state.run.plan_only;
    let ready = state.board.ready().take_while(move |_| tasks_may_start);
    ready.filter(|task| state.can_call_a_model() || !task.next.needs_model())
}

/// Whether the run's cap should pay for the working tasks and one more. When money runs low, a few
/// finished tasks are worth more than many that are half done.
///
/// Every amount here is a share of the run's cap.
fn can_afford_another_task(state: &RunState) -> bool {
    let cap = state.terms.limits.run_cap;
    if cap == Cap::default() {
        return true;
    }
    let mut spent_by_working = Vec::new();
    for task in state.board.holding() {
        if matches!(task.phase, Phase::Working { .. }) {
            spent_by_working.push(state.share(state.spend_of(&task.spec.id), cap));
        }
    }
    if spent_by_working.is_empty() {
        return true;
    }
    let typical_cost = if state.landed_count > 0 {
        state.share(state.landed_spend, cap) / state.landed_count as f64
    } else {
        spent_by_working.iter().copied().fold(0.0, f64::max)
    };
    let mut cost_to_finish = 0.0;
    for spent in spent_by_working {
        cost_to_finish += (typical_cost - spent).max(typical_cost * MIN_SHARE_TO_FINISH);
    }
    state.share(state.spend, cap) + cost_to_finish + typical_cost <= 1.0
}
