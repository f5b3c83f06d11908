//! Reads the output of `cargo test`, one test binary at a time.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::names::{MAX_SCOPE_CHARS, join, split_path, without_folders};
use super::output::{Format, Lines, Section};
use super::parse::{captures, count_of, parse_count, sum_of};
use super::{Outcome, Results, Test, reason};
use crate::core::Tally;
use crate::text::clip;

const TOTALS_PREFIX: &str = "test result: ";

pub(super) const FORMAT: Format =
    Format { markers: &["cargo", TOTALS_PREFIX, "     Running "], starts_section, read_section };

/// What one test binary has printed so far. Tests are keyed by their names as printed.
#[derive(Default)]
struct Binary<'a> {
    /// The number of tests that the binary said it would run.
    expected: usize,
    /// A test has no outcome yet if its own output came between its name and its result.
    reported: IndexMap<&'a str, Option<Outcome>>,
    /// The latest list under `failures:`. The binary's last list decides which tests failed.
    failures: &'a [&'a str],
    /// What each test printed, either as it ran or in its captured output.
    output_by_test: HashMap<&'a str, Vec<&'a str>>,
    /// The test that the next lines of output belong to.
    current_test: Option<&'a str>,
    /// Whether the lines are under a heading `---- NAME stdout ----`, where none is a result.
    in_captured_output: bool,
    /// Whether the lines come from a run that one of the tests started itself.
    in_nested_run: bool,
    /// The number of tests in all such nested runs.
    nested_tests: usize,
}

fn starts_section(lines: &Lines) -> bool {
    lines.peek().and_then(announced_count).is_some()
        && lines.previous().next().is_none_or(str::is_empty)
}

fn read_section(lines: &mut Lines) -> Section {
    let name = lines
        .previous()
        .take(10)
        .take_while(|line| !line.starts_with(TOTALS_PREFIX))
        .find_map(binary_name);
    let expected = lines.next().and_then(announced_count).unwrap_or_default();
    let mut binary = Binary { expected, ..Binary::default() };

    let mut totals = None;
    while let Some(line) = lines.peek() {
        if !binary.in_captured_output && shows_that_binary_died(line, name.is_some()) {
            break;
        }
        lines.next();
        if line == "failures:" {
            binary.failures = lines.consume_while(|line| line.starts_with("    "));
            binary.current_test = None;
            continue;
        }
        totals = binary.own_totals(line);
        if totals.is_some() {
            break;
        }
        binary.read_line(line);
    }
    Section::Counted(binary.into_results(&name.unwrap_or_default(), totals))
}

/// Whether a line that comes before a binary's totals shows that they will never come.
fn shows_that_binary_died(line: &str, has_headers: bool) -> bool {
    // Under `-q` cargo prints no headers, so only the next binary's count shows it.
    binary_name(line).is_some()
        || (!has_headers && announced_count(line).is_some())
        || line.starts_with("error: test failed, to rerun")
}

impl<'a> Binary<'a> {
    /// The totals on a line, if they are this binary's and not something that a test printed.
    fn own_totals(&self, line: &str) -> Option<Tally> {
        let (_verdict, totals) = line.strip_prefix(TOTALS_PREFIX)?.split_once(". ")?;
        let tally = Tally {
            passed: sum_of(totals, &["passed", "measured"]),
            failed: count_of(totals, "failed"),
            skipped: count_of(totals, "ignored"),
        };
        let is_own = tally.passed + tally.failed + tally.skipped == self.expected
            && tally.failed == self.failures.len();
        is_own.then_some(tally)
    }

    fn read_line(&mut self, line: &'a str) {
        if let Some(name) = captured_output_heading(line) {
            self.current_test = Some(name);
            self.in_captured_output = true;
            self.output_by_test.remove(name);
            return;
        }
        if self.in_nested_run && line.starts_with(TOTALS_PREFIX) {
            // The failures that the nested run listed are not this binary's.
            self.in_nested_run = false;
            self.in_captured_output = false;
            self.failures = &[];
        }
        if self.in_captured_output {
            self.record_output(line);
        } else {
            self.read_progress(line);
        }
    }

    /// Reads a line that was printed while the tests were running.
    fn read_progress(&mut self, line: &'a str) {
        if let Some(count) = announced_count(line) {
            self.nested_tests = self.nested_tests.saturating_add(count);
            self.in_nested_run = true;
        } else if let Some((name, rest)) = split_test_line(line) {
            // A test that exists to be run by another is ignored in the outer run, and stays so.
            let outcome = self.reported.entry(name).or_default();
            if *outcome != Some(Outcome::Skipped) {
                *outcome = parse_outcome(rest);
            }
            self.current_test = Some(name);
            self.record_output(rest);
            return;
        } else if let Some([name]) = captures(pattern!(r"^thread '(.+?)' .*panicked at"), line) {
            self.current_test = Some(name);
        } else if let Some((_, outcome)) = self.reported.last_mut()
            && outcome.is_none()
        {
            *outcome = parse_outcome(line);
        }
        self.record_output(line);
    }

