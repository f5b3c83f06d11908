//! The effects of the merge queue's decisions: each asks the gate for one step, and reports the result.

use std::collections::BTreeMap;
use std::sync::Arc;

use pleach_git::{Oid, Repo};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::task::candidate_of;
use crate::branches::target_tip;
use crate::core::{Event, Reason, ReasonCode, RunState, SlotId};
use crate::gate::{
    self, Candidate, LandingOutcome, MergeContext, Purpose, TestOutcome, TestRequest, logs,
};
use crate::plan::TaskId;
use crate::settings::Rule;
use crate::{Problem, Result};

/// A batch, with all that is needed to build or land it.
pub(super) struct BatchJob {
    number: u64,
    target: String,
    origin: Oid,
    tip: Oid,
    parent: Oid,
    /// `None` until the batch is built.
    commit: Option<Oid>,
    rule: Rule,
    candidates: Vec<Candidate>,
}

impl BatchJob {
    pub fn new(state: &RunState, number: u64) -> Option<BatchJob> {
        let batch = state.queue.batch(number)?;
        let candidates = candidates_of(state, &batch.tasks)?;
        Some(BatchJob {
            number,
            target: state.run.into.clone(),
            origin: state.run.origin.clone(),
            tip: state.queue.tip.clone(),
            parent: batch.parent.clone(),
            commit: batch.commit.clone(),
            rule: state.terms.rule.clone(),
            candidates,
        })
    }

    pub async fn build(self, context: Arc<Context>) -> Event {
        match block_in_place(|| self.try_build(&context)) {
            Ok(event) => event,
            Err(problem) => queue_failed("a batch could not be built", &problem),
        }
    }

    pub async fn land(self, context: Arc<Context>) -> Event {
        match block_in_place(|| self.try_land(&context)) {
            Ok(event) => event,
            Err(problem) => queue_failed("a batch could not land", &problem),
        }
    }

    /// If a dead lead's landing of this batch went through, the event that it could not record.
    pub fn recover_landing(&self, repo: &Repo) -> Result<Option<Event>> {
        let Some(commit) = &self.commit else { return Ok(None) };
        if gate::recover_landing(repo, &self.target, commit, &self.candidates)? {
            return Ok(Some(self.landed(commit)));
        }
        Ok(None)
    }

    fn try_build(&self, context: &Context) -> Result<Event> {
        let tip = target_tip(&context.repo, &self.target)?;
        if tip != self.tip {
            return self.target_moved(context, tip);
        }
        let merge_context = MergeContext {
            target: &self.target,
            origin: &self.origin,
            tip: &self.tip,
            parent: &self.parent,
            rule: &self.rule,
            signs_commits: context.signs_commits,
        };
        let built = gate::merge(&context.repo, &merge_context, &self.candidates)?;
        Ok(Event::BatchBuilt { batch: self.number, built })
    }

    fn try_land(&self, context: &Context) -> Result<Event> {
        let commit = self.commit.as_ref().ok_or_else(|| Problem::plain("it was never built"))?;
        let Some(passed) = context.gate.take_pass(commit) else {
            return Ok(Event::PassExpired { batch: self.number });
        };
        Ok(match context.gate.land(&self.target, passed, &self.candidates)? {
            LandingOutcome::Landed => self.landed(commit),
            LandingOutcome::TargetMoved(tip) => self.target_moved(context, tip)?,
            LandingOutcome::Postponed(reason) => Event::LandingPostponed { reason },
            LandingOutcome::Failed(reason) => Event::LandingFailed { reason },
            LandingOutcome::Blocked { candidates, reason } => {
                Event::LandingRefused { tasks: candidates, reason }
            }
        })
    }

    fn target_moved(&self, context: &Context, tip: Oid) -> Result<Event> {
        let test_command = self.rule.test.as_deref().unwrap_or_default();
        let keeps_baseline = context.gate.carry_baseline(&self.tip, &tip, test_command)?;
        Ok(Event::TargetMoved { tip, keeps_baseline })
    }

    fn landed(&self, commit: &Oid) -> Event {
        let tasks = self.candidates.iter().map(|candidate| candidate.id.clone()).collect();
        Event::Landed { commit: commit.clone(), tasks }
    }
}

