//! One worker's process, or its launcher's.

use std::convert::Infallible;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use pleach_worker::protocol::LOG_PREFIX;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use super::remote_sync::RemoteSync;
use super::stream::WorkerStream;
use crate::core::SlotId;

/// How long a worker gets to save its files once it is told to end.
pub(super) const TIME_TO_SAVE: Duration = Duration::from_secs(60);

/// How long to wait for the rest of a dead worker's stderr. A child of it may hold the pipe open.
const TIME_TO_DRAIN: Duration = Duration::from_secs(1);

/// A worker that a signal has kept stopped for this many seconds is killed.
const MAX_SECONDS_STOPPED: u32 = 3;

const MAX_STDERR_BYTES: usize = 800;
const MAX_LINE_BYTES: u64 = 4096;

pub(super) struct WorkerProcess {
    pub stream: WorkerStream,
    /// The end of its stderr, where a launcher says what it is waiting for.
    pub stderr: watch::Receiver<String>,
    /// `None` for a worker on this machine.
    pub remote: Option<RemoteSync>,
    /// What the launcher had printed when the worker came up. It does not explain a later failure.
    start_up_stderr: String,
    child: Child,
}

impl WorkerProcess {
    pub fn spawn(slot: SlotId, mut command: Command) -> io::Result<WorkerProcess> {
        // In a process group of its own, the worker does not get the Ctrl-C that is meant for the lead.
        command.current_dir("/").process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        tracing::debug!(slot = slot.name(), pid = child.id(), "started a worker");
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let (tail_sender, tail) = watch::channel(String::new());
        tokio::spawn(read_stderr(slot, stderr, tail_sender));
        Ok(WorkerProcess {
            stream: WorkerStream::new(stdin, stdout),
            stderr: tail,
            remote: None,
            start_up_stderr: String::new(),
            child,
        })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// Kills the process if it stays stopped, since it then obeys no time limit and no cancellation.
    /// Drop the future before the process is waited for, after which its id may be another's.
    pub fn kill_if_stopped(&self) -> impl Future<Output = Infallible> + use<> {
        let pid = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        async move {
            let mut seconds_stopped = 0;
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                let Some(pid) = pid else { continue };
                let options =
                    WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
                let is_stopped = matches!(waitid(WaitId::Pid(pid), options), Ok(Some(_)));
                seconds_stopped = if is_stopped { seconds_stopped + 1 } else { 0 };
                if seconds_stopped >= MAX_SECONDS_STOPPED
                    && let Err(error) = kill_process(pid, Signal::KILL)
                {
                    tracing::warn!(%error, "could not kill a stopped worker");
                }
            }
        }
    }

    /// Marks a launched worker as running.
    pub fn mark_running(&mut self, remote: RemoteSync) {
        self.remote = Some(remote);
        self.start_up_stderr = self.stderr.borrow().clone();
        self.stream.start_heartbeat();
    }

    /// Sends SIGTERM, for a launcher that does not read its stdin while it waits for a machine.
    pub fn terminate(&self) {
        if let Some(id) = self.child.id()
            && let Some(group) = Pid::from_raw(id.cast_signed())
            && let Err(error) = kill_process_group(group, Signal::TERM)
        {
            tracing::debug!(%error, "could not signal a launcher");
        }
    }

    /// Ends a worker whose stream has failed with this error, and says what became of it.
    pub async fn end_after(self, error: io::Error) -> String {
        let cause = self.end().await;
        match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe => {
                format!("its worker ended ({cause})")
            }
            _ => format!("its worker failed: {error} ({cause})"),
        }
    }

    /// Ends the process. Returns the end of its stderr or, if that is empty, its exit status.
    pub async fn end(self) -> String {
        let watch = self.kill_if_stopped();
        let WorkerProcess { mut child, mut stderr, stream, start_up_stderr, .. } = self;
        let exit = async {
            stream.close().await;
            timeout(TIME_TO_SAVE, child.wait()).await
        };
        let exit = tokio::select! { exit = exit => exit, never = watch => match never {} };
        if exit.is_err()
            && let Err(error) = child.start_kill()
        {
            tracing::warn!(%error, "could not kill a worker that did not exit");
        }
        let status = match child.wait().await {
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        };
        let drained = async { while stderr.changed().await.is_ok() {} };
        if timeout(TIME_TO_DRAIN, drained).await.is_err() {
            tracing::debug!("a worker's stderr stayed open after it had exited");
        }
        let printed = stderr.borrow();
        let printed = printed.strip_prefix(&start_up_stderr).unwrap_or(&printed);
        let lines: Vec<_> =
            printed.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        if lines.is_empty() { status } else { lines.join("; ") }
    }
}

/// Copies the worker's log lines to the run's log, and keeps the end of all other output in `tail`.
async fn read_stderr(slot: SlotId, stderr: ChildStderr, tail: watch::Sender<String>) {
    let mut stderr = BufReader::new(stderr);
    loop {
        let mut bytes = Vec::new();
        match (&mut stderr).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).await {
            Ok(0) => return,
            Ok(_) => {}
            Err(error) => {
                tracing::debug!(slot = slot.name(), %error, "could not read a worker's stderr");
                return;
            }
        }
        let line = pleach_text::from_output(&bytes);
        // A launcher may put a label of its own before each line.
        if let Some((_, entry)) = line.split_once(LOG_PREFIX) {
            tracing::debug!("{}: {}", slot.name(), entry.trim());
            continue;
        }
        tail.send_modify(|tail| {
            tail.push_str(&line);
            let excess = tail.len().saturating_sub(MAX_STDERR_BYTES);
            tail.drain(..tail.ceil_char_boundary(excess));
        });
    }
}
