//! `pleach status`: shows a run on one screen, however many tasks it has.

use pleach_coordinator::core::{RunState, Task, TaskState};
use pleach_coordinator::text::{counted, some_of};

use super::format::{elapsed, flaky_line, format_spend, join_sections, spend_bar, tests_line};
use super::summary::{headline, needs_user, next_step};
use super::task_table::{TableEntry, table_entries, task_table};
use super::{alerts, pulls, score};
use crate::run_status::{RunPhase, RunStatus};
use crate::terminal::{
    BAD, BOLD, DIM, GOOD, HEIGHT, PLAIN, Row, WARN, WIDTH, paint, truncate, wrap,
};

/// The rows that the alerts leave for the table, unless the first alert alone needs them.
const RESERVED_TABLE_ROWS: usize = 6;
/// The table's heading, one task, and the count of the tasks that are not shown.
const MIN_TABLE_ROWS: usize = 3;
/// Two empty rows between the sections, and either the title of the alerts or the next step.
const FRAME_ROWS: usize = 3;

const MAX_TREND_COLUMNS: usize = 16;

pub fn status(status: &RunStatus) -> String {
    let overview = to_lines(&overview(status, WIDTH, 0));
    let free_rows = HEIGHT.saturating_sub(overview.len() + FRAME_ROWS);
    let mut alerts =
        to_lines(&alerts(status, WIDTH, free_rows.saturating_sub(RESERVED_TABLE_ROWS)));
    let table_rows = free_rows.saturating_sub(alerts.len()).max(MIN_TABLE_ROWS);
    let table = to_lines(&shortened_table(status, table_rows));

    if !alerts.is_empty() {
        alerts.insert(0, paint(BOLD, "Needs you"));
        return join_sections(&[alerts, overview, table]);
    }
    let mut sections = vec![overview, table];
    if let Some(next) = next_step(status) {
        sections.push(vec![next]);
    }
    join_sections(&sections)
}

fn to_lines(rows: &[Row]) -> Vec<String> {
    rows.iter().map(Row::to_string).collect()
}

/// The rows about the run as a whole. The bar of its spend takes up to `bar_width` columns.
pub fn overview(status: &RunStatus, width: usize, bar_width: usize) -> Vec<Row> {
    let state = &status.state;
    let row = |style, text: &str| Row::new(style, truncate(text, width));
    let mut rows = vec![row(BOLD, &headline(status))];
    if let Some(goal) = &state.run.goal {
        rows.push(row(PLAIN, &format!("Goal: {goal}")));
    }
    if let Some(tests) = tests_row(state, width) {
        rows.push(tests);
    }
    rows.extend(score::lines(state).iter().map(|line| row(PLAIN, line)));
    if let Some(flaky) = flaky_line(state) {
        rows.push(row(PLAIN, &flaky));
    }
    if let Some(gaps) = gaps_line(status) {
        rows.push(row(WARN, &gaps));
    }
    rows.extend(pulls::overview(state).map(|line| row(PLAIN, &line)));
    if let Some(why) = state.pulls.passed_over.values().next() {
        let more = state.pulls.passed_over.len() - 1;
        rows.push(row(
            WARN,
            &if more == 0 {
                format!("Forge: {why}")
            } else {
                format!("Forge: {} passed over, such as: {why}", more + 1)
            },
        ));
    }
    if let Some(trouble) = state.pulls.trouble.as_ref().filter(|_| state.obstacle().is_none()) {
        rows.push(row(WARN, &format!("Forge: {}", trouble.text)));
    }
    if state.terms.keeps_open && status.lead_is_alive && state.is_idle() {
        rows.push(row(
            PLAIN,
            &format!(
                "The run is idle, and kept open for more work. To end it: {}",
                status.command("stop")
            ),
        ));
    }
    rows.push(spend_row(state, width, bar_width));
    if state.terms.has_soft_cap {
        rows.push(row(WARN, "Caps are soft: an agent is on its own login, with the network on."));
    }
    if let Some((until, why)) = &state.throttled
        && *until > status.now
    {
        let wait = elapsed(status.now, *until);
        rows.push(row(WARN, &format!("Provider: no calls for another {wait} ({why})")));
    }
    for warning in remote_slot_warnings(status) {
        for line in wrap(&warning, width).iter().take(2) {
            rows.push(row(WARN, line));
        }
    }
    for (title, parts) in [("Queue", queue_parts(status)), ("Waiting", waiting_parts(status))] {
        if !parts.is_empty() {
            rows.push(row(PLAIN, &format!("{title}: {}", parts.join("; "))));
        }
    }
    rows
}

fn gaps_line(status: &RunStatus) -> Option<String> {
    let state = &status.state;
    let mut ids = Vec::new();
    for task in state.board.tasks() {
        if task.state() == TaskState::Landed && !task.missing().is_empty() {
            ids.push(&task.spec.id);
        }
    }
    let first = ids.first()?;
    Some(format!(
        "Partly done, by the agents' word: {} ({} {first})",
        some_of(&ids, 3),
        status.command("why")
    ))
}

fn tests_row(state: &RunState, width: usize) -> Option<Row> {
    let row = Row::new(PLAIN, truncate(&tests_line(state)?, width));
    match passing_trend(&state.passing) {
        Some(trend) if row.width() + trend.width() <= width => Some(row.followed_by(trend)),
        _ => Some(row),
    }
}

