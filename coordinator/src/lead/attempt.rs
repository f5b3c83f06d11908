//! A task's steps in a worker's slot: the agent's go, its own check, and perhaps a review.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use pleach_git::{Oid, Repo};
use pleach_meter::Cap;
use pleach_prompts::lead::Setback as Words;
use pleach_worker::protocol::{Ending, TaskTag};
use tokio_util::sync::CancellationToken;

use super::briefing::Briefing;
use super::check::Trial;
use super::context::{Context, Reins, blocking};
use super::employ::{Engagement, Product};
use super::pool::Slot;
use super::{hooks, logs, mishaps, review};
use crate::Result;
use crate::core::{
    Event, Limits, ReasonCode, Report, Rule, Setback, State, Step, Task, Verdict, Work,
};
use crate::gate::{self, Contender};
use crate::text::{clip, one_line};

const FIRST_BACK_OFF: Duration = Duration::from_secs(1);

/// What a step needs to know, as it stood when the step was decided.
pub(super) struct Assignment {
    pub task: Task,
    pub slot: Slot,
    pub branch: String,
    pub tip: Oid,
    pub origin: Oid,
    pub goal: Option<String>,
    pub flakes: BTreeSet<String>,
    /// Whether the tests pass on the tip.
    pub is_green: bool,
    pub rule: Rule,
    pub limits: Limits,
    pub cap: Cap,
    /// The others who hold paths, each with a list of them.
    pub neighbours: Vec<(String, String)>,
    /// The last words of the tasks that it comes after.
    pub hand_offs: Vec<(String, String)>,
    pub notes: Vec<String>,
}

/// The work on a task's branch, if there is any.
fn saved_work(
    repo: &Repo,
    branch: &str,
    recorded_base: Option<&Oid>,
    tip: &Oid,
) -> Result<Option<Work>> {
    let Some(commit) = repo.branch_tip(branch)? else { return Ok(None) };
    // The branch may have been brought up to date since its base was recorded, by us or by a person.
    let base = match (recorded_base, repo.merge_base(&commit, tip)?) {
        (Some(recorded), Some(shared))
            if !repo.contains(&shared, recorded)? && repo.contains(&commit, recorded)? =>
        {
            recorded.clone()
        }
        (recorded, shared) => shared.or(recorded.cloned()).unwrap_or_else(|| tip.clone()),
    };
    Ok(Some(Work { base, commit }))
}

impl Assignment {
    pub fn new(state: &State, task: &str, slot: usize) -> Option<Assignment> {
        let others = state
            .board
            .holding()
            .filter(|other| *other.spec.id != *task && !other.paths.is_empty());
        let paths = |other: &Task| {
            other.paths.iter().take(8).map(|path| path.as_str()).collect::<Vec<_>>().join(", ")
        };
        let before = state.board.get(task)?.spec.after.iter().filter_map(|id| state.board.get(id));
        let before = before.filter(|task| !task.summary.trim().is_empty()).take(8);
        Some(Assignment {
            hand_offs: before
                .map(|task| (task.spec.id.to_string(), clip(task.summary.trim(), 1000)))
                .collect(),
            notes: state.notes.clone(),
            task: state.board.get(task)?.clone(),
            slot: Slot::Worker(slot),
            branch: state.branch(task),
            tip: state.queue.tip.clone(),
            origin: state.run.origin.clone(),
            goal: state.run.goal.clone(),
            flakes: state.known_flakes(),
            is_green: state.queue.is_green(),
            rule: state.terms.rule.clone(),
            limits: state.terms.limits.clone(),
            cap: state.cap_of(task),
            neighbours: others
                .take(16)
                .map(|other| (other.spec.id.to_string(), paths(other)))
                .collect(),
        })
    }

    /// The effect of the task's next step.
    pub async fn take_step(self, context: Arc<Context>, mut reins: Reins) -> Event {
        let report = match self.task.next {
            Step::Agent => self.run_agent(&context, &mut reins).await,
            Step::Review => review::run(&self, &context, &mut reins).await,
            Step::Check | Step::Gate => self.run_check(&context, &reins.cancel).await,
        };
        Event::Reported {
            task: self.task.spec.id.clone(),
            report: report.unwrap_or_else(|problem| Report::Lost(problem.cause)),
        }
    }

    pub fn saved_work(&self, repo: &Repo) -> Result<Option<Work>> {
        saved_work(repo, &self.branch, self.task.base.as_ref(), &self.tip)
    }

    pub fn is_last_attempt(&self) -> bool {
        self.task.attempts_left(&self.limits) <= 1
    }

    pub fn tag(&self) -> TaskTag {
        TaskTag { id: self.task.spec.id.to_string(), attempt: self.task.attempts }
    }

    /// The worker's own check: the quick tests, then the task's `check`.
    pub fn commands(&self) -> Vec<String> {
        let tests = self.rule.quick.as_ref().or(self.rule.test.as_ref());
        let mut commands: Vec<_> =
            tests.into_iter().chain(&self.task.spec.check).cloned().collect();
        commands.dedup();
        commands
    }

