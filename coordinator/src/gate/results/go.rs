//! The output of `go test`, as text or as JSON.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Deserialize;

use super::output::{Format, Lines, Told};
use super::{NEVER_ENDED, Outcome, Results, Test, first_error, groups, reason};

pub(super) const TEXT: Format =
    Format { marks: &["=== RUN   ", "ok  \t", "FAIL\t", "?   \t"], begins, read };

pub(super) const JSON: Format = Format {
    marks: &[r#""Action":"#],
    begins: |lines| lines.peek().and_then(event).is_some(),
    read: read_json,
};

/// The lines of one package, whose name comes only on the last.
#[derive(Default)]
struct Package<'a> {
    tests: IndexMap<&'a str, Started<'a>>,
    speaker: Option<&'a str>,
    /// What was printed outside any test.
    printed: Vec<&'a str>,
    /// Whether the binary lived to print its own `PASS` or `FAIL`.
    has_ended: bool,
}

#[derive(Default)]
struct Started<'a> {
    outcome: Option<Outcome>,
    /// From the last message that it logged, which is most often the one that failed it.
    printed: Vec<&'a str>,
}

fn begins(lines: &Lines) -> bool {
    match lines.ahead() {
        [line, ..] if line.starts_with("=== RUN   ") || last_line(line).is_some() => true,
        [line, next, ..] => line.starts_with("# ") && next.contains(".go:"),
        _ => false,
    }
}

fn read(lines: &mut Lines) -> Told {
    let mut results = Results::of(Vec::new(), Vec::new());
    let mut package = Package::default();
    let mut build_errors = HashMap::new();
    let (mut has_packages, mut has_silent_packages) = (false, false);
    while let Some(line) = lines.peek() {
        if package.tests.is_empty() && !begins(lines) && lines.at_a_beginning() {
            break;
        }
        lines.next();
        if let Some([verdict, name, note]) = last_line(line) {
            let ended = std::mem::take(&mut package);
            has_packages = true;
            has_silent_packages |= ended.tests.is_empty() && !note.contains("[no test");
            results = results.and(ended.finish(
                name,
                verdict == "FAIL",
                build_errors.get(name).map(String::as_str),
            ));
        } else if let Some(built) = line.strip_prefix("# ").filter(|_| package.tests.is_empty()) {
            let name = built.split(' ').next().unwrap_or_default().trim_end_matches("_test");
            build_errors.insert(name, reason::of(lines.peek().as_slice()));
        } else {
            package.take(line);
        }
    }
    // A test binary that is run by hand has no last line.
    if !package.tests.is_empty() {
        results = results.and(package.finish("", false, None));
    }
    match results.tests.is_empty() {
        true if has_silent_packages => Told::Uncounted,
        true if !has_packages => Told::Nothing,
        _ => Told::Counted(results),
    }
}

impl<'a> Package<'a> {
    fn take(&mut self, line: &'a str) {
        let result = pattern!(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$");
        if let Some([step, name]) = groups(pattern!(r"=== (RUN|CONT|NAME|PAUSE) +(\S*)$"), line) {
            // Benchmarks report no result, and a line this deep is part of a logged message.
            if step == "RUN" && !name.starts_with("Benchmark") && !line.starts_with("    ") {
                self.tests.entry(name).or_default();
            }
            self.speaker = Some(name);
        } else if let Some([word, name]) = groups(result, line)
            && let Some(test) = self.tests.get_mut(name)
        {
            // Under `-count` a test runs several times, and one failure fails it.
            test.outcome = Some(match word {
                _ if test.outcome == Some(Outcome::Failed) => Outcome::Failed,
                "PASS" => Outcome::Passed,
                "SKIP" => Outcome::Skipped,
                _ => Outcome::Failed,
            });
            self.speaker = Some(name);
        } else if matches!(line, "PASS" | "FAIL") {
            (self.has_ended, self.speaker) = (true, None);
        } else if let Some(test) = self.speaker.and_then(|name| self.tests.get_mut(name)) {
            if pattern!(r"^ +\S+\.go:\d+: |^panic: ").is_match(line) {
                test.printed.clear();
            }
            test.printed.push(line);
        } else {
            self.printed.push(line);
        }
    }

    fn finish(self, package: &str, has_failed: bool, build_error: Option<&str>) -> Results {
        let has_unended = self.tests.values().any(|test| test.outcome.is_none());
        let stopped_early = has_unended || (!self.has_ended && !self.tests.is_empty());
        let tests = self.tests.iter().map(|(name, test)| {
            let outcome = test.outcome.unwrap_or(Outcome::Failed);
            let why = match reason::of(&test.printed) {
                why if why.is_empty() && test.outcome.is_none() => NEVER_ENDED.to_owned(),
                why => why,
            };
            Test::new(package, name, outcome, &why)
        });
        let mut results = Results { stopped_early, ..Results::of(tests.collect(), Vec::new()) };
        if has_failed && results.tally.failed == 0 {
            let printed = self.printed.join("\n");
            let why = build_error.or_else(|| first_error(&printed)).unwrap_or_default();
            results.load_errors.push(Test::load_error(package, &reason::of(&[why])));
        }
        results
    }
}

/// The verdict on a package, its name, and the time taken or why there is none.
fn last_line(line: &str) -> Option<[&str; 3]> {
    groups(pattern!(r"^(ok  |FAIL|\?   )\t(\S+)[\t ]([\d.]+s.*|\(cached\).*|\[.*\])$"), line)
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    #[serde(rename = "Action")]
    _action: serde::de::IgnoredAny,
    #[serde(alias = "ImportPath")]
    package: String,
    #[serde(default)]
    output: String,
}

fn event(line: &str) -> Option<Event> {
    line.starts_with('{').then(|| serde_json::from_str(line).ok())?
}

/// The events carry the text of `-v`, with the lines of the packages mixed.
fn read_json(lines: &mut Lines) -> Told {
    let mut by_package: IndexMap<String, String> = IndexMap::new();
    while let Some(line) = lines.peek() {
        match event(line) {
            Some(event) => by_package.entry(event.package).or_default().push_str(&event.output),
            None if lines.at_a_beginning() => break,
            None => {}
        }
        lines.next();
    }
    let text: Vec<_> = by_package.values().flat_map(|text| text.lines()).collect();
    read(&mut Lines::of_one_runner(&text))
}