    fn record_output(&mut self, text: &'a str) {
        if let Some(name) = self.current_test
            && parse_outcome(text).is_none()
        {
            self.output_by_test.entry(name).or_default().push(text);
        }
    }

    /// `totals` is `None` if the binary died before it printed them.
    fn into_results(self, binary: &str, totals: Option<Tally>) -> Results {
        let mut reported = self.reported;
        if reported.len() > self.expected {
            // trybuild prints a line of the same form for each file that it compiles.
            reported.retain(|name, _| !name.contains(".rs") || name.ends_with(')'));
        }
        let has_unnamed_tests = reported.len() < self.expected;
        // Under `-q` the binary names no tests, so any names came from nested runs.
        let is_quiet = has_unnamed_tests && reported.len() <= self.nested_tests;
        if is_quiet {
            reported.clear();
        }
        let mut failures = HashSet::new();
        for name in self.failures.iter().map(|line| line.trim()) {
            failures.insert(name);
            reported.insert(name, Some(Outcome::Failed));
        }

        let mut tests = Vec::new();
        for (printed_name, outcome) in reported {
            let (scope, name) = scope_and_name(binary, printed_name);
            // Once the totals confirm the list of failures, that list overrules the tests' lines.
            let outcome = if totals.is_none() || failures.contains(printed_name) {
                outcome
            } else if outcome == Some(Outcome::Skipped) {
                Some(Outcome::Skipped)
            } else {
                Some(Outcome::Passed)
            };
            tests.push(match outcome {
                Some(Outcome::Failed) => {
                    let output = self.output_by_test.get(printed_name);
                    let reason = output.map(|lines| reason::summarize(lines)).unwrap_or_default();
                    Test::new(&scope, name, Outcome::Failed, &reason)
                }
                Some(outcome) => Test::new(&scope, name, outcome, ""),
                None => Test::never_ended(&scope, name),
            });
        }

        let named = Results::from_tests(tests, Vec::new());
        Results {
            tally: totals.unwrap_or(named.tally),
            lists_every_test: !is_quiet,
            stopped_early: totals.is_none() || (has_unnamed_tests && !is_quiet),
            ..named
        }
    }
}

/// A doctest is named without its line number, which changes whenever its file is edited.
fn scope_and_name<'a>(binary: &str, printed_name: &'a str) -> (String, &'a str) {
    let doctest = pattern!(r"^(.+?) - (.*?) ?\(line \d+\)$");
    if let Some([file, item]) = captures(doctest, printed_name) {
        let name = if item.is_empty() { "(crate)" } else { item };
        return (format!("doctests of {}", without_folders(file)), name);
    }
    let (modules, name) = split_path(printed_name);
    (join(binary, modules), name)
}

/// The binary's name in one of cargo's headers. It is empty for doctests, which name their own files.
fn binary_name(line: &str) -> Option<String> {
    if line.starts_with("   Doc-tests ") {
        return Some(String::new());
    }
    let header =
        pattern!(r"^(unittests )?(?:(\S+) \()?.*?([^/\\]+)-[0-9a-f]{16}(?:\.exe)?(?:[)` ]|$)");
    let [unittests, source, binary] = captures(header, line.strip_prefix("     Running ")?)?;
    let name = if source.is_empty() || source == "src/lib.rs" {
        binary.to_owned()
    } else if unittests.is_empty() {
        source.to_owned()
    } else {
        format!("{binary} ({source})")
    };
    Some(clip(&name, MAX_SCOPE_CHARS))
}

/// The number in `running 3 tests`.
fn announced_count(line: &str) -> Option<usize> {
    let rest = line.strip_prefix("running ")?;
    let [count] = captures(pattern!(r"^(\d+) tests?(?: \(shuffle seed: \d+\))?$"), rest)?;
    Some(parse_count(count))
}

/// The name in `---- NAME stdout ----`.
fn captured_output_heading(line: &str) -> Option<&str> {
    line.strip_prefix("---- ")?.strip_suffix(" stdout ----")
}

/// Splits `test NAME ... REST` into the name and the rest.
fn split_test_line(line: &str) -> Option<(&str, &str)> {
    let (start, rest) = line.split_once(" ... ")?;
    let name = match start.strip_prefix("test ") {
        Some(name) => name,
        // What another thread printed may come first on the line.
        None => start.rsplit_once("test ")?.1,
    };
    let modes = [" - should panic", " - compile fail", " - compile"];
    let name = modes.iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name);
    Some((name.trim_end(), rest))
}

/// Reads a result such as `ok`, `ok <0.01s>`, `ignored, too slow` or `bench: 5 ns/iter`.
fn parse_outcome(text: &str) -> Option<Outcome> {
    match text.split([',', ':']).next()?.split(" <").next()? {
        "ok" | "bench" => Some(Outcome::Passed),
        "FAILED" => Some(Outcome::Failed),
        "ignored" => Some(Outcome::Skipped),
        _ => None,
    }
}
