//! Runs a slot's commands in a sandbox, because an agent may have written any of them.
//!
//! A job's commands are children of one confined helper process, `pleach confined`. So they share a
//! loopback and can signal each other, and the sandbox is built only once for them all.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::os::unix::net::UnixStream;

#[cfg(target_os = "linux")]
use linux as platform;
pub(crate) use platform::Sandbox;
use pleach_prompts::sandbox::DENIAL_START;
use rustix::process::Pid;
#[cfg(not(target_os = "linux"))]
use unsupported as platform;

use crate::protocol::{Confinement, Policy};

/// A command that has started in the sandbox.
pub(crate) struct StartedCommand {
    /// Its process id outside the sandbox, unless it has exited already.
    pub pid: Option<Pid>,
    /// Delivers its wait status, as four big-endian bytes.
    pub status_socket: UnixStream,
}

/// Whether this confinement works on this machine, and if not, why.
pub fn probe(confinement: Confinement) -> Result<(), String> {
    platform::probe(confinement).map_err(|error| error.to_string())
}

/// The first of the candidates that passes `probe`, or why each one fails. `None` if there are none.
pub fn first_that_works(
    candidates: &[Confinement],
    probe: impl Fn(Confinement) -> Result<(), String>,
) -> Result<Option<Confinement>, String> {
    let mut reasons = Vec::new();
    for &candidate in candidates {
        match probe(candidate) {
            Ok(()) => return Ok(Some(candidate)),
            Err(reason) => reasons.push(reason),
        }
    }
    if reasons.is_empty() { Ok(None) } else { Err(reasons.join("; ")) }
}

/// Describes in one line which sandbox is in force, and what it does not restrict on this machine.
pub fn describe(policy: &Policy) -> String {
    let Some(confinement) = policy.confinement else {
        return "none, so commands run with your own rights".into();
    };
    let name = match (confinement, policy.network) {
        (Confinement::Bubblewrap, false) => "bubblewrap, with the network off except during set-up",
        (Confinement::Bubblewrap, true) => "bubblewrap, with the network on",
        (Confinement::Landlock, _) => "Landlock",
    };
    match platform::gaps(confinement) {
        Some(gaps) => format!("{name}; {gaps}"),
        None => name.to_owned(),
    }
}

/// The last hint that a sandbox added to this output, which names what it denied.
pub fn denial_hint(output: &str) -> Option<String> {
    output.lines().rfind(|line| line.starts_with(DENIAL_START)).map(str::to_owned)
}

/// The hidden `pleach confined` command: the part of a worker that runs inside the sandbox.
///
/// It installs no log: its stderr is a pipe that the worker reads only if it fails to start.
pub fn serve_inside() -> std::io::Result<()> {
    platform::serve_inside()
}
