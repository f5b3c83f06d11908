//! Reads the outcome of each test, from a command's results files or from its output.

/// A regular expression that is compiled when it is first used.
macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("a valid pattern"));
        &*PATTERN
    }};
}

mod bun;
mod cargo;
mod go;
mod hint;
mod jest;
mod junit;
mod names;
mod nextest;
mod node;
mod output;
mod parse;
mod pytest;
mod reason;
mod ruby;
mod tap;
#[cfg(test)]
mod tests;
mod unittest;

use pleach_prompts::plan::TestNeverEnded;
use pleach_worker::protocol::CommandResult;
use serde::{Deserialize, Serialize};

use crate::core::Tally;
use crate::project::detect;
use crate::text::clip;

pub(crate) use hint::hint;
pub(crate) use reason::first_error;

/// Matches every line from which any runner's reader takes a result. Of a huge output, workers keep
/// only such lines and those around them.
pub(crate) const RESULT_LINES: &str = r#"(?x)
    # TAP
    ^\s*(not\ )?ok(\s|$) | ^\s*1\.\.\d | ^TAP\ version | ^\s*Bail\ out! | ^\s*\#\ Subtest
    # cargo and nextest
    | ^test\ .*\ \.\.\. | ^test\ result: | ^running\ \d+\ test | ^failures:$ | ^\ {4}[\w:]+$
    | ^----\ .*\ stdout | ^error:\ test\ failed | ^\ +(Running|Doc-tests|Starting|Summary)\s
    | ^\ *[A-Z][A-Z0-9\ /+-]+\ (\[\ *[\d.]+s\]|\(cached) | ^\ +[A-Z][A-Z0-9\ /+-]+\ \[
    # pytest and unittest
    | ^={3,} | ^_{3,}\s | ^collect(ed|ing)\s | ^\[gw\d+\] | ::.*\ (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)
    | ^(PASSED|FAILED|SKIPPED|XFAIL|XPASS|OK)\b | ^ERROR\ \S+\.py | ^\w+\ \([\w.]+\) | ^Ran\ \d+\ test
    | (^|\ \.\.\.\ )(ok|FAIL|ERROR|skipped\ .*|expected\ failure|unexpected\ success)$
    # Go
    | ===\ (RUN|CONT|NAME|PAUSE)\s | ---\ (PASS|FAIL|SKIP): | ^\s*(PASS|FAIL)(\s|$) | ^\?\ {3}\t | ^panic:
    | "Output":"(PASS|FAIL|ok\ |\?\ )
    # bun and Ruby
    | ^\((pass|fail|skip|todo)\)\s | ^bun\ test\ v | \.[cm]?[jt]sx?:$ | ^\d+\ (runs|tests?)[,\ ] | "summary_line":
    | ^Run\ options: | \#test_.*\ =\s | \ s\ =\ [.FES]$ | ^Loaded\ suite | ^\ *[A-Z][\w:]*:\ ?$ | ^\ +test.*: | \.:\ \(
    # Jest and Node
    | ^\s*[✓✕○✎√×✔✖﹣▶ℹ●⚠]\s | ^(Tests|Test\ Suites):\s
"#;

/// An expected failure is `Skipped`. A test that passed on the runner's own retry is `Passed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Passed,
    Failed,
    Skipped,
}

/// One test's result. Its scope and name are the same in every run and worktree, but two tests may
/// share both.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Test {
    /// Where the test lives: a binary and module, a file and class, or a package. May be empty.
    pub scope: String,
    pub name: String,
    pub outcome: Outcome,
    /// One line on why the test failed. Empty if it did not, or if the runner does not say.
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Results {
    pub tests: Vec<Test>,
    /// Files, packages and classes that could not be loaded or set up. They are apart from the
    /// tests because they disappear once they are fixed.
    pub load_errors: Vec<Test>,
    pub tally: Tally,
    /// Whether every test that passed or failed is in `tests`. A quiet runner names only failures.
    pub lists_every_test: bool,
    /// Whether the runner began tests that it never reported or counted in its totals.
    pub stopped_early: bool,
}

/// Reads a command's results files, or else its output.
///
/// Returns `None` if only the exit code says how the tests went. A run of no tests has an empty tally.
pub(crate) fn read(ran: &CommandResult) -> Option<Results> {
    let from_output = output::read(&ran.command, &ran.output);
    let from_reports =
        ran.reports.iter().filter_map(|text| read_report(text)).reduce(Results::merge);
    match (from_reports, from_output) {
        (Some(written), Some(printed)) if detect::runs_several_suites(&ran.command) => {
            Some(written.merge(printed))
        }
        (Some(mut written), Some(printed)) => {
            // A runner that gives up after a failure still writes a well-formed report.
            written.stopped_early |= printed.stopped_early;
            Some(written)
        }
        (written, printed) => written.or(printed),
    }
}

/// The paths of the command's results files that hold no results in any known format.
pub(crate) fn unreadable_reports(ran: &CommandResult) -> Vec<String> {
    let mut paths = Vec::new();
    for (path, text) in ran.report_paths.iter().zip(&ran.reports) {
        if read_report(text).is_none() {
            paths.push(path.clone());
        }
    }
    paths
}

/// An empty file counts as XML that was cut short, as a crash leaves it.
fn read_report(text: &str) -> Option<Results> {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    if text.is_empty() || text.starts_with('<') {
        junit::read(text)
    } else {
        output::read("", text)
    }
}

impl Test {
    fn new(scope: &str, name: &str, outcome: Outcome, reason: &str) -> Test {
        Test {
            scope: clip(scope, names::MAX_SCOPE_CHARS),
            name: names::without_addresses(name.trim()),
            outcome,
            reason: if outcome == Outcome::Failed { reason.to_owned() } else { String::new() },
        }
    }

    fn load_error(name: &str, reason: &str) -> Test {
        Test::new("", name, Outcome::Failed, reason)
    }

    /// A test that began and has no result.
    fn never_ended(scope: &str, name: &str) -> Test {
        Test::new(scope, name, Outcome::Failed, &TestNeverEnded.to_string())
    }

    /// The scope and the name, as in `parser::tests::reads_a_sum`.
    pub fn id(&self) -> String {
        names::join(&self.scope, &self.name)
    }
}

impl Results {
    /// The results of a runner that named each of its tests.
    fn from_tests(tests: Vec<Test>, load_errors: Vec<Test>) -> Results {
        let count = |outcome| tests.iter().filter(|test| test.outcome == outcome).count();
        let tally = Tally {
            passed: count(Outcome::Passed),
            failed: count(Outcome::Failed),
            skipped: count(Outcome::Skipped),
        };
        Results { tests, load_errors, tally, lists_every_test: true, stopped_early: false }
    }

    /// The results of a run of no tests. Unlike the default, merging it changes nothing.
    fn empty() -> Results {
        Results::from_tests(Vec::new(), Vec::new())
    }

    fn merge(mut self, other: Results) -> Results {
        self.tests.extend(other.tests);
        self.load_errors.extend(other.load_errors);
        self.tally.passed = self.tally.passed.saturating_add(other.tally.passed);
        self.tally.failed = self.tally.failed.saturating_add(other.tally.failed);
        self.tally.skipped = self.tally.skipped.saturating_add(other.tally.skipped);
        self.lists_every_test &= other.lists_every_test;
        self.stopped_early |= other.stopped_early;
        self
    }

    /// Takes the runner's own totals, and notes whether they count tests that it did not name.
    fn with_totals(self, tally: Tally) -> Results {
        let lists_every_test =
            self.tally.passed == tally.passed && self.tally.failed == tally.failed;
        Results { tally, lists_every_test, ..self }
    }
}
