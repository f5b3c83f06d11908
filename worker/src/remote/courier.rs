//! Sends a remote slot's files home, ahead of the messages that speak of them.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pleach_git::Oid;
use tokio::io::AsyncWrite;
use tokio_util::sync::CancellationToken;

use super::Outpost;
use crate::protocol::{Ending, Entry, Outcome, ToLead, Writer, parts};
use crate::slot;

/// Between two checkpoints that nothing calls for, the slot rests this many times as long as one takes.
const REST: u32 = 10;

/// An engine ends a job by signalling all of its processes, and the worker need not be the first.
const TIME_TO_BE_DISMISSED: Duration = Duration::from_millis(500);

pub(crate) struct Courier {
    outpost: Arc<Outpost>,
    dismissed: CancellationToken,
    home: Mutex<AtHome>,
}

/// What the lead has of the running job.
#[derive(Default)]
struct AtHome {
    start: Option<Oid>,
    tree: Option<Oid>,
    rests_until: Option<Instant>,
}

impl Courier {
    pub fn new(outpost: Arc<Outpost>, dismissed: CancellationToken) -> Courier {
        Courier { outpost, dismissed, home: Mutex::default() }
    }

    pub fn job_starts_from(&self, commit: &Oid) {
        let tree = self.outpost.repo.tree_of(commit).ok();
        *self.home() = AtHome { start: Some(commit.clone()), tree, rests_until: None };
    }

    /// Sends whatever must precede the message. Returns whether the message itself should be sent.
    pub async fn clear(
        &self,
        message: &ToLead,
        lead: &mut Writer<impl AsyncWrite + Unpin>,
    ) -> io::Result<bool> {
        let tree = match message {
            ToLead::Done(Outcome::Worked { commit, .. } | Outcome::Hooked { commit, .. }) => {
                Some(self.outpost.repo.tree_of(commit).map_err(io::Error::other)?)
            }
            // A conversation that goes on elsewhere must find the files that it has been told of.
            ToLead::Transcript(Entry::ToolResult { .. }) => self.peek().await,
            ToLead::Done(Outcome::Broken(_)) => self.peek().await,
            ToLead::Transcript(Entry::Output { .. }) | ToLead::Pulse if self.is_rested() => {
                self.peek().await
            }
            _ => None,
        };
        if let Some(tree) = tree {
            self.send(tree, lead).await?;
        }
        let ToLead::Done(outcome) = message else { return Ok(true) };
        // What a broken job leaves in the slot must not be taken for the next job's work.
        *self.home() = AtHome::default();
        if has_failed(outcome) {
            _ = tokio::time::timeout(TIME_TO_BE_DISMISSED, self.dismissed.cancelled()).await;
        }
        // With no outcome, the lead blames the machine and not the task.
        Ok(!self.dismissed.is_cancelled())
    }

    async fn peek(&self) -> Option<Oid> {
        self.home().start.as_ref()?;
        let (outpost, began) = (self.outpost.clone(), Instant::now());
        let peek = move || slot::peek(&outpost.repo, &outpost.spec.dir);
        let tree = tokio::task::spawn_blocking(peek).await.ok()?;
        self.home().rests_until = Some(Instant::now() + began.elapsed() * REST);
        tree
    }

    async fn send(&self, tree: Oid, lead: &mut Writer<impl AsyncWrite + Unpin>) -> io::Result<()> {
        let had: Vec<_> = {
            let mut home = self.home();
            let last = home.tree.replace(tree.clone());
            home.start.clone().into_iter().chain(last).collect()
        };
        if had.contains(&tree) {
            return Ok(());
        }
        let (outpost, wanted) = (self.outpost.clone(), [tree.clone()]);
        let pack = tokio::task::spawn_blocking(move || {
            let pack = tempfile::tempfile_in(&outpost.dir)?;
            outpost.repo.write_pack(&wanted, &had, &pack).map_err(io::Error::other)?;
            io::Result::Ok(pack)
        });
        for part in parts(pack.await??) {
            lead.send(&ToLead::Pack, &part?).await?;
        }
        lead.send(&ToLead::Files { tree }, &[]).await
    }

    fn is_rested(&self) -> bool {
        self.home().rests_until.is_none_or(|until| until <= Instant::now())
    }

    fn home(&self) -> MutexGuard<'_, AtHome> {
        self.home.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn has_failed(outcome: &Outcome) -> bool {
    match outcome {
        Outcome::Worked { ending, .. } => {
            matches!(ending, Ending::GaveUp { .. } | Ending::CouldNotStart { .. })
        }
        Outcome::Checked(runs) => runs.iter().any(|ran| !ran.exit.is_success()),
        Outcome::Hooked { message, .. } => message.is_err(),
        Outcome::SetupFailed(_) | Outcome::Broken(_) => true,
        Outcome::Cancelled => false,
    }
}
