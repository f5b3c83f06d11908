//! The lead's loop: record, decide, commit, act.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::Receiver;
use pleach_git::Oid;
use pleach_locks::RECHECK_INTERVAL;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use super::context::Context;
use super::effects::Effects;
use super::locks::TaskLocks;
use super::{Observer, watchdog};
use crate::core::{Event, ForgeFact, RunState, decide};
use crate::journal::{Input, Journal};
use crate::{Result, on_target};

/// A transaction takes no more inputs than this, because model calls wait for its commit.
const MAX_INPUTS_PER_COMMIT: usize = 256;

/// A checkpoint waits for the disk, so it is not made after every commit.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Dispatcher<'a> {
    context: Arc<Context>,
    journal: Journal,
    locks: TaskLocks,
    effects: Effects,
    observer: &'a mut dyn Observer,
    /// The senders of this transaction's facts who wait for its commit.
    awaiting_commit: Vec<oneshot::Sender<()>>,
    /// Whether a task has landed or stopped in this transaction. Its locks are freed after the commit.
    has_locks_to_free: bool,
    /// When the clock, the disk and other people's locks are next checked.
    next_poll: Instant,
    next_checkpoint: Instant,
    /// Where the target stood when it was last checked for the run's tasks.
    checked_tip: Option<Oid>,
    /// How many times the user has pressed Ctrl-C.
    signals: u32,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        context: Arc<Context>,
        journal: Journal,
        locks: TaskLocks,
        observer: &'a mut dyn Observer,
    ) -> Self {
        Dispatcher {
            effects: Effects::new(context.clone()),
            context,
            journal,
            locks,
            observer,
            awaiting_commit: Vec::new(),
            has_locks_to_free: false,
            next_poll: Instant::now(),
            next_checkpoint: Instant::now(),
            checked_tip: None,
            signals: 0,
        }
    }

    /// Returns when the run has finished, or at a second Ctrl-C.
    pub fn run(mut self, inputs: &Receiver<Input>, runtime: &Runtime) -> Result<RunState> {
        self.locks.take_for_work_under_way(self.journal.state())?;
        let mut waking_input = Some(Input::Wake);
        loop {
            self.begin()?;
            let arrived = waking_input.into_iter().chain(inputs.try_iter());
            for input in arrived.take(MAX_INPUTS_PER_COMMIT) {
                self.handle(input)?;
            }
            let has_decided_all = self.record_decisions()?;
            self.journal.commit()?;
            self.act();
            if Instant::now() >= self.next_checkpoint {
                self.journal.checkpoint();
                self.next_checkpoint = Instant::now() + CHECKPOINT_INTERVAL;
            }

            if self.journal.state().exit_code.is_some() {
                runtime.block_on(self.effects.finish_notifications());
                return Ok(self.journal.into_state());
            }
            if self.signals >= 2 {
                return Ok(self.journal.into_state());
            }
            // If decisions are still pending, go round again without waiting.
            waking_input = if has_decided_all { Some(self.wait_for_input(inputs)) } else { None };
        }
    }

    fn wait_for_input(&mut self, inputs: &Receiver<Input>) -> Input {
        if Instant::now() < self.next_poll
            && let Ok(input) = inputs.recv_deadline(self.next_poll)
        {
            return input;
        }
        self.next_poll = Instant::now() + RECHECK_INTERVAL;
        Input::Wake
    }

    /// Opens a transaction, and follows the events that steering commands have added since the last.
    fn begin(&mut self) -> Result<()> {
        let mut was_steered = false;
        self.journal.begin(|event, state| {
            was_steered = true;
            self.observer.event(event, state);
        })?;
        if was_steered {
            let state = self.journal.state();
            self.effects.update_caps(state);
            self.context.wake_forge();
            self.locks.release_ended(state);
            self.locks.take_for_work_under_way(state)?;
        }
        Ok(())
    }

    fn handle(&mut self, input: Input) -> Result<()> {
        if matches!(input, Input::Wake) {
            self.check_target()?;
        }
        let state = self.journal.state();
        let event = match input {
            Input::Fact(Event::TargetMoved { tip, keeps_baseline }) => {
                let corrections = on_target::catch_up(&self.context.repo, state, &tip)?;
                self.record(&Event::TargetMoved { tip, keeps_baseline })?;
                return corrections.iter().try_for_each(|event| self.record(event));
            }
            Input::Fact(fact) => Some(fact),
            Input::AwaitedFact(fact, sender) => {
                self.awaiting_commit.push(sender);
                Some(fact)
            }
            Input::Locks(request) => self.locks.answer(request)?,
            Input::Wake => match self.locks.check_outside_locks(state)? {
                Some(event) => Some(event),
                None => watchdog::check(state, &self.context),
            },
            Input::Signal => {
                self.signals += 1;
                if state.interrupted { None } else { Some(Event::Interrupted) }
            }
            Input::Failed(problem) => return Err(problem),
        };
        match event {
            Some(event) => self.record(&event),
            None => Ok(()),
        }
    }

    /// Notices if someone has taken a task off the target, before others are built on it.
    fn check_target(&mut self) -> Result<()> {
        let state = self.journal.state();
        let repo = &self.context.repo;
        // If git fails, the next build of a batch reports it.
        let Ok(Some(tip)) = repo.branch_tip(&state.run.into) else { return Ok(()) };
        if state.queue.is_git_busy() || self.checked_tip.as_ref() == Some(&tip) {
            return Ok(());
        }
        let Ok(events) = on_target::catch_up(repo, state, &tip) else { return Ok(()) };
        self.checked_tip = Some(tip);
        events.iter().try_for_each(|event| self.record(event))
    }

    /// Records the core's decisions. Returns false if the rest must wait until after the commit.
    fn record_decisions(&mut self) -> Result<bool> {
        while let Some(decision) = decide(self.journal.state()) {
            // A task that starts may need the locks of one that has just ended.
            if self.has_locks_to_free && self.locks.must_take_locks_for(&decision) {
                return Ok(false);
            }
            // If someone else holds the task's locks, this gives `LocksSeen` in place of `Started`.
            let event = self.locks.take_for_decision(decision, self.journal.state())?;
            self.record(&event)?;
        }
        Ok(true)
    }

    fn record(&mut self, event: &Event) -> Result<()> {
        self.journal.record(event)?;
        let state = self.journal.state();
        self.observer.event(event, state);
        self.effects.prepare(event, state);
        self.has_locks_to_free |= match event {
            Event::Landed { .. } | Event::Stopped { .. } | Event::LandingRefused { .. } => true,
            Event::Offered { .. }
            | Event::LeftAsItWas { .. }
            | Event::Forge(ForgeFact::Closed { .. }) => true,
            Event::TargetMoved { .. }
            | Event::TakenOffTarget { .. }
            | Event::FoundOnTarget { .. } => true,
            // A task gives its locks up if it must wait for a prerequisite to land again.
            Event::Queued { task } | Event::Excused { task } | Event::SentBack { task, .. } => {
                !state.board.holds_locks(task)
            }
            _ => false,
        };
        Ok(())
    }

    /// Does what has just been committed. Nothing outside the lead hears of an event before this.
    fn act(&mut self) {
        for sender in self.awaiting_commit.drain(..) {
            if sender.send(()).is_err() {
                tracing::debug!("a model call was abandoned while it waited for the journal");
            }
        }
        let state = self.journal.state();
        if self.has_locks_to_free {
            self.has_locks_to_free = false;
            for task in self.locks.release_ended(state) {
                self.context.meter.forget(&task);
            }
        }
        self.observer.committed();
        self.effects.start(state);
    }
}
