//! One running command: a process group of its own, and one pipe for all that it prints.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::{Instant, timeout_at};

use super::child::Child;
use super::family::{Family, Leftovers, Marks};
use super::within;
use crate::protocol::Exit;

/// How long output is still read after the exit, if something in the background holds the pipe.
const DRAIN: Duration = Duration::from_millis(200);

/// As much as a pipe holds, so that one read takes all that an exited command wrote.
const READ_BYTES: usize = 64 << 10;

/// Dropping a process that has not exited ends it and all that it started.
pub struct Process {
    child: Child,
    marks: Marks,
    /// `None` once every writer has closed it.
    output: Option<pipe::Receiver>,
    buffer: Vec<u8>,
    exited: Option<Exited>,
    leftovers: Arc<Leftovers>,
}

struct Exited {
    exit: Exit,
    drain_until: Instant,
    is_drained: bool,
    is_explained: bool,
}

impl Process {
    pub(super) fn new(
        child: Child,
        output: pipe::Receiver,
        marks: Marks,
        leftovers: Arc<Leftovers>,
    ) -> Process {
        Process { child, marks, output: Some(output), buffer: Vec::new(), exited: None, leftovers }
    }

    /// The next piece of output, or `None` once the command has exited and all is read. Cancel safe.
    ///
    /// If the command failed and the sandbox may be why, the last piece says so.
    pub async fn read(&mut self) -> Option<&[u8]> {
        self.buffer.clear();
        self.buffer.reserve(READ_BYTES);
        while self.buffer.is_empty() {
            let is_closed = self.output.is_none();
            match &mut self.exited {
                Some(exited) if exited.is_drained || is_closed => {
                    if exited.exit.is_success() || std::mem::replace(&mut exited.is_explained, true)
                    {
                        return None;
                    }
                    self.buffer = self.child.explain()?.into_bytes();
                }
                Some(exited) => {
                    let read = read_some(&mut self.output, &mut self.buffer);
                    _ = timeout_at(exited.drain_until, read).await;
                    exited.is_drained = Instant::now() >= exited.drain_until;
                }
                None => tokio::select! {
                    () = read_some(&mut self.output, &mut self.buffer), if !is_closed => {}
                    exit = self.child.wait() => self.note_exit(exit),
                },
            }
        }
        self.child.overhear(&self.buffer);
        Some(&self.buffer)
    }

    /// Hands over the rest of the output and tells how the command ended.
    pub async fn follow(mut self, time_limit: Duration, mut on_output: impl FnMut(&[u8])) -> Exit {
        within(time_limit, self.read_to_end(&mut on_output)).await;
        if let Some(exit) = self.exited.as_ref().map(|exited| exited.exit.clone()) {
            self.read_to_end(&mut on_output).await;
            return exit;
        }
        // Last words tell where a command hung, so reading goes on while it is ended.
        let family = self.family();
        let mut ending = tokio::task::spawn_blocking(|| family.end());
        tokio::select! {
            () = self.read_to_end(&mut on_output) => drop(ending.await),
            _ = &mut ending => {
                within(DRAIN, self.read_to_end(&mut on_output)).await;
            }
        }
        Exit::TimedOut
    }

    async fn read_to_end(&mut self, on_output: &mut impl FnMut(&[u8])) {
        while let Some(bytes) = self.read().await {
            on_output(bytes);
        }
    }

    fn note_exit(&mut self, exit: Exit) {
        if self.child.is_lost() {
            self.leftovers.start_ending(self.family());
        } else if let Some(group) = self.child.group {
            self.leftovers.adopt(group);
        }
        let drain_until = Instant::now() + DRAIN;
        self.exited = Some(Exited { exit, drain_until, is_drained: false, is_explained: false });
    }

    fn family(&self) -> Family {
        Family { groups: Vec::from_iter(self.child.group), marks: self.marks.clone(), is_own: true }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.exited.is_none() {
            self.leftovers.start_ending(self.family());
        }
        // A closed pipe would kill a server in the background at its next line of log.
        if let Some(mut output) = self.output.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime
                .spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });
        }
    }
}

async fn read_some(output: &mut Option<pipe::Receiver>, buffer: &mut Vec<u8>) {
    if let Some(pipe) = output
        && matches!(pipe.read_buf(buffer).await, Ok(0) | Err(_))
    {
        *output = None;
    }
}
