//! Reads the output of Ruby's runners: Minitest and test-unit with `-v`, and RSpec's JSON.

use serde_json::Value;

use super::output::{Format, Lines, Section};
use super::parse::{captures, count_of, parse_count, sum_of};
use super::{Outcome, Results, Test, reason};
use crate::core::Tally;

pub(super) const MINITEST_FORMAT: Format = Format {
    markers: &["Run options: "],
    starts_section: |lines| {
        lines
            .peek()
            .is_some_and(|line| line.starts_with("Run options: ") && line.contains("--seed"))
    },
    read_section: read_minitest,
};

pub(super) const TEST_UNIT_FORMAT: Format = Format {
    markers: &["Loaded suite "],
    starts_section: |lines| matches!(lines.remaining(), [line, "Started", ..] if line.starts_with("Loaded suite ")),
    read_section: read_test_unit,
};

pub(super) const RSPEC_FORMAT: Format = Format {
    markers: &[RSPEC_MARKER],
    starts_section: |lines| lines.peek().is_some_and(|line| line.contains(RSPEC_MARKER)),
    read_section: read_rspec,
};

const RSPEC_MARKER: &str = r#""summary_line":"#;
/// How many lines of a failure's report are summarized.
const MAX_REASON_LINES: usize = 4;

/// A test prints its name, then whatever it likes, and then its result.
fn read_minitest(lines: &mut Lines) -> Section {
    let mut tests: Vec<Test> = Vec::new();
    let mut running = None;
    while let Some(line) = lines.next() {
        if let Some([count]) = captures(pattern!(r"^(\d+) runs, \d+ assertions, "), line) {
            return with_totals(tests, count, line, &["skips"]);
        }
        if let Some(name) = captures::<2>(pattern!(r"^(\S.*?)#(test_.*?) = "), line) {
            running = Some(name);
        }
        if let Some([letter]) = captures(pattern!(r"\d\.\d\d s = ([.FES])$"), line)
            && let Some([class, name]) = running.take()
        {
            // A spec is numbered by its place, which changes when another is added before it.
            let name = pattern!(r"^test_\d{4}_").replace(name, "");
            tests.push(Test::new(class, &name, outcome_of(letter), ""));
        } else if let Some([class, name]) =
            captures(pattern!(r"^(\S.*?)#(?:test_\d{4}_)?(.*?)(?: \[.*\])?:$"), line)
            && let Some(test) =
                tests.iter_mut().find(|test| test.scope == class && test.name == name)
        {
            *test = Test::new(class, name, test.outcome, &failure_reason(lines.remaining()));
        }
    }
    Section::Counted(Results { stopped_early: true, ..Results::from_tests(tests, Vec::new()) })
}

/// Classes are headings, which are indented by their depth. Reports of failures stand between rules.
fn read_test_unit(lines: &mut Lines) -> Section {
    let mut tests = Vec::new();
    let mut classes: Vec<&str> = Vec::new();
    let mut running = None;
    while let Some(line) = lines.next() {
        if let Some([count]) = captures(pattern!(r"^(\d+) tests, \d+ assertions, "), line) {
            return with_totals(tests, count, line, &["pendings", "omissions"]);
        }
        if let Some([indent, class]) = captures(pattern!(r"^((?:  )*)(\S.*): $"), line) {
            classes.truncate(indent.len() / 2);
            classes.push(class);
        } else if let Some([indent, name]) = captures(pattern!(r"^((?:  )+)(test.*?):\t"), line) {
            classes.truncate(indent.len() / 2);
            running = Some(name.trim_start_matches("test: "));
        } else if let Some([indent, name]) =
            // A long name has no tab after it.
            captures(
                pattern!(r"^((?:  )+)(test.*): ?(?:\.: \([\d.]+\)|[FEOP])$"),
                line,
            )
        {
            classes.truncate(indent.len() / 2);
            running = Some(name.trim_start_matches("test: "));
        }
        let has_report = lines.peek().is_some_and(|next| next.starts_with("====="));
        let letter = match line.chars().last() {
            _ if pattern!(r"\.: \([\d.]+\)$").is_match(line) => ".",
            Some('F' | 'E') if has_report => "F",
            Some('O' | 'P') if has_report => "S",
            _ => continue,
        };
        let mut report: &[&str] = &[];
        if has_report && letter != "." {
            lines.next();
            report = lines.consume_while(|line| !line.starts_with("====="));
        }
        if let Some(name) = running.take() {
            let is_source = |line: &&str| pattern!(r"^ +(=> +)?\d+: |:\d+:in ").is_match(line);
            let report: Vec<&str> =
                report.iter().copied().filter(|line| !is_source(line)).collect();
            tests.push(Test::new(
                &classes.join("::"),
                name,
                outcome_of(letter),
                &failure_reason(&report),
            ));
        }
    }
    Section::Counted(Results { stopped_early: true, ..Results::from_tests(tests, Vec::new()) })
}

fn read_rspec(lines: &mut Lines) -> Section {
    let line = lines.next().unwrap_or_default();
    let json = line.find(r#"{"version""#).map_or("", |start| &line[start..]);
    // The next program's output may follow on the same line.
    let Some(Ok(report)) = serde_json::Deserializer::from_str(json).into_iter::<Value>().next()
    else {
        return Section::NotResults;
    };
    let mut tests = Vec::new();
    for example in report["examples"].as_array().into_iter().flatten() {
        let text = |key: &str| example[key].as_str().unwrap_or_default();
        let outcome = match text("status") {
            "passed" => Outcome::Passed,
            "failed" => Outcome::Failed,
            _ => Outcome::Skipped,
        };
        // An example with no title of its own is named by its line until it has passed.
        let name = text("description").trim();
        let groups = text("full_description").trim().strip_suffix(name).unwrap_or_default();
        let scope = format!("{} {groups}", text("file_path").trim_start_matches("./"));
        let message = example["exception"]["message"].as_str().unwrap_or_default();
        let reason = reason::summarize(&message.trim().lines().collect::<Vec<_>>());
        tests.push(Test::new(scope.trim(), name, outcome, &reason));
    }
    let mut load_errors = Vec::new();
    for message in report["messages"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        if let Some([file]) =
            captures(pattern!(r"error occurred while loading \./(\S+)\."), message)
        {
            let lines: Vec<&str> = message.trim().lines().skip(1).collect();
            load_errors.push(Test::load_error(file, &reason::summarize_first_error(&lines)));
        }
    }
    Section::Counted(Results::from_tests(tests, load_errors))
}

fn outcome_of(letter: &str) -> Outcome {
    match letter {
        "." => Outcome::Passed,
        "S" => Outcome::Skipped,
        _ => Outcome::Failed,
    }
}

fn failure_reason(report: &[&str]) -> String {
    let paragraph = reason::first_paragraph(report);
    reason::summarize(&paragraph[..paragraph.len().min(MAX_REASON_LINES)])
}

fn with_totals(tests: Vec<Test>, count: &str, totals: &str, skip_labels: &[&str]) -> Section {
    let failed = count_of(totals, "failures") + count_of(totals, "errors");
    let skipped = sum_of(totals, skip_labels);
    let tally =
        Tally { passed: parse_count(count).saturating_sub(failed + skipped), failed, skipped };
    Section::Counted(Results::from_tests(tests, Vec::new()).with_totals(tally))
}
