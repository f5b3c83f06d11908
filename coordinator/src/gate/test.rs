//! Testing a commit in a slot, having the results judged, and keeping them.

use pleach_worker::protocol::{CheckJob, CommandResult, Job, JobKind, Outcome, TaskTag};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::baseline::Baseline;
use super::diff_facts::DiffFacts;
use super::judge::{self, Judgement};
use super::{Gate, Purpose, TestRequest, logs, red_suite, results};
use crate::core::{SlotId, Verdict};
use crate::project::detect;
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
        mut request: TestRequest,
        slot: SlotId,
        tag: Option<TaskTag>,
        cancel: &CancellationToken,
    ) -> Result<TestOutcome> {
        let runs = match self.run_commands(&request, slot, tag, cancel).await? {
            Outcome::Checked(runs) => runs,
            Outcome::SetupFailed(setup) => {
                let judgement = judge::failed_setup(&request, &setup);
                let verdict =
                    block_in_place(|| self.store_judgement(&request, judgement, &[setup]))?;
                return Ok(TestOutcome::Judged(verdict));
            }
            Outcome::Cancelled => return Ok(TestOutcome::Cancelled),
            _ => return Err(unexpected_outcome()),
        };
        let ran_every_command = runs.iter().map(|ran| &ran.command).eq(&request.commands());
        let Some(suite_run) = runs.first() else { return Err(unexpected_outcome()) };
        if !ran_every_command {
            return Err(unexpected_outcome());
        }

        // A batch that is built on another is judged only once that one has passed.
        if request.parent_is_batch {
            let parent_passed = self.baselines.wait_for(&request.parent);
            if cancel.run_until_cancelled(parent_passed).await.is_none() {
                return Ok(TestOutcome::Cancelled);
            }
        }
        block_in_place(|| {
            let stored = self.baselines.read(&request.parent, request.test_command());
            let baseline = match (stored, request.purpose) {
                (Some(baseline), _) => baseline,
                (None, Purpose::Batch) => return Ok(TestOutcome::BaselineLost),
                // An own check lands nothing. What it can't compare, the batch's test will.
                (None, Purpose::OwnCheck) => Baseline::default(),
                // The target is judged as if it were new, which gives a new baseline.
                (None, Purpose::NewTarget | Purpose::TargetAgain) => {
                    request.purpose = Purpose::NewTarget;
                    Baseline::default()
                }
            };
            let diffs = DiffFacts::of_all(&self.repo, &request, &baseline)?;
            let judgement = judge::judge(&request, &baseline, suite_run, &runs, &diffs);
            Ok(TestOutcome::Judged(self.store_judgement(&request, judgement, &runs)?))
        })
    }

    async fn run_commands(
        &self,
        request: &TestRequest,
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
        let held_out = match request.purpose {
            Purpose::OwnCheck => None,
            _ => request.rule.held_out.clone(),
        };
        let mut setup_reads_only_manifests = false;
        if let Some(setup) = &request.rule.setup
            && request.rule.is_setup_detected
        {
            setup_reads_only_manifests = block_in_place(|| {
                detect::reads_only_manifests(&self.repo, &request.commit, setup)
            })?;
        }
        let job = Job {
            commit: request.commit.clone(),
            setup: request.rule.setup.clone(),
            task: tag,
            failure_log: None,
            kind: JobKind::Check(CheckJob {
                commands: request.commands(),
                results: request.rule.results.clone(),
                result_lines: results::RESULT_LINES.to_owned(),
                held_out,
                setup_reads_only_manifests,
                time_limit: self.time_limit,
            }),
        };
        self.slots.run(slot, job, client, cancel).await
    }

    /// Keeps the log of a failure, or what a pass has proved, and returns the verdict.
    fn store_judgement(
        &self,
        request: &TestRequest,
        judgement: Judgement,
        runs: &[CommandResult],
    ) -> Result<Verdict> {
        match judgement {
            Judgement::Pass { score, baseline, proof } => {
                if request.purpose == Purpose::OwnCheck {
                    return Ok(Verdict::Pass(score));
                }
                self.baselines.store(&request.commit, &baseline)?;
                if let Some(proof) = proof {
                    self.passes().insert(request.commit.clone(), proof);
                }
                // Under the ratchet, the planner will want to know what is still red.
                if !score.green
                    && let Some(suite_run) = runs.first()
                {
                    let summary = red_suite::summarise(suite_run, request.rule.held_out.is_some());
                    logs::write(&self.files, logs::of_red_suite(&request.commit), &summary);
                    self.write_log(request, runs);
                }
                Ok(Verdict::Pass(score))
            }
            Judgement::Fail(mut setback) => {
                setback.log = self.write_log(request, runs);
                Ok(Verdict::Fail(setback))
            }
            Judgement::CouldNotRun(mut setback) => {
                setback.log = self.write_log(request, runs);
                Ok(Verdict::CouldNotRun(setback))
            }
        }
    }

    /// Returns the log's name, if it could be written.
    fn write_log(&self, request: &TestRequest, runs: &[CommandResult]) -> Option<String> {
        let name = match (request.purpose, request.sole_candidate()) {
            (Purpose::OwnCheck, Some(candidate)) => {
                logs::of_own_check(&candidate.id, &request.commit)
            }
            _ => logs::of_gate(&request.commit),
        };
        let mut text = String::new();
        for ran in runs {
            text += &format!("$ {}\n{}\n[{}]\n", ran.command, ran.output.trim_end(), ran.exit);
        }
        logs::write(&self.files, name, &text)
    }
}

fn unexpected_outcome() -> Problem {
    Problem::plain("its worker answered with something other than results")
}
