//! A task's steps in a worker's slot: its agent, its own check, and perhaps a review.

mod agent;
mod briefing;
mod candidate;
mod left_out;
mod pull;
mod review;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pleach_git::{Oid, Repo};
use pleach_meter::Cap;
use pleach_worker::protocol::TaskTag;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

pub(super) use candidate::{candidate_of, purpose_of};

use self::briefing::Background;
use self::pull::OwnPull;
use super::agent_run::JobControl;
use super::context::Context;
use crate::Result;
use crate::core::{Event, ReasonCode, Report, RunState, Setback, SlotId, Step, Task, Work};
use crate::gate::{self, OwnCheck, OwnCheckOutcome, Relocked};
use crate::settings::{Limits, Rule};
use crate::text::tail;

const MAX_OUTPUT_BYTES: usize = 2000;

/// One step of a task, with all that it needs from the state as it was when the step was decided.
pub(super) struct TaskStep {
    task: Task,
    slot: SlotId,
    branch: String,
    /// The commit that its work goes on top of: the target's tip, or the parent of its own pull request.
    tip: Oid,
    /// The commit whose tests are the user's.
    origin: Oid,
    target: String,
    rule: Rule,
    may_skip_tests: bool,
    kept_checks: Vec<String>,
    kept_since: BTreeMap<String, Oid>,
    limits: Limits,
    cap: Cap,
    flakes: BTreeSet<String>,
    background: Background,
    pull: Option<OwnPull>,
}

impl TaskStep {
    pub fn new(state: &RunState, id: &str, slot: SlotId) -> Option<TaskStep> {
        let task = state.board.get(id)?;
        Some(TaskStep {
            task: task.clone(),
            slot,
            branch: state.branch(id),
            tip: state.queue.tip.clone(),
            origin: state.users_commit().clone(),
            target: state.destination().to_owned(),
            rule: state.terms.rule.clone(),
            may_skip_tests: task.next == Step::Check && state.may_skip_own_tests(task),
            kept_checks: state.kept_checks(&[&task.spec.id]),
            kept_since: state.kept_since(),
            limits: state.terms.limits.clone(),
            cap: state.cap_of(id),
            flakes: state.known_flakes(),
            background: Background::of(task, state),
            pull: OwnPull::of(task, slot, state),
        })
    }

    /// Takes the step, and reports how it ended. The core decides what follows.
    pub async fn run(mut self, context: Arc<Context>, mut control: JobControl) -> Event {
        let result = self.try_run(&context, &mut control).await;
        let report = result.unwrap_or_else(|problem| Report::Lost(problem.cause));
        Event::Reported { task: self.task.spec.id.clone(), report }
    }

    async fn try_run(&mut self, context: &Context, control: &mut JobControl) -> Result<Report> {
        // A task that is reopened starts afresh from the commit that has its earlier work.
        if let Some(landed) = self.task.landed_work.clone() {
            block_in_place(|| context.repo.delete_branches(&[(self.branch.clone(), landed)]))?;
        }
        if let Some(pull) = &mut self.pull {
            self.tip =
                block_in_place(|| pull.choose_parent(&self.task.spec.id, &self.rule, context))?;
        }
        match self.task.next {
            Step::Agent => agent::run(self, context, control).await,
            // `Gate` never starts in a slot, since such a task is queued.
            Step::Check | Step::Gate => self.own_check(context, &control.cancel).await,
            Step::Review => review::run(self, context, control).await,
        }
    }

    /// Work that started from an older tip may lack what the checks of newer tasks need.
    fn kept_checks_at(&self, base: &Oid, context: &Context) -> Vec<String> {
        let mut checks = self.kept_checks.clone();
        if *base != self.tip {
            checks.retain(|check| {
                self.kept_since.get(check).is_some_and(|landed| {
                    block_in_place(|| context.repo.contains(base, landed)).unwrap_or(false)
                })
            });
        }
        checks
    }

