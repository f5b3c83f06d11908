//! The planner: a worker whose product is a plan, and whose check is that the plan is valid.

use std::sync::Arc;

use pleach_git::Oid;
use pleach_prompts::lead as words;
use pleach_worker::protocol::{AgentJob, Ending, Entry, Harness, Job, JobKind, Outcome, TaskTag};

use super::context::{Context, Reins, blocking};
use super::pool::Slot;
use super::preflight;
use super::session::{self, Client};
use crate::core::{Event, Reason, ReasonCode, State, TaskId, Terms};
use crate::plan::{FILE_NAME, Plan};
use crate::transcript::{self, Transcript};
use crate::{Problem, Result, text};

pub(super) struct Round {
    id: TaskId,
    slot: Slot,
    goal: String,
    tip: Oid,
    terms: Terms,
}

/// How one go of the planner ended.
enum Go {
    /// It finished, and its files are in this commit.
    Wrote(Oid),
    GaveUp(String),
    CutShort,
}

impl Round {
    pub fn new(state: &State, slot: usize) -> Round {
        Round {
            id: state.planner(),
            slot: Slot::Worker(slot),
            goal: state.run.goal.clone().unwrap_or_default(),
            tip: state.queue.tip.clone(),
            terms: state.terms.clone(),
        }
    }

    pub async fn run(self, context: Arc<Context>, mut reins: Reins) -> Event {
        context.meter.set_cap(&self.id, self.terms.limits.worker_cap);
        let no_plan =
            |text| Event::NotPlanned { reason: Some(Reason::new(ReasonCode::NoPlan, text)) };
        let path = context.files.plan();
        let plan = match self.kept_or_new_plan(&context, &mut reins).await {
            Ok(Some(plan)) => plan,
            Ok(None) => return Event::NotPlanned { reason: None },
            Err(problem) => return no_plan(format!("the planner wrote no valid plan: {problem}")),
        };
        _ = plan.to_toml().map(|text| std::fs::write(&path, text));
        let Some(confirm) = context.confirm else { return Event::Planned { plan } };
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
        if path.exists() {
            return Plan::parse(&text::read(&path)?, &path.display().to_string()).map(Some);
        }
        self.write_plan(context, reins).await
    }

    /// `None` if the planner was cut short.
    async fn write_plan(&self, context: &Arc<Context>, reins: &mut Reins) -> Result<Option<Plan>> {
        let (mut commit, mut rejection, mut attempt) = (self.tip.clone(), None, 1);
        loop {
            let problem =
                match self.go(context, &commit, attempt, rejection.as_ref(), reins).await? {
                    Go::CutShort => return Ok(None),
                    Go::GaveUp(why) => Problem::plain(why),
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
        let path = context.files.transcript(&self.id);
        let mut transcript =
            Transcript::open(&path, context.agent.key()).map_err(Problem::at(&path))?;
        let mut prompt: Vec<_> = rejection.map(rejected).into_iter().collect();
        if rejection.is_none() || !context.agent.remembers() {
            transcript.append(&Entry::Restart).map_err(Problem::at(&path))?;
            let (workers, test) = (self.terms.limits.workers, self.terms.rule.test.as_deref());
            prompt.insert(
                0,
                words::Planner {
                    goal: self.goal.trim(),
                    file: FILE_NAME,
                    workers,
                    test,
                    may_be_red: self.terms.rule.ratchet,
                }
                .to_string(),
            );
        }
        let job = Job {
            commit: commit.clone(),
            setup: None,
            task: Some(TaskTag { id: "planner".into(), attempt }),
            failure_log: None,
            kind: JobKind::Agent(AgentJob {
                agent: context.agent.agent.clone(),
                prompt: Some(prompt.join("\n\n")),
                history: transcript::conversation(&path),
                base: self.tip.clone(),
                branch: None,
                product: Some(FILE_NAME.into()),
                time_limit: context.settings.attempt_time(),
                harness: Harness { holds_for_answers: false, ..context.harness.clone() },
            }),
        };
        let client = Client {
            id: self.id.clone(),
            transcript: Some(transcript),
            on_prompt: Vec::new(),
            notices: Some(&mut reins.notices),
        };
        Ok(match session::run(context, self.slot, job, Some(client), &reins.cancel).await {
            Ok(Outcome::Worked { commit, ending: Ending::Finished { .. } }) => Go::Wrote(commit),
            Ok(Outcome::Worked {
                ending: Ending::GaveUp { why } | Ending::CouldNotStart { why },
                ..
            })
            | Err(why) => Go::GaveUp(why),
            Ok(Outcome::Worked { ending: Ending::NeedsApproval { call }, .. }) => {
                Go::GaveUp(format!("the planner can't wait for approval of `{call}`"))
            }
            Ok(_) => Go::CutShort,
        })
    }

    fn read_plan(&self, context: &Context, commit: &Oid) -> Result<Plan> {
        let bytes = context.repo.read_file(commit, FILE_NAME)?;
        let bytes = bytes.ok_or_else(|| Problem::plain(format!("{FILE_NAME} does not exist")))?;
        let mut plan = Plan::parse(&text::decode(&bytes, FILE_NAME)?, FILE_NAME)?;
        plan.goal = Some(self.goal.clone());
        match (&self.terms.rule.test, &plan.test) {
            // The gate's rule is not the planner's to change.
            (Some(_), _) => (plan.test, plan.setup) = (self.terms.flags.gate.test.clone(), None),
            (None, Some(test)) if plan.setup.is_none() => preflight::require_program("test", test)?,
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
