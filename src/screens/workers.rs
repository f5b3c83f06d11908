//! The table of workers and tasks, and how slow is told from stalled.

use std::cmp::Reverse;
use std::time::Duration;

use anstyle::Style;
use pleach_coordinator::amount::{Count, Dollars, Span};
use pleach_coordinator::core::{Phase, Planning, Task, TaskId, TaskState};

use super::{bar, id_width, span, style};
use crate::sight::Sight;
use crate::terminal::{BAD, DIM, PLAIN, Row, WARN, cell};

const SLOW_AFTER: Duration = Duration::from_secs(60);
const STALLED_AFTER: Duration = Duration::from_secs(300);

/// The first words of activities that run a command, which may rightly be silent for long.
const COMMANDS: [&str; 6] = ["bash", "shell", "check:", "checking", "setting", "waits"];

const ORDER: [TaskState; 8] = [
    TaskState::Held,
    TaskState::Capped,
    TaskState::Failed,
    TaskState::Working,
    TaskState::Queued,
    TaskState::Waiting,
    TaskState::Skipped,
    TaskState::Landed,
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pulse {
    Slow,
    Stalled,
}

/// A task in any state, or the planner at work.
pub struct Worker<'a> {
    pub id: TaskId,
    pub task: Option<&'a Task>,
    pub state: TaskState,
    pub(super) quiet: Option<Span>,
    pub(super) pulse: Option<Pulse>,
}

/// All of them, with those that most deserve a look first.
pub fn workers(sight: &Sight) -> Vec<Worker<'_>> {
    let state = &sight.state;
    let planner = matches!(state.planning, Planning::UnderWay { .. })
        .then(|| Worker::new(sight, state.planner(), None));
    let tasks =
        state.board.tasks().map(|task| Worker::new(sight, task.spec.id.clone(), Some(task)));
    let mut workers: Vec<_> = planner.into_iter().chain(tasks).collect();
    workers.sort_by_key(|worker| {
        (ORDER.iter().position(|state| *state == worker.state), Reverse(worker.pulse))
    });
    workers
}

impl<'a> Worker<'a> {
    fn new(sight: &Sight, id: TaskId, task: Option<&'a Task>) -> Worker<'a> {
        let state = task.map_or(TaskState::Working, Task::state);
        let at_work = (state == TaskState::Working).then(|| sight.state.workers.get(&id)).flatten();
        let quiet = at_work.map(|worker| span(worker.active_at, sight.now));
        let pulse = at_work.zip(quiet).and_then(|(worker, Span(quiet))| {
            let verb = worker.activity.split(' ').next().unwrap_or_default();
            let has_excuse = COMMANDS.iter().any(|command| command.eq_ignore_ascii_case(verb))
                || sight.state.throttled.as_ref().is_some_and(|(until, _)| *until > sight.now);
            if quiet >= STALLED_AFTER && !has_excuse {
                Some(Pulse::Stalled)
            } else {
                (quiet >= SLOW_AFTER).then_some(Pulse::Slow)
            }
        });
        Worker { id, task, state, quiet, pulse }
    }

    pub(super) fn label(&self) -> (Style, &'static str) {
        match self.pulse {
            Some(Pulse::Stalled) => (BAD, "stalled"),
            Some(Pulse::Slow) => (WARN, "slow"),
            None => (style(self.state), self.state.name()),
        }
    }

    fn note(&self, sight: &Sight) -> String {
        let Some(task) = self.task else {
            let planner = sight.state.workers.get(&self.id);
            return planner.map(|planner| planner.activity.clone()).unwrap_or_default();
        };
        match (&task.phase, sight.activity(task)) {
            (Phase::Landed { commit }, _) => format!("{} {}", commit.short(), task.spec.title()),
            (_, Some(activity)) => activity.to_owned(),
            (Phase::Queued, None) => "in line for the gate".into(),
            _ => sight.reason(task).map(|reason| reason.text).unwrap_or_default(),
        }
    }
}

/// A heading, and a row for each worker. Spend bars are `bar_width` columns wide.
pub fn table(sight: &Sight, workers: &[Worker], width: usize, bar_width: usize) -> Vec<Row> {
    let state = &sight.state;
    let id_width = id_width(state.board.tasks().map(|task| &*task.spec.id).chain(["planner.1"]));
    let (has_tokens, has_prices) = (state.spend.tokens.total() > 0, state.spend.usd().is_some());
    let has_quiet = state.exit_code.is_none() && sight.lead_is_alive;
    let bar_width = if has_tokens { bar_width } else { 0 };
    let column = |is_shown: bool, text: &str, width: usize| {
        if is_shown { format!("{text:>width$}") } else { String::new() }
    };
    let columns = |id: &str, (style, label), bar: Row, [tokens, cost, quiet, note]: [&str; 4]| {
        let row = Row::of(PLAIN, cell(id, id_width))
            .and(style, format!("  {label:<7}"))
            .and(PLAIN, column(bar_width > 0, "", 1))
            .then(bar)
            .and(PLAIN, column(has_tokens, tokens, 11))
            .and(PLAIN, column(has_prices, cost, 8))
            .and(DIM, column(has_quiet, quiet, 7));
        let room = width.saturating_sub(row.width() + 2);
        row.and(PLAIN, format!("  {}", cell(note, room)))
    };
    let no_bar = || Row::of(PLAIN, " ".repeat(bar_width));
    let heading = columns("TASK", (DIM, "STATE"), no_bar(), ["TOKENS", "COST", "QUIET", ""]);
    let rows = workers.iter().map(|worker| {
        let (spend, cap) = (state.spend_of(&worker.id), state.cap_of(&worker.id));
        let (tokens, bar) = match (spend.tokens.total(), cap.tokens) {
            (0, _) => (String::new(), no_bar()),
            (used, None) => (Count(used).to_string(), no_bar()),
            (used, Some(most)) => (
                format!("{}/{}", Count(used), Count(most)),
                bar(state.share(spend, cap), bar_width),
            ),
        };
        let cost = spend.usd().map(|usd| Dollars(usd).to_string()).unwrap_or_default();
        let quiet = worker.quiet.map(|quiet| quiet.to_string()).unwrap_or_default();
        columns(&worker.id, worker.label(), bar, [&tokens, &cost, &quiet, &worker.note(sight)])
    });
    [Row::of(DIM, heading.text())].into_iter().chain(rows).collect()
}
