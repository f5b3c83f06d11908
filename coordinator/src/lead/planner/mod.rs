//! The planner: a worker whose product is a plan, and whose check is that the plan is valid.

mod retrospect;

use std::sync::Arc;

use pleach_git::Oid;
use pleach_meter::Cap;
use pleach_prompts::lead::{self as words, Retrospect};
use pleach_worker::protocol::{Ending, TaskTag};

use super::context::{Context, Reins, blocking};
use super::employ::{Engagement, Product};
use super::pool::Slot;
use super::{logs, start};
use crate::core::{Event, FREE_LOSSES, Reason, ReasonCode, State, TaskId, Terms, Work};
use crate::plan::{FILE_NAME, Plan};
use crate::settings::crew;
use crate::{Problem, Result, text, transcript};

pub(super) struct Round {
    id: TaskId,
    slot: Slot,
    goal: String,
    tip: Oid,
    terms: Terms,
    cap: Cap,
    /// `None` where the planner has only the goal to go by.
    retrospect: Option<Retrospect>,
    /// The ids of the tasks so far.
    earlier: Vec<TaskId>,
    is_first: bool,
}

/// How one go of the planner ended.
enum Go {
    /// It finished, and its files are in this commit.
    Wrote(Oid),
    GaveUp(String),
    Lost(String),
    CutShort,
}

impl Round {
    pub fn new(state: &State, slot: usize) -> Round {
        let (is_first, terms) = (state.rounds.number == 1 && !state.has_begun, &state.terms);
        let has_history = !is_first
            || (terms.rule.ratchet && !terms.rule.new_project && state.queue.score.is_some());
        Round {
            is_first,
            retrospect: has_history.then(|| retrospect::of(state)),
            earlier: state.board.tasks().map(|task| task.spec.id.clone()).collect(),
            id: state.planner(),
            slot: Slot::Worker(slot),
            goal: state.run.goal.clone().unwrap_or_else(|| words::DefaultGoal.to_string()),
            tip: state.queue.tip.clone(),
            terms: state.terms.clone(),
            cap: state.cap_of(&state.planner()),
        }
    }

    pub async fn run(mut self, context: Arc<Context>, mut reins: Reins) -> Event {
        if let Some(retrospect) = &mut self.retrospect {
            retrospect.tests =
                std::fs::read_to_string(context.files.log(&logs::digest(&self.tip))).ok();
        }
        let no_plan =
            |text| Event::NotPlanned { reason: Some(Reason::new(ReasonCode::NoPlan, text)) };
        let path = context.files.plan();
        let plan = match self.kept_or_new_plan(&context, &mut reins).await {
            Ok(Some(plan)) => plan,
            Ok(None) => return Event::NotPlanned { reason: None },
            Err(problem) => return no_plan(format!("the planner wrote no valid plan: {problem}")),
        };
        if !self.is_first {
            return Event::Planned { plan };
        }
        _ = plan.to_toml().map(|text| std::fs::write(&path, text));
        let Some(confirm) = context.confirm.filter(|_| !plan.tasks.is_empty()) else {
            return Event::Planned { plan };
        };
        context
            .inbox
            .report(Event::Active { worker: self.id, activity: "waits for your answer".into() });
        let asking = tokio::task::spawn_blocking(move || confirm(&plan).then_some(plan));
        match reins.cancel.run_until_cancelled(asking).await {
            Some(Ok(Some(plan))) => Event::Planned { plan },
            _ => no_plan(format!("the plan was not accepted; it is kept in {}", path.display())),
        }
    }

    /// A plan that was paid for but not yet accepted is offered again, with any edits made to it since.
    async fn kept_or_new_plan(
        &self,
        context: &Arc<Context>,
        reins: &mut Reins,
    ) -> Result<Option<Plan>> {
        let path = context.files.plan();
        if self.is_first && path.exists() {
            return self.parse(&text::read(&path)?, &path.display().to_string()).map(Some);
        }
        self.write_plan(context, reins).await
    }

    /// `None` if the planner was cut short.
    async fn write_plan(&self, context: &Arc<Context>, reins: &mut Reins) -> Result<Option<Plan>> {
        let (mut commit, mut rejection, mut attempt, mut losses) = (self.tip.clone(), None, 1, 0);
        loop {
            let problem =
                match self.go(context, &commit, attempt, rejection.as_ref(), reins).await? {
                    Go::CutShort => return Ok(None),
                    Go::Lost(_) if losses < FREE_LOSSES => {
                        losses += 1;
                        continue;
                    }
                    Go::GaveUp(why) | Go::Lost(why) => Problem::plain(why),
                    Go::Wrote(written) => {
                        commit = written;
                        match blocking(|| self.read_plan(context, &commit)) {
                            Ok(plan) => return Ok(Some(plan)),
                            Err(problem) => problem,
                        }
                    }
                };
            if attempt >= self.terms.limits.attempts {
                return Err(problem);
            }
            (rejection, attempt) = (Some(problem), attempt + 1);
        }
    }

