//! The table of tasks, which also marks the workers that are slow or stalled.

use std::cmp::Reverse;
use std::time::Duration;

use anstyle::Style;
use pleach_coordinator::amount::{Count, Dollars, Span};
use pleach_coordinator::core::{Phase, Planning, Task, TaskState};
use pleach_coordinator::plan::TaskId;

use super::format::{elapsed, id_column_width, spend_bar, state_style};
use crate::run_status::RunStatus;
use crate::terminal::{BAD, DIM, PLAIN, Row, WARN, fixed_width};

const SLOW_AFTER: Duration = Duration::from_secs(60);
const STALLED_AFTER: Duration = Duration::from_secs(300);

/// An activity that starts with one of these words runs a command, which may be silent for long.
const COMMAND_VERBS: [&str; 6] = ["bash", "shell", "check:", "checking", "setting", "waits"];

/// The states that most need the user's attention come first.
const STATE_ORDER: [TaskState; 9] = [
    TaskState::Held,
    TaskState::Capped,
    TaskState::Failed,
    TaskState::Working,
    TaskState::Queued,
    TaskState::Waiting,
    TaskState::Skipped,
    TaskState::Dropped,
    TaskState::Landed,
];

/// How worrying a worker's silence is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Delay {
    Parked,
    /// A model call is open. The meter ends one that falls silent, so this one is alive.
    Thinking,
    Slow,
    Stalled,
}

/// A task in any state, or the planner while it works.
pub struct TableEntry<'a> {
    pub id: TaskId,
    /// This is `None` for the planner.
    pub task: Option<&'a Task>,
    pub state: TaskState,
    /// The time since a working agent was last active.
    pub(super) quiet_for: Option<Span>,
    pub(super) delay: Option<Delay>,
}

/// All entries of the table, in the order in which they are shown.
pub fn table_entries(status: &RunStatus) -> Vec<TableEntry<'_>> {
    let state = &status.state;
    let mut entries = Vec::new();
    if matches!(state.planning, Planning::UnderWay { .. }) {
        entries.push(TableEntry::new(status, state.planner(), None));
    }
    for task in state.board.tasks() {
        entries.push(TableEntry::new(status, task.spec.id.clone(), Some(task)));
    }
    entries.sort_by_key(|entry| {
        let rank = STATE_ORDER.iter().position(|state| *state == entry.state);
        (rank, Reverse(entry.delay))
    });
    entries
}

impl<'a> TableEntry<'a> {
    fn new(status: &RunStatus, id: TaskId, task: Option<&'a Task>) -> TableEntry<'a> {
        let state = task.map_or(TaskState::Working, Task::state);
        let mut entry = TableEntry { id, task, state, quiet_for: None, delay: None };
        if state == TaskState::Working
            && let Some(worker) = status.state.workers.get(&entry.id)
        {
            let quiet_for = elapsed(worker.active_at, status.now);
            entry.quiet_for = Some(quiet_for);
            entry.delay = classify_delay(status, &entry.id, &worker.activity, quiet_for.0);
        }
        entry
    }

    pub(super) fn label(&self) -> &'static str {
        match self.delay {
            Some(Delay::Stalled) => "stalled",
            Some(Delay::Slow) => "slow",
            Some(Delay::Thinking) => "thinking",
            Some(Delay::Parked) => "parked",
            None => self.state.name(),
        }
    }

    fn label_style(&self) -> Style {
        match self.delay {
            Some(Delay::Stalled) => BAD,
            Some(Delay::Slow | Delay::Parked) => WARN,
            Some(Delay::Thinking) | None => state_style(self.state),
        }
    }

    /// The text of the last column.
    fn note(&self, status: &RunStatus) -> String {
        let Some(task) = self.task else {
            let planner = status.state.workers.get(&self.id);
            return planner.map(|planner| planner.activity.clone()).unwrap_or_default();
        };
        if let Some(activity) = status.activity(task) {
            return activity.to_owned();
        }
        match &task.phase {
            Phase::Landed { commit } => match task.missing().first() {
                Some(gap) => format!("{} its agent says it lacks: {gap}", commit.short()),
                None => format!("{} {}", commit.short(), task.spec.title()),
            },
            Phase::Queued => "in line for the gate".into(),
            _ => status.reason(task).map(|reason| reason.text).unwrap_or_default(),
        }
    }
}

