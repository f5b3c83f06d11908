//! Which task starts, and what becomes of one that has reported.

use crate::core::{Event, Phase, Reason, ReasonCode, Report, Setback, State, Step, Task};

/// A lost process or slot costs no attempt, until it has happened this often in a row.
pub(crate) const FREE_LOSSES: u32 = 3;

/// How often one attempt's failure is put down to known flakes.
const FREE_FLAKES: u32 = 2;

/// With this many tasks in line for the gate, or one for each worker, new work would only grow stale.
const LONGEST_LINE: usize = 256;

/// Decisions that start no effect, or that follow on in a slot which is busy anyway.
pub(super) fn settle(state: &State) -> Option<Event> {
    if let Some((task, report)) = state.board.first_report() {
        return Some(after_report(state, task, report));
    }
    if let Some((task, cause)) = state.board.first_doomed() {
        let text = format!("it comes after {}, which did not land", cause.spec.id);
        return Some(stop(task, Reason::new(ReasonCode::DependencyFailed, text)));
    }
    state.board.suspects().find_map(|task| after_suspicion(state, task))
}

/// The ready tasks that only a slot or a lock could keep from starting.
pub(super) fn startable(state: &State) -> impl Iterator<Item = &Task> {
    let may_start = state.queue.score.is_some() && !state.run.plan_only;
    let ready = state.board.ready().take_while(move |_| may_start);
    ready.filter(|task| !task.next.needs_model() || state.can_call_a_model())
}

pub(super) fn start(state: &State) -> Option<Event> {
    if let Some(limit) = state.run_cap_hit
        && let Some(task) = startable(state).find(|task| task.next == Step::Agent)
    {
        return Some(stop(task, state.describe_cap(limit, &task.spec.id)));
    }
    let workers = state.terms.limits.workers;
    if state.board.busy_slots() >= workers {
        return None;
    }
    // Tasks that were begun come first.
    let has_room = state.queue.line.len() < workers.max(LONGEST_LINE);
    let mut candidates = startable(state).take_while(|task| task.attempts > 0 || has_room);
    let task = candidates.find(|task| state.board.lock_in_the_way(task).is_none())?;
    let slot = state
        .board
        .free_slot(workers, task.last_slot)
        .filter(|_| task.attempts > 0 || can_afford_another(state))?;
    Some(Event::Started { task: task.spec.id.clone(), slot, step: task.next })
}

/// When money runs low, a few tasks that are finished beat many that are half done.
fn can_afford_another(state: &State) -> bool {
    let (cap, (landed, their_cost)) = (state.terms.limits.run_cap, state.landed);
    if cap == Default::default() {
        return true;
    }
    let at_work = state.board.holding().filter(|task| matches!(task.phase, Phase::Working { .. }));
    let spent: Vec<_> =
        at_work.map(|task| state.share(state.spend_of(&task.spec.id), cap)).collect();
    let usual = match landed {
        0 => spent.iter().copied().fold(0.0, f64::max),
        _ => state.share(their_cost, cap) / landed as f64,
    };
    let to_finish: f64 = spent.iter().map(|spent| (usual - spent).max(usual / 4.0)).sum();
    spent.is_empty() || state.share(state.spend, cap) + to_finish + usual <= 1.0
}

fn after_report(state: &State, task: &Task, report: &Report) -> Event {
    let id = task.spec.id.clone();
    if task.is_to_stop {
        return stop(task, Reason::stopped_by_user());
    }
    let lost = match (report, &task.phase) {
        (Report::Worked { .. } | Report::Passed { .. } | Report::Reviewed { .. }, phase) => {
            return match phase {
                _ if task.heard < task.messages.len() => Event::Recalled { task: id },
                _ if task.next == Step::Gate => Event::Queued { task: id },
                &Phase::Working { slot } if state.wants_worker(&id) => {
                    Event::Started { task: id, slot, step: task.next }
                }
                _ => Event::Excused { task: id },
            };
        }
        (Report::Setback(setback), _) if setback.doubts_target => {
            return Event::Suspected { task: id };
        }
        (Report::Setback(setback), _) => return blame(state, task, setback),
        (Report::CutShort, _) => "its agent was cut short",
        (Report::Lost(why), _) => why,
    };
    if let Some(reason) = state.cap_reason(&id) {
        stop(task, reason)
    } else if !state.wants_worker(&id) || task.losses_in_a_row < FREE_LOSSES {
        Event::Excused { task: id }
    } else if has_attempts_left(state, task) {
        Event::SentBack { task: id, costs_attempt: true }
    } else {
        stop(task, Reason::new(ReasonCode::WorkerLost, lost))
    }
}

/// A suspect waits until the target has been seen to pass since its own failure.
fn after_suspicion(state: &State, task: &Task) -> Option<Event> {
    let (Phase::Suspected { red }, Some(setback)) = (&task.phase, &task.setback) else {
        return None;
    };
    if state.queue.tip_passed_at < *red || state.queue.flaked.is_some() {
        return None;
    }
    let all_flaky = !setback.names.is_empty()
        && setback.names.iter().all(|test| state.flakes.contains_key(test));
    Some(if all_flaky && setback.doubts_target && task.excuses < FREE_FLAKES {
        Event::Excused { task: task.spec.id.clone() }
    } else {
        blame(state, task, setback)
    })
}

fn blame(state: &State, task: &Task, setback: &Setback) -> Event {
    let send_back = |costs_attempt| Event::SentBack { task: task.spec.id.clone(), costs_attempt };
    let is_first = !task.warned.contains(&setback.code);
    match setback.code {
        // A message that came in the meantime may well be the answer.
        code if code.is_agents_request() && task.heard < task.messages.len() => send_back(false),
        code if code.is_agents_request() => stop(task, setback.reason()),
        ReasonCode::Conflict | ReasonCode::TestsVanished if is_first => send_back(false),
        code if has_attempts_left(state, task) && (is_first || !code.is_refused_edit()) => {
            send_back(true)
        }
        _ => stop(task, setback.reason()),
    }
}

fn has_attempts_left(state: &State, task: &Task) -> bool {
    task.attempts_left(&state.terms.limits) > 1
}

fn stop(task: &Task, reason: Reason) -> Event {
    Event::Stopped { task: task.spec.id.clone(), reason }
}
