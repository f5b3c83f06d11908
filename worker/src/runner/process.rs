//! One running command: a process group of its own, and one pipe for all that it prints.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::{Instant, timeout_at};

use super::child::Child;
use super::kill::{Cleanup, ProcessSet, Tags};
use super::timeout_awake;
use crate::protocol::Exit;

/// How long output is still read after the exit, if something in the background holds the pipe.
const DRAIN_TIME: Duration = Duration::from_millis(200);

/// The capacity of a pipe, so that one read takes all that an exited command wrote.
const READ_BYTES: usize = 64 << 10;

/// Dropping a process that has not exited ends it and all that it started.
pub struct Process {
    child: Child,
    tags: Tags,
    /// `None` once every writer has closed it.
    output: Option<pipe::Receiver>,
    buffer: Vec<u8>,
    stage: Stage,
    cleanup: Arc<Cleanup>,
}

enum Stage {
    Running,
    /// The command has exited, and its last output is being read.
    Draining {
        exit: Exit,
        deadline: Instant,
    },
    /// All the output is read, but the sandbox may still have a hint to add.
    Drained(Exit),
    Done(Exit),
}

impl Process {
    pub(super) fn new(
        child: Child,
        output: pipe::Receiver,
        tags: Tags,
        cleanup: Arc<Cleanup>,
    ) -> Process {
        Process {
            child,
            tags,
            output: Some(output),
            buffer: Vec::new(),
            stage: Stage::Running,
            cleanup,
        }
    }

    /// The next piece of output, or `None` once the command has exited and all is read. Cancel safe.
    ///
    /// If the command failed and the sandbox may be why, the last piece says so.
    pub async fn read(&mut self) -> Option<&[u8]> {
        self.buffer.clear();
        self.buffer.reserve(READ_BYTES);
        while self.buffer.is_empty() {
            match &self.stage {
                Stage::Running => {
                    let is_open = self.output.is_some();
                    tokio::select! {
                        () = read_some(&mut self.output, &mut self.buffer), if is_open => {}
                        exit = self.child.wait() => self.on_exit(exit),
                    }
                }
                Stage::Draining { exit, deadline } => {
                    let read = read_some(&mut self.output, &mut self.buffer);
                    let timed_out = timeout_at(*deadline, read).await.is_err();
                    // A background process that never stops printing never lets the read time out.
                    if timed_out || self.output.is_none() || Instant::now() >= *deadline {
                        self.stage = Stage::Drained(exit.clone());
                    }
                }
                Stage::Drained(exit) => {
                    if !exit.is_success()
                        && let Some(hint) = self.child.sandbox_hint()
                    {
                        self.buffer = hint.into_bytes();
                    }
                    self.stage = Stage::Done(exit.clone());
                }
                Stage::Done(_) => return None,
            }
        }
        self.child.record_output(&self.buffer);
        Some(&self.buffer)
    }

    /// Passes the rest of the output to `on_output`, and returns how the command ended.
    /// At the time limit, the command is ended together with all that it started.
    pub async fn wait_with_output(
        mut self,
        time_limit: Duration,
        mut on_output: impl FnMut(&[u8]),
    ) -> Exit {
        timeout_awake(time_limit, self.read_to_end(&mut on_output)).await;
        if let Some(exit) = self.exit().cloned() {
            // The limit may have passed while the last output was being read.
            self.read_to_end(&mut on_output).await;
            return exit;
        }

        // Keep reading while the command is killed, because its last output shows where it hung.
        let processes = self.processes();
        let mut killing = tokio::task::spawn_blocking(|| processes.kill());
        let killed = tokio::select! {
            () = self.read_to_end(&mut on_output) => killing.await,
            killed = &mut killing => {
                timeout_awake(DRAIN_TIME, self.read_to_end(&mut on_output)).await;
                killed
            }
        };
        if let Err(error) = killed {
            tracing::warn!(%error, "could not end a command that ran out of time");
        }
        Exit::TimedOut
    }

    async fn read_to_end(&mut self, on_output: &mut impl FnMut(&[u8])) {
        while let Some(bytes) = self.read().await {
            on_output(bytes);
        }
    }

    fn exit(&self) -> Option<&Exit> {
        match &self.stage {
            Stage::Running => None,
            Stage::Draining { exit, .. } | Stage::Drained(exit) | Stage::Done(exit) => Some(exit),
        }
    }

    fn on_exit(&mut self, exit: Exit) {
        if self.child.has_lost_its_sandbox() {
            self.cleanup.kill_in_background(self.processes());
        } else if let Some(group) = self.child.group {
            self.cleanup.remember_group(group);
        }
        self.stage = Stage::Draining { exit, deadline: Instant::now() + DRAIN_TIME };
    }

    /// The command's process and all its descendants.
    fn processes(&self) -> ProcessSet {
        let groups = match self.child.group {
            Some(group) => vec![group],
            None => Vec::new(),
        };
        ProcessSet { groups, tags: self.tags.clone(), started_by_us: true }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.stage, Stage::Running) {
            self.cleanup.kill_in_background(self.processes());
        }
        // Keep emptying the pipe: closing it would kill a background server at its next log line.
        if let Some(mut output) = self.output.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime
                .spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });
        }
    }
}

/// Reads once from the pipe, and sets it to `None` at its end. Returns at once if it is `None`.
async fn read_some(output: &mut Option<pipe::Receiver>, buffer: &mut Vec<u8>) {
    let Some(pipe) = output else { return };
    match pipe.read_buf(buffer).await {
        Ok(0) => *output = None,
        Ok(_) => {}
        Err(error) => {
            tracing::warn!(%error, "could not read a command's output");
            *output = None;
        }
    }
}
