//! Tests a commit in a slot, and has the results judged.

use std::sync::Arc;

use pleach_git::Oid;
use pleach_worker::protocol::{CheckJob, Exit, Job, JobKind, Outcome, Ran, TaskTag};
use tokio_util::sync::CancellationToken;

use super::attempt::Assignment;
use super::context::Context;
use super::pool::Slot;
use super::session::{self, Client};
use crate::core::{Event, Rule, Score, State, Verdict, Work};
use crate::verdict::{Place, judge};
use crate::{Problem, Result};

/// How often a gate slot may be lost in one test before the test counts as one that could not run.
const MOST_LOSSES: u32 = 3;

pub(super) struct Trial {
    commit: Oid,
    slot: Slot,
    place: Place,
    /// The test command, then the tasks' checks.
    commands: Vec<String>,
    rule: Rule,
    tag: Option<TaskTag>,
    /// A new project's first commit, on which the test command need not work.
    may_fail: bool,
    log: String,
}

impl Trial {
    pub fn own_check(assignment: &Assignment, work: &Work) -> Trial {
        Trial {
            commit: work.commit.clone(),
            slot: assignment.slot,
            place: Place::OwnCheck,
            commands: assignment.commands(),
            rule: assignment.rule.clone(),
            tag: Some(assignment.tag()),
            may_fail: false,
            log: format!("{}.{}.log", assignment.task.spec.id, work.commit.short()),
        }
    }

    /// A test of a batch or, with none, of the target.
    pub fn at_gate(state: &State, batch: Option<u64>, slot: usize) -> Trial {
        let (rule, batch) = (&state.terms.rule, batch.and_then(|number| state.queue.batch(number)));
        let commit =
            batch.and_then(|batch| batch.commit.clone()).unwrap_or_else(|| state.queue.tip.clone());
        let tasks =
            batch.iter().flat_map(|batch| &batch.tasks).filter_map(|task| state.board.get(task));
        let commands = rule.test.iter().chain(tasks.flat_map(|task| &task.spec.check));
        Trial {
            slot: Slot::Gate(slot),
            place: Place::Gate,
            commands: commands.cloned().collect::<indexmap::IndexSet<_>>().into_iter().collect(),
            rule: rule.clone(),
            tag: None,
            may_fail: rule.new_project && commit == state.run.origin,
            log: format!("gate.{}.log", commit.short()),
            commit,
        }
    }

    /// The effect of a test in a gate slot.
    pub async fn test(self, test: u64, context: Arc<Context>, cancel: CancellationToken) -> Event {
        let mut losses = 0;
        let verdict = loop {
            match self.run(&context, &cancel).await {
                Ok(verdict) => break verdict,
                Err(_) if cancel.is_cancelled() => break None,
                Err(_) if losses < MOST_LOSSES => losses += 1,
                Err(problem) => {
                    let (command, exit) = (
                        self.commands.first().cloned().unwrap_or_default(),
                        Exit::NotStarted(problem.cause),
                    );
                    break Some(self.judge(
                        &context,
                        &[Ran { command, exit, output: String::new(), reports: Vec::new() }],
                    ));
                }
            }
        };
        Event::TestEnded { test, verdict }
    }

    /// The verdict, unless the test was called off.
    pub async fn run(
        &self,
        context: &Arc<Context>,
        cancel: &CancellationToken,
    ) -> Result<Option<Verdict>> {
        let (commands, results) = (self.commands.clone(), self.rule.results.clone());
        let job = Job {
            commit: self.commit.clone(),
            setup: self.rule.setup.clone(),
            task: self.tag.clone(),
            failure_log: None,
            kind: JobKind::Check(CheckJob {
                commands,
                results,
                time_limit: context.settings.test_time(),
            }),
        };
        let client = self.tag.as_ref().map(|tag| Client {
            id: tag.id.as_str().into(),
            transcript: None,
            on_prompt: None,
        });
        Ok(
            match session::run(context, self.slot, job, client, cancel)
                .await
                .map_err(Problem::plain)?
            {
                Outcome::Checked(results) if results.len() == self.commands.len() => {
                    Some(self.judge(context, &results))
                }
                Outcome::SetupFailed(ran) => Some(match self.judge(context, &[ran]) {
                    Verdict::Fail(setback) => Verdict::CouldNotRun(setback),
                    other => other,
                }),
                Outcome::Cancelled => None,
                _ => {
                    return Err(Problem::plain(
                        "its worker answered with something other than results",
                    ));
                }
            },
        )
    }

    fn judge(&self, context: &Context, results: &[Ran]) -> Verdict {
        let mut verdict = judge(results, self.place);
        if let Verdict::Fail(setback) | Verdict::CouldNotRun(setback) = &mut verdict {
            if self.may_fail {
                return Verdict::Pass(Score::default());
            }
            let log = results.iter().map(|ran| {
                format!("$ {}\n{}\n[{}]\n", ran.command, ran.output.trim_end(), ran.exit)
            });
            let written = std::fs::write(context.files.log(&self.log), log.collect::<String>());
            setback.log = written.ok().map(|()| self.log.clone());
        }
        verdict
    }
}
