//! Prints one line for each event that the user would want to know of.

use anstyle::Style;
use pleach_coordinator::amount::Figure;
use pleach_coordinator::core::{
    Event, LaunchNews, ProbeKind, Report, RunState, Score, Step, Task, TaskState, Verdict,
};
use pleach_coordinator::journal;
use pleach_coordinator::lead::Observer;
use pleach_coordinator::plan::TaskId;
use pleach_coordinator::settings::Crew;
use pleach_coordinator::text::{counted, some_of};
use pleach_git::WhyLeftOut;
use pleach_meter::Fact;
use pleach_worker::protocol::Policy;

use super::format::{elapsed, format_cap, format_tally, state_style};
use super::{banner, pulls};
use crate::terminal::{self, BAD, BUSY, DIM, GOOD, PLAIN, WARN, one_line, paint};

#[derive(Default)]
pub struct Progress {
    started_at: u64,
    /// The lines of events that are not yet committed to the journal.
    pending: Vec<String>,
}

impl Observer for Progress {
    fn starting(&mut self, state: &RunState, crew: &Crew, policy: &Policy, notes: &[String]) {
        self.started_at = journal::now();
        banner::print(state, crew, policy, notes);
    }

    fn event(&mut self, event: &Event, state: &RunState) {
        self.pending.extend(self.lines(event, state));
    }

    fn committed(&mut self) {
        for line in self.pending.drain(..) {
            terminal::print_progress(line);
        }
    }
}

impl Progress {
    pub(super) fn lines(&self, event: &Event, state: &RunState) -> Vec<String> {
        let mut lines = Vec::new();
        for Message { style, subject, text } in messages(event, state) {
            let time = format!("{:>7}", elapsed(self.started_at, state.last_event_at));
            let subject = paint(style, subject + ":");
            lines.push(format!("{} {subject} {}", paint(DIM, time), one_line(&text)));
        }
        lines
    }
}

/// What happened, and to which task or part of the run.
struct Message {
    style: Style,
    subject: String,
    text: String,
}

impl Message {
    fn new(style: Style, subject: &str, text: impl Into<String>) -> Message {
        Message { style, subject: subject.to_owned(), text: text.into() }
    }
}

fn messages(event: &Event, state: &RunState) -> Vec<Message> {
    let for_each_task = |tasks: &[TaskId], style, text: String| {
        tasks.iter().map(|id| Message::new(style, id, &text)).collect()
    };
    match event {
        Event::Landed { commit, tasks } => {
            let mut text = format!("landed; {} is now at {}", state.run.into, commit.short());
            let last_try = tasks.first().and_then(|id| state.board.get(id)?.tries.last());
            if let Some(it) = last_try.filter(|it| it.has_landed) {
                text += &format!("; the score went {}", it.measurement);
            }
            for_each_task(tasks, GOOD, text)
        }
        Event::LandingRefused { tasks, reason } => {
            for_each_task(tasks, state_style(TaskState::Held), format!("held: {}", reason.text))
        }
        _ => {
            let message = planner_message(event, state)
                .or_else(|| task_message(event, state))
                .or_else(|| gate_message(event, state))
                .or_else(|| run_message(event, state));
            match message {
                Some(message) => vec![message],
                None => Vec::new(),
            }
        }
    }
}

fn planner_message(event: &Event, state: &RunState) -> Option<Message> {
    let (style, text) = match event {
        Event::PlanningStarted { round, .. } if *round > 1 => {
            (BUSY, format!("planning round {round}"))
        }
        Event::PlanningStarted { .. } => (BUSY, "reading the repository".into()),
        Event::NotPlanned { reason: Some(reason) } if state.has_begun => {
            (WARN, reason.text.clone())
        }
        Event::Planned { plan } => (GOOD, format!("planned {}", counted(plan.tasks.len(), "task"))),
        _ => return None,
    };
    Some(Message::new(style, "planner", text))
}

