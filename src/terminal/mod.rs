//! Writes to the terminal. Text from models, tests and plans must be sanitized here first.

mod output;
mod row;
mod text;

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anstyle::{AnsiColor, Style};
use pleach_coordinator::Problem;

pub use output::BufferedOutput;
pub use row::Row;
pub use text::{escape_json, fixed_width, one_line, sanitize, truncate, wrap};

/// Every screen fits a standard terminal, with one row left for the prompt.
pub const WIDTH: usize = 80;
pub const HEIGHT: usize = 23;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BUSY: Style = AnsiColor::Cyan.on_default();
pub const WARN: Style = AnsiColor::Magenta.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

const MAX_DEFERRED_LINES: usize = 500;

/// The newest lines of progress while the live view has the terminal, and `None` at other times.
static DEFERRED_PROGRESS: Mutex<Option<VecDeque<String>>> = Mutex::new(None);

/// Prints a result on stdout. A failed write is no error: the reader may have closed the pipe.
pub fn print(text: impl Display) {
    if let Err(error) = writeln!(anstream::stdout(), "{text}") {
        tracing::debug!(%error, "could not write to stdout");
    }
}

/// Prints progress on stderr, or stores it while progress is deferred.
pub fn print_progress(text: impl Display) {
    match &mut *deferred_progress() {
        Some(lines) => {
            if lines.len() == MAX_DEFERRED_LINES {
                lines.pop_front();
            }
            lines.push_back(text.to_string());
        }
        None => print_to_stderr(text),
    }
}

/// Prints a problem's cause and its fix on stderr.
pub fn print_error(problem: &Problem) {
    print_progress(format_args!("{} {}", paint(BAD.bold(), "error:"), sanitize(&problem.cause)));
    if let Some(fix) = &problem.mend {
        print_progress(sanitize(fix));
    }
}

/// Stores progress instead of printing it, until [`resume_progress`] is called.
pub fn defer_progress() {
    deferred_progress().get_or_insert_default();
}

/// Prints the progress that was stored, and stops storing it.
pub fn resume_progress() {
    // Keep the lock while printing, so that newer progress can't overtake these lines.
    let mut deferred = deferred_progress();
    for line in deferred.take().unwrap_or_default() {
        print_to_stderr(line);
    }
}

fn deferred_progress() -> MutexGuard<'static, Option<VecDeque<String>>> {
    DEFERRED_PROGRESS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A failed write is no error, because a run must outlive its terminal.
fn print_to_stderr(text: impl Display) {
    if let Err(error) = writeln!(anstream::stderr(), "{text}") {
        tracing::debug!(%error, "could not write to stderr");
    }
}

/// Surrounds text with the escape sequences of a style.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}
