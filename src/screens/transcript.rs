//! Formats the entries of a transcript for people.

use anstyle::Style;
use pleach_coordinator::text::{clip, counted};
use pleach_worker::protocol::{ToolCall, TranscriptEntry};
use serde_json::Value;

use crate::terminal::{BAD, BOLD, BUSY, DIM, PLAIN, one_line, sanitize};

const MAX_PROMPT_LINES: usize = 40;
const MAX_TOOL_RESULT_LINES: usize = 12;
const MAX_LINE_CHARACTERS: usize = 400;

/// A tool call is shown with the first of these arguments that it has.
const MAIN_ARGUMENTS: [&str; 6] = ["command", "pattern", "path", "file_path", "question", "name"];

/// The sanitized lines of an entry, each with its style. Some entries have no lines.
pub fn lines(entry: &TranscriptEntry) -> Vec<(Style, String)> {
    let mut lines = Vec::new();
    let mut add = |style: Style, texts: Vec<String>| {
        lines.extend(texts.into_iter().map(|text| (style, text)));
    };
    match entry {
        TranscriptEntry::ImagesRejected { why } => {
            add(BAD, excerpt("  │ ", why, MAX_TOOL_RESULT_LINES))
        }
        TranscriptEntry::Restart => add(DIM, vec!["── a new conversation ──".into()]),
        TranscriptEntry::System { .. } | TranscriptEntry::Session(_) => {}
        TranscriptEntry::Prompt { text } => {
            add(PLAIN, vec![String::new()]);
            add(BOLD, excerpt("> ", text, MAX_PROMPT_LINES));
        }
        TranscriptEntry::Reply { text, calls, .. } => {
            add(PLAIN, vec![String::new()]);
            add(PLAIN, sanitized_lines(text.trim()));
            add(BUSY, calls.iter().map(describe_call).collect());
        }
        TranscriptEntry::ToolResult { text, is_error, .. } => {
            let style = if *is_error { BAD } else { DIM };
            add(style, excerpt("  │ ", text, MAX_TOOL_RESULT_LINES));
        }
        TranscriptEntry::Output { text } => add(PLAIN, sanitized_lines(text)),
    }
    lines
}

fn describe_call(call: &ToolCall) -> String {
    // Arguments that are not JSON have no main argument, so they are shown whole.
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let main_argument = MAIN_ARGUMENTS.iter().find_map(|key| arguments.get(key)?.as_str());
    let text = format!("● {} {}", one_line(&call.name), main_argument.unwrap_or(&call.arguments));
    clip(&one_line(&text), MAX_LINE_CHARACTERS)
}

/// Keeps the start and the end of a long text, since that is where commands say what matters.
fn excerpt(prefix: &str, text: &str, max_lines: usize) -> Vec<String> {
    let mut lines = sanitized_lines(text.trim_end());
    let excess = lines.len().saturating_sub(max_lines);
    // Replacing a single line with a note would save nothing.
    if excess > 1 {
        let start = max_lines / 2;
        let note = format!("… {} …", counted(excess, "more line"));
        lines.splice(start..start + excess, [note]);
    }
    lines
        .iter()
        .map(|line| format!("{prefix}{}", clip(line, MAX_LINE_CHARACTERS)).trim_end().to_owned())
        .collect()
}

/// Sanitizes each line alone, so that an escape sequence with no end can't hide the lines after it.
fn sanitized_lines(text: &str) -> Vec<String> {
    text.lines().map(|line| sanitize(line).replace('\t', "    ")).collect()
}
