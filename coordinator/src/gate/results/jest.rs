//! Reads Jest's own reporter, which names the tests that pass only with `--verbose`.

use std::collections::BTreeMap;

use super::names::nested_scope;
use super::output::{Format, Lines, Section};
use super::parse::{captures, count_of, sum_of};
use super::{Outcome, Results, Test, reason};
use crate::core::Tally;

const FILE_TOTALS_PREFIX: &str = "Test Suites: ";
const FAILURE_PREFIX: &str = "  ● ";

pub(super) const FORMAT: Format =
    Format { markers: &[FILE_TOTALS_PREFIX], starts_section, read_section };

/// What the output says of one test file.
#[derive(Default)]
struct TestFile {
    has_failed: bool,
    tests: Vec<Test>,
    /// The reason for each failure, by scope and name. A long run lists each failure twice.
    reasons: BTreeMap<(String, String), String>,
}

/// A line such as `PASS src/sums.test.js`.
struct FileHeading<'a> {
    path: &'a str,
    has_failed: bool,
}

/// The totals at the end of a run.
struct Summary {
    tally: Tally,
    has_unrun_files: bool,
}

fn starts_section(lines: &Lines) -> bool {
    lines.peek().and_then(parse_file_heading).is_some()
}

fn read_section(lines: &mut Lines) -> Section {
    let mut files: BTreeMap<&str, TestFile> = BTreeMap::new();
    let mut path = "";
    let mut summary = None;
    while let Some(line) = lines.next() {
        if let Some(heading) = parse_file_heading(line) {
            path = heading.path;
            let file = files.entry(path).or_default();
            file.has_failed = heading.has_failed;
            file.tests.extend(read_test_tree(lines, path));
        } else if let Some(title) = line.strip_prefix(FAILURE_PREFIX) {
            let reason = read_reason(lines);
            let file = files.entry(path).or_default();
            file.reasons.entry(scope_and_name(path, title)).or_insert(reason);
        } else if let Some(file_totals) = line.strip_prefix(FILE_TOTALS_PREFIX) {
            summary = parse_summary(file_totals, lines.next().unwrap_or_default());
            break;
        }
    }

    let mut named = Results::empty();
    for (path, file) in files {
        named = named.merge(file.into_results(path));
    }
    Section::Counted(match summary {
        Some(Summary { tally, has_unrun_files }) => {
            Results { stopped_early: has_unrun_files, ..named.with_totals(tally) }
        }
        None => Results { stopped_early: true, ..named },
    })
}

impl TestFile {
    fn into_results(self, path: &str) -> Results {
        let TestFile { has_failed, mut tests, mut reasons } = self;
        let mut load_errors = Vec::new();
        if let Some(reason) = reasons.remove(&scope_and_name(path, "Test suite failed to run")) {
            load_errors.push(Test::load_error(path, &reason));
        }
        for test in &mut tests {
            if test.outcome == Outcome::Failed
                && let Some(reason) = reasons.get(&(test.scope.clone(), test.name.clone()))
            {
                test.reason.clone_from(reason);
            }
        }
        // Without `--verbose` only the failures name tests. What the tests logged is titled "Console".
        if has_failed && tests.is_empty() {
            for ((scope, name), reason) in &reasons {
                if name != "Console" {
                    tests.push(Test::new(scope, name, Outcome::Failed, reason));
                }
            }
        }
        Results::from_tests(tests, load_errors)
    }
}

/// Splits a failure's title, such as `sums › adds`.
fn scope_and_name(path: &str, title: &str) -> (String, String) {
    let mut groups: Vec<&str> = title.split(" › ").collect();
    let name = groups.pop().unwrap_or_default();
    let mut scope = path.to_owned();
    for group in groups {
        scope = nested_scope(&scope, group);
    }
    (scope, name.to_owned())
}

/// Consumes the tree of groups and tests under a file's heading.
fn read_test_tree(lines: &mut Lines, path: &str) -> Vec<Test> {
    let shape = pattern!(r"^( +)(?:(✓|✕|○ skipped|✎ todo) )?(.*?)(?: \([\d.]+ ?m?s\))?$");
    let mut tests = Vec::new();
    // Each entry is the indentation and the scope of a group.
    let mut open_groups: Vec<(usize, String)> = Vec::new();
    let tree =
        lines.consume_while(|line| line.starts_with("  ") && !line.starts_with(FAILURE_PREFIX));
    for line in tree {
        let Some([indent, symbol, name]) = captures(shape, line) else { continue };
        while open_groups.last().is_some_and(|(group_indent, _)| *group_indent >= indent.len()) {
            open_groups.pop();
        }
        let scope = open_groups.last().map_or(path, |(_, scope)| scope);
        match symbol {
            "" => open_groups.push((indent.len(), nested_scope(scope, name))),
            "✓" => tests.push(Test::new(scope, name, Outcome::Passed, "")),
            "✕" => tests.push(Test::new(scope, name, Outcome::Failed, "")),
            _ => tests.push(Test::new(scope, name, Outcome::Skipped, "")),
        }
    }
    tests
}

/// Consumes a failure's text, and summarizes what comes before the excerpt of its code.
fn read_reason(lines: &mut Lines) -> String {
    let text = lines.consume_while(|line| line.is_empty() || line.starts_with("    "));
    let excerpt_start = text.iter().position(|line| pattern!(r"^[ >]+\d+ \|").is_match(line));
    reason::summarize(&text[..excerpt_start.unwrap_or(text.len())])
}

fn parse_file_heading(line: &str) -> Option<FileHeading<'_>> {
    let shape = pattern!(r"^ ?(PASS|FAIL) +(?:\./)?(\S.*?)(?: \([\d.]+ ?m?s(?:, .*)?\))?$");
    let [status, path] = captures(shape, line)?;
    Some(FileHeading { path, has_failed: status == "FAIL" })
}

/// Reads the totals of the files, such as "1 failed, 1 of 4 total", and those of the tests below them.
fn parse_summary(file_totals: &str, next_line: &str) -> Option<Summary> {
    let test_totals = next_line.strip_prefix("Tests:")?;
    let tally = Tally {
        passed: count_of(test_totals, "passed"),
        failed: count_of(test_totals, "failed"),
        skipped: sum_of(test_totals, &["skipped", "todo"]),
    };
    let files_run = sum_of(file_totals, &["passed", "failed", "skipped"]);
    let all_files = count_of(file_totals.rsplit(" of ").next().unwrap_or(file_totals), "total");
    Some(Summary { tally, has_unrun_files: files_run < all_files })
}
