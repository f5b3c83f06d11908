//! Reads the output of `go test`, as text or as JSON.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Deserialize;

use super::output::{Format, Lines, Section};
use super::parse::captures;
use super::{Outcome, Results, Test, reason};

pub(super) const TEXT_FORMAT: Format = Format {
    markers: &["=== RUN   ", "ok  \t", "FAIL\t", "?   \t"],
    starts_section: starts_text,
    read_section: read_text,
};

pub(super) const JSON_FORMAT: Format =
    Format { markers: &[r#""Action":"#], starts_section: starts_json, read_section: read_json };

/// What one package has printed so far. Its name comes only on its last line.
#[derive(Default)]
struct Package<'a> {
    tests: IndexMap<&'a str, StartedTest<'a>>,
    /// The test that the next lines of output belong to.
    current_test: Option<&'a str>,
    /// What was printed outside any test.
    output: Vec<&'a str>,
    /// Whether the binary lived to print its own `PASS` or `FAIL`.
    has_ended: bool,
}

#[derive(Default)]
struct StartedTest<'a> {
    outcome: Option<Outcome>,
    /// The output from the test's last log message on, since that one most often failed it.
    output: Vec<&'a str>,
}

/// The last line of a package, such as `ok NAME 0.01s` or `? NAME [no test files]`.
struct PackageSummary<'a> {
    name: &'a str,
    has_failed: bool,
    has_no_tests: bool,
}

fn starts_text(lines: &Lines) -> bool {
    let [line, rest @ ..] = lines.remaining() else { return false };
    let is_build_error =
        line.starts_with("# ") && rest.first().is_some_and(|next| next.contains(".go:"));
    is_build_error || line.starts_with("=== RUN   ") || parse_package_summary(line).is_some()
}

fn read_text(lines: &mut Lines) -> Section {
    let mut results = Results::empty();
    let mut package = Package::default();
    let mut build_errors: HashMap<&str, String> = HashMap::new();
    let mut has_packages = false;
    // Without `-v`, a package names none of the tests that it ran.
    let mut has_quiet_packages = false;

    while let Some(line) = lines.peek() {
        let is_between_packages = package.tests.is_empty();
        if is_between_packages && !starts_text(lines) && lines.at_section_start() {
            break;
        }
        lines.next();
        if let Some(summary) = parse_package_summary(line) {
            has_packages = true;
            has_quiet_packages |= package.tests.is_empty() && !summary.has_no_tests;
            results = results.merge(package.finish(&summary, build_errors.get(summary.name)));
            package = Package::default();
        } else if is_between_packages && let Some(heading) = line.strip_prefix("# ") {
            let name = heading.split(' ').next().unwrap_or_default().trim_end_matches("_test");
            let first_error = lines.peek().unwrap_or_default();
            build_errors.insert(name, reason::summarize(&[first_error]));
        } else {
            package.read_line(line);
        }
    }
    // A test binary that is run by hand prints no summary of its package.
    if !package.tests.is_empty() {
        results = results.merge(package.test_results(""));
    }

    if results.tests.is_empty() && has_quiet_packages {
        Section::Uncounted
    } else if results.tests.is_empty() && !has_packages {
        Section::NotResults
    } else {
        Section::Counted(results)
    }
}

impl<'a> Package<'a> {
    fn read_line(&mut self, line: &'a str) {
        let progress = pattern!(r"=== (RUN|CONT|NAME|PAUSE) +(\S*)$");
        let result = pattern!(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$");
        if let Some([step, name]) = captures(progress, line) {
            // Benchmarks report no result, and an indented line is part of a logged message.
            if step == "RUN" && !name.starts_with("Benchmark") && !line.starts_with("    ") {
                self.tests.entry(name).or_default();
            }
            self.current_test = Some(name);
        } else if let Some([status, name]) = captures(result, line)
            && let Some(test) = self.tests.get_mut(name)
        {
            // Under `-count` a test runs several times, and one failure fails it.
            if test.outcome != Some(Outcome::Failed) {
                test.outcome = Some(parse_outcome(status));
            }
            self.current_test = Some(name);
        } else if matches!(line, "PASS" | "FAIL") {
            self.has_ended = true;
            self.current_test = None;
        } else if let Some(name) = self.current_test
            && let Some(test) = self.tests.get_mut(name)
        {
            let starts_message = pattern!(r"^ +\S+\.go:\d+: |^panic: ").is_match(line);
            if starts_message {
                test.output.clear();
            }
            test.output.push(line);
        } else {
            self.output.push(line);
        }
    }

    /// A package that failed although none of its tests did has a load error.
    fn finish(&self, summary: &PackageSummary, build_error: Option<&String>) -> Results {
        let mut results = self.test_results(summary.name);
        if summary.has_failed && results.tally.failed == 0 {
            let reason = match build_error {
                Some(error) => reason::summarize(&[error]),
                None => reason::summarize_first_error(&self.output),
            };
            results.load_errors.push(Test::load_error(summary.name, &reason));
        }
        results
    }

    fn test_results(&self, package: &str) -> Results {
        let mut tests = Vec::new();
        for (name, test) in &self.tests {
            let reason = reason::summarize(&test.output);
            tests.push(match test.outcome {
                Some(outcome) => Test::new(package, name, outcome, &reason),
                None if reason.is_empty() => Test::never_ended(package, name),
                None => Test::new(package, name, Outcome::Failed, &reason),
            });
        }
        let has_unfinished_test = self.tests.values().any(|test| test.outcome.is_none());
        let stopped_early = has_unfinished_test || (!self.has_ended && !self.tests.is_empty());
        Results { stopped_early, ..Results::from_tests(tests, Vec::new()) }
    }
}

fn parse_outcome(status: &str) -> Outcome {
    match status {
        "PASS" => Outcome::Passed,
        "SKIP" => Outcome::Skipped,
        _ => Outcome::Failed,
    }
}

fn parse_package_summary(line: &str) -> Option<PackageSummary<'_>> {
    let shape = pattern!(r"^(ok  |FAIL|\?   )\t(\S+)[\t ]([\d.]+s.*|\(cached\).*|\[.*\])$");
    let [status, name, note] = captures(shape, line)?;
    Some(PackageSummary {
        name,
        has_failed: status == "FAIL",
        has_no_tests: note.contains("[no test"),
    })
}

/// A line of `go test -json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct JsonEvent {
    /// This field is required only to tell Go's events from other JSON.
    #[serde(rename = "Action")]
    _action: serde::de::IgnoredAny,
    #[serde(alias = "ImportPath")]
    package: String,
    #[serde(default)]
    output: String,
}

fn parse_json_event(line: &str) -> Option<JsonEvent> {
    if !line.starts_with('{') {
        return None;
    }
    serde_json::from_str(line).ok()
}

fn starts_json(lines: &Lines) -> bool {
    lines.peek().and_then(parse_json_event).is_some()
}

/// The events carry the text of `-v` with the packages' lines mixed, so this sorts and reads that text.
fn read_json(lines: &mut Lines) -> Section {
    let mut text_by_package: IndexMap<String, String> = IndexMap::new();
    while let Some(line) = lines.peek() {
        if let Some(event) = parse_json_event(line) {
            text_by_package.entry(event.package).or_default().push_str(&event.output);
        } else if lines.at_section_start() {
            break;
        }
        lines.next();
    }
    let text: Vec<&str> = text_by_package.values().flat_map(|text| text.lines()).collect();
    read_text(&mut Lines::of_one_runner(&text))
}
