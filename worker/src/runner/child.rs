//! The first process of a command: a child of the worker, or of its sandbox.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use pleach_prompts::sandbox::Lost;
use rustix::process::{Pid, Signal};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::{Launch, OutputCapture};
use crate::protocol::Exit;
use crate::sandbox::Sandbox;

/// How much of a confined command's output is searched for signs of a denial.
const MAX_SEARCHED_BYTES: usize = 128 << 10;

pub struct Child {
    /// The process group that it leads, or `None` if it exited before its id could be read.
    pub group: Option<Pid>,
    kind: ChildKind,
}

enum ChildKind {
    Unconfined(tokio::process::Child),
    Confined(ConfinedChild),
}

struct ConfinedChild {
    sandbox: Arc<Sandbox>,
    needs_network: bool,
    /// The sandbox's helper writes the wait status here, and then closes it.
    status_socket: UnixStream,
    status_bytes: Vec<u8>,
    output: OutputCapture,
}

impl Child {
    pub fn unconfined(launch: &Launch, streams: [OwnedFd; 3]) -> io::Result<Child> {
        let child = tokio::process::Command::from(launch.command(streams)).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Child { group, kind: ChildKind::Unconfined(child) })
    }

    pub fn confined(
        sandbox: &Arc<Sandbox>,
        launch: Launch,
        streams: [OwnedFd; 3],
        needs_network: bool,
    ) -> io::Result<Child> {
        let started = sandbox.start(launch, streams, needs_network)?;
        started.status_socket.set_nonblocking(true)?;
        let confined = ConfinedChild {
            sandbox: Arc::clone(sandbox),
            needs_network,
            status_socket: UnixStream::from_std(started.status_socket)?,
            status_bytes: Vec::new(),
            output: OutputCapture::new(MAX_SEARCHED_BYTES),
        };
        Ok(Child { group: started.pid, kind: ChildKind::Confined(confined) })
    }

    /// Waits for the process to exit. Cancel safe.
    pub async fn wait(&mut self) -> Exit {
        match &mut self.kind {
            ChildKind::Unconfined(child) => match child.wait().await {
                Ok(status) => exit_of(status),
                Err(error) => Exit::NotStarted(error.to_string()),
            },
            ChildKind::Confined(confined) => confined.wait().await,
        }
    }

    /// After `wait`: whether the sandbox died first, in which case the process may still be running.
    pub fn has_lost_its_sandbox(&self) -> bool {
        match &self.kind {
            ChildKind::Unconfined(_) => false,
            ChildKind::Confined(confined) => confined.status().is_none(),
        }
    }

    /// Keeps a copy of the output for [`Child::sandbox_hint`] to search.
    pub fn record_output(&mut self, output: &[u8]) {
        if let ChildKind::Confined(confined) = &mut self.kind {
            confined.output.push(output);
        }
    }

    /// After a failure: a line to add to the output, if the sandbox may be the cause.
    pub fn sandbox_hint(&mut self) -> Option<String> {
        let ChildKind::Confined(confined) = &mut self.kind else { return None };
        let output = std::mem::replace(&mut confined.output, OutputCapture::new(0)).into_text();
        let hint = match confined.status() {
            Some(_) => confined.sandbox.explain_failure(&output, confined.needs_network)?,
            None => Lost.to_string(),
        };
        if output.is_empty() || output.ends_with('\n') {
            Some(format!("{hint}\n"))
        } else {
            Some(format!("\n{hint}\n"))
        }
    }
}

impl ConfinedChild {
    async fn wait(&mut self) -> Exit {
        // `read_to_end` is not cancel safe, so this reads piece by piece.
        while let Ok(1..) = self.status_socket.read_buf(&mut self.status_bytes).await {}
        match self.status() {
            Some(status) => exit_of(status),
            None => Exit::Signal(Signal::KILL.as_raw()),
        }
    }

    /// The wait status, if the helper has sent all four of its bytes.
    fn status(&self) -> Option<ExitStatus> {
        let bytes = self.status_bytes.as_slice().try_into().ok()?;
        Some(ExitStatus::from_raw(i32::from_be_bytes(bytes)))
    }
}

fn exit_of(status: ExitStatus) -> Exit {
    match status.code() {
        Some(code) => Exit::Code(code),
        None => Exit::Signal(status.signal().unwrap_or(0)),
    }
}
