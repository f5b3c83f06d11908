//! The output of pytest, one session at a time.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::output::{Format, Lines, Told};
use super::{NEVER_ENDED, Outcome, Results, Test, count_of, groups, reason, split_path};
use crate::core::Tally;

const START: &str = "test session starts";
const SUMMARY: &str = "short test summary info";

pub(super) const FORMAT: Format = Format {
    marks: &[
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
    // Under `-q` a session has no header.
    begins: |lines| {
        lines.peek().is_some_and(|line| {
            matches!(title(line, '='), Some(START | SUMMARY | "ERRORS" | "FAILURES" | "PASSES"))
                || totals(line).is_some()
        })
    },
    read,
};

#[derive(Default)]
struct Session<'a> {
    /// The title of the part that the lines are in. Before the first, tests are running.
    part: Option<&'a str>,
    /// By node id. No outcome yet: the test has only begun.
    tests: IndexMap<&'a str, Option<Outcome>>,
    running: Option<&'a str>,
    /// How many results came while tests were running, as they do under `-v`.
    live_results: usize,
    /// The short summary's words on each failure, which are cut to the terminal's width.
    messages: HashMap<&'a str, &'a str>,
    /// The reasons in the long reports, by their titles, which leave out the file.
    reasons: HashMap<&'a str, Vec<String>>,
    has_failures: bool,
    was_interrupted: bool,
}

fn read(lines: &mut Lines) -> Told {
    let header = lines.peek().filter(|line| title(line, '=') == Some(START));
    if header.is_some() {
        lines.next();
    }
    let mut session = Session::default();
    // The headers of the sessions that tests started themselves, and that have yet to end.
    let mut nested = Vec::new();
    let mut is_followed = false;
    while let Some(line) = lines.next() {
        let totals = totals(line);
        // A session's own totals are as wide as its header.
        let may_close = |header: &str| totals.is_some() && line.len() + 1 >= header.len();
        if title(line, '=') == Some(START) {
            nested.push(line);
        } else if !nested.is_empty() {
            nested.pop_if(|header| may_close(header));
        } else if let Some(totals) = totals {
            if header.is_none_or(may_close) && (failures_in(totals) > 0 || !session.has_failures) {
                session.was_interrupted |= lines.peek().is_some_and(is_interruption);
                return Told::Counted(session.finish(Some(totals)));
            }
        } else {
            session.take(line, lines);
            is_followed |= session.part == Some(SUMMARY) && lines.at_a_beginning();
        }
    }
    if header.is_some() {
        return Told::Counted(session.finish(None));
    }
    // Under `-qq` there are no totals even when all is well, so nothing marks the session's end.
    let stopped_early = session.was_interrupted;
    match session.finish(None) {
        named if named.tally.passed == 0 || is_followed => Told::Uncounted,
        named => Told::Counted(Results { names_all: true, stopped_early, ..named }),
    }
}

impl<'a> Session<'a> {
    fn take(&mut self, line: &'a str, lines: &mut Lines<'a>) {
        let is_part = |title: &&str| {
            matches!(*title, SUMMARY | "ERRORS" | "FAILURES" | "PASSES" | "XFAILURES" | "XPASSES")
                || title.starts_with("warnings summary")
                || title.starts_with("slowest ")
        };
        if let Some(part) = title(line, '=').filter(is_part) {
            self.part = Some(part);
            self.has_failures |= matches!(part, "ERRORS" | "FAILURES");
            return;
        }
        self.was_interrupted |= is_interruption(line);
        match self.part {
            None => self.take_progress(line),
            Some(SUMMARY) => self.take_summary(line),
            Some("ERRORS" | "FAILURES") => self.take_report(line, lines),
            Some(_) => {}
        }
    }

    fn take_progress(&mut self, line: &'a str) {
        let from_xdist = pattern!(r"^\[gw\d+\] (?:\[.*?\] )?([A-Z]+) (.*)");
        let (id, word) = if let Some([word, rest]) = groups(from_xdist, line) {
            (Some(split_id(rest).0), word)
        } else {
            let mut rest = line;
            if pattern!(r"^[^\s:\[][^:\[]*\.[a-z]+::\S").is_match(line) {
                let id;
                (id, rest) = split_id(line);
                self.tests.entry(id).or_default();
                self.running = Some(id);
            }
            // What a test prints under `-s` comes between its id and its result.
            let result = pattern!(
                r"(SUB[A-Z]+|PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)(?: ?\(.*\))?(?: +\[[ \d%/]+\]| +[\d.]+[mu]?s)? *$"
            );
            (self.running, groups(result, rest).map_or("", |[word]| word))
        };
        if let Some((id, outcome)) = id.zip(outcome(word)) {
            self.live_results += 1;
            self.running = None;
            self.record(id, outcome);
        }
    }

    fn take_summary(&mut self, line: &'a str) {
        let entry = pattern!(
            r"^(SUBFAIL|PASSED|FAILED|ERROR|XFAIL|XPASS)(?:ED)?(?:\(.*?\)|\[.*?\])* (\S.*)"
        );
        let Some([word, rest]) = groups(entry, line) else { return };
        let (id, message) = split_id(rest);
        // The later lines of a message can begin with such a word too.
        if id.contains("::") || self.reasons.contains_key(id) || id.ends_with(".py") {
            self.record(id, outcome(word).unwrap_or(Outcome::Failed));
            self.messages.entry(id).or_insert(message.trim_start_matches([' ', '-']));
        }
    }

