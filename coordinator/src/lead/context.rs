//! What every effect shares.

use std::path::PathBuf;

use crossbeam::channel::Sender;
use pleach_git::{Oid, Repo};
use pleach_meter::Meter;
use pleach_worker::protocol::{Harness, Holder, Policy};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::Confirm;
use super::baselines::Baselines;
use super::pool::Pool;
use crate::Problem;
use crate::core::{Event, TaskId};
use crate::home::RunFiles;
use crate::settings::{Crew, Settings};

pub(super) struct Context {
    pub repo: Repo,
    pub files: RunFiles,
    pub slots: PathBuf,
    /// Where the target stood when the run began.
    pub origin: Oid,
    /// Marks the pods of this repository.
    pub owner: String,
    pub settings: Settings,
    pub crew: Crew,
    pub policy: Policy,
    pub harness: Harness,
    /// The first commit of a new project, on which set-up has nothing to work with yet.
    pub blank_commit: Option<Oid>,
    pub signs_commits: bool,
    pub confirm: Option<Confirm>,
    pub meter: Meter,
    pub pool: Pool,
    pub baselines: Baselines,
    /// One is held for each test run.
    pub test_turns: Semaphore,
    pub inbox: Inbox,
}

/// All that can reach the thread that owns the journal.
pub(super) enum Input {
    /// The sender, if any, is told once the fact is safe in the journal.
    Fact(Event, Option<oneshot::Sender<()>>),
    Claim(ClaimRequest),
    /// Something outside may have changed.
    Wake,
    Signal,
    Failed(Problem),
}

pub(super) struct ClaimRequest {
    pub task: TaskId,
    pub paths: Vec<String>,
    /// Whether to take the paths, or only to name their holders.
    pub take: bool,
    pub answer: oneshot::Sender<Result<Vec<Holder>, String>>,
}

#[derive(Clone)]
pub(super) struct Inbox(pub Sender<Input>);

impl Inbox {
    pub fn send(&self, input: Input) {
        // The receiver goes only when the run is over.
        _ = self.0.send(input);
    }

    pub fn report(&self, fact: Event) {
        self.send(Input::Fact(fact, None));
    }
}

/// Runs git or file work from an effect, without holding up the other effects.
pub(super) fn blocking<T>(work: impl FnOnce() -> T) -> T {
    tokio::task::block_in_place(work)
}

/// Words for a running agent.
pub(super) struct Notice {
    pub text: String,
    /// Reported once they are in its transcript.
    pub heard: Option<Event>,
}

/// How the lead reaches an effect that runs in a worker's slot.
pub(super) struct Reins {
    pub cancel: CancellationToken,
    pub notices: mpsc::UnboundedReceiver<Notice>,
}
