//! How effects reach the one thread that writes the journal.

use crossbeam::channel::{Receiver, Sender};
use pleach_worker::protocol::Holder;
use tokio::sync::oneshot;

use crate::Problem;
use crate::core::Event;
use crate::plan::TaskId;

/// Everything that can be sent to that thread.
pub(crate) enum Input {
    Fact(Event),
    /// A fact whose sender waits until it has been committed.
    AwaitedFact(Event, oneshot::Sender<()>),
    Locks(LockRequest),
    /// Something outside may have changed: the journal, a lock file, the clock or the disk.
    Wake,
    /// The user has pressed Ctrl-C, or sent SIGTERM.
    Signal,
    /// An effect has panicked.
    Failed(Problem),
}

/// A working agent's question about the locks on some paths.
pub(crate) struct LockRequest {
    pub task: TaskId,
    pub paths: Vec<String>,
    pub action: LockAction,
    /// Gets the holders who are in the way, or why a path is not valid.
    pub answer: oneshot::Sender<Result<Vec<Holder>, String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LockAction {
    Take,
    ListHolders,
}

#[derive(Clone)]
pub(crate) struct Inbox(Sender<Input>);

impl Inbox {
    pub fn new() -> (Inbox, Receiver<Input>) {
        let (sender, receiver) = crossbeam::channel::unbounded();
        (Inbox(sender), receiver)
    }

    pub fn send(&self, input: Input) {
        if self.0.send(input).is_err() {
            tracing::debug!("an input came after the run had ended");
        }
    }

    pub fn report(&self, fact: Event) {
        self.send(Input::Fact(fact));
    }
}
