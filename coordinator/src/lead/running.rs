//! The effects that are under way, and how the lead reaches them.

use std::collections::HashMap;

use pleach_meter::Spend;
use pleach_prompts::lead as words;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::context::{Notice, Reins};
use crate::core::{Event, State, TaskId};

/// An agent is warned when this share of a cap is spent, or only a few calls like its last are left.
const NEAR_CAP: f64 = 0.85;
const CALLS_TO_WRAP_UP: f64 = 4.0;

#[derive(Default)]
pub(super) struct Running {
    workers: HashMap<TaskId, Worker>,
    tests: HashMap<u64, CancellationToken>,
}

struct Worker {
    cancel: CancellationToken,
    notices: mpsc::UnboundedSender<Notice>,
    messages_sent: usize,
    was_warned: bool,
}

impl Running {
    pub fn start_worker(&mut self, id: &TaskId, state: &State) -> Reins {
        let (cancel, (sender, notices)) = (CancellationToken::new(), mpsc::unbounded_channel());
        let messages_sent = state.board.get(id).map_or(0, |task| task.messages.len());
        self.workers.insert(
            id.clone(),
            Worker { cancel: cancel.clone(), notices: sender, messages_sent, was_warned: false },
        );
        Reins { cancel, notices }
    }

    pub fn start_test(&mut self, test: u64) -> CancellationToken {
        self.tests.entry(test).or_default().clone()
    }

    pub fn workers(&self) -> impl Iterator<Item = &TaskId> {
        self.workers.keys()
    }

    pub fn end_worker(&mut self, id: &str) {
        self.workers.remove(id);
    }

    pub fn end_test(&mut self, test: u64) {
        self.tests.remove(&test);
    }

    /// Calls off what is no longer wanted, and passes on what people have said.
    pub fn follow(&mut self, state: &State) {
        self.tests
            .iter()
            .filter(|(test, _)| !state.wants_test(**test))
            .for_each(|(_, cancel)| cancel.cancel());
        for (id, worker) in &mut self.workers {
            if !state.wants_worker(id) {
                worker.cancel.cancel();
            }
            for text in state
                .board
                .get(id)
                .iter()
                .flat_map(|task| &task.messages)
                .skip(worker.messages_sent)
            {
                worker.messages_sent += 1;
                let heard = Some(Event::Heard { task: id.clone(), messages: worker.messages_sent });
                _ = worker
                    .notices
                    .send(Notice { text: words::Message { text }.to_string(), heard });
            }
        }
    }

    /// Tells an agent, once, that it should wrap up.
    pub fn warn_if_near_cap(&mut self, id: &str, last_call: Spend, state: &State) {
        let limits = &state.terms.limits;
        let is_near = |spend, cap| {
            state.share(spend, cap)
                >= NEAR_CAP.min(1.0 - CALLS_TO_WRAP_UP * state.share(last_call, cap))
        };
        if let Some(worker) = self.workers.get_mut(id).filter(|worker| !worker.was_warned)
            && (is_near(state.spend_of(id), state.cap_of(id))
                || is_near(state.spend, limits.run_cap))
        {
            worker.was_warned = true;
            _ = worker.notices.send(Notice { text: words::CapIsNear.to_string(), heard: None });
        }
    }
}
