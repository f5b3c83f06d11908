//! The gate's rule, applied to the results of a check.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use pleach_git::Repo;
use pleach_worker::protocol::{Exit, Ran};

use super::failure::Failure;
use super::results::{self, Outcome, Results, Test};
use super::suite::{Known, Pairing, Suite};
use super::written::Written;
use crate::core::{Score, Setback, Verdict, Work};
use crate::plan::TaskSpec;

/// Output that puts the fault with the machine.
const CAN_NOT_RUN: [&str; 4] = [
    "No space left on device",
    "Disk quota exceeded",
    "No module named pytest",
    "error: no such command",
];

/// The waiver for a lower count of passing tests, where the runner names none.
const FEWER_TESTS: &str = "fewer tests";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    OwnCheck,
    /// A batch, or the target once more.
    Gate,
    /// A commit that is not the run's work: the target at the start, or after a person moved it.
    Baseline,
}

/// A task whose work is on trial.
pub(crate) struct Contender {
    pub spec: Arc<TaskSpec>,
    pub work: Work,
    pub waived: BTreeSet<String>,
}

/// All that a verdict depends on, but for the results.
pub(crate) struct Case {
    pub place: Place,
    pub tasks: Vec<Contender>,
    pub ratchet: bool,
    /// The test command need not work yet.
    pub is_new_project: bool,
    /// The same tests ran as for the baseline, so one that is missing has vanished.
    pub is_whole_suite: bool,
    /// Held-out tests ran, so no output may reach a worker.
    pub is_secret: bool,
    pub flakes: BTreeSet<String>,
}

pub(crate) struct Judgement {
    pub verdict: Verdict,
    /// After a pass, the baseline for what builds on it.
    pub suite: Option<Suite>,
}

type Diffs<'a> = [(&'a Contender, Written)];

impl Case {
    /// `ran` is the test command's run, and `runs` also holds those of the tasks' checks.
    pub fn judge(&self, ran: &Ran, runs: &[Ran], before: &Suite, repo: &Repo) -> Judgement {
        let results = results::read(ran);
        let failure = self.failure(ran, results.as_ref());
        let named = results.as_ref().filter(|results| results.names_all);
        let pairing = Pairing::of(&before.tests, named.map_or(&[], |results| &results.tests));
        let diffs = LazyCell::new(|| {
            self.tasks.iter().map(|task| (task, Written::by(task, repo))).collect::<Vec<_>>()
        });
        let diffs = || diffs.as_slice();

        let setback = if self.place == Place::Baseline {
            (!self.may_start_from(ran, results.as_ref())).then(|| failure.of_command())
        } else {
            let setback = self.failing_tests(&failure, before, &pairing, &diffs);
            let setback = setback.or_else(|| self.lost_tests(&failure, before, &pairing, &diffs));
            let setback = setback.map(|setback| Setback { doubts_target: true, ..setback });
            setback.or_else(|| self.unproven(&failure, runs))
        };
        if let Some(setback) = setback {
            return refuse(setback, could_not_run(ran));
        }

        // A test that comes into view was there all along, hidden by an error or a crash.
        let is_users = |test: &Test| {
            self.tasks.is_empty()
                || !(before.green
                    || diffs().iter().any(|(_, diff)| diff.may_have_added(&test.name)))
        };
        let same = pairing.same.iter().map(|(known, test)| Known::new(test, known.is_users));
        let tests =
            same.chain(pairing.new.iter().map(|test| Known::new(test, is_users(test)))).collect();
        let (green, tally) = (ran.exit.is_success(), results.as_ref().map(|results| results.tally));
        let passed = tally.map_or(0, |tally| tally.passed);
        let suite = Suite {
            command: ran.command.clone(),
            green,
            stopped_early: results.as_ref().is_some_and(|results| results.stopped_early),
            tests,
            load_errors: results
                .iter()
                .flat_map(|results| &results.load_errors)
                .map(Test::id)
                .collect(),
            floor: if self.place == Place::Baseline { passed } else { before.floor.min(passed) },
        };
        let hint = (named.is_none() && self.place == Place::Baseline && green)
            .then(|| results::hint(ran).to_owned());
        Judgement { verdict: Verdict::Pass(Score { green, tally, hint }), suite: Some(suite) }
    }

    /// The verdict when set-up failed, or the slot did. That is never a pass for a task's work.
    pub fn not_run(&self, ran: &Ran, test: &str) -> Judgement {
        if self.is_new_project {
            let suite = Suite { command: test.to_owned(), ..Suite::default() };
            return Judgement { verdict: Verdict::Pass(Score::default()), suite: Some(suite) };
        }
        refuse(Setback { doubts_target: true, ..self.failure(ran, None).of_command() }, true)
    }

    fn failure<'a>(&self, ran: &'a Ran, results: Option<&'a Results>) -> Failure<'a> {
        Failure { ran, results, at_gate: self.place != Place::OwnCheck, is_secret: self.is_secret }
    }

    fn may_start_from(&self, ran: &Ran, results: Option<&Results>) -> bool {
        let failures = results.map(|results| results.tally.failed + results.load_errors.len());
        // pytest calls it an error to find no tests.
        let has_no_tests = ran.exit == Exit::Code(5)
            && results.is_some_and(|results| results.tally == Default::default());
        let is_only_red = matches!(ran.exit, Exit::Code(_)) && !could_not_run(ran);
        ran.exit.is_success()
            || (failures.unwrap_or(0) == 0 && (self.is_new_project || has_no_tests))
            || (self.ratchet && is_only_red)
    }