    async fn go(
        &self,
        context: &Arc<Context>,
        commit: &Oid,
        attempt: u32,
        rejection: Option<&Problem>,
        reins: &mut Reins,
    ) -> Result<Go> {
        let agent = context.crew.planner();
        let goes_on = rejection.is_some() && agent.remembers();
        let history = if goes_on {
            transcript::conversation(&context.files.transcript(&self.id))
        } else {
            Vec::new()
        };
        let job = history.is_empty().then(|| self.job(context));
        let log = std::fs::read_to_string(context.files.log(&logs::of_gate(&self.tip)));
        let engagement = Engagement {
            agent,
            account: self.id.clone(),
            cap: self.cap,
            transcript: self.id.to_string(),
            tag: TaskTag { id: crew::PLANNER.into(), attempt },
            slot: self.slot,
            start: Work { base: self.tip.clone(), commit: commit.clone() },
            prompt: Some(
                job.into_iter().chain(rejection.map(rejected)).collect::<Vec<_>>().join("\n\n"),
            ),
            history,
            // With failures to trace, it must be able to run the tests.
            setup: self.terms.rule.setup.clone().filter(|_| self.retrospect.is_some()),
            failure_log: log.ok().filter(|_| self.terms.rule.held_out.is_none()),
            product: Product::File(FILE_NAME),
            on_prompt: Vec::new(),
        };
        Ok(match engagement.run(context, reins).await {
            Ok((commit, Ending::Finished { .. })) => Go::Wrote(commit),
            Ok((_, Ending::GaveUp { why } | Ending::CouldNotStart { why })) => Go::GaveUp(why),
            Err(problem) => Go::Lost(problem.cause),
            Ok((_, Ending::NeedsApproval { call })) => {
                Go::GaveUp(format!("the planner can't wait for approval of `{call}`"))
            }
            Ok(_) => Go::CutShort,
        })
    }

    fn job(&self, context: &Context) -> String {
        let words = words::Planner {
            goal: self.goal.trim(),
            file: FILE_NAME,
            workers: self.terms.limits.workers,
            test: self.terms.rule.test.as_deref(),
            may_be_red: self.terms.rule.ratchet,
            instructions: context.crew.planner().instructions.as_deref(),
            roles: &context.crew.task_roles(),
            until_green: self.terms.until_green,
        };
        self.retrospect
            .iter()
            .fold(words.to_string(), |job, retrospect| format!("{job}\n\n{retrospect}"))
    }

    /// Only a planner that has seen how the run stands may find nothing to do.
    fn parse(&self, text: &str, name: &str) -> Result<Plan> {
        Plan::parse_next(text, name, self.retrospect.as_ref().map(|_| &self.earlier[..]))
    }

    fn read_plan(&self, context: &Context, commit: &Oid) -> Result<Plan> {
        let bytes = context.repo.read_file(commit, FILE_NAME)?;
        let bytes = bytes.ok_or_else(|| Problem::plain(format!("{FILE_NAME} does not exist")))?;
        let mut plan = self.parse(&text::decode(&bytes, FILE_NAME)?, FILE_NAME)?;
        plan.goal = Some(self.goal.clone());
        for task in &plan.tasks {
            context.crew.require_role(task)?;
            if self.terms.until_green && !task.edits_tests.is_empty() {
                let cause = format!(
                    "`{}` has `edits_tests`, but the existing tests are the measure of this run",
                    task.id
                );
                return Err(Problem::new(
                    cause,
                    "Remove it, and have the task mend the code instead.",
                ));
            }
            if task.agent.is_some() {
                return Err(Problem::new(
                    format!("`{}` names an agent, which is the user's choice", task.id),
                    "Remove `agent`.",
                ));
            }
        }
        match (&self.terms.rule.test, &plan.test) {
            // The gate's rule is not the planner's to change.
            (Some(_), _) => (plan.test, plan.setup) = (self.terms.flags.gate.test.clone(), None),
            (None, Some(test)) if plan.setup.is_none() => start::require_program("test", test)?,
            (None, Some(_)) => {}
            (None, None) => {
                return Err(Problem::new(
                    "it gives no test command",
                    "Set `test` above the first [[task]].",
                ));
            }
        }
        Ok(plan)
    }
}

fn rejected(problem: &Problem) -> String {
    words::PlanRejected { file: FILE_NAME, cause: &problem.cause, mend: problem.mend.as_deref() }
        .to_string()
}
