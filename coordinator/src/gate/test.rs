//! Testing a commit in a slot, having the results judged, and keeping them.

use pleach_worker::protocol::{CheckJob, CommandResult, Job, JobKind, Outcome, TaskTag};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::baseline::Baseline;
use super::diff_facts::DiffFacts;
use super::judge::{self, Judgement};
use super::{Check, Gate, Purpose, logs, red_suite};
use crate::core::{SlotId, Verdict};
use crate::slots::Client;
use crate::{Problem, Result};

pub(crate) enum TestOutcome {
    Judged(Verdict),
    Cancelled,
    /// The results of a batch's parent can't be read, so the batch can't be judged.
    BaselineLost,
}

impl Gate {
    /// Tests and judges a commit. An error means that the slot or git failed.
    pub async fn test(
        &self,
        mut check: Check,
        slot: SlotId,
        tag: Option<TaskTag>,
        cancel: &CancellationToken,
    ) -> Result<TestOutcome> {
        let runs = match self.run_commands(&check, slot, tag, cancel).await? {
            Outcome::Checked(runs) => runs,
            Outcome::SetupFailed(setup) => {
                let judgement = judge::failed_setup(&check, &setup);
                let verdict = block_in_place(|| self.keep(&check, judgement, &[setup]))?;
                return Ok(TestOutcome::Judged(verdict));
            }
            Outcome::Cancelled => return Ok(TestOutcome::Cancelled),
            _ => return Err(not_results()),
        };
        let ran_every_command = runs.iter().map(|ran| &ran.command).eq(&check.commands());
        let Some(suite_run) = runs.first() else { return Err(not_results()) };
        if !ran_every_command {
            return Err(not_results());
        }

        // A batch that is built on another is judged only once that one has passed.
        if check.parent_is_batch {
            let parent_passed = self.baselines.wait_for(&check.parent);
            if cancel.run_until_cancelled(parent_passed).await.is_none() {
                return Ok(TestOutcome::Cancelled);
            }
        }
        block_in_place(|| {
            let Some(baseline) = self.baseline_for(&mut check) else {
                return Ok(TestOutcome::BaselineLost);
            };
            let diffs = DiffFacts::of_all(&self.repo, &check, &baseline)?;
            let judgement = judge::judge(&check, &baseline, suite_run, &runs, &diffs);
            Ok(TestOutcome::Judged(self.keep(&check, judgement, &runs)?))
        })
    }

    async fn run_commands(
        &self,
        check: &Check,
        slot: SlotId,
        tag: Option<TaskTag>,
        cancel: &CancellationToken,
    ) -> Result<Outcome> {
        let Some(_permit) = cancel.run_until_cancelled(self.test_permits.acquire()).await else {
            return Ok(Outcome::Cancelled);
        };
        let client = match &tag {
            Some(tag) => Client::Check(tag.id.as_str().into()),
            None => Client::Queue,
        };
        let held_out = match check.purpose {
            Purpose::OwnCheck => None,
            _ => check.rule.held_out.clone(),
        };
        let job = Job {
            commit: check.commit.clone(),
            setup: check.rule.setup.clone(),
            task: tag,
            failure_log: None,
            kind: JobKind::Check(CheckJob {
                commands: check.commands(),
                results: check.rule.results.clone(),
                held_out,
                time_limit: self.time_limit,
            }),
        };
        self.slots.run(slot, job, client, cancel).await
    }

    /// The results to compare with. A batch is never judged without them, and so gets `None`.
    fn baseline_for(&self, check: &mut Check) -> Option<Baseline> {
        if let Some(baseline) = self.baselines.read(&check.parent, check.test_command()) {
            return Some(baseline);
        }
        match check.purpose {
            Purpose::Batch => None,
            // An own check lands nothing. What it can't compare, the batch's test will.
            Purpose::OwnCheck => Some(Baseline::default()),
            // This test of the target gives the new baseline.
            Purpose::NewTarget | Purpose::TargetAgain => {
                check.purpose = Purpose::NewTarget;
                Some(Baseline::default())
            }
        }
    }

    /// Keeps the log of a failure, or what a pass has proved, and returns the verdict.
    fn keep(&self, check: &Check, judgement: Judgement, runs: &[CommandResult]) -> Result<Verdict> {
        match judgement {
            Judgement::Pass { score, baseline, proof } => {
                if check.purpose == Purpose::OwnCheck {
                    return Ok(Verdict::Pass(score));
                }
                self.baselines.store(&check.commit, &baseline)?;
                if let Some(proof) = proof {
                    self.passes().insert(check.commit.clone(), proof);
                }
                // Under the ratchet, the planner will want to know what is still red.
                if !score.green
                    && let Some(suite_run) = runs.first()
                {
                    let summary = red_suite::summarise(suite_run, check.rule.held_out.is_some());
                    logs::write(&self.files, logs::of_red_suite(&check.commit), &summary);
                    self.write_log(check, runs);
                }
                Ok(Verdict::Pass(score))
            }
            Judgement::Fail(mut setback) => {
                setback.log = self.write_log(check, runs);
                Ok(Verdict::Fail(setback))
            }
            Judgement::CouldNotRun(mut setback) => {
                setback.log = self.write_log(check, runs);
                Ok(Verdict::CouldNotRun(setback))
            }
        }
    }

    /// Returns the log's name, if it could be written.
    fn write_log(&self, check: &Check, runs: &[CommandResult]) -> Option<String> {
        let name = match (check.purpose, check.sole_candidate()) {
            (Purpose::OwnCheck, Some(candidate)) => {
                logs::of_own_check(&candidate.id, &check.commit)
            }
            _ => logs::of_gate(&check.commit),
        };
        let mut text = String::new();
        for ran in runs {
            text += &format!("$ {}\n{}\n[{}]\n", ran.command, ran.output.trim_end(), ran.exit);
        }
        logs::write(&self.files, name, &text)
    }
}

fn not_results() -> Problem {
    Problem::plain("its worker answered with something other than results")
}
