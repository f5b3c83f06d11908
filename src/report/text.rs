//! Lays the report out as text, on one screen of a terminal.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::content::{GAINS_TITLE, GAPS_TITLE, Item, ReportContent, TEST_EDITS_TITLE};
use crate::terminal::{
    BOLD, BUSY, DIM, GOOD, HEIGHT, WARN, WIDTH, fixed_width, paint, truncate, wrap,
};
use pleach_coordinator::text::some_of;

const MAX_NEEDS_USER_ITEMS: usize = 3;
const MAX_GAINS: usize = 5;
const MAX_GAPS: usize = 3;
const MAX_ASSUMPTIONS: usize = 2;
const MAX_TEST_EDITS: usize = 5;
const LABEL_WIDTH: usize = 8;
/// A list's title and the empty line above it.
const HEADING_ROWS: usize = 2;

pub fn render(content: &ReportContent) -> String {
    let headline =
        format!("{}: {} {}", content.title, content.progress_before_target(), content.target);
    let mut lines = vec![paint(BOLD, truncate(&headline, WIDTH))];
    lines.extend(content.pull_requests.clone());
    lines.extend(test_edits(&content.test_edits));
    lines.extend(needs_user(&content.needs_user));

    let facts = facts(content);
    if !facts.is_empty() {
        lines.push(String::new());
        lines.extend(facts);
    }

    lines.extend(list(GAINS_TITLE, GOOD, &content.gains, MAX_GAINS));
    lines.extend(list(GAPS_TITLE, WARN, &content.gaps, MAX_GAPS));

    // The landed tasks get the rows that the rest leaves free.
    let assumptions = list("Assumptions", WARN, &content.assumptions, MAX_ASSUMPTIONS);
    let free_rows = HEIGHT.saturating_sub(lines.len() + assumptions.len() + HEADING_ROWS);
    lines.extend(list("Landed", GOOD, &content.landed, free_rows.max(1)));
    lines.extend(assumptions);
    lines.join("\n")
}

/// These are wrapped and not cut, since each ends with the agent's reason.
fn test_edits(items: &[Item]) -> Vec<String> {
    let mut lines = heading(TEST_EDITS_TITLE, items.len(), MAX_TEST_EDITS);
    for item in items.iter().take(MAX_TEST_EDITS) {
        lines.push(format!("  {}", paint(WARN, &item.name)));
        lines.extend(wrap(&item.text, WIDTH - 4).iter().map(|line| format!("    {line}")));
    }
    if items.len() > MAX_TEST_EDITS {
        lines.push(paint(DIM, "  For all of them: pleach report --format markdown"));
    }
    lines
}

fn needs_user(items: &[Item]) -> Vec<String> {
    let mut lines = heading("Needs you", items.len(), MAX_NEEDS_USER_ITEMS);
    for item in items.iter().take(MAX_NEEDS_USER_ITEMS) {
        let name = truncate(&item.name, 24);
        let text = truncate(&item.text, WIDTH.saturating_sub(name.width() + 3));
        lines.push(format!("  {} {text}", paint(WARN, name)));
        // Wrap the command instead of cutting it, so that it can still be typed.
        for line in wrap(item.detail.as_deref().unwrap_or_default(), WIDTH - 4) {
            lines.push(format!("    {}", paint(BUSY, line)));
        }
    }
    lines
}

fn facts(content: &ReportContent) -> Vec<String> {
    let facts = [
        ("Left", content.unlanded.clone()),
        ("Tests", content.tests.clone()),
        ("Score", content.score.clone()),
        ("Spent", content.spent.clone()),
        ("Flaky", first_and_count(&content.flakes)),
        (
            "Reviews",
            first_and_count(&content.unreviewed).map(|tasks| format!("missed for {tasks}")),
        ),
        ("Merged", settled_conflicts(&content.merges)),
        ("Approved", first_and_count(&content.approved)),
    ];
    let mut lines = Vec::new();
    for (label, fact) in facts {
        if let Some(fact) = fact {
            let label = paint(BOLD, fixed_width(label, LABEL_WIDTH));
            lines.push(format!("{label} {}", truncate(&fact, WIDTH - LABEL_WIDTH - 1)));
        }
    }
    lines
}

/// A whole list on one line: its first item, and the number of the others.
fn settled_conflicts(merges: &[Item]) -> Option<String> {
    let tasks: Vec<&str> = merges.iter().map(|item| item.name.as_str()).collect();
    (!tasks.is_empty())
        .then(|| format!("conflicts settled without a model for {}", some_of(&tasks, 3)))
}

fn first_and_count(items: &[Item]) -> Option<String> {
    let (first, others) = items.split_first()?;
    let mut text = truncate(&format!("{}: {}", first.name, first.text), 44);
    if !others.is_empty() {
        text += &format!(", and {} more", others.len());
    }
    Some(text)
}

fn list(title: &str, name_style: Style, items: &[Item], max_items: usize) -> Vec<String> {
    let shown = &items[..items.len().min(max_items)];
    let name_width = shown.iter().map(|item| item.name.width()).max().unwrap_or(0).min(20);
    let mut lines = heading(title, items.len(), max_items);
    for item in shown {
        let name = paint(name_style, fixed_width(&item.name, name_width));
        let detail = match &item.detail {
            Some(detail) => format!("{detail}  "),
            None => String::new(),
        };
        let text = truncate(&item.text, WIDTH.saturating_sub(name_width + detail.width() + 4));
        lines.push(format!("  {name}  {}{text}", paint(DIM, detail)));
    }
    lines
}

/// An empty line and a list's title, or nothing if the list is empty.
fn heading(title: &str, item_count: usize, max_items: usize) -> Vec<String> {
    if item_count == 0 {
        return Vec::new();
    }
    let mut title = paint(BOLD, title);
    if item_count > max_items {
        title += &paint(DIM, format_args!(" (the first {max_items} of {item_count})"));
    }
    vec![String::new(), title]
}
