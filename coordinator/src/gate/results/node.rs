//! Reads the `spec` reporter of `node --test`, which is the default since Node 23.

use std::collections::HashMap;

use super::names::{nested_scope, script_file_name};
use super::output::{Format, Lines, Section};
use super::parse::captures;
use super::{Outcome, Results, Test, reason};

/// The last line of the totals. Other runners print the same ticks, but not this line.
const END_OF_TOTALS: &str = "ℹ duration_ms ";

pub(super) const FORMAT: Format =
    Format { markers: &[END_OF_TOTALS], starts_section, read_section };

/// A line that opens a group, or gives the result of a test or a group.
struct TestLine<'a> {
    indent: usize,
    name: &'a str,
    /// `None` on the line that opens a group.
    outcome: Option<Outcome>,
}

/// A suite, or a test with subtests. The reporter prints both alike.
struct Group<'a> {
    indent: usize,
    name: &'a str,
    scope: String,
    /// The number of failures in the run when the group was opened.
    failures_before: usize,
}

#[derive(Default)]
struct TestTree<'a> {
    tests: Vec<Test>,
    load_errors: Vec<Test>,
    open_groups: Vec<Group<'a>>,
    failures: usize,
}

fn starts_section(lines: &Lines) -> bool {
    lines.peek().is_some_and(|line| line.starts_with("ℹ tests ") || parse_test_line(line).is_some())
}

fn read_section(lines: &mut Lines) -> Section {
    let mut tree = TestTree::default();
    let mut has_totals = false;
    while let Some(line) = lines.next() {
        if line.starts_with(END_OF_TOTALS) {
            has_totals = true;
            break;
        }
        let Some(line) = parse_test_line(line) else { continue };
        match line.outcome {
            Some(outcome) => tree.add_result(&line, outcome, &read_reason(lines)),
            None => tree.open_group(&line),
        }
    }

    let reasons = read_failure_list(lines);
    for test in &mut tree.tests {
        if test.outcome == Outcome::Failed
            && test.reason.is_empty()
            && let Some(reason) = reasons.get(test.name.as_str())
        {
            test.reason.clone_from(reason);
        }
    }
    let results = Results::from_tests(tree.tests, tree.load_errors);
    Section::Counted(Results { stopped_early: !has_totals, ..results })
}

impl<'a> TestTree<'a> {
    fn scope(&self) -> &str {
        self.open_groups.last().map_or("", |group| &group.scope)
    }

    fn open_group(&mut self, line: &TestLine<'a>) {
        self.open_groups.push(Group {
            indent: line.indent,
            name: line.name,
            scope: nested_scope(self.scope(), line.name),
            failures_before: self.failures,
        });
    }

    fn add_result(&mut self, line: &TestLine, outcome: Outcome, reason: &str) {
        let closed_group =
            self.open_groups.pop_if(|group| group.indent == line.indent && group.name == line.name);
        let script = script_file_name(line.name);
        let name = script.unwrap_or(line.name);
        let has_failed = outcome == Outcome::Failed;

        if let Some(group) = closed_group {
            // A group that fails although none of its tests did could not be set up.
            if has_failed && self.failures == group.failures_before {
                self.load_errors.push(Test::load_error(name, reason));
            }
        } else if has_failed && script.is_some() {
            self.load_errors.push(Test::load_error(name, reason));
        } else {
            self.tests.push(Test::new(self.scope(), name, outcome, reason));
        }
        if has_failed {
            self.failures += 1;
        }
    }
}

/// Reads the reasons in the list that follows the totals. Later versions of Node give them only there.
fn read_failure_list<'a>(lines: &mut Lines<'a>) -> HashMap<&'a str, String> {
    let mut reasons = HashMap::new();
    lines.consume_while(|line| line.is_empty() || line == "✖ failing tests:");
    while lines.peek().is_some_and(|line| line.starts_with("test at ")) {
        lines.next();
        if let Some(failure) = lines.next().and_then(parse_test_line) {
            reasons.insert(failure.name, read_reason(lines));
        }
    }
    reasons
}

/// Consumes and summarizes the indented text under a test's line.
fn read_reason(lines: &mut Lines) -> String {
    let text = lines.consume_while(|line| {
        line.is_empty() || (line.starts_with(' ') && parse_test_line(line).is_none())
    });
    reason::summarize(text)
}

fn parse_test_line(line: &str) -> Option<TestLine<'_>> {
    let shape = pattern!(r"^((?:  )*)([▶✔✖﹣⚠]) (.*?)(?:( \([\d.]+ms\))( # .*)?)?$");
    let [indent, symbol, name, time, note] = captures(shape, line)?;
    // A pass always has a time. A test that was cancelled before it began has none.
    if name == "failing tests:" || (symbol == "✔" && time.is_empty()) {
        return None;
    }
    let outcome = match symbol {
        "▶" if time.is_empty() => None,
        // A note says why the test was skipped, or that it is yet to be written.
        _ if !note.is_empty() => Some(Outcome::Skipped),
        "✔" | "▶" => Some(Outcome::Passed),
        "✖" => Some(Outcome::Failed),
        _ => Some(Outcome::Skipped),
    };
    Some(TestLine { indent: indent.len(), name, outcome })
}
