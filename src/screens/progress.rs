//! One plain line for each event that a person would want to know of.

use anstyle::Style;
use pleach_coordinator::core::{
    Event, LaunchNews, Report, Score, State, Step, Task, TaskState, Verdict,
};
use pleach_coordinator::journal;
use pleach_coordinator::lead::Observer;
use pleach_coordinator::settings::Crew;
use pleach_coordinator::text::{counted, some_of};
use pleach_meter::Fact;
use pleach_worker::protocol::Policy;

use super::start_up::{self, cap};
use super::{span, style, tally};
use crate::terminal::{self, BAD, BUSY, DIM, GOOD, PLAIN, WARN, line, paint};

#[derive(Default)]
pub struct Progress {
    started_at: u64,
    unsaid: Vec<String>,
}

impl Observer for Progress {
    fn starting(&mut self, state: &State, crew: &Crew, policy: &Policy, notes: &[String]) {
        self.started_at = journal::now();
        start_up::announce(state, crew, policy, notes);
    }

    fn event(&mut self, event: &Event, state: &State) {
        self.unsaid.extend(self.lines(event, state));
    }

    fn committed(&mut self) {
        self.unsaid.drain(..).for_each(terminal::progress);
    }
}

impl Progress {
    pub(super) fn lines(&self, event: &Event, state: &State) -> Vec<String> {
        let lines = describe(event, state).into_iter().map(|(style, subject, text)| {
            let clock = format!("{:>7}", span(self.started_at, state.last_event_at));
            format!("{} {} {}", paint(DIM, clock), paint(style, subject + ":"), line(&text))
        });
        lines.collect()
    }
}

