//! The lead's loop: record, decide, commit, act.

use std::sync::Arc;
use std::time::Instant;

use crossbeam::channel::Receiver;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use pleach_locks::RECHECK_INTERVAL;
use pleach_meter::Fact;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::Observer;
use super::attempt::Assignment;
use super::check::Trial;
use super::claims::Claims;
use super::context::{Context, Input};
use super::landing::Plot;
use super::planner::Round;
use super::running::Running;
use crate::core::{Event, State, Step, decide};
use crate::journal::{self, Journal};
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
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        context: Arc<Context>,
        journal: Journal,
        claims: Claims,
        observer: &'a mut dyn Observer,
    ) -> Self {
        let (running, effects, receipts, has_landed) = Default::default();
        Dispatcher { context, journal, claims, observer, running, effects, receipts, has_landed }
    }

    pub fn run(mut self, inputs: &Receiver<Input>, runtime: &Handle) -> Result<State> {
        self.claims.retake(self.journal.state())?;
        let (mut first, mut next_look) = (Input::Wake, Instant::now());
        loop {
            self.journal.begin(|event, state| self.observer.event(event, state))?;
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
                return Ok(self.journal.into_state());
            }
            let input = (Instant::now() < next_look)
                .then(|| inputs.recv_deadline(next_look).ok())
                .flatten();
            first = input.unwrap_or_else(|| {
                next_look = Instant::now() + RECHECK_INTERVAL;
                Input::Wake
            });
        }
    }

    fn take_in(&mut self, input: Input) -> Result<()> {
        let event = match input {
            Input::Fact(fact, receipt) => {
                self.receipts.extend(receipt);
                Some(fact)
            }
            Input::Claim(request) => self.claims.answer(request)?,
            Input::Wake
                if self
                    .journal
                    .state()
                    .resting_until
                    .is_some_and(|until| until <= journal::now()) =>
            {
                Some(Event::Rested)
            }
            Input::Wake => self.claims.look_outside(self.journal.state())?,
            Input::Signal => (!self.journal.state().interrupted).then_some(Event::Interrupted),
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
            Event::PlanningStarted { slot } => {
                let reins = self.running.start_worker(&state.planner(), state);
                Some(Round::new(state, *slot).run(context, reins).boxed())
            }
            Event::Started { task, slot, step } => {
                Assignment::new(state, task, *slot).map(|assignment| {
                    let reins = self.running.start_worker(task, state);
                    match step {
                        Step::Agent => assignment.work(context, reins).boxed(),
                        Step::Check | Step::Gate => assignment.check(context, reins.cancel).boxed(),
                    }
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
    fn act(&mut self, runtime: &Handle) {
        self.receipts.drain(..).for_each(|receipt| _ = receipt.send(()));
        let state = self.journal.state();
        if std::mem::take(&mut self.has_landed) {
            self.context.baselines.prune(state);
        }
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
