//! Reads what became of each test, from a command's JUnit files or from its output.

/// A regular expression that is compiled when it is first used.
macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("a valid pattern"));
        &*PATTERN
    }};
}

mod cargo;
mod go;
mod hint;
mod jest;
mod junit;
mod nextest;
mod node;
mod output;
mod pytest;
mod reason;
mod tap;
#[cfg(test)]
mod tests;
mod unittest;

use pleach_worker::protocol::Ran;
use serde::{Deserialize, Serialize};

use crate::core::Tally;
use crate::text::clip;

pub(crate) use hint::hint;
pub(crate) use reason::first_error;

/// In characters. Each test holds a copy of its scope, so a huge one would be multiplied.
const LONGEST_SCOPE: usize = 400;

/// The reason given for a test that began and has no result.
const NEVER_ENDED: &str = "the runner stopped before this test ended";

/// An expected failure is `Skipped`. A test that passed on the runner's own retry is `Passed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Passed,
    Failed,
    Skipped,
}

/// Its scope and name are the same in every run and worktree. Two tests may share both.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Test {
    /// Where it lives: a binary and module, a file and class, a package. May be empty.
    pub scope: String,
    pub name: String,
    pub outcome: Outcome,
    /// One line on why it failed, if it did and the runner says.
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Results {
    pub tests: Vec<Test>,
    /// Files, packages and classes that could not be loaded or set up. They go once mended.
    pub load_errors: Vec<Test>,
    pub tally: Tally,
    /// Whether every test that passed or failed is in `tests`. A quiet runner names only failures.
    pub names_all: bool,
    /// The runner began tests that it never reported or summed up.
    pub stopped_early: bool,
}

/// `None` if nothing but the exit code is to be had. A run of no tests has an empty tally.
pub(crate) fn read(ran: &Ran) -> Option<Results> {
    let printed = output::read(ran);
    let Some(mut written) =
        ran.reports.iter().filter_map(|xml| junit::read(xml)).reduce(Results::and)
    else {
        return printed;
    };
    // A runner that gives up after a failure still writes a well-formed report.
    written.stopped_early |= printed.is_some_and(|printed| printed.stopped_early);
    Some(written)
}

impl Test {
    fn new(scope: &str, name: &str, outcome: Outcome, reason: &str) -> Test {
        let mut name = name.trim().to_owned();
        if name.contains("0x") {
            name = pattern!(r"0x[0-9a-f]{10,12}(?-u:\b)").replace_all(&name, "0x…").into_owned();
        }
        let reason = if outcome == Outcome::Failed { reason.to_owned() } else { String::new() };
        Test { scope: clip(scope, LONGEST_SCOPE), name, outcome, reason }
    }

    fn load_error(name: &str, reason: &str) -> Test {
        Test::new("", name, Outcome::Failed, reason)
    }

    /// The scope and the name, for people.
    pub fn id(&self) -> String {
        join(&self.scope, &self.name)
    }
}

impl Results {
    /// The results of a runner that named each of its tests.
    fn of(tests: Vec<Test>, load_errors: Vec<Test>) -> Results {
        let count = |outcome| tests.iter().filter(|test| test.outcome == outcome).count();
        let tally = Tally {
            passed: count(Outcome::Passed),
            failed: count(Outcome::Failed),
            skipped: count(Outcome::Skipped),
        };
        Results { tests, load_errors, tally, names_all: true, stopped_early: false }
    }

    fn and(mut self, other: Results) -> Results {
        self.tests.extend(other.tests);
        self.load_errors.extend(other.load_errors);
        self.tally.passed = self.tally.passed.saturating_add(other.tally.passed);
        self.tally.failed = self.tally.failed.saturating_add(other.tally.failed);
        self.tally.skipped = self.tally.skipped.saturating_add(other.tally.skipped);
        self.names_all &= other.names_all;
        self.stopped_early |= other.stopped_early;
        self
    }
}

fn join(outer: &str, inner: &str) -> String {
    let between = if outer.is_empty() || inner.is_empty() { "" } else { "::" };
    format!("{outer}{between}{inner}")
}

/// The scope of what is inside `name`.
fn within(scope: &str, name: &str) -> String {
    join(&clip(scope, LONGEST_SCOPE), &clip(name, LONGEST_SCOPE))
}

/// A path such as `tests::sums::adds`, as its modules and its last part.
fn split_path(path: &str) -> (&str, &str) {
    let before_parameters = path.split(['[', '(', ' ']).next().unwrap_or_default();
    let split = before_parameters.rfind("::").and_then(|at| path.split_at_checked(at));
    split.map_or(("", path), |(modules, leaf)| (modules, leaf.trim_start_matches(':')))
}

/// Of an absolute path, which differs from worktree to worktree, only the last part.
fn without_folders(name: &str) -> &str {
    name.rsplit('/').next().filter(|_| name.starts_with('/')).unwrap_or(name)
}

/// Node reports a file that has no tests of its own, or that crashed, as a test named by its path.
fn node_file(name: &str) -> Option<&str> {
    let (_, extension) = name.rsplit_once('.')?;
    let is_script = ["js", "cjs", "mjs", "ts", "cts", "mts"].contains(&extension);
    name.rsplit('/').next().filter(|_| is_script && (name.starts_with('/') || !name.contains(' ')))
}

/// A count as a runner prints it. One too large to be true is 0, so that sums can't overflow.
fn number(digits: &str) -> usize {
    digits.parse::<u32>().ok().filter(|&count| count < 1 << 28).map_or(0, |count| count as usize)
}

/// The number before `label` in totals such as "2 failed, 5 passed (1 flaky) in 0.1s".
fn count_of(totals: &str, label: &str) -> usize {
    let mut parts = totals.split([',', ';']).filter_map(|part| part.trim().split_once(' '));
    parts.find(|(_, rest)| rest.starts_with(label)).map_or(0, |(digits, _)| number(digits))
}

/// The groups of the first match. One that took no part is empty.
fn groups<'a, const N: usize>(pattern: &regex::Regex, line: &'a str) -> Option<[&'a str; N]> {
    let found = pattern.captures(line)?;
    Some(std::array::from_fn(|index| found.get(index + 1).map_or("", |group| group.as_str())))
}
