//! What is on trial in a check, and the verdict on it.

use std::collections::BTreeSet;
use std::sync::Arc;

use pleach_git::Repo;
use pleach_worker::protocol::Ran;

use super::failure::Failure;
use super::hearing::Hearing;
use super::results::{self, Results};
use super::suite::Suite;
use super::written::Diffs;
use crate::core::{Score, Setback, Verdict, Work};
use crate::plan::TaskSpec;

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

impl Case {
    /// `ran` is the test command's run, and `runs` also holds those of the tasks' checks.
    pub fn judge(&self, ran: &Ran, runs: &[Ran], before: &Suite, repo: &Repo) -> Judgement {
        let results = results::read(ran);
        let diffs = Diffs::of(&self.tasks, repo);
        let hearing = Hearing::new(self, ran, results.as_ref(), before, diffs);
        let (verdict, suite) = match hearing.objection(runs) {
            None => (Verdict::Pass(hearing.score()), Some(hearing.suite())),
            Some(setback) if hearing.could_not_run() => (Verdict::CouldNotRun(setback), None),
            Some(setback) => (Verdict::Fail(setback), None),
        };
        Judgement { verdict, suite }
    }

    /// The verdict when set-up failed, or the slot did. That is never a pass for a task's work.
    pub fn not_run(&self, ran: &Ran, test: &str) -> Judgement {
        if self.is_new_project {
            let suite = Suite { command: test.to_owned(), awaits_tests: true, ..Suite::default() };
            return Judgement { verdict: Verdict::Pass(Score::default()), suite: Some(suite) };
        }
        let setback = Setback { doubts_target: true, ..self.failure(ran, None).of_command() };
        Judgement { verdict: Verdict::CouldNotRun(setback), suite: None }
    }

    pub(super) fn failure<'a>(&self, ran: &'a Ran, results: Option<&'a Results>) -> Failure<'a> {
        Failure { ran, results, at_gate: self.place != Place::OwnCheck, is_secret: self.is_secret }
    }
}
