//! Keeps the test results of an output of any size, as it streams.

use std::cell::OnceCell;
use std::collections::VecDeque;

use pleach_prompts::agent::Note;
use regex::Regex;

use super::OutputCapture;

/// The start of an output is kept whole, up to this size.
const WHOLE_BYTES: usize = 16 << 20;

/// The limit for what is kept of the rest. Beyond it, results are lost.
const MAX_FILTERED_BYTES: usize = 48 << 20;

const MAX_LINE_BYTES: usize = 2048;

// The lines around a result hold the titles of its groups, and the reason for a failure.
const LINES_BEFORE: usize = 12;
const LINES_AFTER: usize = 30;

/// The end of an output is kept whatever it holds, since it is shown to the agent.
const LAST_LINES: usize = 200;

pub struct ResultLines<'a> {
    pattern: &'a str,
    /// It is compiled only for an output that needs it.
    regex: OnceCell<Result<Regex, regex::Error>>,
    whole: Vec<u8>,
    filtered: OutputCapture,
    /// The line that is being read.
    line: OutputCapture,
    /// The newest lines that have not been kept.
    recent: VecDeque<String>,
    /// How many older lines have been dropped since the last one that was kept.
    dropped: usize,
    /// How many more lines are kept for following a result.
    still_wanted: usize,
}

impl ResultLines<'_> {
    pub fn new(pattern: &str) -> ResultLines<'_> {
        ResultLines {
            pattern,
            regex: OnceCell::new(),
            whole: Vec::new(),
            filtered: OutputCapture::new(MAX_FILTERED_BYTES),
            line: OutputCapture::new(MAX_LINE_BYTES),
            recent: VecDeque::new(),
            dropped: 0,
            still_wanted: LINES_AFTER,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (start, rest) = bytes.split_at(bytes.len().min(WHOLE_BYTES - self.whole.len()));
        self.whole.extend_from_slice(start);
        for part in rest.split_inclusive(|&byte| byte == b'\n') {
            self.line.push(part);
            if part.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    pub fn into_text(mut self) -> String {
        self.end_line();
        self.keep_recent(LAST_LINES);
        pleach_text::from_output(&self.whole) + &self.filtered.into_text()
    }

    fn end_line(&mut self) {
        let line =
            std::mem::replace(&mut self.line, OutputCapture::new(MAX_LINE_BYTES)).into_ends();
        if !line.is_empty() && self.is_result(&line) {
            self.keep_recent(LINES_BEFORE);
            self.still_wanted = LINES_AFTER + 1;
        }
        if self.still_wanted > 0 {
            self.still_wanted -= 1;
            self.filtered.push(line.as_bytes());
            return;
        }
        self.recent.push_back(line);
        if self.recent.len() > LAST_LINES {
            self.recent.pop_front();
            self.dropped += 1;
        }
    }

    fn is_result(&self, line: &str) -> bool {
        let Ok(regex) = self.regex.get_or_init(|| Regex::new(self.pattern)) else { return true };
        if line.contains('\x1b') {
            return regex.is_match(pleach_text::strip_ansi(line).trim_end());
        }
        regex.is_match(line.trim_end())
    }

    /// Keeps the last `count` of the recent lines, and notes how many before them were dropped.
    fn keep_recent(&mut self, count: usize) {
        let skipped = self.recent.len().saturating_sub(count);
        let lines = std::mem::take(&mut self.dropped) + skipped;
        if lines > 0 {
            self.filtered.push(format!("{}\n", Note::OmittedLines { lines }).as_bytes());
        }
        for line in self.recent.drain(..).skip(skipped) {
            self.filtered.push(line.as_bytes());
        }
    }
}
