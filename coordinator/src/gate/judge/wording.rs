//! The setback for each broken rule: one line for people, and about 2,000 tokens at most for a model.

use pleach_prompts::lead::Setback as SetbackText;
use pleach_prompts::protection::NoTestCode;
use pleach_worker::protocol::CommandResult;

use crate::core::{ReasonCode, Setback, Waiver};
use crate::gate::results::{self, Outcome, Results, Test};
use crate::gate::{Purpose, TestRequest};
use crate::text::{clip, counted, some_of, tail};

const MAX_TESTS_LISTED: usize = 15;
const MAX_LINE_BYTES: usize = 240;
/// The limit for the list of tests and the output together.
const MAX_BYTES: usize = 6000;
/// Enough names to tell whether only flaky tests failed, and few enough for the journal.
const MAX_NAMES_KEPT: usize = 200;

/// Describes the failures of one command.
pub(super) struct Wording<'a> {
    request: &'a TestRequest,
    ran: &'a CommandResult,
    results: Option<&'a Results>,
}

impl<'a> Wording<'a> {
    pub fn new(
        request: &'a TestRequest,
        ran: &'a CommandResult,
        results: Option<&'a Results>,
    ) -> Wording<'a> {
        Wording { request, ran, results }
    }

    /// The command failed, and every failed test counts.
    pub fn command_failed(&self) -> Setback {
        let mut failing = Vec::new();
        if let Some(results) = self.results {
            let tests = results.load_errors.iter().chain(&results.tests);
            failing.extend(tests.filter(|test| test.outcome == Outcome::Failed));
        }
        self.tests_failed(&failing)
    }

    /// The command failed, and only these tests count.
    pub fn tests_failed(&self, failing: &[&Test]) -> Setback {
        let command = self.command();
        let exit = self.ran.exit.to_string();
        let listed = failing.iter().take(MAX_TESTS_LISTED);
        let lines: Vec<String> = listed.map(|test| self.describe(test)).collect();
        let summary = match lines.as_slice() {
            [] => match results::first_error(&self.ran.output) {
                Some(error) if !self.request.hides_output() => {
                    format!("`{command}` {exit}: {}", shorten(error.trim()))
                }
                _ => format!("`{command}` {exit}"),
            },
            [only] => format!("a test fails: {only}"),
            [first, ..] => format!("{} tests fail, first {first}", failing.len()),
        };
        let tally = self.results.map(|results| results.tally);
        let text = SetbackText::CommandFailed {
            at_gate: self.request.purpose != Purpose::OwnCheck,
            command: &command,
            exit: &exit,
            totals: tally.map(|tally| (tally.passed, tally.failed, tally.skipped)),
            failing: &lines,
            more: failing.len() - lines.len(),
            output: self.output(failing.is_empty(), lines.iter().map(String::len).sum()),
        };
        let names = failing.iter().map(|test| test.id()).collect();
        named_setback(self.failure_code(), summary, text, names)
    }

    /// The suite crashed, or a part of it no longer loads.
    pub fn suite_broke(&self, lost: Vec<String>) -> Setback {
        let command = self.command();
        let tests = some_of(&lost, MAX_TESTS_LISTED);
        let summary = format!("`{command}` stopped before it had run all its tests");
        let output = self.output(true, tests.len());
        let text = SetbackText::SuiteBroke { command: &command, tests: &tests, output };
        named_setback(self.failure_code(), summary, text, lost)
    }

    /// The user's tests, as they were before the run edited them, fail. `failing` may be empty.
    pub fn originals_fail(&self, failing: &[String]) -> Setback {
        let describe = |max_names| match failing {
            [] => format!("`{}` {}", self.command(), self.ran.exit),
            _ => some_of(failing, max_names),
        };
        let summary = format!("your original tests would fail on its code: {}", describe(3));
        let tests = describe(MAX_TESTS_LISTED);
        let text =
            SetbackText::OriginalsFail { tests: &tests, output: self.output(true, tests.len()) };
        Setback::new(ReasonCode::TestsEdited, summary, text)
    }

    pub fn user_tests_lost(&self, lost: Vec<String>) -> Setback {
        let count = counted(lost.len(), "test");
        let summary = format!("{count} of yours would no longer run: {}", some_of(&lost, 3));
        let text = SetbackText::UsersTestsLost { tests: &some_of(&lost, MAX_TESTS_LISTED) };
        named_setback(ReasonCode::TestsEdited, summary, text, lost.clone())
            .waivable_by(lost.into_iter().map(Waiver::LostTest))
    }

    pub fn agent_tests_lost(&self, lost: Vec<String>) -> Setback {
        let count = counted(lost.len(), "test");
        let summary =
            format!("{count} that this run wrote would no longer run: {}", some_of(&lost, 3));
        let text = SetbackText::RunsTestsLost { tests: &some_of(&lost, MAX_TESTS_LISTED) };
        named_setback(ReasonCode::TestsVanished, summary, text, lost.clone())
            .waivable_by(lost.into_iter().map(Waiver::LostTest))
    }

    pub fn fewer_user_tests(&self, passed: usize, before: usize) -> Setback {
        let summary = format!("only {passed} of your {before} tests would still run");
        Setback::new(ReasonCode::TestsEdited, summary, SetbackText::FewerTests { passed, before })
            .waivable_by([Waiver::FewerUserTests])
    }

    pub fn fewer_agent_tests(&self, passed: usize, before: usize) -> Setback {
        let lost = before.saturating_sub(passed);
        let summary = format!("{} that this run wrote would no longer run", counted(lost, "test"));
        Setback::new(
            ReasonCode::TestsVanished,
            summary,
            SetbackText::FewerAgentTests { lost, before },
        )
        .waivable_by([Waiver::FewerAgentTests])
    }

    pub fn flaky_tests_added(&self, names: Vec<String>) -> Setback {
        let tests = some_of(&names, MAX_TESTS_LISTED);
        let summary = format!("it adds a flaky test: {}", some_of(&names, 3));
        named_setback(
            ReasonCode::FlakyTest,
            summary,
            SetbackText::FlakyTests { tests: &tests },
            names,
        )
    }

    pub fn no_test_code(&self) -> Setback {
        let command = self.command();
        let summary = format!("there is no test yet for `{command}` to run");
        Setback::new(self.failure_code(), summary, NoTestCode { command: &command })
    }

    pub fn no_test_passed(&self) -> Setback {
        let command = self.command();
        let summary = format!("`{command}` passed no test");
        Setback::new(self.failure_code(), summary, SetbackText::NoTests { command: &command })
    }

    fn failure_code(&self) -> ReasonCode {
        match self.request.purpose {
            Purpose::OwnCheck => ReasonCode::CheckFailed,
            _ => ReasonCode::GateFailed,
        }
    }

    fn command(&self) -> String {
        clip(&self.ran.command, 120)
    }

    fn describe(&self, test: &Test) -> String {
        if test.reason.is_empty() || self.request.hides_output() {
            shorten(&test.id())
        } else {
            shorten(&format!("{}: {}", test.id(), test.reason))
        }
    }

    /// The end of the output. With `with_first_error` it also has the first error, which a compiler
    /// buries under all the rest.
    fn output(&self, with_first_error: bool, bytes_used: usize) -> Option<String> {
        if self.request.hides_output() {
            return None;
        }
        let output = pleach_text::strip_ansi(&self.ran.output);
        // pytest's list of passes would crowd out the reports that come before it.
        let output: String =
            output.split_inclusive('\n').filter(|line| !line.starts_with("PASSED ")).collect();
        let output = output.trim_end();
        let room = MAX_BYTES.saturating_sub(bytes_used);
        if with_first_error
            && let Some(error) = results::first_error(output)
            && let Some(start) = output.find(error)
            && output.len() - start > room
        {
            let from_error = &output[start..];
            let head = &from_error[..from_error.floor_char_boundary(room / 2)];
            return Some(format!("{head}\n[…]\n{}", tail(from_error, room / 2)));
        }
        Some(tail(output, room).to_owned())
    }
}

fn named_setback(
    code: ReasonCode,
    summary: String,
    text: SetbackText,
    mut names: Vec<String>,
) -> Setback {
    names.truncate(MAX_NAMES_KEPT);
    Setback { names, ..Setback::new(code, summary, text) }
}

fn shorten(line: &str) -> String {
    if line.len() <= MAX_LINE_BYTES {
        return line.to_owned();
    }
    format!("{}…", &line[..line.floor_char_boundary(MAX_LINE_BYTES)])
}
