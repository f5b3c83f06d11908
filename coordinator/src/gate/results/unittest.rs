//! The output of Python's unittest, in the spellings from before and after Python 3.11.

use indexmap::IndexMap;

use super::output::{Format, Lines, Told};
use super::{NEVER_ENDED, Outcome, Results, Test, groups, number, reason};
use crate::core::Tally;

pub(super) const FORMAT: Format = Format { marks: &["unittest", "\nRan ", ") ... "], begins, read };

/// The classes of the stand-ins for modules that could not be imported, or were skipped whole.
const STAND_INS: &str = "unittest.loader.";
const FIXTURES: [&str; 4] = ["setUpClass", "tearDownClass", "setUpModule", "tearDownModule"];

/// A class and a method.
type Id<'a> = (&'a str, &'a str);

fn begins(lines: &Lines) -> bool {
    match lines.ahead() {
        [rule, next, ..] if is_rule(rule, '=') => report_heading(next).is_some(),
        [rule, next, ..] if is_rule(rule, '-') => tests_run(next).is_some(),
        [line, rest @ ..] => {
            let sure = pattern!(
                r"^(test\S*|runTest|setUpClass) \([[:alpha:]_][[:word:]]*(\.[[:alpha:]_][^ .()]*)+\)( \.\.\. |$)"
            );
            sure.is_match(line) && !started(line, rest.first().copied()).is_empty()
        }
        [] => false,
    }
}

fn read(lines: &mut Lines) -> Told {
    // No outcome yet: the test has only begun, or its own output is in the way.
    let mut listed: Vec<(Id, Option<Outcome>)> = Vec::new();
    let mut failures: IndexMap<Id, String> = IndexMap::new();
    while let Some(line) = lines.next() {
        let next = lines.peek().unwrap_or_default();
        if let Some(run) = tests_run(next).filter(|_| is_rule(line, '-')) {
            let is_verdict = |line: &&&str| line.starts_with("OK") || line.starts_with("FAILED");
            let verdict = lines.ahead().iter().take(3).find(is_verdict).copied();
            return Told::Counted(finish(
                listed,
                failures,
                Some((run, verdict.unwrap_or_default())),
            ));
        } else if let Some(id) = report_heading(next).filter(|_| is_rule(line, '=')) {
            failures.entry(id).or_insert(take_report(lines));
        } else if failures.is_empty() {
            listed.extend(started(line, Some(next)).into_iter().map(|id| (id, None)));
            if let Some((_, waiting @ None)) = listed.last_mut() {
                *waiting = outcome(line);
            }
        }
    }
    if listed.is_empty() { Told::Nothing } else { Told::Counted(finish(listed, failures, None)) }
}

/// Takes a failure's heading and traceback, and gives the reason.
fn take_report(lines: &mut Lines) -> String {
    let is_text = |line: &str| !is_rule(line, '-') && !is_rule(line, '=');
    let heading = lines.take_all(is_text);
    if heading.first().is_some_and(|line| line.starts_with("UNEXPECTED")) {
        return "it passed, but is marked as an expected failure".to_owned();
    }
    lines.next();
    let report = lines.take_all(is_text);
    let mut before_output = report.split(|line| matches!(*line, "Stdout:" | "Stderr:"));
    reason::of(before_output.next().unwrap_or_default())
}

