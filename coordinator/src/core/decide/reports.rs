//! What becomes of a task whose step has ended: its next step, a retry, or a stop.

use super::{FREE_INTERRUPTIONS, FREE_LOSSES};
use crate::core::{
    Event, Phase, Reason, ReasonCode, Report, RunState, Setback, Step, Task, TaskState,
};

/// How often in one attempt a failure may be put down to known flaky tests.
const MAX_FLAKES_EXCUSED: u32 = 2;

pub(super) fn follow_up(state: &RunState) -> Option<Event> {
    if let Some((task, report)) = state.board.first_report() {
        return Some(after_report(state, task, report));
    }
    if let Some((task, prerequisite)) = state.board.first_to_skip() {
        let text = format!("it comes after {}, which did not land", prerequisite.spec.id);
        return Some(stop(task, Reason::new(ReasonCode::DependencyFailed, text)));
    }
    state.board.suspects().find_map(|task| judge_suspect(state, task))
}

fn after_report(state: &RunState, task: &Task, report: &Report) -> Event {
    if let Some(reason) = &task.stop_request {
        return stop(task, reason.clone());
    }
    match report {
        Report::Worked { .. } | Report::Passed { .. } | Report::Reviewed { .. } => {
            after_success(state, task)
        }
        Report::Pulls => continue_in_slot(state, task),
        Report::Setback(setback) if setback.needs_relocking && !task.has_no_agent => {
            Event::Relocking { task: task.spec.id.clone() }
        }
        Report::Setback(setback) if setback.doubts_target => {
            after_failed_tests(state, task, setback)
        }
        Report::Setback(setback) => blame(state, task, setback),
        Report::Blocked(reason) => stop(task, reason.clone()),
        Report::CutShort => after_loss(state, task, "its agent was cut short"),
        Report::Lost(why) => after_loss(state, task, why),
        Report::Interrupted(why) if task.interruptions_in_a_row > FREE_INTERRUPTIONS => {
            stop(task, Reason::new(ReasonCode::RequestRejected, why))
        }
        Report::Interrupted(_) => Event::Excused { task: task.spec.id.clone() },
    }
}

fn after_success(state: &RunState, task: &Task) -> Event {
    let id = task.spec.id.clone();
    if task.has_unheard_messages() {
        Event::Recalled { task: id }
    } else if task.next != Step::Gate {
        continue_in_slot(state, task)
    } else if let Some(commit) = state.pulls.get(&id).and_then(|pull| pull.tested.clone()) {
        Event::Offered { task: id, commit }
    } else {
        Event::Queued { task: id }
    }
}

/// The own check is run again first, which costs less than a model's search for a bug that is not there.
fn after_failed_tests(state: &RunState, task: &Task, setback: &Setback) -> Event {
    let may_be_flaky = task.next == Step::Check && !setback.could_not_run;
    if may_be_flaky && task.reruns < state.terms.limits.reruns {
        continue_in_slot(state, task)
    } else {
        Event::Suspected { task: task.spec.id.clone() }
    }
}

/// Starts the task's next step in the slot that it has. If that can't run now, the task waits.
fn continue_in_slot(state: &RunState, task: &Task) -> Event {
    let id = task.spec.id.clone();
    match task.phase {
        Phase::Working { slot } if state.wants_worker(&id) => {
            Event::Started { task: id, slot, step: task.next }
        }
        _ => Event::Excused { task: id },
    }
}

/// A step that was cancelled or lost costs no attempt, until that has happened too often in a row.
fn after_loss(state: &RunState, task: &Task, why: &str) -> Event {
    let id = task.spec.id.clone();
    if let Some(reason) = state.cap_reason(&id) {
        stop(task, reason)
    } else if !state.wants_worker(&id) || task.losses_in_a_row < FREE_LOSSES {
        Event::Excused { task: id }
    } else if task.is_on_last_attempt(&state.terms.limits) {
        stop(task, Reason::new(ReasonCode::WorkerLost, why))
    } else {
        Event::SentBack { task: id, costs_attempt: true }
    }
}

/// A suspect is blamed only once the target has been seen to pass since the suspect failed.
fn judge_suspect(state: &RunState, task: &Task) -> Option<Event> {
    let Phase::Suspected { red } = task.phase else { return None };
    let setback = task.setback.as_ref()?;
    if state.queue.tip_passed_after_test < red || state.queue.unrecorded_flakes.is_some() {
        return None;
    }
    let flakes = state.known_flakes();
    let only_flakes_failed = setback.doubts_target
        && !setback.names.is_empty()
        && setback.names.iter().all(|test| flakes.contains(test));
    if only_flakes_failed && task.flakes_excused < MAX_FLAKES_EXCUSED {
        return Some(Event::Excused { task: task.spec.id.clone() });
    }
    Some(blame(state, task, setback))
}

/// Sends a task back to its agent for a setback of its own making, or stops it.
fn blame(state: &RunState, task: &Task, setback: &Setback) -> Event {
    let send_back = |costs_attempt| Event::SentBack { task: task.spec.id.clone(), costs_attempt };
    let code = setback.code;
    let is_repeat = task.sent_back_for.contains(&code);

    if let Some(submission) = task.submission.as_ref().filter(|_| task.has_no_agent) {
        if submission.goes_to_agent_for(code) && !state.terms.has_no_agent {
            return send_back(false);
        }
        return stop(task, setback.reason());
    }
    // The answer to feedback may well be words alone.
    if code == ReasonCode::NoChange && task.landed_before.is_some() {
        return Event::LeftAsItWas { task: task.spec.id.clone() };
    }
    // Each further try would be one more chance for noise to pass as a gain.
    if task.sent_back_for.contains(&ReasonCode::NoGain) && code == ReasonCode::NoGain {
        return stop(task, setback.reason());
    }
    // An agent that is to make a score better is told to change nothing if its idea does not help.
    if code == ReasonCode::NoChange
        && state.terms.rule.score.is_some()
        && task.spec.improves != Some(false)
    {
        return stop(
            task,
            Reason::new(ReasonCode::NoGain, "its agent found no gain, and changed nothing"),
        );
    }
    if code.is_agents_request() {
        // A message that came in the meantime may well be the answer.
        if task.has_unheard_messages() {
            return send_back(false);
        }
        return stop(task, setback.reason());
    }
    // A new conversation may do without what was wrong in the request. A refusal is for a person to judge.
    if code == ReasonCode::ModelRefused || (code == ReasonCode::RequestRejected && is_repeat) {
        return stop(task, setback.reason());
    }
    let is_free_once = matches!(
        code,
        ReasonCode::Conflict
            | ReasonCode::TestsVanished
            | ReasonCode::FilesLeftOut
            | ReasonCode::RequestRejected
    );
    // A conflict with work that has landed since the last one is not the task's fault either.
    let is_new_conflict = code == ReasonCode::Conflict
        && state.count(TaskState::Landed) > task.landed_at_last_conflict;
    if (is_free_once && !is_repeat) || is_new_conflict || task.failure_as_conflict().is_some() {
        return send_back(false);
    }
    let repeats_refused_edit = code.is_refused_edit() && is_repeat;
    if repeats_refused_edit || task.is_on_last_attempt(&state.terms.limits) {
        return stop(task, setback.reason());
    }
    send_back(true)
}

fn stop(task: &Task, reason: Reason) -> Event {
    Event::Stopped { task: task.spec.id.clone(), reason }
}