    async fn own_check(&self, context: &Context, cancel: &CancellationToken) -> Result<Report> {
        let own_check_for = |work: Work| OwnCheck {
            kept_checks: self.kept_checks_at(&work.base, context),
            skips_tests: match self.pull {
                Some(_) => self.rule.has_one_test_command(),
                None => self.may_skip_tests && work.base == self.tip,
            },
            candidate: candidate_of(&self.task, self.branch.clone(), work),
            rule: &self.rule,
            origin: &self.origin,
            flakes: &self.flakes,
            failed_before: self
                .task
                .rerun_of
                .iter()
                .flat_map(|failure| failure.names.clone())
                .collect(),
            slot: self.slot,
            tag: self.tag(),
            cancel,
        };
        // A rerun tests the same commit again. If that passes, the tests that failed before are flaky.
        let mut failed_before = None;
        let outcome = if let Some(failure) = &self.task.rerun_of
            && let Some(work) = failure.work.clone()
        {
            failed_before = Some(failure.names.clone());
            context.gate.test_own_work(own_check_for(work)).await?
        } else {
            let mut work = block_in_place(|| self.saved_work(&context.repo))?;
            if !self.task.relocked.is_empty() && work.base != self.tip {
                work = match context.gate.relock(&own_check_for(work), &self.tip).await? {
                    Relocked::Merged(work) => work,
                    Relocked::Failed(output) => {
                        let mut conflict = gate::conflict(&self.target, self.task.relocked.clone());
                        conflict.detail =
                            format!("{}\n\n{}", conflict.detail, tail(&output, MAX_OUTPUT_BYTES))
                                .trim_end()
                                .to_owned();
                        return Ok(Report::Setback(conflict));
                    }
                    Relocked::Cancelled => return Ok(Report::CutShort),
                };
            }
            if let Some(setback) = block_in_place(|| self.unanswered_setback(&context.repo, &work))?
            {
                return Ok(Report::Setback(setback.clone()));
            }
            if block_in_place(|| pull::only_merges(self, &work, &context.repo))? {
                OwnCheckOutcome::Passed(work)
            } else {
                context.gate.own_check(own_check_for(work)).await?
            }
        };
        Ok(match outcome {
            OwnCheckOutcome::Passed(work) => {
                let own = own_check_for(work.clone());
                if let Some(refusal) = pull::pass_gate(self, &own, context).await? {
                    return Ok(refusal);
                }
                let mut edits = self.task.landed_test_edits.clone();
                edits.extend(block_in_place(|| {
                    gate::allowed_test_edits(&context.repo, &own.candidate, own.origin, own.rule)
                })?);
                if edits != self.task.test_edits {
                    context
                        .inbox
                        .report(Event::TestsEdited { task: self.task.spec.id.clone(), edits });
                }
                Report::Passed {
                    work,
                    flaked: failed_before,
                    is_untested: own.skips_tests && self.pull.is_none(),
                }
            }
            OwnCheckOutcome::Refused(setback) => Report::Setback(setback),
            OwnCheckOutcome::Cancelled => Report::CutShort,
        })
    }

    /// The setback for a flaky test or for no gain, if the agent has changed nothing since. The same
    /// work might pass by luck.
    fn unanswered_setback(&self, repo: &Repo, work: &Work) -> Result<Option<&Setback>> {
        let task = &self.task;
        let Some(setback) = &task.setback else { return Ok(None) };
        if matches!(setback.code, ReasonCode::FlakyTest | ReasonCode::NoGain)
            && !task.skips_review
            && let Some(refused) = setback.work.as_ref().or(task.work.as_ref())
            && repo.replay(&refused.base, &refused.commit, &work.base)?.tree
                == repo.tree_of(&work.commit)?
        {
            return Ok(Some(setback));
        }
        Ok(None)
    }

    /// The work on the task's branch. It is empty if there is no branch yet.
    fn saved_work(&self, repo: &Repo) -> Result<Work> {
        match repo.branch_tip(&self.branch)? {
            Some(commit) => Ok(Work { base: self.base_of(repo, &commit)?, commit }),
            None => Ok(Work::empty_at(&self.tip)),
        }
    }

    /// The commit of the target from which the branch's diff is taken.
    fn base_of(&self, repo: &Repo, branch_tip: &Oid) -> Result<Oid> {
        let recorded = self.task.base.as_ref();
        let Some(merge_base) = repo.merge_base(branch_tip, &self.tip)? else {
            return Ok(recorded.unwrap_or(&self.tip).clone());
        };
        // If the user has rewritten the target, the merge base would count their old commits as
        // the task's work. The recorded base does not.
        if let Some(recorded) = recorded
            && !repo.contains(&merge_base, recorded)?
            && repo.contains(branch_tip, recorded)?
        {
            return Ok(recorded.clone());
        }
        // Otherwise the merge base is right, even if the target was merged into the branch meanwhile.
        Ok(merge_base)
    }

    fn tag(&self) -> TaskTag {
        TaskTag { id: self.task.spec.id.to_string(), attempt: self.task.attempts }
    }
}
