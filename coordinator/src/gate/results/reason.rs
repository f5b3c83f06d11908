//! Reduces the text of a failure to one line.

use super::names::without_folders;
use super::output::without_colours;
use super::parse::captures;
use crate::text::clip;

/// The length of a reason, with its location included.
const MAX_REASON_CHARS: usize = 200;
const MAX_LOCATION_CHARS: usize = 80;

/// The lines of an error's message, and where the error was raised.
struct ErrorMessage<'a> {
    lines: &'a [&'a str],
    /// Empty if the runner does not say.
    location: &'a str,
}

/// Says in one line why a test failed, given all that its runner shows of the failure.
pub(super) fn summarize(lines: &[&str]) -> String {
    let message = rust_panic(lines)
        .or_else(|| pytest_failure(lines))
        .or_else(|| python_traceback(lines))
        .unwrap_or(ErrorMessage { lines, location: "" });

    let before_trace = message.lines.iter().take_while(|line| !starts_stack_trace(line));
    let words: Vec<&str> = before_trace
        .flat_map(|line| line.strip_prefix("E ").unwrap_or(line).split_whitespace())
        .take(MAX_REASON_CHARS)
        .collect();
    let suffix = match without_folders(message.location) {
        "" => String::new(),
        location => format!(" ({})", clip(location, MAX_LOCATION_CHARS)),
    };
    clip(&words.join(" "), MAX_REASON_CHARS - suffix.chars().count()) + &suffix
}

/// Says in one line why a file or a package failed outside its tests, given what it printed.
pub(super) fn summarize_first_error(printed: &[&str]) -> String {
    let output = printed.join("\n");
    summarize(&[first_error(&output).unwrap_or_default()])
}

fn starts_stack_trace(line: &str) -> bool {
    let starts = ["at ", "note: run with", "stack backtrace:", "goroutine "];
    starts.iter().any(|start| line.trim_start().starts_with(start))
}

/// The lines after the first `thread 'NAME' panicked at LOCATION:`.
fn rust_panic<'a>(lines: &'a [&'a str]) -> Option<ErrorMessage<'a>> {
    for (index, line) in lines.iter().enumerate() {
        if let Some(rest) = line.strip_prefix("thread '")
            && let Some((_, location)) = rest.split_once(" panicked at ")
            && let Some(location) = location.strip_suffix(':')
        {
            return Some(ErrorMessage { lines: &lines[index + 1..], location });
        }
    }
    None
}

/// The last run of lines that pytest marks with `E`.
fn pytest_failure<'a>(lines: &'a [&'a str]) -> Option<ErrorMessage<'a>> {
    let is_marked = |line: &&str| line.starts_with("E  ");
    let end = lines.iter().rposition(is_marked)? + 1;
    let length = lines[..end].iter().rev().take_while(|line| is_marked(line)).count();
    let location = lines[end..].iter().find_map(|line| captures(pattern!(r"^(\S+:\d+): "), line));
    let [location] = location.unwrap_or([""]);
    Some(ErrorMessage { lines: &lines[end - length..end], location })
}

/// The exception that follows the last frame of a traceback.
fn python_traceback<'a>(lines: &'a [&'a str]) -> Option<ErrorMessage<'a>> {
    let last_frame = lines.iter().rposition(|line| line.starts_with("  File \""))?;
    let file = lines[last_frame].split('"').nth(1)?;
    let from_frame = &lines[last_frame..];
    let exception = from_frame.iter().position(|line| !line.starts_with(' '))?;
    Some(ErrorMessage { lines: first_paragraph(&from_frame[exception..]), location: file })
}

/// The lines before the first empty one.
pub(super) fn first_paragraph<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    let end = lines.iter().position(|line| line.is_empty()).unwrap_or(lines.len());
    &lines[..end]
}

/// The line that best says why a command failed, for when no test is named. It keeps its colours.
///
/// That is the first line that has the form of an error, or else the first that mentions a failure,
/// or else the last line that is not known to be harmless.
pub(crate) fn first_error(output: &str) -> Option<&str> {
    let harmless = pattern!(
        r"(?x)^\s*(ok(\s|$)|PASS|---\ (PASS|SKIP)|===\ |[✔✓▶]|\#\ Subtest|(?i-u:warning)|Compiling\ )
          |\.\.\.\ (ok|ignored|skipped)|PASSED|SKIPPED|XFAIL|^test\ result:\ ok|^\s*\d*\s*\|"
    );
    let error = pattern!(
        r"(?x)^(error|fatal|panic)(\[[A-Z0-9]+\])?:\ |:\ (fatal\ )?error(:|\ [A-Z]+\d)|\.go:\d+:\d+:\x20
          |^(E\s+|\#\ )?[A-Za-z_.]*(Error|Exception)(\ \[[A-Z_]+\])?:\ |\ panicked\ at\x20
          |^\[ERROR\]\ .*[^:]$|not\ found$|No\ (such\ file|module\ named|space\ left)|Permission\ denied"
    );
    let mentions_failure = pattern!(r"(?i-u)\b(error|fail|failed|failure|not ok)\b");

    // Gradle's first lines say only that the build failed.
    if let Some((_, report)) = output.split_once("* What went wrong:\n") {
        let mut lines = report.lines().take_while(|line| !line.is_empty()).map(str::trim);
        return lines.clone().find(|line| line.starts_with("> ")).or(lines.next());
    }

    let mut first_mention = None;
    let mut last_line = None;
    for line in output.lines().map(str::trim) {
        let plain = without_colours(line);
        if line.is_empty() || harmless.is_match(&plain) {
            continue;
        }
        if error.is_match(&plain) {
            return Some(line);
        }
        if first_mention.is_none() && mentions_failure.is_match(&plain) {
            first_mention = Some(line);
        }
        last_line = Some(line);
    }
    first_mention.or(last_line)
}