/// The request to test a batch, or the target itself if `batch` is `None`.
pub(super) fn test_request_for(state: &RunState, batch: Option<u64>) -> TestRequest {
    let queue = &state.queue;
    if let Some(batch) = batch.and_then(|number| queue.batch(number))
        && let Some(commit) = &batch.commit
    {
        let mut candidates = Vec::new();
        for (id, merged) in batch.merged_work() {
            if let Some(task) = state.board.get(id) {
                candidates.push(candidate_of(task, state.branch(id), merged));
            }
        }
        let mut failed_before = queue.earlier_failures(batch.number).to_vec();
        for task in batch.tasks.iter().filter_map(|id| state.board.get(id)) {
            failed_before.extend(task.failed_untested.iter().flatten().cloned());
        }
        let up_to_batch = queue.stack.iter().filter(|other| other.number <= batch.number);
        let coming: Vec<_> = up_to_batch.flat_map(|other| &other.tasks).collect();
        return TestRequest {
            purpose: Purpose::Batch,
            commit: commit.clone(),
            parent: batch.parent.clone(),
            parent_is_batch: batch.parent != queue.tip,
            origin: state.run.origin.clone(),
            candidates,
            kept_checks: state.kept_checks(&coming),
            rule: state.terms.rule.clone(),
            is_blank_project: false,
            flakes: state.known_flakes(),
            failed_before,
            best: state.best_commits(),
        };
    }
    let has_passed_before = queue.last_passed.as_ref() == Some(&queue.tip);
    TestRequest {
        purpose: if has_passed_before { Purpose::TargetAgain } else { Purpose::NewTarget },
        commit: queue.tip.clone(),
        parent: queue.last_passed.clone().unwrap_or_else(|| queue.tip.clone()),
        parent_is_batch: false,
        origin: state.run.origin.clone(),
        candidates: Vec::new(),
        kept_checks: Vec::new(),
        rule: state.terms.rule.clone(),
        is_blank_project: state.terms.rule.new_project && queue.tip == state.run.origin,
        flakes: state.known_flakes(),
        failed_before: Vec::new(),
        best: BTreeMap::new(),
    }
}

/// Runs the test with this number in a gate slot.
pub(super) async fn test(
    context: Arc<Context>,
    test: u64,
    request: TestRequest,
    slot: SlotId,
    cancel: CancellationToken,
) -> Event {
    let outcome = context.gate.test(request.clone(), slot, None, &cancel).await;
    test_ended(&context, test, request, outcome)
}

pub(super) fn candidates_of(state: &RunState, tasks: &[TaskId]) -> Option<Vec<Candidate>> {
    let mut candidates = Vec::new();
    for id in tasks {
        let task = state.board.get(id)?;
        candidates.push(candidate_of(task, state.branch(id), task.work.clone()?));
    }
    Some(candidates)
}

/// The event that ends a test or a probe.
pub(super) fn test_ended(
    context: &Context,
    test: u64,
    request: TestRequest,
    outcome: Result<TestOutcome>,
) -> Event {
    match outcome {
        Ok(TestOutcome::Judged(verdict)) => Event::TestEnded { test, verdict: Some(verdict) },
        Ok(TestOutcome::Cancelled) => Event::TestEnded { test, verdict: None },
        Ok(TestOutcome::BaselineLost) => {
            context.inbox.report(Event::BaselineLost { commit: request.parent });
            Event::TestEnded { test, verdict: None }
        }
        Err(problem) => {
            Event::TestLost { test, failure: gate::failed_slot(&request, problem.cause) }
        }
    }
}

/// After a landing, removes the baselines and logs that nothing refers to any more.
pub(super) fn remove_old_results<'a>(
    context: &Context,
    state: &'a RunState,
    tips_of_jobs: impl Iterator<Item = &'a Oid>,
) {
    let tip = &state.queue.tip;
    let mut commits = vec![tip];
    commits.extend(state.queue.stack.iter().filter_map(|batch| batch.commit.as_ref()));
    commits.extend(state.board.holding().filter_map(|task| task.base.as_ref()));
    commits.extend(tips_of_jobs);
    context.gate.keep_only(&commits);

    let task_logs = state.board.tasks().filter_map(|task| task.setback.as_ref()?.log.clone());
    let in_use = task_logs.chain([logs::of_gate(tip), logs::of_red_suite(tip)]);
    if let Err(error) = logs::prune(&context.files, in_use) {
        tracing::warn!(%error, "could not remove old test logs");
    }
}

fn queue_failed(what: &str, problem: &Problem) -> Event {
    Event::QueueFailed { reason: Reason::new(ReasonCode::GitFailed, format!("{what}: {problem}")) }
}

/// The core counts the tests that can run at once, and each of those may have several slots.
pub(super) fn first_gate_slot(number: usize, state: &RunState) -> SlotId {
    SlotId::Gate((number - 1) * state.terms.limits.slots_per_test.max(1) + 1)
}
