//! Runs a command in the background, and buffers its output until the model asks for it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::protocol::Exit;
use crate::runner::{OutputCapture, Process, timeout_awake};

const MAX_UNREAD_BYTES: usize = 1 << 20;

/// Dropping a job stops it.
pub struct BackgroundJob {
    progress: Arc<Mutex<JobProgress>>,
    stop: DropGuard,
    /// This token is cancelled once the process has ended.
    ended: CancellationToken,
}

struct JobProgress {
    unread: OutputCapture,
    /// `None` while the job runs. A job that was stopped has `Exit::TimedOut`.
    exit: Option<Exit>,
}

impl BackgroundJob {
    pub fn watch(process: Process) -> BackgroundJob {
        let progress = JobProgress { unread: OutputCapture::new(MAX_UNREAD_BYTES), exit: None };
        let progress = Arc::new(Mutex::new(progress));
        let stop = CancellationToken::new();
        let ended = CancellationToken::new();
        tokio::spawn(collect_output(process, Arc::clone(&progress), stop.clone(), ended.clone()));
        BackgroundJob { progress, stop: stop.drop_guard(), ended }
    }

    /// Stops the job, and waits until it and every process that it started have ended.
    pub async fn stop(&self) {
        self.stop.token().cancel();
        self.ended.cancelled().await;
    }

    pub async fn wait(&self, timeout: Duration) {
        timeout_awake(timeout, self.ended.cancelled()).await;
    }

    /// What the job has printed since the last call, and its exit if it has ended.
    pub fn take_output_and_exit(&self) -> (String, Option<Exit>) {
        let mut progress = lock(&self.progress);
        let unread = std::mem::replace(&mut progress.unread, OutputCapture::new(MAX_UNREAD_BYTES));
        (unread.into_text(), progress.exit.clone())
    }
}

async fn collect_output(
    mut process: Process,
    progress: Arc<Mutex<JobProgress>>,
    stop: CancellationToken,
    ended: CancellationToken,
) {
    // Read until the output ends or the job is stopped.
    while let Some(Some(bytes)) = stop.run_until_cancelled(process.read()).await {
        lock(&progress).unread.push(bytes);
    }
    // A time limit of zero ends the process at once if it is still running.
    let exit =
        process.wait_with_output(Duration::ZERO, |bytes| lock(&progress).unread.push(bytes)).await;
    lock(&progress).exit = Some(exit);
    ended.cancel();
}

fn lock(progress: &Mutex<JobProgress>) -> MutexGuard<'_, JobProgress> {
    progress.lock().unwrap_or_else(PoisonError::into_inner)
}
