//! A transcript, as people read it.

use anstyle::Style;
use pleach_coordinator::text::{clip, counted};
use pleach_worker::protocol::{Entry, ToolCall};
use serde_json::Value;

use crate::terminal::{self, BAD, BOLD, BUSY, DIM, PLAIN};

/// Of a prompt, and of what a tool gave back, only this many lines are shown.
const MOST_PROMPT_LINES: usize = 40;
const MOST_RESULT_LINES: usize = 12;
const MOST_CHARACTERS: usize = 400;

/// The arguments that say most about a call, best first.
const SUBJECTS: [&str; 6] = ["command", "pattern", "path", "file_path", "question", "name"];

/// An entry as harmless lines, each with its style. Some entries have none.
pub fn lines(entry: &Entry) -> Vec<(Style, String)> {
    let gap = || (PLAIN, String::new());
    match entry {
        Entry::Restart => vec![(DIM, "── a new conversation ──".into())],
        Entry::System { .. } | Entry::Session(_) => Vec::new(),
        Entry::Prompt { text } => {
            [vec![gap()], excerpt(BOLD, "> ", text, MOST_PROMPT_LINES)].concat()
        }
        Entry::Reply { text, calls, .. } => {
            let said = rows(text.trim()).into_iter().map(|row| (PLAIN, row));
            [gap()].into_iter().chain(said).chain(calls.iter().map(call)).collect()
        }
        Entry::ToolResult { text, is_error, .. } => {
            excerpt(if *is_error { BAD } else { DIM }, "  │ ", text, MOST_RESULT_LINES)
        }
        Entry::Output { text } => rows(text).into_iter().map(|row| (PLAIN, row)).collect(),
    }
}

fn call(call: &ToolCall) -> (Style, String) {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let subject = SUBJECTS.iter().find_map(|key| arguments.get(key)?.as_str());
    let text = format!("● {} {}", terminal::line(&call.name), subject.unwrap_or(&call.arguments));
    (BUSY, clip(&terminal::line(&text), MOST_CHARACTERS))
}

/// The start and the end of a text, since that is where commands say what matters.
fn excerpt(style: Style, margin: &str, text: &str, most: usize) -> Vec<(Style, String)> {
    let mut rows = rows(text.trim_end());
    if let Some(left_out) = rows.len().checked_sub(most).filter(|left_out| *left_out > 1) {
        let note = format!("… {} …", counted(left_out, "more line"));
        rows.splice(most / 2..most / 2 + left_out, [note]);
    }
    let shown = |row: &String| format!("{margin}{}", clip(row, MOST_CHARACTERS));
    rows.iter().map(|row| (style, shown(row).trim_end().to_owned())).collect()
}

/// Each line is cleaned alone, so that an escape sequence with no end can't hide the rest.
fn rows(text: &str) -> Vec<String> {
    text.lines().map(|row| terminal::lines(row).replace('\t', "    ")).collect()
}
