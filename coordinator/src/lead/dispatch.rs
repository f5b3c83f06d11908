//! The lead's loop: record, decide, commit, act.

use std::sync::Arc;
use std::time::Instant;

use crossbeam::channel::Receiver;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use pleach_locks::RECHECK_INTERVAL;
use pleach_meter::Fact;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::alert::Alert;
use super::attempt::Assignment;
use super::check::Trial;
use super::claims::Claims;
use super::context::{Context, Input};
use super::landing::Plot;
use super::planner::Round;
use super::running::Running;
use super::{Observer, logs, watch};
use crate::core::{Event, State, decide};
use crate::journal::Journal;
use crate::{Problem, Result};

/// So that a flood of facts can't put off the commit that meters and workers wait for.
const MOST_INPUTS_PER_COMMIT: usize = 256;

pub(super) struct Dispatcher<'a> {
    context: Arc<Context>,
    journal: Journal,
    claims: Claims,
    observer: &'a mut dyn Observer,
    running: Running,
    /// Held back until the commit.
    effects: Vec<BoxFuture<'static, Event>>,
    receipts: Vec<oneshot::Sender<()>>,
    has_landed: bool,
    alerts: JoinSet<()>,
    signals: u32,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        context: Arc<Context>,
        journal: Journal,
        claims: Claims,
        observer: &'a mut dyn Observer,
    ) -> Self {
        let (running, effects, receipts, has_landed, alerts, signals) = Default::default();
        Dispatcher {
            context,
            journal,
            claims,
            observer,
            running,
            effects,
            receipts,
            has_landed,
            alerts,
            signals,
        }
    }

    /// Returns when the run has finished, or at a second signal.
    pub fn run(mut self, inputs: &Receiver<Input>, runtime: &Runtime) -> Result<State> {
        self.claims.retake(self.journal.state())?;
        let (mut first, mut next_look) = (Input::Wake, Instant::now());
        while self.signals < 2 {
            self.begin()?;
            for input in
                std::iter::once(first).chain(inputs.try_iter()).take(MOST_INPUTS_PER_COMMIT)
            {
                self.take_in(input)?;
            }
            while let Some(decision) = decide(self.journal.state()) {
                let event = self.claims.admit(decision, self.journal.state())?;
                self.record(&event)?;
            }
            self.journal.commit()?;
            self.act(runtime);
            if self.journal.state().exit_code.is_some() {
                runtime.block_on(self.alerts.join_all());
                break;
            }
            let must_look = self.signals > 1 || Instant::now() >= next_look;
            first = (!must_look)
                .then(|| inputs.recv_deadline(next_look).ok())
                .flatten()
                .unwrap_or_else(|| {
                    next_look = Instant::now() + RECHECK_INTERVAL;
                    Input::Wake
                });
        }
        Ok(self.journal.into_state())
    }

    /// Opens a transaction, and follows whatever people have written to the journal since the last.
    fn begin(&mut self) -> Result<()> {
        let mut was_steered = false;
        self.journal.begin(|event, state| {
            was_steered = true;
            self.observer.event(event, state);
        })?;
        if was_steered {
            let (state, meter) = (self.journal.state(), &self.context.meter);
            meter.set_run_cap(state.terms.limits.run_cap);
            self.running.workers().for_each(|id| meter.set_cap(id, state.cap_of(id)));
            self.claims.release_ended(state);
            self.claims.retake(state)?;
        }
        Ok(())
    }

    fn take_in(&mut self, input: Input) -> Result<()> {
        let state = self.journal.state();
        let event = match input {
            Input::Fact(fact, receipt) => {
                self.receipts.extend(receipt);
                Some(fact)
            }
            Input::Claim(request) => self.claims.answer(request)?,
            Input::Wake => {
                self.claims.look_outside(state)?.or_else(|| watch::look(state, &self.context))
            }
            Input::Signal => {
                self.signals += 1;
                (!state.interrupted).then_some(Event::Interrupted)
            }
            Input::Failed(problem) => return Err(problem),
        };
        event.map_or(Ok(()), |event| self.record(&event))
    }

    /// Journals an event, and prepares whatever effect it calls for.
    fn record(&mut self, event: &Event) -> Result<()> {
        self.journal.record(event)?;
        let (state, context) = (self.journal.state(), self.context.clone());
        self.observer.event(event, state);
        let effect = match event {
            Event::PlanningStarted { slot, .. } => {
                let reins = self.running.start_worker(&state.planner(), state);
                Some(Round::new(state, *slot).run(context, reins).boxed())
            }
            Event::Started { task, slot, .. } => {
                Assignment::new(state, task, *slot).map(|assignment| {
                    assignment.take_step(context, self.running.start_worker(task, state)).boxed()
                })
            }
            Event::TestStarted { test, slot, batch } => {
                let cancel = self.running.start_test(*test);
                Some(Trial::at_gate(state, *batch, *slot).test(*test, context, cancel).boxed())
            }
            Event::BatchFormed { batch, .. } => {
                Plot::new(state, *batch).map(|plot| plot.build(context).boxed())
            }
            Event::LandingStarted { batch } => {
                Plot::new(state, *batch).map(|plot| plot.land(context).boxed())
            }
            _ => None,
        };
        self.effects.extend(effect);
        if let Some((script, alert)) = self
            .context
            .settings
            .notify()
            .and_then(|script| Some((script, Alert::of(event, state)?)))
        {
            self.alerts.spawn(alert.send(script.to_owned()));
        }
        self.has_landed |= matches!(event, Event::Landed { .. });
        match event {
            Event::Reported { task, .. } => self.running.end_worker(task),
            Event::Planned { .. } | Event::NotPlanned { .. } => {
                self.running.end_worker(&state.planner())
            }
            Event::TestEnded { test, .. } => self.running.end_test(*test),
            Event::Meter(Fact::Settled { account, spend, .. }) => {
                self.running.warn_if_near_cap(account, *spend, state)
            }
            Event::Landed { .. } | Event::Stopped { .. } | Event::LandingRefused { .. } => {
                self.claims
                    .release_ended(state)
                    .iter()
                    .for_each(|task| self.context.meter.forget(task));
            }
            _ => {}
        }
        Ok(())
    }

    /// Does what has just been committed.
    fn act(&mut self, runtime: &Runtime) {
        self.receipts.drain(..).for_each(|receipt| _ = receipt.send(()));
        let state = self.journal.state();
        if std::mem::take(&mut self.has_landed) {
            self.context.baselines.prune(state);
            logs::prune(&self.context.files, state);
        }
        self.observer.committed();
        self.running.follow(state);
        for effect in self.effects.drain(..) {
            let (effect, inbox) = (runtime.spawn(effect), self.context.inbox.clone());
            runtime.spawn(async move {
                inbox.send(match effect.await {
                    Ok(fact) => Input::Fact(fact, None),
                    Err(panic) => Input::Failed(Problem::new(
                        panic.to_string(),
                        "`pleach resume` goes on from here.",
                    )),
                });
            });
        }
    }
}