fn task_message(event: &Event, state: &RunState) -> Option<Message> {
    let message = match event {
        Event::Started { task, step: Step::Agent, .. } => {
            Message::new(BUSY, task, state.board.get(task).map(describe_start).unwrap_or_default())
        }
        Event::Reported { task, report } => Message::new(WARN, task, report_warning(report)?),
        Event::Queued { task } if state.board.get(task).is_some_and(|task| task.is_untested) => {
            Message::new(PLAIN, task, "is queued, and leaves its tests to the idle gate")
        }
        Event::Unqueued { task } => Message::new(WARN, task, "gets its own check after all"),
        Event::Relocking { task } => {
            Message::new(PLAIN, task, "conflicts in a lock file, which is regenerated")
        }
        Event::Queued { task } => Message::new(PLAIN, task, "passed its own check, and is queued"),
        Event::SentBack { task, .. } => {
            let summary = &state.board.get(task)?.setback.as_ref()?.summary;
            if summary.is_empty() {
                return None;
            }
            Message::new(WARN, task, format!("sent back: {summary}"))
        }
        Event::Stopped { task, reason } => {
            let task_state = reason.code.task_state();
            let text = format!("{}: {}", task_state.name(), reason.text);
            Message::new(state_style(task_state), task, text)
        }
        Event::FilesLeftOut { task, files } => {
            let notable = files.iter().filter(|file| file.why != WhyLeftOut::Generated);
            let names: Vec<String> = notable.map(ToString::to_string).collect();
            if names.is_empty() {
                return None;
            }
            Message::new(PLAIN, task, format!("not committed: {}", some_of(&names, 3)))
        }
        Event::TakenOffTarget { task } => {
            Message::new(WARN, task, format!("held: it is no longer on {}", state.run.into))
        }
        Event::FoundOnTarget { task, commit } => {
            Message::new(GOOD, task, format!("is on {}, as {}", state.run.into, commit.short()))
        }
        Event::Approved { task } => Message::new(PLAIN, task, "approved"),
        Event::Retried { task, .. } => Message::new(PLAIN, task, "is to be tried again"),
        Event::Assumed { task, text } => Message::new(PLAIN, task, format!("assumes: {text}")),
        Event::Told { task, .. } => Message::new(PLAIN, task, "has a message from you"),
        Event::Added { task } => Message::new(PLAIN, &task.id, "was added"),
        Event::PlanAdded { tasks } => {
            Message::new(PLAIN, "plan", format!("{} added", counted(tasks.len(), "task")))
        }
        Event::Submitted(submission) => Message::new(PLAIN, &submission.task.id, "was submitted"),
        Event::Dropped { task, why } => Message::new(DIM, task, format!("dropped: {why}")),
        Event::Offered { task, commit } => {
            Message::new(GOOD, task, format!("passed the gate, as {}", commit.short()))
        }
        Event::LeftAsItWas { task } => Message::new(PLAIN, task, "has changed nothing"),
        Event::Forge(fact) => {
            let (subject, text) = pulls::progress(fact)?;
            Message::new(if subject == "forge" { WARN } else { PLAIN }, subject, text)
        }
        _ => return None,
    };
    Some(message)
}

fn gate_message(event: &Event, state: &RunState) -> Option<Message> {
    let target = &state.run.into;
    let (style, text) = match event {
        // Probes are many, and each culprit gets a line of its own.
        Event::TestEnded { .. } if state.queue.is_screening() => return None,
        Event::TestStarted { batch: None, .. } => (PLAIN, format!("testing {target} itself")),
        Event::TestStarted { batch: Some(batch), .. } => {
            let tasks: &[TaskId] = match state.queue.batch(*batch) {
                Some(batch) => &batch.tasks,
                None => &[],
            };
            (PLAIN, format!("testing {}", some_of(tasks, 4)))
        }
        Event::TestEnded { verdict: Some(Verdict::Pass(score)), .. } if !state.has_begun => {
            (PLAIN, describe_baseline(score, state))
        }
        Event::TestEnded {
            verdict: Some(Verdict::Fail(failure) | Verdict::CouldNotRun(failure)),
            ..
        } => (WARN, failure.summary.clone()),
        Event::ScreeningStarted { probes: ProbeKind::FailingTests } => {
            (PLAIN, "looking for the culprits, with only the failing tests".into())
        }
        Event::ScreeningStarted { .. } => {
            (PLAIN, "looking for the culprits, group by group".into())
        }
        Event::BaselineLost { commit } => (
            WARN,
            format!("the results of {} can't be read, so it is tested again", commit.short()),
        ),
        Event::PassExpired { .. } => {
            (PLAIN, "work that passed before the run was resumed is tested again".into())
        }
        Event::Flaked { tests } => (WARN, describe_flake(tests)),
        Event::LandingPostponed { reason } => (WARN, reason.text.clone()),
        Event::LandingFailed { reason } => (WARN, format!("nothing was changed: {}", reason.text)),
        Event::TargetMoved { tip, .. } => {
            (WARN, format!("someone else moved {target} to {}", tip.short()))
        }
        _ => return None,
    };
    Some(Message::new(style, "gate", text))
}