    /// The command must exit 0 or, under the ratchet, fail only where it is allowed to.
    fn failing_tests<'a>(
        &self,
        failure: &Failure,
        before: &Suite,
        pairing: &Pairing,
        diffs: &impl Fn() -> &'a Diffs<'a>,
    ) -> Option<Setback> {
        let (ran, green) = (failure.ran, failure.ran.exit.is_success());
        let named = failure.results.filter(|results| results.names_all);
        // A target that was let in red can't be asked for more than it gave then.
        let is_unchanged = self.tasks.is_empty() && !before.green && before.tests.is_empty();
        let may_be_red = self.ratchet
            && named.is_some()
            && matches!(ran.exit, Exit::Code(_))
            && !could_not_run(ran);
        if !green && !may_be_red {
            return (!is_unchanged || could_not_run(ran) && !self.is_new_project)
                .then(|| failure.of_command());
        }
        let new_errors =
            named?.load_errors.iter().filter(|error| !before.load_errors.contains(&error.id()));
        let new_failures = pairing
            .new
            .iter()
            .copied()
            .filter(|test| test.outcome == Outcome::Failed)
            .chain(new_errors);
        let must_pass =
            |test: &&Test| match diffs().iter().find(|(_, diff)| diff.adds_test(&test.name)) {
                Some((task, _)) => !task.spec.adds_failing_tests,
                // Behind a green suite no test was hidden, so this one is somebody's doing.
                None => before.green && !self.tasks.iter().any(|task| task.spec.adds_failing_tests),
            };
        let mut failing: Vec<_> = pairing.broken().chain(new_failures.filter(must_pass)).collect();
        failing.retain(|test| !self.flakes.contains(&test.id()));
        let is_unexplained =
            before.green && !green && named?.tally.failed == 0 && named?.load_errors.is_empty();
        (!failing.is_empty() || is_unexplained).then(|| failure.of_tests(&failing))
    }

    /// The user's tests may not stop running. The run's own may, once the agent has been asked why.
    fn lost_tests<'a>(
        &self,
        failure: &Failure,
        before: &Suite,
        pairing: &Pairing,
        diffs: &impl Fn() -> &'a Diffs<'a>,
    ) -> Option<Setback> {
        let (green, results) = (failure.ran.exit.is_success(), failure.results);
        let stopped_early = results.is_some_and(|results| results.stopped_early);
        let is_waived = |waiver: &str| self.tasks.iter().any(|task| task.waived.contains(waiver));
        let mut lost: Vec<_> = pairing.lost().filter(|_| self.is_whole_suite).collect();
        lost.retain(|known| !self.flakes.contains(&known.id()) && !is_waived(&known.id()));
        lost.retain(|known| !diffs().iter().any(|(_, diff)| diff.may_edit(&known.name)));
        let ids = |tests: &[&Known]| tests.iter().map(|known| known.id()).collect::<Vec<_>>();

        let was_removed =
            |known: &&Known| diffs().iter().any(|(_, diff)| diff.removes(&known.name));
        let broke_off = if lost.is_empty() {
            green && stopped_early && !before.stopped_early
        } else {
            stopped_early
        };
        let failed_to_load = results.is_some_and(|results| !results.load_errors.is_empty());
        if broke_off || (!green && failed_to_load && !lost.iter().all(was_removed)) {
            return Some(failure.of_broken_suite(ids(&lost)));
        }
        let (users, runs): (Vec<_>, Vec<_>) = lost.into_iter().partition(|known| known.is_users);
        if !users.is_empty() {
            return Some(failure.of_users_tests(ids(&users)));
        }
        if !runs.is_empty() {
            let is_deliberate = green || runs.iter().all(was_removed);
            return Some(if is_deliberate {
                failure.of_runs_tests(ids(&runs))
            } else {
                failure.of_broken_suite(ids(&runs))
            });
        }
        let passed = results.map_or(0, |results| results.tally.passed);
        let may_lose_some = is_waived(FEWER_TESTS)
            || self.tasks.iter().any(|task| !task.spec.edits_tests.is_empty());
        (self.is_whole_suite && before.tests.is_empty() && passed < before.floor && !may_lose_some)
            .then(|| Setback {
                waivers: vec![FEWER_TESTS.into()],
                ..failure.of_fewer_tests(passed, before.floor)
            })
    }

    /// Each task's `check` must exit 0. No command proves anything by running no test.
    fn unproven(&self, suite: &Failure, runs: &[Ran]) -> Option<Setback> {
        let ran_none =
            |results: Option<&Results>| results.is_some_and(|results| results.tally.passed == 0);
        let mut checks = self.tasks.iter().filter_map(|task| {
            runs.iter().find(|ran| Some(&ran.command) == task.spec.check.as_ref())
        });
        let failed_check = checks.find_map(|ran| {
            let results = results::read(ran);
            let failure = self.failure(ran, results.as_ref());
            match ran.exit.is_success() {
                true => ran_none(results.as_ref()).then(|| failure.of_no_tests()),
                false => Some(failure.of_command()),
            }
        });
        let must_run_some =
            self.is_whole_suite && !self.tasks.is_empty() && suite.ran.exit.is_success();
        failed_check
            .or_else(|| (must_run_some && ran_none(suite.results)).then(|| suite.of_no_tests()))
    }
}

fn could_not_run(ran: &Ran) -> bool {
    match ran.exit {
        Exit::Code(0) => false,
        Exit::Code(126 | 127) | Exit::NotStarted(_) => true,
        _ => CAN_NOT_RUN.iter().any(|sign| ran.output.contains(sign)),
    }
}

fn refuse(setback: Setback, could_not_run: bool) -> Judgement {
    let verdict =
        if could_not_run { Verdict::CouldNotRun(setback) } else { Verdict::Fail(setback) };
    Judgement { verdict, suite: None }
}
