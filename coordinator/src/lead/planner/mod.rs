//! The planner: an agent whose output is a plan file, and whose check is that the plan is valid.

mod progress;

use std::fs;
use std::sync::Arc;

use pleach_git::Oid;
use pleach_meter::Cap;
use pleach_prompts::lead::{self as prompts, Retrospect};
use pleach_worker::protocol::{AgentPurpose, Ending, TaskTag};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::agent_run::{AgentOutput, AgentResult, AgentRun, JobControl};
use super::context::Context;
use super::start::require_program;
use crate::core::{
    Event, PlannerFailure, Reason, ReasonCode, RunState, Score, SlotId, Terms, Work,
};
use crate::gate::logs;
use crate::plan::{FILE_NAME, Plan, TaskId, TaskSpec};
use crate::settings::{AgentChoice, TestEdits, crew};
use crate::{Problem, Result, text, transcript};

/// One attempt of the planner, with all that it needs from the state as it was when it was decided.
pub(super) struct PlannerAttempt {
    id: TaskId,
    /// Which attempt of its round this is, from 1.
    number: u32,
    slot: SlotId,
    goal: String,
    tip: Oid,
    terms: Terms,
    cap: Cap,
    /// What was wrong with the round's last plan.
    rejection: Option<PlannerFailure>,
    /// How the run has gone so far. `None` where the planner has only the goal to go by.
    progress: Option<Retrospect>,
    /// What it is told of the score, if the run has one.
    about_score: Option<String>,
    earlier_tasks: Vec<TaskId>,
    /// The run's first plan is saved, and the user is asked about it.
    is_first_plan: bool,
    /// The results of the tip, if it has been tested.
    score: Option<Score>,
}

impl PlannerAttempt {
    pub fn new(state: &RunState, slot: SlotId) -> PlannerAttempt {
        let rule = &state.terms.rule;
        let is_first_plan = state.rounds.number == 1 && !state.has_begun;
        let has_test_results = rule.ratchet && !rule.new_project && state.queue.score.is_some();
        let has_progress = !is_first_plan || has_test_results;
        PlannerAttempt {
            id: state.planner(),
            number: state.rounds.attempts.failures + 1,
            slot,
            goal: state.run.goal.clone().unwrap_or_else(|| prompts::DefaultGoal.to_string()),
            tip: state.queue.tip.clone(),
            terms: state.terms.clone(),
            cap: state.cap_of(&state.planner()),
            rejection: state.rounds.attempts.rejection.clone(),
            progress: has_progress.then(|| progress::of(state)),
            about_score: progress::about_score(state),
            earlier_tasks: state.board.tasks().map(|task| task.spec.id.clone()).collect(),
            is_first_plan,
            score: state.queue.score.clone().filter(|_| !rule.new_project || state.has_begun),
        }
    }

    /// Makes the attempt, and reports how it ended. The core decides whether there is another.
    pub async fn run(mut self, context: Arc<Context>, mut control: JobControl) -> Event {
        if self.is_first_plan && context.files.plan().exists() {
            return self.offer_saved_plan(&context, &control.cancel).await;
        }
        if let Some(progress) = &mut self.progress {
            progress.tests = logs::read(&context.files, &logs::of_red_suite(&self.tip));
        }
        let agent_run = match context.crew.planner() {
            Ok(agent) => self.agent_run(agent, &context),
            Err(problem) => return no_plan(problem.cause),
        };
        let base = agent_run.start.base.clone();
        let AgentResult { commit, ending, .. } = match agent_run.run(&context, &mut control).await {
            Ok(ended) => ended,
            Err(problem) => {
                return Event::PlannerFailed { failure: PlannerFailure::Lost(problem.cause) };
            }
        };
        let plan = match ending {
            Ending::Finished { .. } => block_in_place(|| self.read_plan(&context, &commit)),
            Ending::GaveUp { why } | Ending::CouldNotStart { why } | Ending::Rejected { why } => {
                Err(Problem::plain(why))
            }
            Ending::Interrupted { why } => {
                return Event::PlannerFailed { failure: PlannerFailure::Interrupted(why) };
            }
            Ending::Declined { why } => {
                return no_plan(format!("the planner wrote no plan: {why}"));
            }
            Ending::NeedsApproval { call } => {
                Err(Problem::plain(prompts::PlanFault::NeedsApproval { call: &call }))
            }
            _ => return Event::NotPlanned { reason: None },
        };
        match plan {
            Ok(plan) if self.is_first_plan => self.offer(plan, &context, &control.cancel).await,
            Ok(plan) => Event::Planned { plan },
            Err(problem) => {
                let cause = text::clip(&problem.cause, 4000);
                let work = Work { base, commit };
                let failure = PlannerFailure::Rejected { cause, fix: problem.mend, work };
                Event::PlannerFailed { failure }
            }
        }
    }

    /// A plan that was paid for but not accepted is offered again, with any edits made to it since.
    async fn offer_saved_plan(&self, context: &Context, cancel: &CancellationToken) -> Event {
        let path = context.files.plan();
        match text::read(&path).and_then(|text| self.parse(&text, &path.display().to_string())) {
            Ok(plan) => self.offer(plan, context, cancel).await,
            Err(problem) => no_plan(format!("the planner wrote no valid plan: {problem}")),
        }
    }

