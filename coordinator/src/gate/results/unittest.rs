//! Reads the output of Python's unittest, in its forms from before and after Python 3.11.

use indexmap::IndexMap;
use pleach_prompts::plan::UnexpectedSuccess;

use super::output::{Format, Lines, Section};
use super::parse::{captures, parse_count};
use super::{Outcome, Results, Test, reason};
use crate::core::Tally;

pub(super) const FORMAT: Format =
    Format { markers: &["unittest", "\nRan ", ") ... "], starts_section, read_section };

/// The width of the lines of `=` or `-` around a failure's heading and above the totals.
const SEPARATOR_WIDTH: usize = 70;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct TestId<'a> {
    class: &'a str,
    method: &'a str,
}

/// What one run of unittest has printed so far.
#[derive(Default)]
struct Suite<'a> {
    /// The tests that `-v` has named. One has no outcome if it has only begun, or if its own
    /// output hid its result.
    listed: Vec<(TestId<'a>, Option<Outcome>)>,
    /// The reason in each failure's report.
    failures: IndexMap<TestId<'a>, String>,
}

/// The totals at the end of a run.
struct Summary {
    tests_run: usize,
    skipped: usize,
}

fn starts_section(lines: &Lines) -> bool {
    match lines.remaining() {
        [line, next, ..] if is_separator(line, '=') => parse_report_heading(next).is_some(),
        [line, next, ..] if is_separator(line, '-') => parse_tests_run(next).is_some(),
        [line, rest @ ..] => {
            // This pattern is stricter than a test's line need be, so that other output is not mistaken for one.
            let first_test = pattern!(
                r"^(test\S*|runTest|setUpClass) \([[:alpha:]_][[:word:]]*(\.[[:alpha:]_][^ .()]*)+\)( \.\.\. |$)"
            );
            let next = rest.first().copied().unwrap_or_default();
            first_test.is_match(line) && !started_tests(line, next).is_empty()
        }
        [] => false,
    }
}

fn read_section(lines: &mut Lines) -> Section {
    let mut suite = Suite::default();
    while let Some(line) = lines.next() {
        let next = lines.peek().unwrap_or_default();
        if is_separator(line, '-')
            && let Some(summary) = parse_summary(lines.remaining())
        {
            return Section::Counted(suite.results_with_summary(&summary));
        }
        if is_separator(line, '=')
            && let Some(id) = parse_report_heading(next)
        {
            let reason = read_failure_report(lines);
            suite.failures.entry(id).or_insert(reason);
        } else if suite.failures.is_empty() {
            suite.read_progress(line, next);
        }
    }
    if suite.listed.is_empty() {
        return Section::NotResults;
    }
    Section::Counted(Results { stopped_early: true, ..suite.named_results(false) })
}

impl<'a> Suite<'a> {
    fn read_progress(&mut self, line: &'a str, next: &str) {
        for id in started_tests(line, next) {
            self.listed.push((id, None));
        }
        if let Some((_, outcome)) = self.listed.last_mut()
            && outcome.is_none()
        {
            *outcome = parse_outcome(line);
        }
    }

    fn listed_count(&self) -> usize {
        self.listed.iter().filter(|(id, _)| !id.is_fixture()).count()
    }

    /// The tests that the run named. In a run that has ended, a test with no result has passed.
    fn named_results(&self, has_ended: bool) -> Results {
        let mut load_errors = Vec::new();
        for (id, reason) in &self.failures {
            if id.is_fixture() {
                load_errors.push(Test::load_error(id.class, reason));
            } else if id.is_unloaded_module() {
                load_errors.push(Test::load_error(id.method, reason));
            }
        }

        // Without `-v`, only the failures' reports name tests.
        let named = if self.listed_count() > 0 {
            self.listed.clone()
        } else {
            self.failures.keys().map(|&id| (id, None)).collect()
        };
        let mut tests = Vec::new();
        for (id, outcome) in named {
            if id.is_fixture() || id.is_unloaded_module() {
                continue;
            }
            let TestId { class, method } = id;
            tests.push(match (self.failures.get(&id), outcome) {
                (Some(reason), _) => Test::new(class, method, Outcome::Failed, reason),
                (None, Some(outcome)) => Test::new(class, method, outcome, ""),
                (None, None) if has_ended => Test::new(class, method, Outcome::Passed, ""),
                (None, None) => Test::never_ended(class, method),
            });
        }
        Results::from_tests(tests, load_errors)
    }

    fn results_with_summary(&self, summary: &Summary) -> Results {
        let named = self.named_results(true);
        if self.listed_count() >= summary.tests_run {
            return named;
        }
        // unittest does not count its passes, so they are what is left of the tests that ran.
        let failed = named.tally.failed;
        let skipped = summary.skipped;
        let unloaded = self.failures.keys().filter(|id| id.is_unloaded_module()).count();
        let passed = summary.tests_run.saturating_sub(failed + skipped + unloaded);
        Results { tally: Tally { passed, failed, skipped }, lists_every_test: false, ..named }
    }
}

