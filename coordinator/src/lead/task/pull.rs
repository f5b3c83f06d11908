//! Under `--pr task`, a task builds on a parent of its own, and meets the gate in its check.

use pleach_git::{Oid, Repo};
use tokio::task::block_in_place;

use super::TaskStep;
use crate::Result;
use crate::core::{Event, ForgeFact, PullParent, Report, RunState, SlotId, Task, Work};
use crate::gate::{self, MergeContext, OwnCheck, PullOutcome};
use crate::lead::context::Context;
use crate::lead::queue::first_gate_slot;
use crate::plan::TaskId;
use crate::settings::Rule;

pub(super) struct OwnPull {
    /// The commits that its next commit must have in its history.
    heads: Vec<Oid>,
    /// It is that of the task's last step, until [`OwnPull::choose_parent`].
    parent: Option<PullParent>,
    gate_slot: SlotId,
}

impl OwnPull {
    pub fn of(task: &Task, slot: SlotId, state: &RunState) -> Option<OwnPull> {
        let SlotId::Worker(worker) = slot else { return None };
        if !state.has_pull_per_task() {
            return None;
        }
        Some(OwnPull {
            heads: state.pull_heads(&task.spec),
            parent: state.pulls.get(&task.spec.id).and_then(|pull| pull.parent.clone()),
            gate_slot: first_gate_slot(
                (worker - 1) % state.terms.limits.gate_slots.max(1) + 1,
                state,
            ),
        })
    }

    /// Keeps the last step's parent unless a head has moved, so that no merge is made or tested twice.
    pub fn choose_parent(&mut self, task: &TaskId, rule: &Rule, context: &Context) -> Result<Oid> {
        let heads = gate::reduce_heads(&context.repo, &self.heads)?;
        if let Some(parent) = &self.parent
            && parent.heads == heads
            && context.repo.has_commit(&parent.commit)?
        {
            return Ok(parent.commit.clone());
        }
        let parent = gate::merge_heads(&context.repo, heads, rule, context.signs_commits)?;
        context.inbox.report(Event::Forge(ForgeFact::ParentChosen {
            task: task.clone(),
            parent: parent.clone(),
        }));
        Ok(self.parent.insert(parent).commit.clone())
    }

    /// The files of the parent that have conflict markers.
    pub fn conflicts(&self) -> &[String] {
        self.parent.as_ref().map_or(&[], |parent| &parent.conflicts)
    }
}

/// Whether the task has no change of its own, and only brings its pull request up to date.
pub(super) fn only_merges(step: &TaskStep, work: &Work, repo: &Repo) -> Result<bool> {
    let Some(OwnPull { parent: Some(parent), .. }) = &step.pull else { return Ok(false) };
    Ok(parent.heads.len() > 1
        && step.task.landed_before.is_some()
        && repo.tree_of(&work.base)? == repo.tree_of(&work.commit)?)
}

/// Has the pull request's next commit built and tested. Returns a report if it did not pass.
pub(super) async fn pass_gate(
    step: &TaskStep,
    own: &OwnCheck<'_>,
    context: &Context,
) -> Result<Option<Report>> {
    let Some(OwnPull { parent: Some(parent), gate_slot, .. }) = &step.pull else { return Ok(None) };
    let merge_context = MergeContext {
        target: &step.target,
        origin: &step.origin,
        tip: &parent.commit,
        parent: &parent.commit,
        rule: &step.rule,
        signs_commits: context.signs_commits,
    };
    match context.gate.test_pull(own, parent, &merge_context, *gate_slot).await? {
        PullOutcome::Passed(commit) => {
            // No other branch here has this commit, and git must keep it until it is pushed.
            block_in_place(|| {
                context.repo.move_task_branch(&format!("{}.pr", step.branch), &commit)
            })?;
            context.inbox.report(Event::Forge(ForgeFact::CommitPassed {
                task: step.task.spec.id.clone(),
                commit,
            }));
            Ok(None)
        }
        PullOutcome::Refused(setback) => Ok(Some(Report::Setback(setback))),
        PullOutcome::Cancelled => Ok(Some(Report::CutShort)),
    }
}
