//! Reads the output of pytest, one session at a time.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::names::split_path;
use super::output::{Format, Lines, Section};
use super::parse::{captures, count_of, sum_of};
use super::{Outcome, Results, Test, reason};
use crate::core::Tally;

const HEADER_TITLE: &str = "test session starts";
const SUMMARY_TITLE: &str = "short test summary info";

pub(super) const FORMAT: Format = Format {
    markers: &[
        "= test session starts =",
        "= short test summary info =",
        " passed",
        " failed",
        " skipped",
        " xfailed",
        " xpassed",
        " error",
        " deselected",
        "no tests ran",
    ],
    starts_section,
    read_section,
};

/// The parts of a session's output. Each but the first has a title such as `=== FAILURES ===`.
#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    /// The lines that are printed while the tests run.
    #[default]
    Progress,
    FailureReports,
    ShortSummary,
    Other,
}

#[derive(Default)]
struct Session<'a> {
    part: Part,
    /// The tests by node id. One that has only begun has no outcome yet.
    tests: IndexMap<&'a str, Option<Outcome>>,
    running_test: Option<&'a str>,
    /// How many results were printed while the tests were running, as they are under `-v`.
    verbose_results: usize,
    /// The short summary's message for each node id, which is cut to the terminal's width.
    summary_messages: HashMap<&'a str, &'a str>,
    /// The reasons in the failure reports by title. Tests in different files may share a title.
    report_reasons: HashMap<&'a str, Vec<String>>,
    has_failure_reports: bool,
    was_interrupted: bool,
}

/// Under `-q` a session has no header, so it may also start with a later part or with its totals.
fn starts_section(lines: &Lines) -> bool {
    let Some(line) = lines.peek() else { return false };
    matches!(
        title(line, '='),
        Some(HEADER_TITLE | SUMMARY_TITLE | "ERRORS" | "FAILURES" | "PASSES")
    ) || parse_totals(line).is_some()
}

fn read_section(lines: &mut Lines) -> Section {
    let header = if lines.peek().is_some_and(is_header) { lines.next() } else { None };
    let mut session = Session::default();
    // The headers of the sessions that tests started themselves, and that have yet to end.
    let mut nested_headers = Vec::new();
    let mut reached_another_runner = false;

    while let Some(line) = lines.next() {
        let totals = parse_totals(line);
        if is_header(line) {
            nested_headers.push(line);
        } else if let Some(nested_header) = nested_headers.last() {
            if totals.is_some() && is_as_wide_as(line, nested_header) {
                nested_headers.pop();
            }
        } else if let Some(totals) = totals {
            // Totals that don't fit this session are something that a test printed.
            let fits_header = header.is_none_or(|header| is_as_wide_as(line, header));
            let fits_reports = failure_count(totals) > 0 || !session.has_failure_reports;
            if fits_header && fits_reports {
                session.was_interrupted |= lines.peek().is_some_and(is_interruption);
                return Section::Counted(session.results_with_totals(totals));
            }
        } else {
            session.read_line(line, lines);
            if session.part == Part::ShortSummary && lines.at_section_start() {
                reached_another_runner = true;
            }
        }
    }

    let named = session.results_without_totals();
    if header.is_some() {
        return Section::Counted(named);
    }
    // Under `-qq` there are no totals even when all is well, so nothing marks the session's end.
    if named.tally.passed == 0 || reached_another_runner {
        return Section::Uncounted;
    }
    Section::Counted(Results {
        lists_every_test: true,
        stopped_early: session.was_interrupted,
        ..named
    })
}

impl<'a> Session<'a> {
    fn read_line(&mut self, line: &'a str, lines: &mut Lines<'a>) {
        if let Some(part) = parse_part_title(line) {
            self.part = part;
            self.has_failure_reports |= part == Part::FailureReports;
            return;
        }
        self.was_interrupted |= is_interruption(line);
        match self.part {
            Part::Progress => self.read_progress(line),
            Part::FailureReports => self.read_failure_report(line, lines),
            Part::ShortSummary => self.read_summary_line(line),
            Part::Other => {}
        }
    }

