//! The effect that each event calls for, and the control of those that are running.
//!
//! An effect is prepared when its event is recorded, from the state at that moment. It starts only
//! once the event has been committed.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use pleach_git::Oid;
use pleach_meter::{Fact, Spend};
use pleach_prompts::lead as prompts;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::agent_run::JobControl;
use super::context::Context;
use super::notify::Notification;
use super::planner::PlannerAttempt;
use super::probe::Probe;
use super::queue::{self, BatchJob, first_gate_slot};
use super::task::TaskStep;
use crate::Problem;
use crate::core::{Event, RunState, SlotId, Step};
use crate::journal::Input;
use crate::plan::TaskId;
use crate::slots::Notice;

/// An agent is told to wrap up when it has spent this share of its own cap.
const NEAR_CAP_SHARE: f64 = 0.85;
/// It is told sooner if only this many calls like its last would fit.
const CALLS_TO_WRAP_UP: f64 = 4.0;
const MAX_LANDED_FILES: usize = 10_000;

pub(super) struct Effects {
    context: Arc<Context>,
    /// The effects that wait for the commit. Each ends with the fact to record.
    prepared: Vec<BoxFuture<'static, Event>>,
    prepared_notifications: Vec<Notification>,
    /// Whether anything has landed in this transaction.
    has_landed: bool,
    /// Whether anything has happened in it that the forge may have to be told of.
    has_news_for_forge: bool,
    /// The job of each task or planner that has a worker's slot.
    jobs: HashMap<TaskId, RunningJob>,
    /// The tests that have a gate slot, by their number.
    tests: HashMap<u64, CancellationToken>,
    notifications: JoinSet<()>,
}

/// The lead's end of a [`JobControl`].
struct RunningJob {
    /// Where the target stood when the job began, which its work may be measured against.
    tip: Oid,
    /// The commit of the target up to which its agent has been told of landings.
    told_of: Oid,
    cancel: CancellationToken,
    notices: mpsc::UnboundedSender<Notice>,
    /// How many of the user's messages the job has been given.
    messages_sent: usize,
    cap_warning: CapWarning,
}

#[derive(PartialEq)]
enum CapWarning {
    NotNeeded,
    Due,
    Sent,
}

impl Effects {
    pub fn new(context: Arc<Context>) -> Effects {
        Effects {
            context,
            prepared: Vec::new(),
            prepared_notifications: Vec::new(),
            has_landed: false,
            has_news_for_forge: false,
            jobs: HashMap::new(),
            tests: HashMap::new(),
            notifications: JoinSet::new(),
        }
    }

    /// Prepares whatever an event calls for. `state` is the one that follows it.
    pub fn prepare(&mut self, event: &Event, state: &RunState) {
        let context = self.context.clone();
        match event {
            Event::PlanningStarted { slot, .. } | Event::PlannerRetried { slot } => {
                let control = self.add_job(&state.planner(), state);
                let attempt = PlannerAttempt::new(state, SlotId::Worker(*slot));
                self.prepared.push(attempt.run(context, control).boxed());
            }
            Event::Planned { .. } | Event::NotPlanned { .. } | Event::PlannerFailed { .. } => {
                self.jobs.remove(&state.planner());
            }
            Event::Started { task, slot, .. } => {
                if let Some(step) = TaskStep::new(state, task, SlotId::Worker(*slot)) {
                    let control = self.add_job(task, state);
                    self.prepared.push(step.run(context, control).boxed());
                }
            }
            Event::Reported { task, .. } => {
                self.jobs.remove(task);
            }
            Event::BatchFormed { batch, .. } => {
                if let Some(job) = BatchJob::new(state, *batch) {
                    self.prepared.push(job.build(context).boxed());
                }
            }
            Event::TestStarted { test, slot, batch } => {
                let cancel = self.tests.entry(*test).or_default().clone();
                let request = queue::test_request_for(state, *batch);
                let slot = first_gate_slot(*slot, state);
                self.prepared.push(queue::test(context, *test, request, slot, cancel).boxed());
            }
            Event::ProbeStarted { test, slot, tasks } => {
                let cancel = self.tests.entry(*test).or_default().clone();
                let probe = Probe::new(state, *test, tasks);
                self.prepared
                    .push(probe.run(context, first_gate_slot(*slot, state), cancel).boxed());
            }
            Event::TestEnded { test, .. } => {
                self.tests.remove(test);
            }
            Event::LandingStarted { batch } => {
                if let Some(job) = BatchJob::new(state, *batch) {
                    self.prepared.push(job.land(context).boxed());
                }
            }
            Event::Landed { .. } => self.has_landed = true,
            Event::Meter(Fact::Settled { account, spend, .. }) => {
                self.check_if_near_cap(account, *spend, state);
            }
            _ => {}
        }
        self.has_news_for_forge |=
            !matches!(event, Event::Meter(_) | Event::Active { .. } | Event::Forge(_));
        self.prepared_notifications.extend(Notification::for_event(event, state));
    }

