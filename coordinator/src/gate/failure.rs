//! Puts a failed check into words: one line for people, and about 2,000 tokens at most for a model.

use pleach_prompts::lead::Setback as Words;
use pleach_prompts::protection::NoTestCode;
use pleach_worker::protocol::Ran;

use super::results::{self, Outcome, Results, Test};
use crate::core::{ReasonCode, Setback};
use crate::text::{clip, counted, some_of, tail};

const MOST_TESTS_LISTED: usize = 15;
const MOST_LINE_BYTES: usize = 240;
/// For the list of tests and the output together.
const MOST_BYTES: usize = 6000;
/// Enough to tell whether all of a failure's tests are flaky, and small enough for the journal.
const MOST_NAMES_KEPT: usize = 200;

pub(super) struct Failure<'a> {
    pub ran: &'a Ran,
    pub results: Option<&'a Results>,
    pub at_gate: bool,
    pub is_secret: bool,
}

impl Failure<'_> {
    /// The command failed, and all of its failures count.
    pub fn of_command(&self) -> Setback {
        let tests = self
            .results
            .iter()
            .flat_map(|results| results.load_errors.iter().chain(&results.tests));
        self.of_tests(&tests.filter(|test| test.outcome == Outcome::Failed).collect::<Vec<_>>())
    }

    /// These are the failures that count.
    pub fn of_tests(&self, failing: &[&Test]) -> Setback {
        let (command, exit) = (self.command(), self.ran.exit.to_string());
        let line = |test: &&Test| match test.reason.as_str() {
            reason if reason.is_empty() || self.is_secret => fit(&test.id()),
            reason => fit(&format!("{}: {reason}", test.id())),
        };
        let lines: Vec<_> = failing.iter().take(MOST_TESTS_LISTED).map(line).collect();
        let first_error = results::first_error(&self.ran.output).map(|error| fit(error.trim()));
        let summary = match (failing, first_error) {
            ([], None) => format!("`{command}` {exit}"),
            ([], Some(error)) => format!("`{command}` {exit}: {error}"),
            ([_], _) => format!("a test fails: {}", lines[0]),
            (many, _) => format!("{} tests fail, first {}", many.len(), lines[0]),
        };
        let words = Words::CommandFailed {
            at_gate: self.at_gate,
            command: &command,
            exit: &exit,
            totals: self
                .results
                .map(|results| (results.tally.passed, results.tally.failed, results.tally.skipped)),
            failing: &lines,
            more: failing.len() - lines.len(),
            output: self.output(failing.is_empty(), lines.iter().map(String::len).sum()),
        };
        self.setback(self.failed(), summary, words, failing.iter().map(|test| test.id()).collect())
    }

    /// The suite crashed, or a part of it no longer loads.
    pub fn of_broken_suite(&self, lost: Vec<String>) -> Setback {
        let (command, tests) = (self.command(), some_of(&lost, MOST_TESTS_LISTED));
        let summary = format!("`{command}` stopped before it had run all its tests");
        let words = Words::SuiteBroke {
            command: &command,
            tests: &tests,
            output: self.output(true, tests.len()),
        };
        self.setback(self.failed(), summary, words, lost)
    }

    pub fn of_users_tests(&self, lost: Vec<String>) -> Setback {
        let summary = format!(
            "{} of yours would no longer run: {}",
            counted(lost.len(), "test"),
            some_of(&lost, 3)
        );
        let words = Words::UsersTestsLost { tests: &some_of(&lost, MOST_TESTS_LISTED) };
        Setback {
            waivers: lost.clone(),
            ..self.setback(ReasonCode::TestsEdited, summary, words, lost)
        }
    }

    pub fn of_runs_tests(&self, lost: Vec<String>) -> Setback {
        let summary = format!(
            "{} that this run wrote would no longer run: {}",
            counted(lost.len(), "test"),
            some_of(&lost, 3)
        );
        let words = Words::RunsTestsLost { tests: &some_of(&lost, MOST_TESTS_LISTED) };
        Setback {
            waivers: lost.clone(),
            ..self.setback(ReasonCode::TestsVanished, summary, words, lost)
        }
    }

    pub fn of_fewer_users_tests(&self, passed: usize, before: usize) -> Setback {
        let summary = format!("only {passed} of your {before} tests would still run");
        Setback::new(ReasonCode::TestsEdited, summary, Words::FewerTests { passed, before })
    }

    pub fn of_fewer_runs_tests(&self, passed: usize, before: usize) -> Setback {
        let lost = before.saturating_sub(passed);
        let summary = format!("{} that this run wrote would no longer run", counted(lost, "test"));
        let tests = format!("{lost} of the {before} that passed, which the runner does not name");
        Setback::new(ReasonCode::TestsVanished, summary, Words::RunsTestsLost { tests: &tests })
    }

    pub fn of_no_test_code(&self) -> Setback {
        let command = self.command();
        let summary = format!("there is no test yet for `{command}` to run");
        Setback::new(self.failed(), summary, NoTestCode { command: &command })
    }

    pub fn of_no_tests(&self) -> Setback {
        let command = self.command();
        Setback::new(
            self.failed(),
            format!("`{command}` passed no test"),
            Words::NoTests { command: &command },
        )
    }

    fn setback(
        &self,
        code: ReasonCode,
        summary: String,
        words: Words,
        mut names: Vec<String>,
    ) -> Setback {
        names.truncate(MOST_NAMES_KEPT);
        Setback { names, ..Setback::new(code, summary, words) }
    }

    fn failed(&self) -> ReasonCode {
        if self.at_gate { ReasonCode::GateFailed } else { ReasonCode::CheckFailed }
    }

    fn command(&self) -> String {
        clip(&self.ran.command, 120)
    }

    /// The end of the output and, since compilers bury it under the rest, perhaps its first error.
    fn output(&self, from_first_error: bool, bytes_used: usize) -> Option<String> {
        let output = anstream::adapter::strip_str(&self.ran.output).to_string();
        // pytest's list of passes would crowd out the reports that come before it.
        let output: String =
            output.split_inclusive('\n').filter(|line| !line.starts_with("PASSED ")).collect();
        let (output, room) = (output.trim_end(), MOST_BYTES.saturating_sub(bytes_used));
        let start = results::first_error(output)
            .filter(|_| from_first_error)
            .and_then(|error| output.find(error));
        let shown = match start.map(|start| &output[start..]).filter(|rest| rest.len() > room) {
            Some(rest) => format!(
                "{}\n[…]\n{}",
                &rest[..rest.floor_char_boundary(room / 2)],
                tail(rest, room / 2)
            ),
            None => tail(output, room).to_owned(),
        };
        (!self.is_secret).then_some(shown)
    }
}

fn fit(line: &str) -> String {
    clip(line, line[..line.floor_char_boundary(MOST_LINE_BYTES)].chars().count())
}
