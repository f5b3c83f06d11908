//! The verdict on a tested commit: a pure function of the baseline, the results and the diffs.

mod comparison;
mod pairing;
mod rules;
#[cfg(test)]
mod tests;
mod wording;

use pleach_git::Oid;
use pleach_worker::protocol::{CommandResult, Exit};

use self::comparison::Comparison;
use self::wording::Wording;
use super::baseline::Baseline;
use super::diff_facts::DiffFacts;
use super::{Check, Purpose, results};
use crate::core::{Score, Setback};

pub(super) enum Judgement {
    Pass {
        score: Score,
        /// What later commits are compared with.
        baseline: Baseline,
        /// Only a batch gets one, since nothing else may land.
        proof: Option<Passed>,
    },
    Fail(Setback),
    /// The fault seems to be the machine's.
    CouldNotRun(Setback),
}

/// Proof that a batch's commit passed. Only [`judge`] can make one, and landing needs one.
#[derive(Debug)]
pub(crate) struct Passed {
    parent: Oid,
    commit: Oid,
}

impl Passed {
    /// The commit that it was compared with. The target must still stand there.
    pub(super) fn parent(&self) -> &Oid {
        &self.parent
    }

    pub(super) fn commit(&self) -> &Oid {
        &self.commit
    }
}

/// Applies the rules of docs/gate.md.
///
/// `suite_run` is the run of the test command. `all_runs` also has those of the candidates' checks.
/// `diffs` has one entry for each candidate.
pub(super) fn judge(
    check: &Check,
    baseline: &Baseline,
    suite_run: &CommandResult,
    all_runs: &[CommandResult],
    diffs: &[DiffFacts],
) -> Judgement {
    let results = results::read(suite_run);
    let comparison = Comparison::new(check, baseline, suite_run, results.as_ref(), diffs);
    if let Some(setback) = rules::first_broken(&comparison, all_runs) {
        if comparison.could_not_run() {
            return Judgement::CouldNotRun(setback);
        }
        return Judgement::Fail(setback);
    }
    let proof = match check.purpose {
        Purpose::Batch => {
            Some(Passed { parent: check.parent.clone(), commit: check.commit.clone() })
        }
        Purpose::OwnCheck | Purpose::NewTarget | Purpose::TargetAgain => None,
    };
    Judgement::Pass { score: comparison.score(), baseline: comparison.next_baseline(), proof }
}

/// The verdict when set-up failed. That is fine only on a new project's first commit.
pub(super) fn failed_setup(check: &Check, setup: &CommandResult) -> Judgement {
    if check.is_blank_project {
        let command = check.test_command().to_owned();
        let baseline = Baseline { command, awaits_tests: true, ..Baseline::default() };
        return Judgement::Pass { score: Score::default(), baseline, proof: None };
    }
    Judgement::CouldNotRun(did_not_run(check, setup))
}

/// The setback for a check whose slot or worker failed.
pub(crate) fn failed_slot(check: &Check, why: String) -> Setback {
    let ran = CommandResult {
        command: check.test_command().to_owned(),
        exit: Exit::NotStarted(why),
        output: String::new(),
        reports: Vec::new(),
    };
    did_not_run(check, &ran)
}

fn did_not_run(check: &Check, ran: &CommandResult) -> Setback {
    Setback { doubts_target: true, ..Wording::new(check, ran, None).command_failed() }
}
