//! Formats the small values that several screens show: spend, test counts, times and paths.

use std::path::Path;
use std::time::Duration;

use anstyle::Style;
use pleach_coordinator::amount::{Count, Dollars, Span};
use pleach_coordinator::core::{RunState, Tally, Task, TaskState};
use pleach_coordinator::text::some_of;
use pleach_meter::{Cap, Spend};

use crate::terminal::{BAD, BOLD, BUSY, DIM, GOOD, PLAIN, Row, WARN, WIDTH, one_line, truncate};

const MIN_ID_WIDTH: usize = 7;
const MAX_ID_WIDTH: usize = 20;

pub(super) fn id_column_width<'a>(ids: impl Iterator<Item = &'a str>) -> usize {
    ids.map(str::len).max().unwrap_or(0).clamp(MIN_ID_WIDTH, MAX_ID_WIDTH)
}

pub(super) fn state_style(state: TaskState) -> Style {
    match state {
        TaskState::Waiting | TaskState::Skipped | TaskState::Dropped => DIM,
        TaskState::Working | TaskState::Queued => BUSY,
        TaskState::Landed => GOOD,
        TaskState::Held | TaskState::Capped => WARN,
        TaskState::Failed => BAD,
    }
}

/// The style of one line of a patch.
pub fn patch_style(line: &str) -> Style {
    if line.starts_with('+') {
        GOOD
    } else if line.starts_with('-') {
        BAD
    } else if line.starts_with('@') {
        BUSY
    } else if line.starts_with("diff ") {
        BOLD
    } else {
        PLAIN
    }
}

/// For example, "1.2M of 5M tokens (91% cache reads), $0.84 of $20.00".
pub fn format_spend(spend: Spend, cap: Cap) -> String {
    let total = spend.tokens.total();
    let mut text = match cap.tokens {
        Some(cap) => format!("{} of {} tokens", Count(total), Count(cap)),
        None => format!("{} tokens", Count(total)),
    };
    if spend.tokens.cache_read > 0 {
        let percent = 100.0 * spend.tokens.cache_read as f64 / total as f64;
        text += &format!(" ({percent:.0}% cache reads)");
    }
    if let Some(usd) = spend.usd() {
        text += &format!(", {}", Dollars(usd));
        if let Some(cap) = cap.usd {
            text += &format!(" of {}", Dollars(cap));
        }
    }
    text
}

/// What the whole run has spent, and how much of that is an upper bound.
pub fn format_run_spend(state: &RunState) -> String {
    let spent = format_spend(state.spend, state.terms.limits.run_cap);
    let assumed = match state.assumed_spend.usd() {
        _ if state.assumed_spend.tokens.total() == 0 => return spent,
        Some(usd) => Dollars(usd).to_string(),
        None => format!("{} tokens", Count(state.assumed_spend.tokens.total())),
    };
    format!("{spent}; {assumed} of it assumed for calls that reported no usage")
}

/// For example, "5M tokens and $20.00".
pub(super) fn format_cap(cap: Cap) -> String {
    match (cap.tokens, cap.usd) {
        (Some(tokens), Some(usd)) => format!("{} tokens and {}", Count(tokens), Dollars(usd)),
        (Some(tokens), None) => format!("{} tokens", Count(tokens)),
        (None, Some(usd)) => Dollars(usd).to_string(),
        (None, None) => "none".into(),
    }
}

/// A bar of `width` columns that shows what share of a cap is used.
pub(super) fn spend_bar(share: f64, width: usize) -> Row {
    let used = ((share * width as f64).ceil() as usize).min(width);
    let style = match share {
        ..0.75 => GOOD,
        ..0.9 => WARN,
        _ => BAD,
    };
    Row::new(style, "━".repeat(used)).with(DIM, "╌".repeat(width - used))
}

/// For example, "41 passing, 3 failing, 1 skipped".
pub fn format_tally(tally: Tally) -> String {
    let mut text = format!("{} passing", tally.passed);
    if tally.failed > 0 {
        text += &format!(", {} failing", tally.failed);
    }
    if tally.skipped > 0 {
        text += &format!(", {} skipped", tally.skipped);
    }
    text
}

/// For example, " after 3 attempts". It is empty for a task that has had only one.
pub(super) fn attempts_suffix(task: &Task) -> String {
    if task.attempts > 1 { format!(" after {} attempts", task.attempts) } else { String::new() }
}

/// The result of the tests on the target. A green result with no counts is not worth a line.
pub(super) fn tests_line(state: &RunState) -> Option<String> {
    match state.queue.score.as_ref()?.tally {
        Some(tally) => Some(format!("Tests: {}", format_tally(tally))),
        None if state.queue.is_green() => None,
        None => Some("Tests: red".into()),
    }
}

/// The tests that have proved flaky, if there are any.
pub(super) fn flaky_line(state: &RunState) -> Option<String> {
    if state.flakes.is_empty() {
        return None;
    }
    let names: Vec<_> =
        state.flakes.keys().map(|test| if test.is_empty() { "the suite" } else { test }).collect();
    Some(truncate(&format!("Flaky: {}", some_of(&names, 3)), WIDTH))
}

/// The time between two instants, which are in milliseconds.
pub fn elapsed(from: u64, to: u64) -> Span {
    Span(Duration::from_millis(to.saturating_sub(from)))
}

/// A sanitized path, relative to the current folder if it is inside that folder.
pub(super) fn short_path(path: &Path) -> String {
    let relative = match std::env::current_dir() {
        Ok(current_dir) => path.strip_prefix(current_dir).unwrap_or(path),
        Err(error) => {
            tracing::debug!(%error, "could not read the current folder");
            path
        }
    };
    one_line(&relative.display().to_string())
}

/// Joins sections of lines with an empty line between them. Empty sections are left out.
pub(super) fn join_sections(sections: &[Vec<String>]) -> String {
    let texts: Vec<_> =
        sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n")).collect();
    texts.join("\n\n")
}

/// For example, "landed on main". Work for a pull request is on none of the user's branches.
pub fn landed_where(state: &RunState) -> String {
    let branch = one_line(state.destination());
    if state.destination() == state.run.into {
        format!("landed on {branch}")
    } else {
        format!("passed, for merging into {branch}")
    }
}
