//! The output of `cargo test`, one test binary at a time.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::output::{Format, Lines, Told};
use super::{
    NEVER_ENDED, Outcome, Results, Test, count_of, groups, join, number, reason, split_path,
    without_folders,
};
use crate::core::Tally;
use crate::text::clip;

pub(super) const FORMAT: Format = Format {
    marks: &["cargo", "test result: ", "     Running "],
    begins: |lines| {
        lines.peek().and_then(announced).is_some()
            && lines.behind().next().is_none_or(str::is_empty)
    },
    read,
};

/// What one binary has printed so far. Tests go by their names as printed.
#[derive(Default)]
struct Binary<'a> {
    /// No outcome yet: the test's own output is in the way.
    reported: IndexMap<&'a str, Option<Outcome>>,
    /// The latest list under `failures:`. The last one is the word on who failed.
    failures: Vec<&'a str>,
    /// What each test printed, from its section or from under its line.
    printed: HashMap<&'a str, Vec<&'a str>>,
    speaker: Option<&'a str>,
    in_sections: bool,
    /// The tests of the runs that tests started themselves, whose lines are mixed in.
    nested: usize,
    is_nested: bool,
}

fn read(lines: &mut Lines) -> Told {
    let before = lines.behind().take(10).take_while(|line| !line.starts_with("test result: "));
    let header = before.filter_map(binary_name).next();
    let expected = lines.next().and_then(announced).unwrap_or_default();
    let mut binary = Binary::default();
    let mut totals = None;
    while let Some(line) = lines.peek() {
        // Under `-q` there are no headers, and only the next count shows that a binary has died.
        let is_next =
            binary_name(line).is_some() || (header.is_none() && announced(line).is_some());
        if !binary.in_sections && (is_next || line.starts_with("error: test failed, to rerun")) {
            break;
        }
        lines.next();
        if line == "failures:" {
            let names = lines.take_all(|line| line.starts_with("    "));
            binary.failures = names.into_iter().map(str::trim).collect();
            binary.speaker = None;
        } else if let Some(own) = summed_up(line, expected, binary.failures.len()) {
            totals = Some(own);
            break;
        } else {
            binary.take(line);
        }
    }
    Told::Counted(binary.finish(&header.unwrap_or_default(), expected, totals))
}

impl<'a> Binary<'a> {
    fn take(&mut self, line: &'a str) {
        let section = line.strip_prefix("---- ").and_then(|it| it.strip_suffix(" stdout ----"));
        if let Some(name) = section {
            (self.speaker, self.in_sections) = (Some(name), true);
            self.printed.remove(name);
            return;
        }
        if line.starts_with("test result: ") && self.is_nested {
            // What such a run said of its failures is not about this binary.
            (self.is_nested, self.in_sections) = (false, false);
            self.failures.clear();
        }
        let mut said = line;
        if !self.in_sections {
            if let Some(count) = announced(line) {
                (self.nested, self.is_nested) = (self.nested.saturating_add(count), true);
            } else if let Some((name, rest)) = result_line(line) {
                // A test that exists to be run by another is ignored in the outer run.
                let known = self.reported.entry(name).or_default();
                *known = known.filter(|&it| it == Outcome::Skipped).or(outcome(rest));
                (self.speaker, said) = (Some(name), rest);
            } else if let Some([name]) = groups(pattern!(r"^thread '(.+?)' .*panicked at"), line) {
                self.speaker = Some(name);
            } else if let Some(waiting @ None) = self.reported.values_mut().next_back() {
                *waiting = outcome(line);
            }
        }
        if let Some(name) = self.speaker.filter(|_| outcome(said).is_none()) {
            self.printed.entry(name).or_default().push(said);
        }
    }

