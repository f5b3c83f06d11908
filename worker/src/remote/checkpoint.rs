//! Sends a remote slot's files to the lead, ahead of the messages that refer to them.

use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pleach_git::Oid;
use tokio::io::AsyncWrite;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::RemoteSlot;
use crate::protocol::{Ending, Outcome, ToLead, TranscriptEntry, Writer, split_payload};
use crate::save;

/// An optional checkpoint waits this many times as long as the last snapshot took.
const COOLDOWN_FACTOR: u32 = 10;

/// How long to wait for a shutdown signal after a job has failed.
const SHUTDOWN_SIGNAL_DELAY: Duration = Duration::from_millis(500);

pub(crate) struct Checkpointer {
    slot: Arc<RemoteSlot>,
    shutdown: CancellationToken,
    progress: Mutex<Progress>,
}

/// What the lead has of the running job. It is empty between jobs.
#[derive(Default)]
struct Progress {
    start_commit: Option<Oid>,
    last_tree: Option<Oid>,
    cooldown_until: Option<Instant>,
}

impl Checkpointer {
    pub fn new(slot: Arc<RemoteSlot>, shutdown: CancellationToken) -> Checkpointer {
        Checkpointer { slot, shutdown, progress: Mutex::default() }
    }

    pub fn start_job(&self, commit: &Oid) {
        let last_tree = self
            .slot
            .repo
            .tree_of(commit)
            .inspect_err(|error| tracing::warn!(%error, "could not read the job's commit"))
            .ok();
        *self.progress() =
            Progress { start_commit: Some(commit.clone()), last_tree, cooldown_until: None };
    }

    /// Stops checkpoints, so that what a broken job left is not taken for the next job's work.
    pub fn end_job(&self) {
        *self.progress() = Progress::default();
    }

    /// Sends the slot's files if the lead should have them before it gets `message`.
    pub async fn send_files_before(
        &self,
        message: &ToLead,
        lead: &mut Writer<impl AsyncWrite + Unpin>,
    ) -> io::Result<()> {
        let tree = match message {
            ToLead::Done(
                Outcome::Worked { commit, .. }
                | Outcome::Hooked { commit, .. }
                | Outcome::Edited { commit, .. },
            ) => Some(self.slot.repo.tree_of(commit).map_err(io::Error::other)?),
            ToLead::Done(Outcome::Broken(_)) => self.snapshot().await,
            // An agent that resumes on another machine must find the edits that its transcript shows.
            ToLead::Transcript(TranscriptEntry::ToolResult { .. }) => self.snapshot().await,
            ToLead::Transcript(TranscriptEntry::Output { .. }) | ToLead::Pulse
                if self.has_cooled_down() =>
            {
                self.snapshot().await
            }
            _ => None,
        };
        match tree {
            Some(tree) => self.send_tree(tree, lead).await,
            None => Ok(()),
        }
    }

    /// Whether the worker is being shut down, which may be the real cause of this outcome.
    pub async fn was_interrupted(&self, outcome: &Outcome) -> bool {
        if !has_failed(outcome) {
            return self.shutdown.is_cancelled();
        }
        // A container engine signals all processes, and may reach a command before the worker.
        tokio::time::timeout(SHUTDOWN_SIGNAL_DELAY, self.shutdown.cancelled()).await.is_ok()
    }

    /// The tree of the slot's current files, if an agent is working in it.
    async fn snapshot(&self) -> Option<Oid> {
        let is_job_running = self.progress().start_commit.is_some();
        if !is_job_running {
            return None;
        }
        let remote = Arc::clone(&self.slot);
        let started = Instant::now();
        let tree = spawn_blocking(move || save::current_tree(&remote.repo, &remote.spec.dir))
            .await
            .inspect_err(|error| tracing::warn!(%error, "a snapshot did not finish"))
            .ok()?;
        self.progress().cooldown_until = Some(Instant::now() + started.elapsed() * COOLDOWN_FACTOR);
        tree
    }

    async fn send_tree(
        &self,
        tree: Oid,
        lead: &mut Writer<impl AsyncWrite + Unpin>,
    ) -> io::Result<()> {
        let lead_has = self.record_as_sent(&tree);
        if lead_has.contains(&tree) {
            return Ok(());
        }
        let remote = Arc::clone(&self.slot);
        let wanted = [tree.clone()];
        let pack = spawn_blocking(move || -> io::Result<File> {
            let pack = tempfile::tempfile_in(&remote.dir)?;
            remote.repo.write_pack(&wanted, &lead_has, &pack).map_err(io::Error::other)?;
            Ok(pack)
        });
        for payload in split_payload(pack.await??) {
            lead.send(&ToLead::Pack, &payload?).await?;
        }
        lead.send(&ToLead::Files { tree }, &[]).await
    }

    /// Notes `tree` as the last one sent, and returns the objects that the lead had before it.
    fn record_as_sent(&self, tree: &Oid) -> Vec<Oid> {
        let mut progress = self.progress();
        let mut lead_has = Vec::new();
        if let Some(commit) = &progress.start_commit {
            lead_has.push(commit.clone());
        }
        if let Some(previous) = progress.last_tree.replace(tree.clone()) {
            lead_has.push(previous);
        }
        lead_has
    }

    fn has_cooled_down(&self) -> bool {
        self.progress().cooldown_until.is_none_or(|until| until <= Instant::now())
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn has_failed(outcome: &Outcome) -> bool {
    match outcome {
        Outcome::Worked { ending, .. } => {
            matches!(ending, Ending::GaveUp { .. } | Ending::CouldNotStart { .. })
        }
        Outcome::Checked(results) => results.iter().any(|result| !result.exit.is_success()),
        Outcome::Hooked { message, .. } => message.is_err(),
        Outcome::Edited { result, .. } => !result.exit.is_success(),
        Outcome::SetupFailed(_) | Outcome::Broken(_) => true,
        Outcome::Cancelled => false,
    }
}