    /// Saves the run's first plan and, if the user is there to answer, asks whether it may run.
    async fn offer(&self, plan: Plan, context: &Context, cancel: &CancellationToken) -> Event {
        let path = context.files.plan();
        let saved =
            plan.to_toml().and_then(|text| fs::write(&path, text).map_err(Problem::at(&path)));
        if let Err(problem) = saved {
            tracing::warn!(%problem, "could not save the plan");
        }
        let confirm = match context.confirm {
            Some(confirm) if !plan.tasks.is_empty() => confirm,
            _ => return Event::Planned { plan },
        };
        let activity = "waits for your answer".into();
        context.inbox.report(Event::Active { worker: self.id.clone(), activity });
        let asking = tokio::task::spawn_blocking(move || confirm(&plan).then_some(plan));
        match cancel.run_until_cancelled(asking).await {
            Some(Ok(Some(plan))) => Event::Planned { plan },
            _ => no_plan(format!("the plan was not accepted; it is kept in {}", path.display())),
        }
    }

    fn agent_run<'a>(&self, agent: &'a AgentChoice, context: &Context) -> AgentRun<'a> {
        let rule = &self.terms.rule;
        let mut start = Work::empty_at(&self.tip);
        let mut history = Vec::new();
        let mut parts = Vec::new();
        if let Some(PlannerFailure::Rejected { cause, fix, work }) = &self.rejection {
            start = work.clone();
            if agent.keeps_conversation() {
                history = transcript::conversation(&context.files.transcript(&self.id));
            }
            let rejected = prompts::PlanRejected { file: FILE_NAME, cause, mend: fix.as_deref() };
            parts.push(rejected.to_string());
        }
        if history.is_empty() {
            parts.insert(0, self.job_prompt(agent, context));
        }
        // A gate's log would give the held-out tests away.
        let failure_log = match rule.held_out {
            Some(_) => None,
            None => logs::read(&context.files, &logs::of_gate(&self.tip)),
        };
        AgentRun {
            agent,
            account: self.id.clone(),
            cap: self.cap,
            transcript_name: self.id.to_string(),
            tag: TaskTag { id: crew::PLANNER.into(), attempt: self.number },
            slot: self.slot,
            start,
            setup: rule.setup.clone(),
            failure_log,
            prompt: Some(parts.join("\n\n")),
            history,
            output: AgentOutput::File(FILE_NAME),
            duty: AgentPurpose::Plan,
            on_prompt: Vec::new(),
        }
    }

    fn job_prompt(&self, agent: &AgentChoice, context: &Context) -> String {
        if self.terms.proposes_commands {
            return self.goal.clone();
        }
        let job = prompts::Planner {
            goal: self.goal.trim(),
            file: FILE_NAME,
            workers: self.terms.limits.workers,
            test: self.terms.rule.test.as_deref(),
            // Where tests go unnamed, only a green result lands.
            may_be_red: self.terms.rule.ratchet
                && self.score.as_ref().is_none_or(|score| score.hint.is_none()),
            instructions: agent.instructions.as_deref(),
            roles: &context.crew.task_roles(),
            until_green: self.terms.plans_in_rounds(),
            setup: self.terms.rule.setup.as_deref(),
            may_edit_tests: self.terms.rule.test_edits == TestEdits::Flag,
            passes: self.score.as_ref().is_some_and(|score| score.green),
            passing_tests: self.score.as_ref().and_then(|score| Some(score.tally?.passed)),
        };
        let mut parts = vec![job.to_string()];
        parts.extend(self.progress.iter().map(ToString::to_string));
        parts.extend(self.about_score.clone());
        parts.join("\n\n")
    }

    /// Only a planner that has seen the run's progress may refer to earlier tasks, or plan nothing.
    fn parse(&self, text: &str, name: &str) -> Result<Plan> {
        let may_be_empty = self.progress.is_some() || self.terms.proposes_commands;
        let earlier = if may_be_empty { Some(&self.earlier_tasks[..]) } else { None };
        Plan::parse_continuation(text, name, earlier)
    }

    fn read_plan(&self, context: &Context, commit: &Oid) -> Result<Plan> {
        let Some(bytes) = context.repo.load_file(commit, FILE_NAME)? else {
            return Err(Problem::plain(prompts::PlanFault::NoFile { file: FILE_NAME }));
        };
        let mut plan = self.parse(&text::decode(&bytes, FILE_NAME)?, FILE_NAME)?;
        plan.goal = Some(self.goal.clone());
        for task in &mut plan.tasks {
            context.crew.require_role(task)?;
            self.refuse_user_only_fields(task)?;
            if task.check.is_some() {
                Arc::make_mut(task).keep_check.get_or_insert(true);
            }
        }
        if self.terms.rule.test.is_some() {
            // The planner can't change the rule. The saved plan repeats only the user's own `--test`.
            plan.test = self.terms.flags.gate.test.clone();
            plan.setup = None;
            return Ok(plan);
        }
        let Some(test) = &plan.test else {
            return Err(Problem::plain(prompts::PlanFault::NoTestCommand));
        };
        // Set-up may be what installs the test program.
        if plan.setup.is_none() {
            require_program("test", test)?;
        }
        Ok(plan)
    }

    fn refuse_user_only_fields(&self, task: &TaskSpec) -> Result<()> {
        if self.terms.plans_in_rounds() && !task.edits_tests.is_empty() {
            return Err(Problem::plain(prompts::PlanFault::EditsTests { task: &task.id }));
        }
        if task.agent.is_some() {
            return Err(Problem::plain(prompts::PlanFault::NamesAgent { task: &task.id }));
        }
        Ok(())
    }
}

fn no_plan(text: String) -> Event {
    Event::NotPlanned { reason: Some(Reason::new(ReasonCode::NoPlan, text)) }
}