    /// Whatever made an agent or its process fail may pass, given a moment.
    fn back_off(&self) -> Duration {
        let has_crashed = self
            .task
            .setback
            .as_ref()
            .is_some_and(|setback| setback.code == ReasonCode::AgentFailed);
        let crashes = self.task.losses_in_a_row + if has_crashed { self.task.failures } else { 0 };
        FIRST_BACK_OFF * ((1 << crashes.min(6)) - 1)
    }

    async fn run_agent(&self, context: &Arc<Context>, reins: &mut Reins) -> Result<Report> {
        reins.cancel.run_until_cancelled(tokio::time::sleep(self.back_off())).await;
        let (task, id) = (&self.task, &self.task.spec.id);
        let agent = context.crew.for_task(&task.spec, task.failures > 0 && self.is_last_attempt());
        let Briefing { start, prompt, history } =
            blocking(|| Briefing::prepare(self, agent, context))?;
        let mut on_prompt = vec![Event::Briefed {
            task: id.clone(),
            base: start.base.clone(),
            agent: agent.identity(),
        }];
        let messages = task.messages.len();
        on_prompt
            .extend((task.heard < messages).then(|| Event::Heard { task: id.clone(), messages }));
        let log = task.setback.as_ref().and_then(|setback| setback.log.as_ref());
        // A gate's log would give the held-out tests away.
        let log = log.filter(|log| self.rule.held_out.is_none() || !logs::is_of_gate(log));
        let engagement = Engagement {
            agent,
            account: id.clone(),
            cap: self.cap,
            transcript: id.to_string(),
            tag: self.tag(),
            slot: self.slot,
            start,
            setup: self.rule.setup.clone(),
            failure_log: log.and_then(|log| std::fs::read_to_string(context.files.log(log)).ok()),
            prompt,
            history,
            product: Product::Branch {
                name: self.branch.clone(),
                approved: task.waived.iter().cloned().collect(),
            },
            on_prompt,
        };
        Ok(report_of(engagement.run(context, reins).await?.1))
    }

    fn contender(&self, work: &Work) -> Contender {
        let Task { spec, waived, .. } = &self.task;
        Contender { spec: spec.clone(), work: work.clone(), waived: waived.clone() }
    }

    /// Turns down work whose diff alone shows that it can't land.
    fn inspect(&self, repo: &Repo, work: &Work) -> Result<Option<Report>> {
        let task = self.contender(work);
        let setback = match mishaps::find(repo, &task)? {
            None => gate::inspect(repo, &task, &self.origin, &self.rule)?,
            found => found,
        };
        Ok(setback.map(|setback| Report::Setback(Setback { work: Some(task.work), ..setback })))
    }

    async fn run_check(
        &self,
        context: &Arc<Context>,
        cancel: &CancellationToken,
    ) -> Result<Report> {
        let nothing = || Work { base: self.tip.clone(), commit: self.tip.clone() };
        let mut work = blocking(|| self.saved_work(&context.repo))?.unwrap_or_else(nothing);
        if let Some(report) = blocking(|| self.inspect(&context.repo, &work))? {
            return Ok(report);
        }
        let inspected = work.clone();
        if let Some(report) = hooks::apply(self, &mut work, context, cancel).await? {
            return Ok(report);
        }
        if work != inspected
            && let Some(report) = blocking(|| self.inspect(&context.repo, &work))?
        {
            return Ok(report);
        }
        let trial = Trial::own_check(self, self.contender(&work));
        let (mut flaked, mut reruns) = (None, self.limits.reruns);
        loop {
            match trial.run(context, cancel).await? {
                None => return Ok(Report::CutShort),
                Some(Verdict::Pass(_)) => return Ok(Report::Passed { work, flaked }),
                // A rerun is cheaper than a model's search for a bug that is not there.
                Some(Verdict::Fail(setback)) if setback.doubts_target && reruns > 0 => {
                    (flaked, reruns) = (Some(setback.names), reruns - 1);
                }
                Some(Verdict::Fail(setback) | Verdict::CouldNotRun(setback)) => {
                    return Ok(Report::Setback(Setback { work: Some(work), ..setback }));
                }
            }
        }
    }
}

fn report_of(ending: Ending) -> Report {
    Report::Setback(match ending {
        Ending::Finished { summary } => return Report::Worked { summary: clip(&summary, 2000) },
        Ending::Refused | Ending::UsageLimit { .. } | Ending::Cancelled => return Report::CutShort,
        Ending::GaveUp { why } | Ending::CouldNotStart { why } => {
            let summary = one_line(&why, 300);
            Setback::new(ReasonCode::AgentFailed, summary, Words::GaveUp { why: &clip(&why, 4000) })
        }
        Ending::Asked { question } => {
            let question = clip(&question, 2000);
            Setback::new(
                ReasonCode::Question,
                format!("it asks: {question}"),
                Words::Asked { question: &question },
            )
        }
        Ending::NeedsApproval { call } => {
            let words = Words::CallRefused { call: &clip(&call, 500) };
            let setback = Setback::new(
                ReasonCode::CommandApproval,
                format!("it wants to run: {}", clip(&call, 500)),
                words,
            );
            Setback { waivers: vec![call], ..setback }
        }
    })
}
