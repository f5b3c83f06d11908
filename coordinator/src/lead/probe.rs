//! The effect of a probe: merges a group of tasks onto the tip, and has the gate test that.

use std::sync::Arc;

use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::queue;
use crate::Result;
use crate::core::{Event, RunState, Score, SlotId, Verdict, Work};
use crate::gate::{self, MergeContext, Purpose, TestOutcome, TestRequest};
use crate::plan::TaskId;

pub(super) struct Probe {
    test: u64,
    target: String,
    /// Its commit is the tip, and its candidates are unmerged, until the probe runs.
    request: TestRequest,
    /// The tests to run, unless it runs the whole suite.
    picked: Option<Vec<String>>,
}

impl Probe {
    pub fn new(state: &RunState, test: u64, tasks: &[TaskId]) -> Probe {
        let request = TestRequest {
            purpose: Purpose::Probe,
            parent: state.queue.tip.clone(),
            candidates: queue::candidates_of(state, tasks).unwrap_or_default(),
            kept_checks: state.kept_checks(&tasks.iter().collect::<Vec<_>>()),
            is_blank_project: false,
            ..queue::test_request_for(state, None)
        };
        let picked = state.queue.probed_tests().map(<[String]>::to_vec);
        Probe { test, target: state.run.into.clone(), request, picked }
    }

    pub async fn run(
        mut self,
        context: Arc<Context>,
        slot: SlotId,
        cancel: CancellationToken,
    ) -> Event {
        let outcome = self.try_run(&context, slot, &cancel).await;
        queue::test_ended(&context, self.test, self.request, outcome)
    }

    async fn try_run(
        &mut self,
        context: &Context,
        slot: SlotId,
        cancel: &CancellationToken,
    ) -> Result<TestOutcome> {
        let request = &mut self.request;
        let merge_context = MergeContext {
            target: &self.target,
            origin: &request.origin,
            tip: &request.parent,
            parent: &request.parent,
            rule: &request.rule,
            signs_commits: false,
        };
        let built =
            block_in_place(|| gate::merge(&context.repo, &merge_context, &request.candidates))?;
        match built.commit {
            Some(commit) => request.commit = commit,
            None if request.candidates.is_empty() => {}
            // A task that does not merge is turned back when its next batch is built.
            None => return Ok(TestOutcome::Judged(Verdict::Pass(Score::default()))),
        }
        request
            .candidates
            .retain(|candidate| built.tasks.iter().any(|(id, _)| *id == candidate.id));
        let mut base = request.parent.clone();
        for (candidate, (_, commit)) in request.candidates.iter_mut().zip(built.tasks) {
            candidate.work = Work { base, commit: commit.clone() };
            base = commit;
        }
        match &self.picked {
            Some(tests) => context.gate.test_picked(request, tests, slot, cancel).await,
            None => context.gate.test(request.clone(), slot, None, cancel).await,
        }
    }
}
