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

use super::{Capture, Launch};
use crate::protocol::Exit;
use crate::sandbox::Sandbox;

/// So much of a confined command's output is searched for denials.
const SEARCHED_BYTES: usize = 128 << 10;

pub struct Child {
    /// The process group that it leads, unless it exited before that could be learnt.
    pub group: Option<Pid>,
    kind: Kind,
}

enum Kind {
    Free(tokio::process::Child),
    Confined(Confined),
}

struct Confined {
    sandbox: Arc<Sandbox>,
    needs_network: bool,
    line: UnixStream,
    status: Vec<u8>,
    output: Capture,
}

impl Child {
    pub fn free(launch: &Launch, streams: [OwnedFd; 3]) -> io::Result<Child> {
        let child = tokio::process::Command::from(launch.command(streams)).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Child { group, kind: Kind::Free(child) })
    }

    pub fn confined(
        sandbox: &Arc<Sandbox>,
        launch: Launch,
        streams: [OwnedFd; 3],
        needs_network: bool,
    ) -> io::Result<Child> {
        let started = sandbox.start(launch, streams, needs_network)?;
        started.status.set_nonblocking(true)?;
        let confined = Confined {
            sandbox: Arc::clone(sandbox),
            needs_network,
            line: UnixStream::from_std(started.status)?,
            status: Vec::new(),
            output: Capture::new(SEARCHED_BYTES),
        };
        Ok(Child { group: started.pid, kind: Kind::Confined(confined) })
    }

    /// Cancel safe.
    pub async fn wait(&mut self) -> Exit {
        match &mut self.kind {
            Kind::Free(child) => match child.wait().await {
                Ok(status) => exit_of(status),
                Err(error) => Exit::NotStarted(error.to_string()),
            },
            Kind::Confined(confined) => {
                while confined.line.read_buf(&mut confined.status).await.is_ok_and(|n| n > 0) {}
                confined.status().map_or(Exit::Signal(Signal::KILL.as_raw()), exit_of)
            }
        }
    }

    /// After `wait`: whether its sandbox died first, in which case it may still be running.
    pub fn is_lost(&self) -> bool {
        matches!(&self.kind, Kind::Confined(confined) if confined.status().is_none())
    }

    pub fn overhear(&mut self, output: &[u8]) {
        if let Kind::Confined(confined) = &mut self.kind {
            confined.output.push(output);
        }
    }

    /// After a failure: a line on what the sandbox had to do with it.
    pub fn explain(&mut self) -> Option<String> {
        let Kind::Confined(confined) = &mut self.kind else { return None };
        let output = std::mem::replace(&mut confined.output, Capture::new(0)).into_text();
        let note = match confined.status() {
            Some(_) => confined.sandbox.explain(&output, confined.needs_network)?,
            None => Lost.to_string(),
        };
        let is_mid_line = !output.is_empty() && !output.ends_with('\n');
        Some(format!("{}{note}\n", if is_mid_line { "\n" } else { "" }))
    }
}

impl Confined {
    fn status(&self) -> Option<ExitStatus> {
        Some(ExitStatus::from_raw(i32::from_be_bytes(self.status.as_slice().try_into().ok()?)))
    }
}

fn exit_of(status: ExitStatus) -> Exit {
    status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Code)
}