/// `summary` is the number of tests run, and the line with the other totals.
fn finish<'a>(
    listed: Vec<(Id<'a>, Option<Outcome>)>,
    failures: IndexMap<Id<'a>, String>,
    summary: Option<(usize, &str)>,
) -> Results {
    let is_fixture = |(_, name): &Id| FIXTURES.contains(name);
    let is_test = |id: &Id| !is_fixture(id) && !id.0.starts_with(STAND_INS);
    let load_errors =
        failures.iter().filter(|(id, _)| !is_test(id)).map(|(id @ (class, name), why)| {
            Test::load_error(if is_fixture(id) { class } else { name }, why)
        });
    let load_errors = load_errors.collect();
    let named = listed.iter().filter(|(id, _)| !is_fixture(id)).count();
    let entries = if named > 0 { listed } else { failures.keys().map(|&id| (id, None)).collect() };
    let tests = entries.into_iter().filter(|(id, _)| is_test(id)).map(|(id, seen)| {
        let (outcome, why) = match (failures.get(&id), seen) {
            (Some(why), _) => (Outcome::Failed, why.as_str()),
            (None, Some(outcome)) => (outcome, ""),
            (None, None) if summary.is_some() => (Outcome::Passed, ""),
            (None, None) => (Outcome::Failed, NEVER_ENDED),
        };
        Test::new(id.0, id.1, outcome, why)
    });
    let results = Results::of(tests.collect(), load_errors);
    let Some((run, totals)) = summary else { return Results { stopped_early: true, ..results } };

    let total = |label: &str| {
        let mut counts = totals.split(['(', ',', ')']).filter_map(|it| it.trim().split_once('='));
        counts.find(|(name, _)| *name == label).map_or(0, |(_, digits)| number(digits))
    };
    let skipped = total("skipped") + total("expected failures");
    if named >= run {
        return results;
    }
    let failed = results.tally.failed;
    let unloaded = failures.keys().filter(|(class, _)| class.starts_with(STAND_INS)).count();
    let passed = run.saturating_sub(failed + skipped + unloaded);
    Results { tally: Tally { passed, failed, skipped }, names_all: false, ..results }
}

/// The tests that begin on a line. Before 3.11, a test whose subtest fails leaves its line open.
fn started<'a>(line: &'a str, next: Option<&str>) -> Vec<Id<'a>> {
    // A docstring goes on a second line, and takes the dots with it.
    let has_docstring = next.is_some_and(|next| next.contains(" ... "));
    let is_doctest = next.is_some_and(|next| next.starts_with("Doctest: "));
    let mut parts: Vec<_> = line.split(" ... ").collect();
    if !has_docstring {
        parts.pop();
    }
    let description = pattern!(r"^(\S+) \(([^\s()]+)\)$|\S ?(test\S*) \(([^\s()]+\.[^\s()]+)\)$");
    let ids = parts.into_iter().filter(|part| !part.starts_with(' ')).filter_map(|part| {
        match groups(description, part)? {
            ["", _, name, path] => Some(id(name, path)),
            [name, path, ..] => (path.contains('.') || is_doctest).then(|| id(name, path)),
        }
    });
    ids.collect()
}

/// Since 3.11 the path ends with the method, which also tells it from output that ran into it.
fn id<'a>(name: &'a str, path: &'a str) -> Id<'a> {
    let repeats =
        |(_, last): &Id| *last == name || (last.starts_with("test") && name.ends_with(last));
    path.rsplit_once('.').filter(repeats).unwrap_or((path, name))
}

fn outcome(line: &str) -> Option<Outcome> {
    let result = line.rsplit_once(" ... ").map_or(line, |(_, result)| result);
    match result {
        // A subtest's result is not that of its test.
        _ if line.starts_with("  ") => None,
        "ok" => Some(Outcome::Passed),
        "FAIL" | "ERROR" | "unexpected success" => Some(Outcome::Failed),
        "expected failure" => Some(Outcome::Skipped),
        _ => pattern!(r#"skipped ['"].*['"]$"#).is_match(result).then_some(Outcome::Skipped),
    }
}

fn report_heading(line: &str) -> Option<Id<'_>> {
    let heading = pattern!(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+) \(([^\s()]*)\)");
    groups(heading, line).map(|[name, path]| id(name, path))
}

fn tests_run(line: &str) -> Option<usize> {
    let rest = line.strip_prefix("Ran ")?;
    groups(pattern!(r"^(\d+) tests? in [\d.]+s$"), rest).map(|[count]| number(count))
}

fn is_rule(line: &str, stroke: char) -> bool {
    line.len() == 70 && line.chars().all(|it| it == stroke)
}