/// Whom an event is about, and what happened.
fn describe(event: &Event, state: &State) -> Vec<(Style, String, String)> {
    let task = |id: &str| state.board.get(id);
    let one = |style, subject: &str, text: String| vec![(style, subject.to_owned(), text)];
    let setback =
        |id| task(id).and_then(|task| task.setback.as_ref()).map_or("", |setback| &setback.summary);
    match event {
        Event::PlanningStarted { round: round @ 2.., .. } => {
            one(BUSY, "planner", format!("planning round {round}"))
        }
        Event::NotPlanned { reason: Some(reason) } if state.has_begun => {
            one(WARN, "planner", reason.text.clone())
        }
        Event::PlanningStarted { .. } => one(BUSY, "planner", "reading the repository".into()),
        Event::Planned { plan } => {
            one(GOOD, "planner", format!("planned {}", counted(plan.tasks.len(), "task")))
        }
        Event::Started { task: id, step: Step::Agent, .. } => {
            one(BUSY, id, task(id).map(starting).unwrap_or_default())
        }
        Event::Reported { task: id, report: Report::Lost(why) } => one(WARN, id, why.clone()),
        Event::Reported { task: id, report: Report::Passed { flaked: Some(tests), .. } } => {
            one(WARN, id, flaky(tests))
        }
        Event::Reported { task: id, report: Report::Reviewed { missed: Some(why) } } => {
            one(WARN, id, format!("was not reviewed: {why}"))
        }
        Event::Queued { task: id } => one(PLAIN, id, "passed its own check, and is queued".into()),
        Event::SentBack { task: id, .. } if !setback(id).is_empty() => {
            one(WARN, id, format!("sent back: {}", setback(id)))
        }
        Event::Stopped { task: id, reason } => {
            let ended = reason.code.task_state();
            one(style(ended), id, format!("{}: {}", ended.name(), reason.text))
        }
        Event::TestStarted { batch: None, .. } => {
            one(PLAIN, "gate", format!("testing {} itself", state.run.into))
        }
        Event::TestStarted { batch: Some(batch), .. } => {
            let tasks = state.queue.batch(*batch).map_or(&[][..], |batch| &batch.tasks);
            one(PLAIN, "gate", format!("testing {}", some_of(tasks, 4)))
        }
        Event::TestEnded { verdict: Some(Verdict::Pass(score)), .. } if !state.has_begun => {
            one(PLAIN, "gate", baseline(score, state))
        }
        Event::TestEnded {
            verdict: Some(Verdict::Fail(failure) | Verdict::CouldNotRun(failure)),
            ..
        } => one(WARN, "gate", failure.summary.clone()),
        Event::Approved { task: id } => one(PLAIN, id, "approved".into()),
        Event::Retried { task: id, .. } => one(PLAIN, id, "is to be tried again".into()),
        Event::Assumed { task: id, text } => one(PLAIN, id, format!("assumes: {text}")),
        Event::Told { task: id, .. } => one(PLAIN, id, "has a message from you".into()),
        Event::Launch { slot, news: LaunchNews::Waiting(words) } => one(WARN, slot, words.clone()),
        Event::Launch { slot, news: LaunchNews::Ready(sandbox) } => {
            one(PLAIN, slot, format!("is ready; sandbox: {sandbox}"))
        }
        // A task's own line says this of a worker.
        Event::Launch { slot, news: LaunchNews::Lost(why) } if slot.starts_with("gate") => {
            one(WARN, slot, why.clone())
        }
        Event::Rested => one(PLAIN, "meter", "the wait is over".into()),
        Event::Added { task } => one(PLAIN, &task.id, "was added".into()),
        Event::Set { limits, .. } => {
            let (worker, run) = (cap(limits.worker_cap), cap(limits.run_cap));
            one(
                PLAIN,
                "limits",
                format!(
                    "{}; {worker} for each; {run} for the run",
                    counted(limits.workers, "worker")
                ),
            )
        }
        Event::Flaked { tests } => one(WARN, "gate", flaky(tests)),
        Event::Landed { commit, tasks } => {
            let text = format!("landed; {} is now at {}", state.run.into, commit.short());
            tasks.iter().flat_map(|id| one(GOOD, id, text.clone())).collect()
        }
        Event::LandingRefused { tasks, reason } => tasks
            .iter()
            .flat_map(|id| one(style(TaskState::Held), id, format!("held: {}", reason.text)))
            .collect(),
        Event::TargetMoved { tip } => {
            one(WARN, "gate", format!("someone else moved {} to {}", state.run.into, tip.short()))
        }
        Event::LocksSeen { outside } if !outside.is_empty() => {
            let holders: Vec<_> = outside.iter().map(|claim| &claim.holder).collect();
            one(WARN, "locks", format!("tasks wait for {}", some_of(&holders, 3)))
        }
        Event::Meter(Fact::Throttled { until_ms, why }) => one(
            WARN,
            "meter",
            format!("waiting {}: {why}", span(state.last_event_at, until_ms + 999)),
        ),
        Event::Meter(Fact::Halted { message, .. }) => one(BAD, "meter", message.clone()),
        Event::Paused { reason } | Event::QueueFailed { reason } if state.has_begun => {
            one(BAD, "paused", reason.text.clone())
        }
        Event::Interrupted => one(WARN, "stopping", "saving the workers' files".into()),
        _ => Vec::new(),
    }
}

fn starting(task: &Task) -> String {
    match task.setback {
        None => format!("started: {}", task.spec.title()),
        Some(_) => format!("working again (attempt {})", task.attempts),
    }
}

fn flaky(tests: &[String]) -> String {
    let what = if tests.is_empty() { "the tests".into() } else { some_of(tests, 3) };
    format!("flaky: {what} failed, then passed on the same code")
}

fn baseline(score: &Score, state: &State) -> String {
    let into = &state.run.into;
    let counts = score.tally.map(|counts| format!(" ({})", tally(counts))).unwrap_or_default();
    match (score.tally.filter(|counts| counts.passed + counts.failed > 0), &score.hint) {
        (_, Some(hint)) if !score.green => format!(
            "{into} is red{counts}, and only a green result can land while its tests go unnamed; to name them, {hint}"
        ),
        (_, Some(hint)) => format!(
            "{into} is green{counts}, but a test that vanishes can't be named; for that, {hint}"
        ),
        (Some(_), _) if score.green => format!("{into} is green{counts}"),
        (Some(_), _) => format!("{into} is red{counts}; every test that passes must go on passing"),
        _ if state.terms.rule.ratchet && !score.green => {
            format!("{into} is red, with only an exit code to go by so far")
        }
        _ => format!("{into} has no tests yet, so the first landing must bring one that passes"),
    }
}