    /// Starts all that was prepared, and brings running effects into line with the committed state.
    pub fn start(&mut self, state: &RunState) {
        self.context.meter.set_parked(state.parked());
        if self.has_landed {
            self.has_landed = false;
            self.tell_agents_of_landing(state);
            queue::remove_old_results(&self.context, state, self.jobs.values().map(|job| &job.tip));
        }
        if std::mem::take(&mut self.has_news_for_forge) {
            self.context.wake_forge();
        }
        for (test, cancel) in &self.tests {
            if !state.wants_test(*test) {
                cancel.cancel();
            }
        }
        for (id, job) in &mut self.jobs {
            job.update(id, state);
        }
        for notification in self.prepared_notifications.drain(..) {
            if let Some(script) = self.context.settings.notify() {
                self.notifications.spawn(notification.send(script.to_owned()));
            }
        }
        for effect in self.prepared.drain(..) {
            let inbox = self.context.inbox.clone();
            let running = tokio::spawn(effect);
            tokio::spawn(async move {
                match running.await {
                    Ok(fact) => inbox.report(fact),
                    Err(panic) => {
                        let fix = "`pleach resume` goes on from here.";
                        inbox.send(Input::Failed(Problem::new(panic.to_string(), fix)));
                    }
                }
            });
        }
    }

    /// Gives the meter the caps as they are after a `pleach set`.
    pub fn update_caps(&self, state: &RunState) {
        self.context.meter.set_run_cap(state.terms.limits.run_cap);
        for id in self.jobs.keys() {
            self.context.meter.set_cap(id, state.cap_of(id));
        }
    }

    pub async fn finish_notifications(self) {
        self.notifications.join_all().await;
    }

    /// Gives each built-in agent that is at work the files that have changed since it was last told.
    fn tell_agents_of_landing(&mut self, state: &RunState) {
        let tip = &state.queue.tip;
        let mut files_since: HashMap<Oid, Vec<String>> = HashMap::new();
        for (id, job) in &mut self.jobs {
            let Some(task) = state.board.get(id).filter(|task| task.next == Step::Agent) else {
                continue;
            };
            if !self.context.crew.for_task(&task.spec, false).is_ok_and(|agent| agent.is_builtin())
            {
                continue;
            }
            let since = std::mem::replace(&mut job.told_of, tip.clone());
            let files = files_since.entry(since).or_insert_with_key(|since| {
                let changes = self.context.repo.changes(since, tip).unwrap_or_default();
                changes.into_iter().take(MAX_LANDED_FILES).map(|change| change.path).collect()
            });
            job.send(Notice::Landed { files: files.clone() });
        }
    }

    fn add_job(&mut self, id: &TaskId, state: &RunState) -> JobControl {
        let cancel = CancellationToken::new();
        let (sender, notices) = mpsc::unbounded_channel();
        let job = RunningJob {
            tip: state.queue.tip.clone(),
            told_of: state.queue.tip.clone(),
            cancel: cancel.clone(),
            notices: sender,
            // The job's prompt has all the messages so far.
            messages_sent: state.board.get(id).map_or(0, |task| task.messages.len()),
            cap_warning: CapWarning::NotNeeded,
        };
        self.jobs.insert(id.clone(), job);
        JobControl { cancel, notices }
    }

    fn check_if_near_cap(&mut self, id: &str, last_call: Spend, state: &RunState) {
        let Some(job) = self.jobs.get_mut(id) else { return };
        let is_near = |spend, cap, share: f64| {
            let room_to_wrap_up = CALLS_TO_WRAP_UP * state.share(last_call, cap);
            state.share(spend, cap) >= share.min(1.0 - room_to_wrap_up)
        };
        let is_near_own_cap = is_near(state.spend_of(id), state.cap_of(id), NEAR_CAP_SHARE);
        // The end of the run's cap is kept for the tasks that it can finish, so they need not hurry.
        let is_near_run_cap = is_near(state.spend, state.terms.limits.run_cap, 1.0);
        if job.cap_warning == CapWarning::NotNeeded && (is_near_own_cap || is_near_run_cap) {
            job.cap_warning = CapWarning::Due;
        }
    }
}

impl RunningJob {
    /// Cancels the job if it is no longer wanted, and passes on any new messages.
    fn update(&mut self, id: &TaskId, state: &RunState) {
        if !state.wants_worker(id) {
            self.cancel.cancel();
        }
        if self.cap_warning == CapWarning::Due {
            self.cap_warning = CapWarning::Sent;
            self.send(Notice::Text { text: prompts::CapIsNear.to_string(), on_heard: None });
        }
        let Some(task) = state.board.get(id) else { return };
        while let Some(text) = task.messages.get(self.messages_sent) {
            self.messages_sent += 1;
            let heard = Event::Heard { task: id.clone(), messages: self.messages_sent };
            self.send(Notice::Text {
                text: prompts::Message { text }.to_string(),
                on_heard: Some(Box::new(heard)),
            });
        }
    }

    fn send(&self, notice: Notice) {
        if self.notices.send(notice).is_err() {
            // The core recalls a task that has not heard all of the user's messages.
            tracing::debug!("a job ended before it could be given a notice");
        }
    }
}
