//! One run of the test command, set beside the baseline and the diffs that lie between them.

use pleach_worker::protocol::{Exit, Ran};

use super::failure::Failure;
use super::judge::{Case, Place};
use super::results::{self, Outcome, Results, Test};
use super::suite::{Known, Pairing, Suite};
use super::written::Diffs;
use crate::core::{Score, Tally};

/// Output that puts the fault with the machine.
const CAN_NOT_RUN: [&str; 4] = [
    "No space left on device",
    "Disk quota exceeded",
    "No module named pytest",
    "error: no such command",
];

pub(super) struct Hearing<'a> {
    pub case: &'a Case,
    pub ran: &'a Ran,
    pub results: Option<&'a Results>,
    /// The results, if they name every test.
    pub named: Option<&'a Results>,
    pub before: &'a Suite,
    pub pairing: Pairing<'a>,
    pub diffs: Diffs<'a>,
}

impl<'a> Hearing<'a> {
    pub fn new(
        case: &'a Case,
        ran: &'a Ran,
        results: Option<&'a Results>,
        before: &'a Suite,
        diffs: Diffs<'a>,
    ) -> Hearing<'a> {
        let named = results.filter(|results| results.names_all);
        let guards_places = case.is_whole_suite && !case.tasks.is_empty();
        let has_moved = |known: &Known, test: &Test| {
            !(guards_places && known.is_users) || diffs.moved(known, test)
        };
        let tests = named.map_or(&[][..], |results| &results.tests);
        let pairing = Pairing::of(&before.tests, tests, has_moved);
        Hearing { case, ran, results, named, before, pairing, diffs }
    }

    pub fn failure(&self) -> Failure<'a> {
        self.case.failure(self.ran, self.results)
    }

    pub fn tally(&self) -> Tally {
        self.results.map(|results| results.tally).unwrap_or_default()
    }

    /// The tests that failed, and the parts of the suite that did not load.
    pub fn failures(&self) -> usize {
        self.tally().failed + self.results.map_or(0, |results| results.load_errors.len())
    }

    pub fn stopped_early(&self) -> bool {
        self.results.is_some_and(|results| results.stopped_early)
    }

    pub fn could_not_run(&self) -> bool {
        // A failing test may quote such words. If they are true, the target will fail as well.
        let tests_failed = self.named.is_some() && self.tally().failed > 0 && !self.stopped_early();
        match self.ran.exit {
            Exit::Code(0) => false,
            Exit::Code(126 | 127) | Exit::NotStarted(_) => true,
            _ => !tests_failed && CAN_NOT_RUN.iter().any(|sign| self.ran.output.contains(sign)),
        }
    }

    /// The ratchet holds, and the command ran to an end of its own.
    pub fn may_be_red(&self) -> bool {
        self.case.ratchet && matches!(self.ran.exit, Exit::Code(_)) && !self.could_not_run()
    }

    /// A red suite is not made green by hiding its exit code.
    fn is_green(&self) -> bool {
        self.ran.exit.is_success()
            && (self.failures() == 0 || self.before.green || self.case.place == Place::Baseline)
    }

    pub fn score(&self) -> Score {
        let green = self.is_green();
        let has_tests = green || (self.case.ratchet && !self.case.is_new_project);
        let needs_hint = self.case.place == Place::Baseline && self.named.is_none() && has_tests;
        Score {
            green,
            tally: self.results.map(|results| results.tally),
            hint: needs_hint.then(|| results::hint(self.ran).to_owned()),
        }
    }

    /// The baseline for what builds on this commit.
    pub fn suite(&self) -> Suite {
        let Hearing { case, before, pairing, .. } = self;
        // A test that comes into view was there all along, hidden by an error or a crash.
        let is_users = |test: &Test| {
            case.tasks.is_empty()
                || !(before.green || self.diffs.any(|diff| diff.may_have_added(&test.name)))
        };
        let same = pairing.same.iter().map(|(known, test)| Known::new(test, known.is_users));
        let new = pairing.new.iter().map(|test| Known::new(test, is_users(test)));
        let tests: Vec<_> = same.chain(new).collect();
        let failing = tests.iter().filter(|known| known.outcome == Outcome::Failed).count();
        let (passed, green) = (self.tally().passed, self.is_green());
        let running = passed + failing;
        let load_errors = self.results.iter().flat_map(|results| &results.load_errors);
        Suite {
            command: self.ran.command.clone(),
            green,
            stopped_early: self.stopped_early(),
            awaits_tests: case.is_new_project && !green,
            tests,
            load_errors: load_errors.map(Test::id).collect(),
            passed,
            failures: self.failures(),
            floor: if case.place == Place::Baseline { running } else { before.floor.min(running) },
        }
    }
}
