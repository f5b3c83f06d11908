//! Tests a commit in a slot, and has the results judged.

use std::sync::Arc;

use indexmap::IndexSet;
use pleach_git::Oid;
use pleach_worker::protocol::{CheckJob, Exit, Job, JobKind, Outcome, Ran, TaskTag};
use tokio_util::sync::CancellationToken;

use super::attempt::Assignment;
use super::context::{Context, blocking};
use super::logs;
use super::pool::Slot;
use super::session::{self, Client};
use crate::core::{Event, FREE_LOSSES, Rule, State, TaskId, Verdict};
use crate::gate::{self, Case, Contender, Judgement, Place};
use crate::{Problem, Result};

pub(super) struct Trial {
    commit: Oid,
    /// The commit whose results these are compared with.
    against: Oid,
    /// That commit is another batch, whose test may still be running.
    is_speculative: bool,
    slot: Slot,
    /// The test command, then the tasks' checks.
    commands: IndexSet<String>,
    rule: Rule,
    tag: Option<TaskTag>,
    case: Case,
    log: String,
}

impl Trial {
    pub fn own_check(assignment: &Assignment, task: Contender) -> Trial {
        let rule = &assignment.rule;
        Trial {
            commit: task.work.commit.clone(),
            against: task.work.base.clone(),
            is_speculative: false,
            slot: assignment.slot,
            commands: assignment.commands().into_iter().collect(),
            rule: rule.clone(),
            tag: Some(assignment.tag()),
            log: logs::of_own_check(&task.spec.id, &task.work.commit),
            case: Case {
                place: Place::OwnCheck,
                tasks: vec![task],
                ratchet: rule.ratchet,
                is_new_project: false,
                is_whole_suite: rule.held_out.is_none()
                    && (rule.quick.is_none() || rule.quick == rule.test),
                is_secret: false,
                flakes: assignment.flakes.clone(),
            },
        }
    }

    /// A test of a batch or, with none, of the target.
    pub fn at_gate(state: &State, batch: Option<u64>, slot: usize) -> Trial {
        let (rule, queue) = (&state.terms.rule, &state.queue);
        let batch = batch.and_then(|number| queue.batch(number));
        let commit = batch.and_then(|batch| batch.commit.as_ref()).unwrap_or(&queue.tip);
        let against = batch.map(|batch| &batch.parent).or(queue.last_passed.as_ref());
        let contender = |id: &TaskId| {
            let task = state.board.get(id)?;
            Some(Contender {
                spec: task.spec.clone(),
                work: task.work.clone()?,
                waived: task.waived.clone(),
            })
        };
        let tasks: Vec<_> =
            batch.iter().flat_map(|batch| &batch.tasks).filter_map(contender).collect();
        Trial {
            commit: commit.clone(),
            against: against.unwrap_or(commit).clone(),
            is_speculative: batch.is_some_and(|batch| batch.parent != queue.tip),
            slot: Slot::Gate(slot),
            commands: rule
                .test
                .iter()
                .chain(tasks.iter().flat_map(|task| &task.spec.check))
                .cloned()
                .collect(),
            rule: rule.clone(),
            tag: None,
            log: logs::of_gate(commit),
            case: Case {
                place: if batch.is_some() || against == Some(commit) {
                    Place::Gate
                } else {
                    Place::Baseline
                },
                tasks,
                ratchet: rule.ratchet,
                is_new_project: rule.new_project && *commit == state.run.origin,
                is_whole_suite: true,
                is_secret: rule.held_out.is_some() && batch.is_some(),
                flakes: state.known_flakes(),
            },
        }
    }

    /// The effect of a test in a gate slot.
    pub async fn test(self, test: u64, context: Arc<Context>, cancel: CancellationToken) -> Event {
        let mut losses = 0;
        let verdict = loop {
            match self.run(&context, &cancel).await {
                Ok(verdict) => break verdict,
                Err(_) if cancel.is_cancelled() => break None,
                Err(_) if losses < FREE_LOSSES => losses += 1,
                Err(problem) => {
                    let (command, exit) =
                        (self.test_command().to_owned(), Exit::NotStarted(problem.cause));
                    let ran = Ran { command, exit, output: String::new(), reports: Vec::new() };
                    break Some(self.case.not_run(&ran, self.test_command()).verdict);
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
        let Some(turn) = cancel.run_until_cancelled(context.test_turns.acquire()).await else {
            return Ok(None);
        };
        let client = self.tag.as_ref().map(|tag| Client::of_check(tag.id.as_str().into()));
        let outcome = session::run(context, self.slot, self.job(context), client, cancel)
            .await
            .map_err(Problem::plain)?;
        drop(turn);
        let (baselines, test) = (&context.baselines, self.test_command());
        let (judgement, runs) = match outcome {
            Outcome::Checked(runs)
                if runs.iter().map(|ran| &ran.command).eq(&self.commands) && !runs.is_empty() =>
            {
                let before = match self.is_speculative {
                    true => {
                        cancel.run_until_cancelled(baselines.wait_for(&self.against, test)).await
                    }
                    false => Some(baselines.get(&self.against, test).unwrap_or_default()),
                };
                let Some(before) = before else { return Ok(None) };
                (blocking(|| self.case.judge(&runs[0], &runs, &before, &context.repo)), runs)
            }
            Outcome::SetupFailed(ran) => (self.case.not_run(&ran, test), vec![ran]),
            Outcome::Cancelled => return Ok(None),
            _ => {
                return Err(Problem::plain(
                    "its worker answered with something other than results",
                ));
            }
        };
        blocking(|| self.keep(context, judgement, &runs)).map(Some)
    }

    fn test_command(&self) -> &str {
        self.rule.test.as_deref().unwrap_or_default()
    }

    fn job(&self, context: &Context) -> Job {
        let check = CheckJob {
            commands: self.commands.iter().cloned().collect(),
            results: self.rule.results.clone(),
            held_out: self.rule.held_out.clone().filter(|_| self.case.place != Place::OwnCheck),
            time_limit: context.settings.test_time(),
        };
        let (commit, setup, task) =
            (self.commit.clone(), self.rule.setup.clone(), self.tag.clone());
        Job { commit, setup, task, failure_log: None, kind: JobKind::Check(check) }
    }

    /// Keeps a pass's results as a baseline, and a failure's log.
    fn keep(&self, context: &Context, judgement: Judgement, runs: &[Ran]) -> Result<Verdict> {
        let Judgement { mut verdict, suite } = judgement;
        if let Some(suite) = suite.filter(|_| self.case.place != Place::OwnCheck) {
            context.baselines.store(&self.commit, &suite)?;
        }
        let write_log = || {
            let log = runs.iter().map(|ran| {
                format!("$ {}\n{}\n[{}]\n", ran.command, ran.output.trim_end(), ran.exit)
            });
            std::fs::write(context.files.log(&self.log), log.collect::<String>())
                .ok()
                .map(|()| self.log.clone())
        };
        match (&mut verdict, runs.first()) {
            (Verdict::Fail(setback) | Verdict::CouldNotRun(setback), _) => {
                setback.log = write_log()
            }
            (Verdict::Pass(score), Some(ran))
                if !score.green && self.case.place != Place::OwnCheck =>
            {
                // A planner will want to know what is still red.
                let digest = gate::digest(ran, self.rule.held_out.is_some());
                _ = std::fs::write(context.files.log(&logs::digest(&self.commit)), digest);
                write_log();
            }
            _ => {}
        }
        Ok(verdict)
    }
}