impl<'a> TestId<'a> {
    /// Makes the id of a test that is printed as `NAME (PATH)`.
    fn new(name: &'a str, path: &'a str) -> TestId<'a> {
        // Since 3.11 the path ends with the method. The name may have earlier output joined to it.
        if let Some((class, method)) = path.rsplit_once('.')
            && (method == name || (method.starts_with("test") && name.ends_with(method)))
        {
            return TestId { class, method };
        }
        TestId { class: path, method: name }
    }

    fn is_fixture(&self) -> bool {
        matches!(self.method, "setUpClass" | "tearDownClass" | "setUpModule" | "tearDownModule")
    }

    /// Whether this is unittest's placeholder for a module that failed to import or was skipped whole.
    fn is_unloaded_module(&self) -> bool {
        self.class.starts_with("unittest.loader.")
    }
}

/// Consumes a failure's heading and traceback, and returns the reason.
fn read_failure_report(lines: &mut Lines) -> String {
    let is_text = |line: &str| !is_separator(line, '-') && !is_separator(line, '=');
    let heading = lines.consume_while(is_text);
    if heading.first().is_some_and(|line| line.starts_with("UNEXPECTED")) {
        return UnexpectedSuccess.to_string();
    }
    // Skip the separator under the heading.
    lines.next();
    let report = lines.consume_while(is_text);
    let captured_output = report.iter().position(|line| matches!(*line, "Stdout:" | "Stderr:"));
    reason::summarize(&report[..captured_output.unwrap_or(report.len())])
}

/// The tests that begin on a line, each as `NAME (PATH) ... `.
///
/// There can be several, because before 3.11 a test whose subtest fails does not end its line.
fn started_tests<'a>(line: &'a str, next: &str) -> Vec<TestId<'a>> {
    let mut parts: Vec<&str> = line.split(" ... ").collect();
    // The last part is a result, unless a docstring has moved the dots to the next line.
    if !next.contains(" ... ") {
        parts.pop();
    }
    let is_doctest = next.starts_with("Doctest: ");

    let mut ids = Vec::new();
    for part in parts {
        // An indented part is a subtest.
        if part.starts_with(' ') {
            continue;
        }
        let alone = pattern!(r"^(\S+) \(([^\s()]+)\)$");
        let after_output = pattern!(r"\S ?(test\S*) \(([^\s()]+\.[^\s()]+)\)$");
        let found = captures(alone, part).or_else(|| captures(after_output, part));
        if let Some([name, path]) = found
            && (path.contains('.') || is_doctest)
        {
            ids.push(TestId::new(name, path));
        }
    }
    ids
}

fn parse_outcome(line: &str) -> Option<Outcome> {
    // An indented line has the result of a subtest, which is not that of its test.
    if line.starts_with("  ") {
        return None;
    }
    let result = line.rsplit_once(" ... ").map_or(line, |(_, result)| result);
    match result {
        "ok" => Some(Outcome::Passed),
        "FAIL" | "ERROR" | "unexpected success" => Some(Outcome::Failed),
        "expected failure" => Some(Outcome::Skipped),
        _ if pattern!(r#"skipped ['"].*['"]$"#).is_match(result) => Some(Outcome::Skipped),
        _ => None,
    }
}

fn parse_report_heading(line: &str) -> Option<TestId<'_>> {
    let heading = pattern!(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+) \(([^\s()]*)\)");
    let [name, path] = captures(heading, line)?;
    Some(TestId::new(name, path))
}

/// Reads `Ran 3 tests in 0.1s`, and the verdict below it, such as `FAILED (failures=1, skipped=2)`.
fn parse_summary(lines: &[&str]) -> Option<Summary> {
    let tests_run = parse_tests_run(lines.first()?)?;
    let is_verdict = |line: &&str| line.starts_with("OK") || line.starts_with("FAILED");
    let verdict = lines.iter().copied().take(3).find(is_verdict).unwrap_or_default();
    let skipped = verdict_count(verdict, "skipped") + verdict_count(verdict, "expected failures");
    Some(Summary { tests_run, skipped })
}

fn verdict_count(verdict: &str, label: &str) -> usize {
    for part in verdict.split(['(', ',', ')']) {
        if let Some((name, digits)) = part.trim().split_once('=')
            && name == label
        {
            return parse_count(digits);
        }
    }
    0
}

fn parse_tests_run(line: &str) -> Option<usize> {
    let [count] = captures(pattern!(r"^(\d+) tests? in [\d.]+s$"), line.strip_prefix("Ran ")?)?;
    Some(parse_count(count))
}

fn is_separator(line: &str, fill: char) -> bool {
    line.len() == SEPARATOR_WIDTH && line.chars().all(|c| c == fill)
}