    fn finish(mut self, binary: &str, expected: usize, totals: Option<Tally>) -> Results {
        if self.reported.len() > expected {
            // trybuild prints a line of the same form for each file that it compiles.
            self.reported.retain(|name, _| !name.contains(".rs") || name.ends_with(')'));
        }
        let named = self.reported.len();
        let is_quiet = named < expected && named <= self.nested;
        let failures: HashSet<_> = self.failures.iter().collect();
        let mut outcomes = if is_quiet { IndexMap::new() } else { self.reported };
        outcomes.extend(self.failures.iter().map(|&name| (name, Some(Outcome::Failed))));

        let tests = outcomes.into_iter().map(|(name, seen)| {
            let outcome = match seen {
                _ if totals.is_none() => seen.unwrap_or(Outcome::Failed),
                _ if failures.contains(&name) => Outcome::Failed,
                Some(Outcome::Skipped) => Outcome::Skipped,
                _ => Outcome::Passed,
            };
            let why = match self.printed.get(name) {
                _ if totals.is_none() && seen.is_none() => NEVER_ENDED.to_owned(),
                Some(printed) if outcome == Outcome::Failed => reason::of(printed),
                _ => String::new(),
            };
            test(binary, name, outcome, &why)
        });
        let results = Results::of(tests.collect(), Vec::new());

        Results {
            tally: totals.unwrap_or(results.tally),
            names_all: !is_quiet,
            stopped_early: totals.is_none() || (!is_quiet && named < expected),
            ..results
        }
    }
}

fn test(binary: &str, printed_name: &str, outcome: Outcome, reason: &str) -> Test {
    if let Some([file, item]) = groups(pattern!(r"^(.+?) - (.*?) ?\(line \d+\)$"), printed_name) {
        let file = without_folders(file);
        let name = if item.is_empty() { "(crate)" } else { item };
        return Test::new(&format!("doctests of {file}"), name, outcome, reason);
    }
    let (modules, name) = split_path(printed_name);
    Test::new(&join(binary, modules), name, outcome, reason)
}

/// The binary that a header of cargo's announces. Doctests name their own files.
fn binary_name(line: &str) -> Option<String> {
    if line.starts_with("   Doc-tests ") {
        return Some(String::new());
    }
    let header =
        pattern!(r"^(unittests )?(?:(\S+) \()?.*?([^/\\]+)-[0-9a-f]{16}(?:\.exe)?(?:[)` ]|$)");
    let [unit, source, binary] = groups(header, line.strip_prefix("     Running ")?)?;
    let name = match source {
        "" | "src/lib.rs" => binary.to_owned(),
        _ if unit.is_empty() => source.to_owned(),
        _ => format!("{binary} ({source})"),
    };
    Some(clip(&name, super::LONGEST_SCOPE))
}

fn announced(line: &str) -> Option<usize> {
    let rest = line.strip_prefix("running ")?;
    groups(pattern!(r"^(\d+) tests?(?: \(shuffle seed: \d+\))?$"), rest)
        .map(|[count]| number(count))
}

/// A test's name and what follows it. What another thread printed may come before.
fn result_line(line: &str) -> Option<(&str, &str)> {
    let (before, rest) = line.split_once(" ... ")?;
    let (_, name) = before
        .strip_prefix("test ")
        .map(|name| ("", name))
        .or_else(|| before.rsplit_once("test "))?;
    let modes = [" - should panic", " - compile fail", " - compile"];
    Some((modes.iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name).trim_end(), rest))
}

fn outcome(word: &str) -> Option<Outcome> {
    match word.split([',', ':']).next()?.split(" <").next()? {
        "ok" | "bench" => Some(Outcome::Passed),
        "FAILED" => Some(Outcome::Failed),
        "ignored" => Some(Outcome::Skipped),
        _ => None,
    }
}

/// The totals on a line, if they are this binary's and not something that a test printed.
fn summed_up(line: &str, expected: usize, failed: usize) -> Option<Tally> {
    let (_, totals) = line.strip_prefix("test result: ")?.split_once(". ")?;
    let tally = Tally {
        passed: count_of(totals, "passed") + count_of(totals, "measured"),
        failed: count_of(totals, "failed"),
        skipped: count_of(totals, "ignored"),
    };
    (tally.passed + tally.failed + tally.skipped == expected && tally.failed == failed)
        .then_some(tally)
}