/// A sparkline of the number of passing tests, such as "▁▂▄█ +29 in 3 landings".
fn passing_trend(passing: &[usize]) -> Option<Row> {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let recent = &passing[passing.len().saturating_sub(MAX_TREND_COLUMNS)..];
    let [first, .., last] = recent else { return None };
    let min = recent.iter().min()?;
    let max = recent.iter().max()?;
    let range = (max - min).max(1);
    let sparkline: String =
        recent.iter().map(|count| LEVELS[(count - min) * (LEVELS.len() - 1) / range]).collect();
    let change = *last as i64 - *first as i64;
    let style = if change < 0 { BAD } else { GOOD };
    let landings = counted(recent.len() - 1, "landing");
    Some(
        Row::new(style, format!("  {sparkline}")).with(PLAIN, format!(" {change:+} in {landings}")),
    )
}

fn spend_row(state: &RunState, width: usize, bar_width: usize) -> Row {
    if state.spend.tokens.total() == 0 {
        // Don't say that nothing was spent: an agent command can spend without the meter.
        return Row::new(PLAIN, truncate("Spent: nothing metered", width));
    }
    let cap = state.terms.limits.run_cap;
    let text = format!("Spent: {}", format_spend(state.spend, cap));
    let row = Row::new(PLAIN, truncate(&text, width));
    let bar_width = bar_width.min(width.saturating_sub(row.width() + 2));
    let has_cap = cap.tokens.is_some() || cap.usd.is_some();
    if !has_cap || bar_width == 0 {
        return row;
    }
    row.with(PLAIN, "  ").followed_by(spend_bar(state.share(state.spend, cap), bar_width))
}

/// Why remote slots have not started or were lost, as their launcher reported it.
fn remote_slot_warnings(status: &RunStatus) -> Vec<String> {
    let machines = &status.state.machines;
    let mut warnings = Vec::new();
    if let Some(why) = machines.awaited.values().next() {
        warnings.push(format!("{} to start: {why}", counted(machines.awaited.len(), "slot")));
    }
    if let Some((lost_at, why)) = &machines.last_loss {
        let why = why.strip_prefix("its worker ").unwrap_or(why);
        let ago = elapsed(*lost_at, status.now);
        warnings.push(format!("{} lost; {ago} ago one {why}", counted(machines.losses, "slot")));
    }
    warnings
}

fn queue_parts(status: &RunStatus) -> Vec<String> {
    let queue = &status.state.queue;
    let at_gate: Vec<_> = queue.stack.iter().flat_map(|batch| &batch.tasks).collect();
    let mut parts = Vec::new();
    if !at_gate.is_empty() {
        parts.push(format!("testing {}", some_of(&at_gate, 3)));
    } else if status.phase() == RunPhase::Running && queue.score.is_none() {
        parts.push(format!("{} is yet to pass its tests", status.state.run.into));
    }
    if queue.is_screening() {
        parts.push("looking for the culprits of a red batch".to_owned());
    }
    if !queue.line.is_empty() {
        parts.push(format!("{} in line", queue.line.len()));
    }
    parts
}

/// Counts the waiting tasks by cause. Waits for workers and for locks share one count, because
/// checking the locks of every task would be too slow.
fn waiting_parts(status: &RunStatus) -> Vec<String> {
    let state = &status.state;
    let mut ready = 0;
    let mut blocked = 0;
    for task in state.board.tasks().filter(|task| task.state() == TaskState::Waiting) {
        if dependencies_have_landed(state, task) {
            ready += 1;
        } else {
            blocked += 1;
        }
    }
    let mut parts = Vec::new();
    if blocked > 0 {
        parts.push(format!("{blocked} for other tasks"));
    }
    if ready > 0 {
        let awaited = status.all_tasks_wait_for().unwrap_or("a worker or a lock");
        parts.push(format!("{ready} for {awaited}"));
    }
    parts
}

fn dependencies_have_landed(state: &RunState, task: &Task) -> bool {
    let mut dependencies = task.spec.after.iter().filter_map(|id| state.board.get(id));
    dependencies.all(|dependency| dependency.state() == TaskState::Landed)
}

/// The task table in at most `height` rows, without the tasks that the alerts already show.
fn shortened_table(status: &RunStatus, height: usize) -> Vec<Row> {
    let mut entries = table_entries(status);
    entries.retain(|entry| !entry.task.is_some_and(|task| needs_user(&status.state, task)));
    if entries.is_empty() {
        return Vec::new();
    }
    // The heading takes one row, and the count of the hidden tasks takes another.
    if entries.len() < height {
        return task_table(status, &entries, WIDTH, 0);
    }
    let (shown, hidden) = entries.split_at(height - 2);
    let mut rows = task_table(status, shown, WIDTH, 0);
    rows.push(hidden_tasks_row(hidden));
    rows
}

fn hidden_tasks_row(hidden: &[TableEntry]) -> Row {
    let groups = hidden.chunk_by(|a, b| a.label() == b.label());
    let counts: Vec<_> =
        groups.map(|group| format!("{} {}", group.len(), group[0].label())).collect();
    Row::new(DIM, truncate(&format!("Not shown: {}", counts.join(", ")), WIDTH))
}
