//! Testing a commit in a slot, having the results judged, and keeping them.

use pleach_worker::protocol::{CheckJob, CommandResult, Job, JobKind, Outcome, TaskTag};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::baseline::Baseline;
use super::diff_facts::DiffFacts;
use super::judge::{self, Judgement};
use super::measure::MeasureError;
use super::originals::Proof;
use super::protection::{changes_tests, is_test_file};
use super::{Gate, Purpose, TestRequest, logs, red_suite, results};
use crate::core::{ReasonCode, Setback, SlotId, Verdict};
use crate::project::detect::{self, Stack};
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
        let runs = match self.run_commands(&request, slot, tag.clone(), cancel).await? {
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

        if request.purpose == Purpose::NewTarget
            && let Some(setback) =
                block_in_place(|| self.suite_that_runs_nothing(&request, suite_run))?
        {
            let log = self.write_log(&request, &runs);
            return Ok(TestOutcome::Judged(Verdict::CouldNotRun(Setback { log, ..setback })));
        }
        // Red tests are the better explanation where a hook runs them too.
        if request.purpose == Purpose::NewTarget
            && !request.is_blank_project
            && (suite_run.exit.is_success() || request.rule.ratchet)
            && let Some(setback) = self.try_hooks(&request, slot, cancel).await?
        {
            return Ok(TestOutcome::Judged(Verdict::CouldNotRun(setback)));
        }

        // A batch that is built on another is judged only once that one has passed.
        if request.parent_is_batch {
            let parent_passed = self.baselines.wait_for(&request.parent);
            if cancel.run_until_cancelled(parent_passed).await.is_none() {
                return Ok(TestOutcome::Cancelled);
            }
        }
        let stored =
            block_in_place(|| self.baselines.read(&request.parent, request.test_command()));
        let mut baseline = match (stored, request.purpose) {
            (Some(baseline), _) => baseline,
            (None, Purpose::Batch | Purpose::Probe) => return Ok(TestOutcome::BaselineLost),
            // An own check lands nothing. What it can't compare, the batch's test will.
            (None, Purpose::OwnCheck) => Baseline::default(),
            // The target is judged as if it were new, which gives a new baseline.
            (None, Purpose::NewTarget | Purpose::TargetAgain) => {
                request.purpose = Purpose::NewTarget;
                Baseline::default()
            }
        };
        // Tests that the user has committed since are the new originals.
        if baseline.originals.is_some()
            && request.purpose == Purpose::NewTarget
            && block_in_place(|| changes_tests(&self.repo, &request.parent, &request.commit))?
        {
            baseline.originals = None;
        }
        let diffs = block_in_place(|| DiffFacts::of_all(&self.repo, &request, &baseline))?;
        let mut judgement =
            block_in_place(|| judge::judge(&request, &baseline, suite_run, &runs, &diffs));

        let mut runs = runs;
        if let Judgement::Pass { baseline: next, .. } = &mut judgement
            && !request.candidates.is_empty()
        {
            match self.prove(&request, &baseline, &diffs, slot, tag, cancel).await? {
                Proof::Passed(originals) => next.originals = originals,
                Proof::Failed(setback, ran) => {
                    (judgement, runs) = (Judgement::Fail(*setback), vec![ran])
                }
                Proof::Cancelled => return Ok(TestOutcome::Cancelled),
            }
        }
        if let Judgement::Pass { score, .. } = &mut judgement {
            match self.measure(&request, slot, cancel).await {
                Ok(measurements) => score.measurements = measurements,
                Err(MeasureError::Refused(setback, ran)) => {
                    runs.push(*ran);
                    let is_of_target = request.candidates.is_empty();
                    judgement = if is_of_target {
                        Judgement::CouldNotRun(*setback)
                    } else {
                        Judgement::Fail(*setback)
                    };
                }
                Err(MeasureError::Cancelled) => return Ok(TestOutcome::Cancelled),
                Err(MeasureError::Failed(problem)) => return Err(problem),
            }
        }
        Ok(TestOutcome::Judged(block_in_place(|| {
            self.store_judgement(&request, judgement, &runs)
        })?))
    }

    /// A build tool passes if its tests are switched off, and then any change would land.
    fn suite_that_runs_nothing(
        &self,
        request: &TestRequest,
        ran: &CommandResult,
    ) -> Result<Option<Setback>> {
        let writes_reports = Stack::used_by(&ran.command).any(|stack| stack.results.is_some());
        if !writes_reports || !ran.exit.is_success() || !request.rule.is_setup_detected {
            return Ok(None);
        }
        if results::read(ran).is_some_and(|results| results.tally.passed + results.tally.failed > 0)
        {
            return Ok(None);
        }
        let Some(path) =
            self.repo.files(&request.commit)?.into_iter().find(|path| is_test_file(path))
        else {
            return Ok(None);
        };
        let summary = format!(
            "`{}` ran no test, though there is {path}; worktree.setup may need an option that turns the tests on",
            ran.command
        );
        Ok(Some(Setback::new(ReasonCode::GateFailed, &summary, &summary)))
    }

    pub(super) async fn run_commands(
        &self,
        request: &TestRequest,
        slot: SlotId,
        tag: Option<TaskTag>,
        cancel: &CancellationToken,
    ) -> Result<Outcome> {
        let Some(_permit) = cancel.run_until_cancelled(self.test_permits.acquire()).await else {
            return Ok(Outcome::Cancelled);
        };
        let check = self.check_job(request)?;
        match slot {
            SlotId::Gate(first_slot) if self.shards > 1 => {
                self.run_shards(request, check, first_slot, cancel).await
            }
            _ => self.run_check(request, check, slot, tag, cancel).await,
        }
    }

    pub(super) fn check_job(&self, request: &TestRequest) -> Result<CheckJob> {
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
        Ok(CheckJob {
            commands: request.commands(),
            parent: Some(request.parent.clone()),
            picked_tests: None,
            shard: None,
            results: request.rule.results.clone(),
            result_lines: results::RESULT_LINES.to_owned(),
            held_out,
            setup_reads_only_manifests,
            time_limit: self.time_limit,
        })
    }

    pub(super) async fn run_check(
        &self,
        request: &TestRequest,
        check: CheckJob,
        slot: SlotId,
        tag: Option<TaskTag>,
        cancel: &CancellationToken,
    ) -> Result<Outcome> {
        let client = match &tag {
            Some(tag) => Client::Check(tag.id.as_str().into()),
            None => Client::Queue,
        };
        let job = Job {
            commit: request.commit.clone(),
            setup: request.rule.setup.clone(),
            task: tag,
            failure_log: None,
            kind: JobKind::Check(check),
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
                if matches!(request.purpose, Purpose::OwnCheck | Purpose::Probe) {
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
    pub(super) fn write_log(
        &self,
        request: &TestRequest,
        runs: &[CommandResult],
    ) -> Option<String> {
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