    fn read_progress(&mut self, line: &'a str) {
        let xdist_result = pattern!(r"^\[gw\d+\] (?:\[.*?\] )?([A-Z]+) (.*)");
        if let Some([status, rest]) = captures(xdist_result, line) {
            let (id, _) = split_node_id(rest);
            self.record_verbose_result(id, status);
            return;
        }

        let mut rest = line;
        let starts_with_node_id = pattern!(r"^[^\s:\[][^:\[]*\.[a-z]+::\S").is_match(line);
        if starts_with_node_id {
            let (id, after_id) = split_node_id(line);
            self.tests.entry(id).or_default();
            self.running_test = Some(id);
            rest = after_id;
        }
        // The result may be on a later line: under `-s`, a test's output comes before it.
        let result = pattern!(
            r"(SUB[A-Z]+|PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)(?: ?\(.*\))?(?: +\[[ \d%/]+\]| +[\d.]+[mu]?s)? *$"
        );
        if let Some(id) = self.running_test
            && let Some([status]) = captures(result, rest)
        {
            self.record_verbose_result(id, status);
        }
    }

    fn record_verbose_result(&mut self, id: &'a str, status: &str) {
        if let Some(outcome) = parse_outcome(status) {
            self.verbose_results += 1;
            self.running_test = None;
            self.record(id, outcome);
        }
    }

    fn read_summary_line(&mut self, line: &'a str) {
        let shape = pattern!(
            r"^(SUBFAIL|PASSED|FAILED|ERROR|XFAIL|XPASS)(?:ED)?(?:\(.*?\)|\[.*?\])* (\S.*)"
        );
        let Some([status, rest]) = captures(shape, line) else { return };
        let (id, message) = split_node_id(rest);
        // The later lines of a message can begin with a status too, but no node id follows there.
        if id.contains("::") || id.ends_with(".py") || self.report_reasons.contains_key(id) {
            self.record(id, parse_outcome(status).unwrap_or(Outcome::Failed));
            self.summary_messages.entry(id).or_insert(message.trim_start_matches([' ', '-']));
        }
    }

    fn read_failure_report(&mut self, line: &'a str, lines: &mut Lines<'a>) {
        let Some(heading) = report_title(line) else { return };
        let stages = ["ERROR collecting ", "ERROR at setup of ", "ERROR at teardown of "];
        let subject = stages.iter().find_map(|stage| heading.strip_prefix(stage));
        let (subject, _) = split_node_id(subject.unwrap_or(heading));
        let report = lines.consume_while(|line| !ends_failure_report(line));
        self.report_reasons.entry(subject).or_default().push(reason::summarize(report));
    }

    /// A failure is never overwritten, since a test has one result for its body and one for its teardown.
    fn record(&mut self, id: &'a str, outcome: Outcome) {
        let recorded = self.tests.entry(id).or_default();
        if *recorded != Some(Outcome::Failed) {
            *recorded = Some(outcome);
        }
    }

    /// The reason in a test's report, or in the short summary if no single report has its title.
    fn failure_reason(&self, id: &str) -> String {
        // The report for `file.py::Class::test` has the title `Class.test`.
        let path = id.split_once("::").map_or(id, |(_file, path)| path);
        let title = match split_path(path) {
            ("", name) => name.to_owned(),
            (classes, name) => format!("{}.{name}", classes.replace("::", ".")),
        };
        if let Some(reasons) = self.report_reasons.get(title.as_str())
            && let [reason] = reasons.as_slice()
        {
            return reason.clone();
        }
        let message = self.summary_messages.get(id).copied().unwrap_or_default();
        reason::summarize(&[message])
    }

    /// The tests that the session named. In a session that has ended, one with no result is left out.
    fn named_results(&self, has_ended: bool) -> Results {
        let mut tests = Vec::new();
        let mut load_errors = Vec::new();
        for (&id, &outcome) in &self.tests {
            let (scope, name) = split_path(id);
            let is_whole_file = !id.contains("::");
            match outcome {
                Some(Outcome::Failed) if is_whole_file => {
                    load_errors.push(Test::load_error(id, &self.failure_reason(id)));
                }
                Some(Outcome::Failed) => {
                    tests.push(Test::new(scope, name, Outcome::Failed, &self.failure_reason(id)));
                }
                Some(outcome) => tests.push(Test::new(scope, name, outcome, "")),
                None if has_ended => {}
                None => tests.push(Test::never_ended(scope, name)),
            }
        }
        Results::from_tests(tests, load_errors)
    }

    fn results_without_totals(&self) -> Results {
        let is_verbose = self.verbose_results > 0;
        Results { lists_every_test: is_verbose, stopped_early: true, ..self.named_results(false) }
    }

