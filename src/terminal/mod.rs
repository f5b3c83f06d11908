//! Writing to the terminal. Text from models, tests and plans passes through here as text.

mod pipe;

use std::collections::VecDeque;
use std::fmt::{self, Display};
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anstyle::{AnsiColor, Style};
use pleach_coordinator::Problem;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub use pipe::Pipe;

/// What every screen fits: a plain terminal, less one row for the prompt.
pub const WIDTH: usize = 80;
pub const HEIGHT: usize = 23;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BUSY: Style = AnsiColor::Cyan.on_default();
pub const WARN: Style = AnsiColor::Magenta.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

const MOST_LINES_HELD: usize = 500;

/// The latest progress, while the live view has the terminal.
static HELD: Mutex<Option<VecDeque<String>>> = Mutex::new(None);

/// A line in several styles, which can be printed or drawn. Its text must be harmless already.
#[derive(Default)]
pub struct Row(pub Vec<(Style, String)>);

impl Row {
    pub fn of(style: Style, text: impl Into<String>) -> Row {
        Row::default().and(style, text)
    }

    pub fn and(mut self, style: Style, text: impl Into<String>) -> Row {
        self.0.push((style, text.into()));
        self
    }

    pub fn then(mut self, rest: Row) -> Row {
        self.0.extend(rest.0);
        self
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|(_, text)| text.as_str()).collect()
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }
}

impl Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(end) = self.0.iter().rposition(|(_, text)| !text.trim().is_empty()) else {
            return Ok(());
        };
        self.0[..=end].iter().enumerate().try_for_each(|(place, (style, text))| {
            f.write_str(&paint(*style, if place == end { text.trim_end() } else { text }))
        })
    }
}

/// Writes a result. A closed pipe is the reader's way of saying "enough", and no error.
pub fn result(text: impl Display) {
    _ = writeln!(anstream::stdout(), "{text}");
}

/// Writes progress. A run must outlive a terminal that has gone.
pub fn progress(text: impl Display) {
    match &mut *held() {
        Some(lines) => {
            lines.drain(..lines.len().saturating_sub(MOST_LINES_HELD - 1));
            lines.push_back(text.to_string());
        }
        None => _ = writeln!(anstream::stderr(), "{text}"),
    }
}

/// Keeps progress back until [`release_progress`].
pub fn hold_progress() {
    held().get_or_insert_default();
}

pub fn release_progress() {
    let mut held = held();
    for line in held.take().iter().flatten() {
        _ = writeln!(anstream::stderr(), "{line}");
    }
}

fn held() -> MutexGuard<'static, Option<VecDeque<String>>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn complain(problem: &Problem) {
    progress(format_args!("{} {}", paint(BAD.bold(), "error:"), lines(&problem.cause)));
    if let Some(mend) = &problem.mend {
        progress(lines(mend));
    }
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Text without its escape sequences and control codes, but with its line ends and tabs.
pub fn lines(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_harmless = |c: &char| matches!(c, '\n' | '\t') || !(c.is_control() || reorders(*c));
    anstream::adapter::strip_str(text).flat_map(str::chars).filter(is_harmless).collect()
}

/// Text as one harmless line.
pub fn line(text: &str) -> String {
    lines(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Text as one line of exactly `width` columns.
pub fn cell(text: &str, width: usize) -> String {
    let mut text = line(text);
    if text.width() > width {
        let mut used = 1;
        let fits = |c: &char| {
            used += c.width().unwrap_or(0);
            used <= width
        };
        text = text.chars().take_while(fits).chain(['…']).collect();
    }
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// Text as one line of at most `width` columns.
pub fn fit(text: &str, width: usize) -> String {
    cell(text, width).trim_end().to_owned()
}

/// JSON escapes the codes below a space. Terminals also act on some above it.
pub fn json(text: String) -> String {
    let is_control = |c: char| c > ' ' && c.is_control();
    if !text.contains(is_control) {
        return text;
    }
    let escape = |c| if is_control(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.chars().map(escape).collect()
}

/// Text as lines of at most `width` columns, but for words that are longer.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for word in line(text).split(' ') {
        match rows.last_mut().filter(|row| row.width() + 1 + word.width() <= width) {
            Some(row) => *row += &format!(" {word}"),
            None => rows.push(word.to_owned()),
        }
    }
    rows
}
