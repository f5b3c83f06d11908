//! The gate's rule: each reason for which a commit may not be built on.

use pleach_worker::protocol::{Exit, Ran};

use super::hearing::Hearing;
use super::judge::Place;
use super::results::{self, Outcome, Results, Test};
use super::suite::Known;
use super::written::Written;
use crate::core::{Setback, Tally};

/// The waivers for a lower count of passing tests, where the runner names none.
const FEWER_OF_USERS: &str = "fewer tests";
const FEWER_OF_RUNS: &str = "fewer of the tests that the run wrote";

impl Hearing<'_> {
    /// The first objection, if there is any. `runs` holds those of the tasks' checks.
    pub fn objection(&self, runs: &[Ran]) -> Option<Setback> {
        if self.case.place == Place::Baseline {
            return (!self.may_be_started_from()).then(|| self.failure().of_command());
        }
        let failing = match self.named {
            Some(named) if self.ran.exit.is_success() || self.may_be_red() => {
                self.failing_tests(named)
            }
            _ => self.failing_command(),
        };
        failing
            .or_else(|| self.lost_tests())
            .or_else(|| self.fewer_tests())
            .map(|setback| Setback { doubts_target: true, ..setback })
            .or_else(|| self.failing_check(runs))
            .or_else(|| self.no_tests())
    }

    fn may_be_started_from(&self) -> bool {
        // pytest calls it an error to find no tests.
        let has_no_tests = self.ran.exit == Exit::Code(5)
            && self.results.is_some()
            && self.tally() == Tally::default();
        self.ran.exit.is_success()
            || (self.failures() == 0 && (self.case.is_new_project || has_no_tests))
            || self.may_be_red()
    }

    /// Where failures can't be weighed one by one, the command must exit 0 and report no new ones.
    fn failing_command(&self) -> Option<Setback> {
        let Hearing { case, before, .. } = self;
        let is_quick = case.place == Place::OwnCheck && self.ran.command != before.command;
        let is_excused = if case.tasks.is_empty() && !before.green && before.tests.is_empty() {
            // A target that was let in red can't be asked for more than it gave then.
            case.is_new_project || !self.could_not_run()
        } else if self.ran.exit.is_success() {
            is_quick || self.failures() <= if before.green { before.failures } else { 0 }
        } else {
            // These failures may all be old ones, which only the gate can tell.
            is_quick && !before.green && self.may_be_red()
        };
        (!is_excused).then(|| self.failure().of_command())
    }

    /// What passed must still pass, and so must what a task adds.
    fn failing_tests(&self, named: &Results) -> Option<Setback> {
        let Hearing { case, before, pairing, .. } = self;
        let is_new = |error: &&Test| !before.load_errors.contains(&error.id());
        let new_failures = (pairing.new.iter().copied())
            .filter(|test| test.outcome == Outcome::Failed)
            .chain(named.load_errors.iter().filter(is_new));
        let must_pass = |test: &&Test| match self.diffs.author_of(&test.name) {
            Some(task) => !task.spec.adds_failing_tests,
            // Behind a green suite no test was hidden, so this one is somebody's doing.
            None => before.green && !case.tasks.iter().any(|task| task.spec.adds_failing_tests),
        };
        let mut failing: Vec<_> = pairing.broken().chain(new_failures.filter(must_pass)).collect();
        failing.retain(|test| !case.flakes.contains(&test.id()));
        let is_unexplained = before.green && !self.ran.exit.is_success() && self.failures() == 0;
        (!failing.is_empty() || is_unexplained).then(|| self.failure().of_tests(&failing))
    }

    /// The user's tests may not stop running, even flaky ones. The run's own may, once the agent
    /// has been asked why.
    fn lost_tests(&self) -> Option<Setback> {
        let (failure, exited_well) = (self.failure(), self.ran.exit.is_success());
        let is_watched = self.case.is_whole_suite && !self.goes_by_totals();
        let mut lost: Vec<_> = self.pairing.lost().filter(|_| is_watched).collect();
        lost.retain(|known| {
            !self.is_waived(&known.id()) && !self.diffs.any(|diff| diff.may_edit(&known.name))
        });
        let ids = |tests: &[&Known]| tests.iter().map(|known| known.id()).collect::<Vec<_>>();
        let were_removed = |tests: &[&Known]| {
            tests.iter().all(|known| self.diffs.any(|diff| diff.removes(&known.name)))
        };

        let broke_off = self.stopped_early()
            && (!lost.is_empty() || (exited_well && !self.before.stopped_early));
        let failed_to_load = self.results.is_some_and(|results| !results.load_errors.is_empty());
        if broke_off || (!exited_well && failed_to_load && !were_removed(&lost)) {
            return Some(failure.of_broken_suite(ids(&lost)));
        }
        let (users, runs): (Vec<_>, Vec<_>) = lost.into_iter().partition(|known| known.is_users);
        if !users.is_empty() {
            Some(failure.of_users_tests(ids(&users)))
        } else if runs.is_empty() {
            None
        } else if exited_well || were_removed(&runs) {
            Some(failure.of_runs_tests(ids(&runs)))
        } else {
            Some(failure.of_broken_suite(ids(&runs)))
        }
    }

    /// The same, where there are only totals to go by.
    fn fewer_tests(&self) -> Option<Setback> {
        let (before, passed) = (self.before, self.tally().passed);
        let is_watched = self.case.is_whole_suite && self.goes_by_totals();
        let (setback, waiver) = if !is_watched || self.is_waived(FEWER_OF_USERS) {
            return None;
        } else if passed < before.floor {
            (self.failure().of_fewer_users_tests(passed, before.floor), FEWER_OF_USERS)
        } else if passed < before.passed && !self.case.tasks.is_empty() {
            (self.failure().of_fewer_runs_tests(passed, before.passed), FEWER_OF_RUNS)
        } else {
            return None;
        };
        (!self.is_waived(waiver) && !self.diffs.any(Written::edits_tests))
            .then(|| Setback { waivers: vec![waiver.into()], ..setback })
    }

    /// A runner that names only failures seems to name every test, so long as none passes.
    fn goes_by_totals(&self) -> bool {
        let is_quiet = self.results.is_some() && self.named.is_none();
        self.before.tests.is_empty() || (is_quiet && self.before.passed == 0)
    }

    /// Each task's `check` must exit 0, and pass a test if it tells of any.
    fn failing_check(&self, runs: &[Ran]) -> Option<Setback> {
        let checks = self.case.tasks.iter().filter_map(|task| task.spec.check.as_ref());
        checks.filter_map(|check| runs.iter().find(|ran| ran.command == *check)).find_map(|ran| {
            let results = results::read(ran);
            let failure = self.case.failure(ran, results.as_ref());
            let passed_none = results.as_ref().is_some_and(|results| results.tally.passed == 0);
            match ran.exit.is_success() {
                true => passed_none.then(|| failure.of_no_tests()),
                false => Some(failure.of_command()),
            }
        })
    }

    /// The test command proves nothing by running no test.
    fn no_tests(&self) -> Option<Setback> {
        if !self.case.is_whole_suite || self.case.tasks.is_empty() || !self.ran.exit.is_success() {
            return None;
        }
        match self.results {
            Some(results) => (results.tally.passed == 0).then(|| self.failure().of_no_tests()),
            None => (self.before.awaits_tests && !self.diffs.bring_tests_for(&self.ran.command))
                .then(|| self.failure().of_no_test_code()),
        }
    }

    fn is_waived(&self, waiver: &str) -> bool {
        self.case.tasks.iter().any(|task| task.waived.contains(waiver))
    }
}
