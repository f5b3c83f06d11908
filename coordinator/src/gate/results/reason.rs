//! Boils the text of a failure down to one line.

use super::output::without_colours;
use super::{groups, without_folders};
use crate::text::clip;

/// In characters, the place included.
const LONGEST: usize = 200;

/// Why a test failed, from all that its runner shows of the failure.
pub(super) fn of(lines: &[&str]) -> String {
    let (message, place) = rust_panic(lines)
        .or_else(|| pytest_failure(lines))
        .or_else(|| python_traceback(lines))
        .unwrap_or((lines, ""));
    let is_trace = |line: &&str| {
        ["at ", "note: run with", "stack backtrace:", "goroutine "]
            .iter()
            .any(|start| line.trim_start().starts_with(start))
    };
    let words = message
        .iter()
        .take_while(|line| !is_trace(line))
        .flat_map(|line| line.strip_prefix("E ").unwrap_or(line).split_whitespace());
    let message = words.take(LONGEST).collect::<Vec<_>>().join(" ");
    let place = without_folders(place);
    let place = if place.is_empty() { String::new() } else { format!(" ({})", clip(place, 80)) };
    clip(&message, LONGEST - place.chars().count()) + &place
}

/// The lines of a message, and where it was raised.
type Found<'a> = (&'a [&'a str], &'a str);

fn rust_panic<'a>(lines: &'a [&'a str]) -> Option<Found<'a>> {
    lines.iter().enumerate().find_map(|(index, line)| {
        let (_, place) = line.strip_prefix("thread '")?.split_once(" panicked at ")?;
        Some((lines.get(index + 1..)?, place.strip_suffix(':')?))
    })
}

/// The last run of lines that pytest marks with `E`.
fn pytest_failure<'a>(lines: &'a [&'a str]) -> Option<Found<'a>> {
    let is_marked = |line: &&str| line.starts_with("E  ");
    let (before, after) = lines.split_at_checked(lines.iter().rposition(is_marked)? + 1)?;
    let place = after.iter().find_map(|line| groups(pattern!(r"^(\S+:\d+): "), line));
    Some((before.rsplit(|line| !is_marked(line)).next()?, place.map_or("", |[place]| place)))
}

fn python_traceback<'a>(lines: &'a [&'a str]) -> Option<Found<'a>> {
    let last_frame = lines.get(lines.iter().rposition(|line| line.starts_with("  File \""))?..)?;
    let exception = last_frame.get(last_frame.iter().position(|line| !line.starts_with(' '))?..)?;
    let file = last_frame.first()?.split('"').nth(1)?;
    Some((exception.split(|line| line.is_empty()).next()?, file))
}

/// The line that best says why a command failed, for when no test is named. It keeps its colours.
pub(crate) fn first_error(output: &str) -> Option<&str> {
    let harmless = pattern!(
        r"(?x)^\s*(ok(\s|$)|PASS|---\ (PASS|SKIP)|===\ |[✔✓▶]|\#\ Subtest|(?i-u:warning)|Compiling\ )
          |\.\.\.\ (ok|ignored|skipped)|PASSED|SKIPPED|XFAIL|^test\ result:\ ok|^\s*\d*\s*\|"
    );
    let causes = pattern!(
        r"(?x)^(error|fatal|panic)(\[[A-Z0-9]+\])?:\ |:\ (fatal\ )?error(:|\ [A-Z]+\d)|\.go:\d+:\d+:\ 
          |^(E\s+|\#\ )?[A-Za-z_.]*(Error|Exception)(\ \[[A-Z_]+\])?:\ |\ panicked\ at\ 
          |not\ found$|No\ (such\ file|module\ named|space\ left)|Permission\ denied"
    );
    let complaints = pattern!(r"(?i-u)\b(error|fail|failed|failure|not ok)\b");
    let lines = output.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut suspects = lines
        .map(|line| (line, without_colours(line)))
        .filter(|(_, plain)| !harmless.is_match(plain));
    let first = |sign: &regex::Regex| suspects.clone().find(|(_, plain)| sign.is_match(plain));
    let found = first(causes).or_else(|| first(complaints));
    found.or_else(|| suspects.next_back()).map(|(line, _)| line)
}
