//! What people and programs are shown. Every screen is a plain function of the journal.

mod advice;
#[cfg(test)]
mod glance_tests;
mod json;
mod needs;
mod obstacle;
mod progress;
#[cfg(test)]
pub mod scenes;
mod start_up;
mod status;
mod summary;
pub mod transcript;
mod why;
mod workers;

use anstyle::Style;
use pleach_coordinator::amount::{Count, Dollars, Span};
use pleach_coordinator::core::{State, Tally, Task, TaskState};
use pleach_coordinator::plan::TaskSpec;
use pleach_coordinator::text::{counted, some_of};
use pleach_meter::{Cap, Spend};

pub use advice::advice;
pub use json::{json, json_line};
pub use needs::needs;
pub use obstacle::obstacle;
pub use progress::Progress;
pub use status::{overview, status};
pub use summary::summary;
pub use why::{patch_style, why};
pub use workers::{table, workers};

use crate::terminal::{BAD, BOLD, BUSY, DIM, GOOD, Row, WARN, WIDTH, cell, fit, line, paint};

/// A plan, with one line for each task.
pub fn plan<'a>(tasks: impl ExactSizeIterator<Item = &'a TaskSpec> + Clone) -> String {
    let width = id_width(tasks.clone().map(|task| &*task.id));
    let mut screen = format!(
        "{}\n",
        paint(BOLD, format_args!("The plan has {}:", counted(tasks.len(), "task")))
    );
    for task in tasks {
        let order = if task.after.is_empty() {
            String::new()
        } else {
            format!(" (after {})", some_of(&task.after, 3))
        };
        screen += &format!(
            "  {}  {}\n",
            cell(&task.id, width),
            fit(&(task.title() + &order), WIDTH - width - 4)
        );
    }
    screen
}

fn id_width<'a>(ids: impl Iterator<Item = &'a str>) -> usize {
    ids.map(str::len).max().unwrap_or(0).clamp(7, 20)
}

fn style(state: TaskState) -> Style {
    match state {
        TaskState::Waiting | TaskState::Skipped => DIM,
        TaskState::Working | TaskState::Queued => BUSY,
        TaskState::Landed => GOOD,
        TaskState::Held | TaskState::Capped => WARN,
        TaskState::Failed => BAD,
    }
}

/// "1.2M of 5M tokens (91% cache reads), $0.84 of $20.00"
pub fn spending(spend: Spend, cap: Cap) -> String {
    let of = |cap: Option<String>| cap.map(|cap| format!(" of {cap}")).unwrap_or_default();
    let (total, reads) = (spend.tokens.total(), spend.tokens.cache_read);
    let mut text =
        format!("{}{} tokens", Count(total), of(cap.tokens.map(|cap| Count(cap).to_string())));
    if reads > 0 {
        text += &format!(" ({:.0}% cache reads)", 100.0 * reads as f64 / total as f64);
    }
    if let Some(usd) = spend.usd() {
        text += &format!(", {}{}", Dollars(usd), of(cap.usd.map(|cap| Dollars(cap).to_string())));
    }
    text
}

/// How much of a cap is used, in `width` columns.
fn bar(share: f64, width: usize) -> Row {
    let used = ((share * width as f64).ceil() as usize).min(width);
    let style = match share {
        ..0.75 => GOOD,
        ..0.9 => WARN,
        _ => BAD,
    };
    Row::of(style, "━".repeat(used)).and(DIM, "╌".repeat(width - used))
}

/// "41 passing, 3 failing, 1 skipped"
pub fn tally(tally: Tally) -> String {
    let others = [(tally.failed, "failing"), (tally.skipped, "skipped")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    others.fold(format!("{} passing", tally.passed), |text, (count, word)| {
        format!("{text}, {count} {word}")
    })
}

fn after_attempts(task: &Task) -> String {
    if task.attempts > 1 { format!(" after {} attempts", task.attempts) } else { String::new() }
}

/// The tests on the target, and those that have proved flaky.
fn test_lines(state: &State) -> Vec<String> {
    let counts = state.queue.score.as_ref().and_then(|score| score.tally).map(tally);
    let is_red = state.queue.score.is_some() && !state.queue.is_green();
    let tests = counts.or(is_red.then(|| "red".into())).map(|counts| format!("Tests: {counts}"));
    let flakes: Vec<_> =
        state.flakes.keys().map(|test| if test.is_empty() { "the suite" } else { test }).collect();
    let flakes =
        (!flakes.is_empty()).then(|| fit(&format!("Flaky: {}", some_of(&flakes, 3)), WIDTH));
    tests.into_iter().chain(flakes).collect()
}

/// The time from one instant of the journal to another.
pub fn span(from: u64, to: u64) -> Span {
    Span(std::time::Duration::from_millis(to.saturating_sub(from)))
}

/// A name that can be pasted into a shell.
fn shell_word(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "/-_.".contains(c));
    if is_plain { name.to_owned() } else { format!("'{}'", line(name).replace('\'', r"'\''")) }
}