    fn results_with_totals(&self, totals: &str) -> Results {
        let named = self.named_results(true);
        let tally = Tally {
            passed: count_of(totals, "passed"),
            failed: failure_count(totals).saturating_sub(named.load_errors.len()),
            skipped: sum_of(totals, &["skipped", "xfailed", "xpassed"]),
        };
        if self.verbose_results > 0 {
            // The totals may have more passes than there are names, since a test can report twice.
            let totals_agree = (named.tally.passed..=self.verbose_results).contains(&tally.passed);
            return Results { stopped_early: self.was_interrupted || !totals_agree, ..named };
        }
        // The short summary names either all the tests of an outcome or none of them.
        let names_passes = named.tally.passed > 0 || tally.passed == 0;
        let names_failures = named.tally.failed > 0 || tally.failed == 0;
        let lists_every_test = names_passes && names_failures;
        Results { tally, lists_every_test, stopped_early: self.was_interrupted, ..named }
    }
}

/// An expected failure that passes counts as skipped: it is often flaky, so nothing may rely on it.
fn parse_outcome(status: &str) -> Option<Outcome> {
    match status {
        "PASSED" => Some(Outcome::Passed),
        "FAILED" | "ERROR" => Some(Outcome::Failed),
        "SKIPPED" | "XFAIL" | "XPASS" => Some(Outcome::Skipped),
        _ => None,
    }
}

/// Splits a node id from what follows it, at the first space outside its file and its `[parameters]`.
fn split_node_id(text: &str) -> (&str, &str) {
    // A `::` that comes after a message's dash or inside parameters does not end a file's name.
    let file_len = match text.split_once("::") {
        Some((file, _)) if !file.contains(" - ") && !file.contains('[') => file.len(),
        _ => 0,
    };
    let mut depth = 0_usize;
    for (index, byte) in text.bytes().enumerate().skip(file_len) {
        match byte {
            b'[' => depth += 1,
            b']' => depth = depth.saturating_sub(1),
            b' ' if depth == 0 => return text.split_at(index),
            _ => {}
        }
    }
    // The brackets don't balance if a parameter has a `[` of its own.
    if depth > 0
        && let Some(bracket) = text.find("] ")
    {
        return text.split_at(bracket + 1);
    }
    (text, "")
}

/// The title in a line such as `==== FAILURES ====`, where `=` is the `fill`.
fn title(line: &str, fill: char) -> Option<&str> {
    let inside = line.strip_prefix(fill)?.strip_suffix(fill)?.trim_matches(fill);
    inside.strip_prefix(' ')?.strip_suffix(' ')
}

fn is_header(line: &str) -> bool {
    title(line, '=') == Some(HEADER_TITLE)
}

/// A session's totals are as wide as its header, which tells them from those of other sessions.
fn is_as_wide_as(totals_line: &str, header: &str) -> bool {
    totals_line.len() + 1 >= header.len()
}

fn parse_part_title(line: &str) -> Option<Part> {
    match title(line, '=')? {
        "ERRORS" | "FAILURES" => Some(Part::FailureReports),
        SUMMARY_TITLE => Some(Part::ShortSummary),
        "PASSES" | "XFAILURES" | "XPASSES" => Some(Part::Other),
        other if other.starts_with("warnings summary") || other.starts_with("slowest ") => {
            Some(Part::Other)
        }
        _ => None,
    }
}

/// The title in `____ test_adds ____`. The `_ _ _` between the frames of a traceback is no title.
fn report_title(line: &str) -> Option<&str> {
    title(line, '_').filter(|title| !title.starts_with("_ "))
}

fn ends_failure_report(line: &str) -> bool {
    title(line, '=').is_some()
        || title(line, '-').is_some()
        || report_title(line).is_some()
        || parse_totals(line).is_some()
        || is_interruption(line)
}

fn is_interruption(line: &str) -> bool {
    let causes = ["stopping after", "Interrupt", "Exit", "xdist"];
    title(line, '!').is_some_and(|title| causes.iter().any(|cause| title.contains(cause)))
}

/// The text of a line such as `=== 1 failed, 2 passed in 0.03s ===`, which has no `=` under `-q`.
fn parse_totals(line: &str) -> Option<&str> {
    let text = title(line, '=').unwrap_or(line);
    // This cheap check spares most lines the regular expression.
    if !text.ends_with(['s', ')']) || !text.contains(" in ") {
        return None;
    }
    let shape = pattern!(
        r"^(no tests ran|\d+ (passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?)(, \d+ [a-z ]+)*) in \d+\.\d\d(s| seconds)( \([\d:]+\))?$"
    );
    shape.is_match(text).then_some(text)
}

fn failure_count(totals: &str) -> usize {
    sum_of(totals, &["failed", "error"])
}
