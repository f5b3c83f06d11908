//! One run of the test command, set beside its baseline and the diffs that lie between the two.

use pleach_worker::protocol::{CommandResult, Exit};

use super::pairing::{Pairing, diffs_show_a_move};
use super::wording::Wording;
use crate::core::{Score, Tally};
use crate::gate::baseline::{Baseline, BaselineTest};
use crate::gate::diff_facts::DiffFacts;
use crate::gate::results::{self, Outcome, Results, Test};
use crate::gate::{Author, Purpose, TestRequest};

/// Output that puts the fault with the machine.
const MACHINE_FAULTS: [&str; 6] = [
    "in offline mode and the artifact",
    "available for offline mode",
    "No space left on device",
    "Disk quota exceeded",
    "No module named pytest",
    "error: no such command",
];

pub(super) struct Comparison<'a> {
    pub request: &'a TestRequest,
    pub baseline: &'a Baseline,
    pub ran: &'a CommandResult,
    /// `None` if the runner gives only an exit code.
    pub results: Option<&'a Results>,
    /// The same results, if they name every test.
    pub named_results: Option<&'a Results>,
    pub diffs: &'a [DiffFacts],
    pub pairing: Pairing<'a>,
}

impl<'a> Comparison<'a> {
    pub fn new(
        request: &'a TestRequest,
        baseline: &'a Baseline,
        ran: &'a CommandResult,
        results: Option<&'a Results>,
        diffs: &'a [DiffFacts],
    ) -> Comparison<'a> {
        let named_results = results.filter(|results| results.lists_every_test);
        let tests = match named_results {
            Some(results) => results.tests.as_slice(),
            None => &[],
        };
        // A candidate could hide a user's test behind a namesake, so such a move needs evidence.
        let guards_user_tests = request.runs_whole_suite() && !request.candidates.is_empty();
        let pairing = Pairing::new(&baseline.tests, tests, |old, test| {
            let needs_evidence = guards_user_tests && old.is_users;
            !needs_evidence || diffs_show_a_move(diffs, old, test)
        });
        Comparison { request, baseline, ran, results, named_results, diffs, pairing }
    }

    pub fn wording(&self) -> Wording<'a> {
        Wording::new(self.request, self.ran, self.results)
    }

    pub fn exited_0(&self) -> bool {
        self.ran.exit.is_success()
    }

    pub fn tally(&self) -> Tally {
        self.results.map(|results| results.tally).unwrap_or_default()
    }

    /// The files and packages of the suite that could not be loaded.
    pub fn load_errors(&self) -> &'a [Test] {
        match self.results {
            Some(results) => &results.load_errors,
            None => &[],
        }
    }

    /// The number of failed tests and load errors together.
    pub fn failures(&self) -> usize {
        self.tally().failed + self.load_errors().len()
    }

    pub fn stopped_early(&self) -> bool {
        self.results.is_some_and(|results| results.stopped_early)
    }

    /// Whether the fault seems to be the machine's: a missing program, or a full disk.
    pub fn could_not_run(&self) -> bool {
        match self.ran.exit {
            Exit::Code(0) => false,
            // A shell exits with these when it can't find or execute a program.
            Exit::Code(126 | 127) | Exit::NotStarted(_) => true,
            _ => {
                // A failing test may only quote such a message. If it is real, the target fails too.
                let has_failing_tests = self.named_results.is_some()
                    && self.tally().failed > 0
                    && !self.stopped_early();
                !has_failing_tests
                    && MACHINE_FAULTS.iter().any(|fault| self.ran.output.contains(fault))
            }
        }
    }

    /// Whether the ratchet applies: it is on, and the command ran and exited by itself.
    pub fn may_be_red(&self) -> bool {
        self.request.rule.ratchet && matches!(self.ran.exit, Exit::Code(_)) && !self.could_not_run()
    }

    pub fn score(&self) -> Score {
        let green = self.is_green();
        let has_tests = green || (self.request.rule.ratchet && !self.request.is_blank_project);
        let needs_hint =
            self.request.purpose == Purpose::NewTarget && has_tests && self.named_results.is_none();
        Score {
            green,
            tally: self.results.map(|results| results.tally),
            hint: needs_hint.then(|| results::hint(self.ran).to_owned()),
            unreadable: match self.request.purpose {
                Purpose::NewTarget => results::unreadable_reports(self.ran),
                _ => Vec::new(),
            },
            measurements: Vec::new(),
            unsteady: self.flakes_that_did_not_pass(),
        }
    }

    fn flakes_that_did_not_pass(&self) -> Vec<String> {
        let mut flakes = self.request.flakes.clone();
        if let Some(results) = self.named_results
            && !flakes.is_empty()
        {
            for test in results.tests.iter().filter(|test| test.outcome == Outcome::Passed) {
                flakes.remove(&test.id());
            }
        }
        flakes.into_iter().collect()
    }

    /// The baseline for the commits that build on this one.
    pub fn next_baseline(&self) -> Baseline {
        let mut tests = Vec::new();
        for (old, test) in &self.pairing.same {
            tests.push(BaselineTest::new(test, old.is_users));
        }
        for test in &self.pairing.new {
            tests.push(BaselineTest::new(test, self.is_new_test_the_users(test)));
        }
        let passed = self.tally().passed;
        let failing = tests.iter().filter(|test| test.outcome == Outcome::Failed).count();
        let mut user_test_count = passed + failing;
        if self.request.purpose != Purpose::NewTarget {
            user_test_count = user_test_count.min(self.baseline.user_test_count);
        }
        let green = self.is_green();
        Baseline {
            command: self.ran.command.clone(),
            green,
            stopped_early: self.stopped_early(),
            awaits_tests: self.request.is_blank_project && !green,
            tests,
            load_errors: self.load_errors().iter().map(Test::id).collect(),
            passed,
            failures: self.failures(),
            user_test_count,
            originals: self.baseline.originals.clone(),
        }
    }

    fn is_green(&self) -> bool {
        if !self.exited_0() {
            return false;
        }
        // A candidate can't make a red suite green by hiding its exit code.
        self.failures() == 0 || self.baseline.green || self.request.purpose == Purpose::NewTarget
    }

    fn is_new_test_the_users(&self, test: &Test) -> bool {
        if self.request.candidates.iter().all(|candidate| candidate.author == Author::Person) {
            return true;
        }
        // A red suite can hide tests behind an error. One that no candidate added was there before.
        !self.baseline.green && !self.diffs.iter().any(|diff| diff.may_have_added(&test.name))
    }
}