/// A worker that runs a command or waits for a throttled provider is slow at worst, never stalled.
fn classify_delay(
    status: &RunStatus,
    id: &str,
    activity: &str,
    quiet_for: Duration,
) -> Option<Delay> {
    let verb = activity.split(' ').next().unwrap_or_default();
    let runs_command = COMMAND_VERBS.iter().any(|known| known.eq_ignore_ascii_case(verb));
    let is_throttled =
        status.state.throttled.as_ref().is_some_and(|(until, _)| *until > status.now);
    if status.is_parked(id) {
        Some(Delay::Parked)
    } else if quiet_for >= SLOW_AFTER && status.state.has_open_call(id) {
        Some(Delay::Thinking)
    } else if quiet_for >= STALLED_AFTER && !runs_command && !is_throttled {
        Some(Delay::Stalled)
    } else if quiet_for >= SLOW_AFTER {
        Some(Delay::Slow)
    } else {
        None
    }
}

/// A heading, and a row for each entry. Spend bars are `bar_width` columns wide.
pub fn task_table(
    status: &RunStatus,
    entries: &[TableEntry],
    width: usize,
    bar_width: usize,
) -> Vec<Row> {
    let columns = Columns::new(status, width, bar_width);
    let mut rows = vec![columns.heading()];
    for entry in entries {
        rows.push(columns.format(Cells::new(status, entry)));
    }
    rows
}

/// The contents of one row.
#[derive(Default)]
struct Cells<'a> {
    id: &'a str,
    label: &'static str,
    label_style: Style,
    /// The share of its cap that the worker has used, if a bar is to show it.
    cap_share: Option<f64>,
    tokens: String,
    cost: String,
    quiet_for: String,
    note: String,
}

impl<'a> Cells<'a> {
    fn new(status: &RunStatus, entry: &'a TableEntry) -> Cells<'a> {
        let spend = status.state.spend_of(&entry.id);
        let cap = status.state.cap_of(&entry.id);
        let used = spend.tokens.total();
        let (tokens, cap_share) = match cap.tokens {
            _ if used == 0 => (String::new(), None),
            None => (Count(used).to_string(), None),
            Some(max) => {
                (format!("{}/{}", Count(used), Count(max)), Some(status.state.share(spend, cap)))
            }
        };
        Cells {
            id: &entry.id,
            label: entry.label(),
            label_style: entry.label_style(),
            cap_share,
            tokens,
            cost: spend.usd().map(|usd| Dollars(usd).to_string()).unwrap_or_default(),
            quiet_for: entry.quiet_for.map(|time| time.to_string()).unwrap_or_default(),
            note: entry.note(status),
        }
    }
}

/// Which columns the table has, and how wide they are.
struct Columns {
    total_width: usize,
    id_width: usize,
    bar_width: usize,
    has_tokens: bool,
    has_cost: bool,
    has_quiet_for: bool,
}

impl Columns {
    fn new(status: &RunStatus, total_width: usize, bar_width: usize) -> Columns {
        let state = &status.state;
        let ids = state.board.tasks().map(|task| &*task.spec.id);
        let has_tokens = state.spend.tokens.total() > 0;
        Columns {
            total_width,
            id_width: id_column_width(ids.chain(["planner.1"])),
            bar_width: if has_tokens { bar_width } else { 0 },
            has_tokens,
            has_cost: state.spend.usd().is_some(),
            has_quiet_for: state.exit_code.is_none() && status.lead_is_alive,
        }
    }

    fn heading(&self) -> Row {
        let titles = Cells {
            id: "TASK",
            label: "STATE",
            tokens: "TOKENS".into(),
            cost: "COST".into(),
            quiet_for: "QUIET".into(),
            ..Cells::default()
        };
        Row::new(DIM, self.format(titles).text())
    }

    fn format(&self, cells: Cells) -> Row {
        let mut row = Row::new(PLAIN, fixed_width(cells.id, self.id_width))
            .with(cells.label_style, format!("  {:<7}", cells.label));
        if self.bar_width > 0 {
            let bar = match cells.cap_share {
                Some(share) => spend_bar(share, self.bar_width),
                None => Row::new(PLAIN, " ".repeat(self.bar_width)),
            };
            row = row.with(PLAIN, " ").followed_by(bar);
        }
        if self.has_tokens {
            row = row.with(PLAIN, format!("{:>11}", cells.tokens));
        }
        if self.has_cost {
            row = row.with(PLAIN, format!("{:>8}", cells.cost));
        }
        if self.has_quiet_for {
            row = row.with(DIM, format!("{:>7}", cells.quiet_for));
        }
        let note_width = self.total_width.saturating_sub(row.width() + 2);
        row.with(PLAIN, format!("  {}", fixed_width(&cells.note, note_width)))
    }
}
