//! The `spec` reporter of `node --test`, which is the default since Node 23.

use std::collections::HashMap;

use super::output::{Format, Lines, Told};
use super::{Outcome, Results, Test, groups, node_file, reason, within};

pub(super) const FORMAT: Format = Format {
    // Other runners print the same ticks, but not these totals.
    marks: &["ℹ duration_ms "],
    begins: |lines| {
        lines.peek().is_some_and(|line| line.starts_with("ℹ tests ") || entry(line).is_some())
    },
    read,
};

struct Entry<'a> {
    indent: usize,
    sign: &'a str,
    name: &'a str,
    has_ended: bool,
    /// Why it was skipped, or that it is yet to be done.
    has_note: bool,
}

/// A suite, or a test with subtests. The reporter prints both alike.
struct Group<'a> {
    indent: usize,
    name: &'a str,
    scope: String,
    failures_before: usize,
}

fn read(lines: &mut Lines) -> Told {
    let (mut tests, mut load_errors, mut groups) = (Vec::new(), Vec::new(), Vec::<Group>::new());
    let (mut failures, mut has_totals) = (0, false);
    while let Some(line) = lines.next() {
        if line.starts_with("ℹ duration_ms ") {
            has_totals = true;
            break;
        }
        let Some(entry) = entry(line) else { continue };
        let Entry { indent, name, .. } = entry;
        let closed =
            groups.pop_if(|group| entry.has_ended && (group.indent, group.name) == (indent, name));
        let scope = groups.last().map_or("", |group| &group.scope);
        if !entry.has_ended {
            groups.push(Group {
                indent,
                name,
                scope: within(scope, name),
                failures_before: failures,
            });
            continue;
        }
        let outcome = match entry.sign {
            _ if entry.has_note => Outcome::Skipped,
            "✔" | "▶" => Outcome::Passed,
            "✖" => Outcome::Failed,
            _ => Outcome::Skipped,
        };
        let (why, file) = (take_reason(lines), node_file(name));
        let name = file.unwrap_or(name);
        match closed {
            Some(group) if outcome != Outcome::Failed || failures > group.failures_before => {}
            None if outcome != Outcome::Failed || file.is_none() => {
                tests.push(Test::new(scope, name, outcome, &why))
            }
            _ => load_errors.push(Test::load_error(name, &why)),
        }
        failures += usize::from(outcome == Outcome::Failed);
    }
    let reasons = take_failures(lines);
    for test in
        tests.iter_mut().filter(|test| test.outcome == Outcome::Failed && test.reason.is_empty())
    {
        test.reason = reasons.get(test.name.as_str()).cloned().unwrap_or_default();
    }
    Told::Counted(Results { stopped_early: !has_totals, ..Results::of(tests, load_errors) })
}

/// Takes the list that follows the totals. Later versions give the reasons only there.
fn take_failures<'a>(lines: &mut Lines<'a>) -> HashMap<&'a str, String> {
    let mut reasons = HashMap::new();
    lines.take_all(|line| line.is_empty() || line == "✖ failing tests:");
    while lines.peek().is_some_and(|line| line.starts_with("test at ")) {
        if let Some(failure) = lines.nth(1).and_then(entry) {
            reasons.insert(failure.name, take_reason(lines));
        }
    }
    reasons
}

fn take_reason(lines: &mut Lines) -> String {
    reason::of(
        &lines.take_all(|line| line.is_empty() || (line.starts_with(' ') && entry(line).is_none())),
    )
}

fn entry(line: &str) -> Option<Entry<'_>> {
    let shape = pattern!(r"^((?:  )*)([▶✔✖﹣⚠]) (.*?)(?:( \([\d.]+ms\))( # .*)?)?$");
    let [indent, sign, name, time, note] = groups(shape, line)?;
    // A test that was cancelled before it began has no time.
    let has_ended = sign != "▶" || !time.is_empty();
    let entry = Entry { indent: indent.len(), sign, name, has_ended, has_note: !note.is_empty() };
    (name != "failing tests:" && (sign != "✔" || !time.is_empty())).then_some(entry)
}
