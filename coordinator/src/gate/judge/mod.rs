//! The verdict on a tested commit: a pure function of the baseline, the results and the diffs.

mod comparison;
mod originals;
mod pairing;
mod rules;
#[cfg(test)]
mod tests;
mod wording;

use pleach_git::Oid;
use pleach_prompts::lead::Setback as SetbackText;
use pleach_worker::protocol::{CommandResult, Exit};

pub(super) use self::originals::judge_originals;

use self::comparison::Comparison;
use self::wording::Wording;
use super::baseline::Baseline;
use super::diff_facts::DiffFacts;
use super::{Purpose, TestRequest, results};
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
    request: &TestRequest,
    baseline: &Baseline,
    suite_run: &CommandResult,
    all_runs: &[CommandResult],
    diffs: &[DiffFacts],
) -> Judgement {
    let results = results::read(suite_run);
    let comparison = Comparison::new(request, baseline, suite_run, results.as_ref(), diffs);
    if let Some(setback) = rules::first_broken(&comparison, all_runs) {
        if comparison.could_not_run() {
            return Judgement::CouldNotRun(setback);
        }
        return Judgement::Fail(setback);
    }
    let proof = match request.purpose {
        Purpose::Batch => {
            Some(Passed { parent: request.parent.clone(), commit: request.commit.clone() })
        }
        Purpose::OwnCheck | Purpose::Probe | Purpose::NewTarget | Purpose::TargetAgain => None,
    };
    Judgement::Pass { score: comparison.score(), baseline: comparison.next_baseline(), proof }
}

/// The setback if a run of only the tests `picked` shows any of them to fail, or the suite not to load.
pub(super) fn picked_tests(
    request: &TestRequest,
    baseline: &Baseline,
    picked: &[String],
    ran: &CommandResult,
) -> Option<Setback> {
    let results = results::read(ran);
    let wording = Wording::new(request, ran, results.as_ref());
    let setback = match &results {
        Some(results) => {
            let mut failing: Vec<_> = results
                .load_errors
                .iter()
                .filter(|it| !baseline.load_errors.contains(&it.id()))
                .collect();
            let failed =
                results.tests.iter().filter(|test| test.outcome == results::Outcome::Failed);
            failing.extend(failed.filter(|test| picked.contains(&test.id())));
            if failing.is_empty() && !results.stopped_early {
                return None;
            }
            wording.tests_failed(&failing)
        }
        None if ran.exit.is_success() => return None,
        None => wording.command_failed(),
    };
    let detail = format!("{}\n\n{}", setback.detail, SetbackText::OnlySomeTestsRan);
    Some(Setback { doubts_target: true, detail, ..setback })
}

/// The verdict when set-up failed. That is fine only on a new project's first commit.
pub(super) fn failed_setup(request: &TestRequest, setup: &CommandResult) -> Judgement {
    if request.is_blank_project {
        let command = request.test_command().to_owned();
        let baseline = Baseline { command, awaits_tests: true, ..Baseline::default() };
        return Judgement::Pass { score: Score::default(), baseline, proof: None };
    }
    Judgement::CouldNotRun(did_not_run(request, setup))
}

/// The setback for a test whose slot or worker failed.
pub(crate) fn failed_slot(request: &TestRequest, why: String) -> Setback {
    let ran = CommandResult {
        command: request.test_command().to_owned(),
        exit: Exit::NotStarted(why),
        output: String::new(),
        reports: Vec::new(),
        report_paths: Vec::new(),
    };
    did_not_run(request, &ran)
}

fn did_not_run(request: &TestRequest, ran: &CommandResult) -> Setback {
    Setback { doubts_target: true, ..Wording::new(request, ran, None).command_failed() }
}