    fn take_report(&mut self, line: &'a str, lines: &mut Lines<'a>) {
        let Some(heading) = report_title(line) else { return };
        let stages = ["ERROR collecting ", "ERROR at setup of ", "ERROR at teardown of "];
        let subject = stages.iter().find_map(|stage| heading.strip_prefix(stage));
        let report = lines.take_all(|line| {
            [title(line, '='), title(line, '-'), report_title(line), totals(line)] == [None; 4]
                && !is_interruption(line)
        });
        let (subject, _) = split_id(subject.unwrap_or(heading));
        self.reasons.entry(subject).or_default().push(reason::of(&report));
    }

    /// A test may pass and then fail in its teardown.
    fn record(&mut self, id: &'a str, outcome: Outcome) {
        let known = self.tests.entry(id).or_default();
        if *known != Some(Outcome::Failed) {
            *known = Some(outcome);
        }
    }

    fn reason(&self, id: &str) -> String {
        let title = id.split_once("::").map_or(id, |(_, path)| path);
        let (classes, name) = split_path(title);
        let title = if classes.is_empty() {
            name.to_owned()
        } else {
            format!("{}.{name}", classes.replace("::", "."))
        };
        match self.reasons.get(title.as_str()).map(Vec::as_slice) {
            Some([only]) => only.clone(),
            _ => reason::of(&[self.messages.get(id).copied().unwrap_or_default()]),
        }
    }

    fn finish(self, totals: Option<&str>) -> Results {
        let (mut tests, mut load_errors) = (Vec::new(), Vec::new());
        for (&id, &outcome) in &self.tests {
            let (scope, name) = split_path(id);
            match outcome {
                Some(Outcome::Failed) if !id.contains("::") => {
                    load_errors.push(Test::load_error(id, &self.reason(id)));
                }
                Some(Outcome::Failed) => {
                    tests.push(Test::new(scope, name, Outcome::Failed, &self.reason(id)))
                }
                Some(outcome) => tests.push(Test::new(scope, name, outcome, "")),
                None if totals.is_none() => {
                    tests.push(Test::new(scope, name, Outcome::Failed, NEVER_ENDED))
                }
                None => {}
            }
        }
        let is_verbose = self.live_results > 0;
        let named = Results::of(tests, load_errors);
        let Some(totals) = totals else {
            return Results { names_all: is_verbose, stopped_early: true, ..named };
        };
        let tally = Tally {
            passed: count_of(totals, "passed"),
            failed: failures_in(totals).saturating_sub(named.load_errors.len()),
            skipped: ["skipped", "xfailed", "xpassed"].iter().map(|it| count_of(totals, it)).sum(),
        };
        if is_verbose {
            let agrees = (named.tally.passed..=self.live_results).contains(&tally.passed);
            return Results { stopped_early: self.was_interrupted || !agrees, ..named };
        }
        // The summary names all tests of an outcome or none, and checks ask it for the passes too.
        let names_all = (named.tally.passed > 0 || tally.passed == 0)
            && (named.tally.failed > 0 || tally.failed == 0);
        Results { tally, names_all, stopped_early: self.was_interrupted, ..named }
    }
}

/// An expected failure that passes is often flaky, so nothing may come to rely on it.
fn outcome(word: &str) -> Option<Outcome> {
    match word {
        "PASSED" => Some(Outcome::Passed),
        "FAILED" | "ERROR" => Some(Outcome::Failed),
        "SKIPPED" | "XFAIL" | "XPASS" => Some(Outcome::Skipped),
        _ => None,
    }
}

/// Splits a node id from what follows it. Its parameters may hold spaces and brackets.
fn split_id(text: &str) -> (&str, &str) {
    let file = text.split_once("::").map_or("", |(file, _)| file);
    let after_file = if file.contains(" - ") || file.contains('[') { 0 } else { file.len() };
    let mut depth = 0_usize;
    let balanced = text.bytes().skip(after_file).position(|byte| {
        depth = (depth + usize::from(byte == b'[')).saturating_sub(usize::from(byte == b']'));
        byte == b' ' && depth == 0
    });
    let unbalanced = || text.find("] ").filter(|_| depth > 0).map(|at| at + 1);
    let end = balanced.map(|at| at + after_file).or_else(unbalanced);
    end.and_then(|end| text.split_at_checked(end)).unwrap_or((text, ""))
}

/// The words of a line such as `==== FAILURES ====`.
fn title(line: &str, fence: char) -> Option<&str> {
    let inside = line.strip_prefix(fence)?.strip_suffix(fence)?.trim_matches(fence);
    inside.strip_prefix(' ')?.strip_suffix(' ')
}

/// The frames of a traceback are parted by `_ _ _`, which is no title.
fn report_title(line: &str) -> Option<&str> {
    title(line, '_').filter(|title| !title.starts_with("_ "))
}

fn is_interruption(line: &str) -> bool {
    let causes = ["stopping after", "Interrupt", "Exit", "xdist"];
    title(line, '!').is_some_and(|title| causes.iter().any(|cause| title.contains(cause)))
}

fn totals(line: &str) -> Option<&str> {
    let words = title(line, '=').unwrap_or(line);
    let is_totals = (words.ends_with(['s', ')']) && words.contains(" in "))
        && pattern!(r"^(no tests ran|\d+ (passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?)(, \d+ [a-z ]+)*) in \d+\.\d\d(s| seconds)( \([\d:]+\))?$").is_match(words);
    is_totals.then_some(words)
}

fn failures_in(totals: &str) -> usize {
    count_of(totals, "failed") + count_of(totals, "error")
}
