//! The "Needs you" section: problems that wait for the user, each with the command to type.

use anstyle::Style;
use pleach_coordinator::core::{Reason, ReasonCode, Task};
use pleach_coordinator::text::some_of;

use super::advice::stop_and_then;
use super::format::{attempts_suffix, elapsed, state_style};
use super::summary::stopped_tasks;
use super::task_table::{Delay, table_entries};
use super::{advice, obstacle};
use crate::run_status::RunStatus;
use crate::terminal::{BAD, BOLD, DIM, Row, WARN, fixed_width, truncate, wrap};

struct Alert {
    style: Style,
    problem: String,
    fix: String,
}

/// As many alerts as fit in `height` rows, the most urgent first. The first is always shown.
pub fn alerts(status: &RunStatus, width: usize, height: usize) -> Vec<Row> {
    let run_alerts: Vec<_> = [
        dead_lead(status),
        run_obstacle(status),
        postponed_landing(status),
        stalled_workers(status),
    ]
    .into_iter()
    .flatten()
    .collect();
    let mut tasks: Vec<_> = stopped_tasks(&status.state).collect();
    tasks.sort_by_key(|(task, _)| task.state());
    let total = run_alerts.len() + tasks.len();
    // Build the tasks' alerts lazily, because hundreds may have stopped and only a few fit.
    let task_alerts = tasks.iter().map(|(task, reason)| stopped_task(status, task, reason, width));

    let mut rows = Vec::new();
    for (shown, alert) in run_alerts.into_iter().chain(task_alerts).enumerate() {
        let alert_rows = alert.rows(width);
        let remaining = total - shown;
        // Keep a row for the count of the alerts after this one.
        let reserved = if remaining > 1 { 1 } else { 0 };
        if shown > 0 && rows.len() + alert_rows.len() + reserved > height {
            let text =
                format!("and {remaining} more; `{} --json` has them all", status.command("status"));
            rows.push(Row::new(DIM, text));
            break;
        }
        rows.extend(alert_rows);
    }
    rows
}

impl Alert {
    fn rows(&self, width: usize) -> Vec<Row> {
        let mut rows = Vec::new();
        for line in wrap(&self.problem, width) {
            rows.push(Row::new(self.style, fixed_width(&line, width)));
        }
        for paragraph in self.fix.lines() {
            for line in wrap(paragraph, width.saturating_sub(2)) {
                rows.push(Row::new(BOLD, format!("  {line}")));
            }
        }
        rows
    }
}

fn dead_lead(status: &RunStatus) -> Option<Alert> {
    if status.lead_is_alive || status.state.exit_code.is_some() {
        return None;
    }
    let ago = elapsed(status.state.last_event_at, status.now);
    let problem =
        format!("The lead is dead, so nothing is running. It was last heard from {ago} ago.");
    Some(Alert { style: BAD, problem, fix: status.command("resume") })
}

fn run_obstacle(status: &RunStatus) -> Option<Alert> {
    let problem = obstacle(&status.state, &status.files)?;
    Some(Alert { style: BAD, problem: problem.cause, fix: problem.mend.unwrap_or_default() })
}

fn postponed_landing(status: &RunStatus) -> Option<Alert> {
    let problem = status.state.queue.postponed.as_ref()?.text.clone();
    Some(Alert { style: WARN, problem, fix: "Finish or abort it, and the work lands.".into() })
}

fn stalled_workers(status: &RunStatus) -> Option<Alert> {
    let mut stalled = table_entries(status);
    stalled.retain(|entry| entry.delay == Some(Delay::Stalled));
    let first = stalled.first()?;
    let quiet_for = first.quiet_for?;
    let ids: Vec<_> = stalled.iter().map(|entry| &entry.id).collect();
    let problem =
        format!("{} stalled: no word from agent or model for {quiet_for}", some_of(&ids, 3));
    let fix = match first.task {
        Some(_) => {
            let retry = format!("{} {}", status.command("retry"), first.id);
            stop_and_then(status, Some(&first.id), &retry)
        }
        None => stop_and_then(status, None, &status.command("resume")),
    };
    Some(Alert { style: BAD, problem, fix })
}

fn stopped_task(status: &RunStatus, task: &Task, reason: &Reason, width: usize) -> Alert {
    let id = &task.spec.id;
    let attempts = attempts_suffix(task);
    let problem = format!("{id} {}{attempts}: {}", task.state().name(), reason.text);
    // A question gets two rows, because the user must read it to answer it.
    let max_width = if reason.code == ReasonCode::Question { 2 * width } else { width };
    Alert {
        style: state_style(task.state()),
        problem: truncate(&problem, max_width),
        fix: advice(status, id, reason.code).unwrap_or_default(),
    }
}