/// The message for an event about slots, limits, locks, the meter or the run as a whole.
fn run_message(event: &Event, state: &RunState) -> Option<Message> {
    let message = match event {
        Event::Launch { slot, news: LaunchNews::Waiting(why) } => Message::new(WARN, slot, why),
        Event::Launch { slot, news: LaunchNews::Ready(sandbox) } => {
            Message::new(PLAIN, slot, format!("is ready; sandbox: {sandbox}"))
        }
        // The loss of a worker's slot needs no line here, because its task reports it.
        Event::Launch { slot, news: LaunchNews::Lost(why) } if slot.starts_with("gate") => {
            Message::new(WARN, slot, why)
        }
        Event::Set { limits, .. } => {
            let text = format!(
                "{}; {} for each; {} for the run",
                counted(limits.workers, "worker"),
                format_cap(limits.worker_cap),
                format_cap(limits.run_cap)
            );
            Message::new(PLAIN, "limits", text)
        }
        Event::LocksSeen { outside } if !outside.is_empty() => {
            let holders: Vec<_> = outside.iter().map(|claim| &claim.holder).collect();
            Message::new(WARN, "locks", format!("tasks wait for {}", some_of(&holders, 3)))
        }
        Event::Meter(Fact::Throttled { until_ms, why }) => {
            // Round the wait up to a whole second.
            let wait = elapsed(state.last_event_at, until_ms + 999);
            Message::new(WARN, "meter", format!("waiting {wait}: {why}"))
        }
        Event::Meter(Fact::Halted { message, .. }) => Message::new(BAD, "meter", message),
        Event::Rested => Message::new(PLAIN, "meter", "the wait is over"),
        Event::Paused { reason } | Event::QueueFailed { reason } if state.has_begun => {
            Message::new(BAD, "paused", &reason.text)
        }
        Event::Interrupted => Message::new(WARN, "stopping", "saving the workers' files"),
        _ => return None,
    };
    Some(message)
}

fn report_warning(report: &Report) -> Option<String> {
    match report {
        Report::Lost(why) => Some(why.clone()),
        Report::Passed { flaked: Some(tests), .. } => Some(describe_flake(tests)),
        Report::Reviewed { missed: Some(why) } => Some(format!("was not reviewed: {why}")),
        _ => None,
    }
}

fn describe_start(task: &Task) -> String {
    match task.setback {
        None => format!("started: {}", task.spec.title()),
        Some(_) => format!("working again (attempt {})", task.attempts),
    }
}

fn describe_flake(tests: &[String]) -> String {
    let names = if tests.is_empty() { "the tests".into() } else { some_of(tests, 3) };
    format!("flaky: {names} failed, then passed on the same code")
}

/// Describes the first test run on the target, and what follows from it for landing.
fn describe_baseline(score: &Score, state: &RunState) -> String {
    let mut result = describe_first_result(score, state);
    if let Some(value) = state.scores.value {
        result += &format!("; its score is {}", Figure(value));
    }
    if score.unreadable.is_empty() {
        return result;
    }
    format!(
        "{result}; gate.results names {}, which is neither JUnit XML nor TAP",
        some_of(&score.unreadable, 3)
    )
}

fn describe_first_result(score: &Score, state: &RunState) -> String {
    let target = &state.run.into;
    let counts = match score.tally {
        Some(tally) => format!(" ({})", format_tally(tally)),
        None => String::new(),
    };
    let has_tests = score.tally.is_some_and(|tally| tally.passed + tally.failed > 0);
    match &score.hint {
        Some(hint) if score.green => format!(
            "{target} is green{counts}, but there are no per-test results; to get them, {hint}"
        ),
        Some(hint) => format!(
            "{target} is red{counts}, and only a green result can land while there are no \
             per-test results; to get them, {hint}"
        ),
        None if has_tests && score.green => format!("{target} is green{counts}"),
        None if has_tests => {
            format!("{target} is red{counts}; every test that passes must go on passing")
        }
        None if state.terms.rule.ratchet && !score.green => {
            format!("{target} is red, with only an exit code to go by so far")
        }
        None => {
            format!("{target} has no tests yet, so the first landing must bring one that passes")
        }
    }
}
