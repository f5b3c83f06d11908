//! Reads the output of cargo-nextest, which names a skipped test only when asked to.

use indexmap::IndexMap;

use super::names::{join, split_path};
use super::output::{Format, Lines, Section};
use super::parse::{captures, count_of, sum_of};
use super::{Outcome, Results, Test, reason};
use crate::core::Tally;

pub(super) const FORMAT: Format =
    Format { markers: &["    Starting "], starts_section, read_section };

/// A line such as `PASS [ 0.004s] BINARY PATH`.
struct StatusLine<'a> {
    status: &'a str,
    binary: &'a str,
    path: &'a str,
}

/// The line that ends a run.
struct Summary {
    tally: Tally,
    /// Whether the line says that only some tests ran, as in `3/8 tests run`.
    is_partial: bool,
}

fn starts_section(lines: &Lines) -> bool {
    let start = pattern!(r"^    Starting \d+ tests? across \d+ binar");
    lines.peek().is_some_and(|line| start.is_match(line))
}

fn read_section(lines: &mut Lines) -> Section {
    let mut tests = IndexMap::new();
    let mut summary = None;
    while let Some(line) = lines.next() {
        if let Some(StatusLine { status, binary, path }) = parse_status_line(line) {
            let output = lines.consume_while(|line| {
                parse_status_line(line).is_none() && parse_summary(line).is_none()
            });
            let Some(outcome) = parse_outcome(status) else { continue };
            let (modules, name) = split_path(path);
            let reason = failure_reason(output).unwrap_or_else(|| status.to_owned());
            // A retry replaces the result of the try before it.
            tests.insert((binary, path), Test::new(&join(binary, modules), name, outcome, &reason));
        } else if let Some(found) = parse_summary(line) {
            summary = Some(found);
            break;
        }
    }

    let named = Results::from_tests(tests.into_values().collect(), Vec::new());
    Section::Counted(match summary {
        Some(Summary { tally, is_partial }) => {
            Results { stopped_early: is_partial, ..named.with_totals(tally) }
        }
        None => Results { stopped_early: true, ..named },
    })
}

fn parse_status_line(line: &str) -> Option<StatusLine<'_>> {
    let shape = pattern!(
        r"(?x) ^\ * (?:TRY\ \d+\ )? ([A-Z][A-Z+\ -]*?) (?:\ \d+)?
          \ + (?:\[[^\]]*\]|\(cached\)) (?:\ +(?:\[[^\]]*\]|\([^)]*\)))*
          \ + (\S+) \ + (.+?) (?:\ \(cached\))? $"
    );
    let [status, binary, path] = captures(shape, line)?;
    Some(StatusLine { status, binary, path })
}

/// Returns `None` for a test that is still running.
fn parse_outcome(status: &str) -> Option<Outcome> {
    match status {
        _ if status.starts_with("SETUP") => None,
        "START" | "SLOW" | "SLW" | "TERMINATING" | "TRMNTG" => None,
        "PASS" | "LEAK" | "FLAKY" | "SLOW + LEAK" | "TIMEOUT-PASS" | "TMPASS" | "SLOW+TMPASS" => {
            Some(Outcome::Passed)
        }
        "SKIP" => Some(Outcome::Skipped),
        _ => Some(Outcome::Failed),
    }
}

fn parse_summary(line: &str) -> Option<Summary> {
    let shape = pattern!(r"^     Summary \[.*?\] \d+(/\d+)? tests? run: (.*)");
    let [out_of, totals] = captures(shape, line)?;
    let tally = Tally {
        passed: count_of(totals, "passed"),
        failed: sum_of(totals, &["failed", "timed out", "exec failed"]),
        skipped: count_of(totals, "skipped"),
    };
    Some(Summary { tally, is_partial: !out_of.is_empty() })
}

/// Summarizes the panic or the error in a test's output, if there is one.
fn failure_reason(output: &[&str]) -> Option<String> {
    let output: Vec<&str> = output.iter().map(|line| line.trim()).collect();
    let causes = ["thread '", "Error: ", "note: test did not"];
    let start =
        output.iter().position(|line| causes.iter().any(|cause| line.starts_with(cause)))?;
    Some(reason::summarize(reason::first_paragraph(&output[start..])))
}
