//! Confines all that a worker could have written or asked for.
//!
//! A job's commands are children of one confined process, `pleach confined`. So they share a
//! loopback and can signal each other, and no command waits for a sandbox to be built anew.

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
pub(crate) struct Started {
    /// Its number outside the sandbox, unless it has exited already.
    pub pid: Option<Pid>,
    /// Gives its wait status, as four bytes.
    pub status: UnixStream,
}

/// Whether this confinement works on this machine, and if not, why.
pub fn probe(confinement: Confinement) -> Result<(), String> {
    platform::probe(confinement).map_err(|error| error.to_string())
}

/// The first of the candidates that passes `probe`, or why each does not.
pub fn first_that_works(
    candidates: &[Confinement],
    probe: impl Fn(Confinement) -> Result<(), String>,
) -> Result<Option<Confinement>, String> {
    let mut faults = Vec::new();
    for &candidate in candidates {
        match probe(candidate) {
            Ok(()) => return Ok(Some(candidate)),
            Err(fault) => faults.push(fault),
        }
    }
    if faults.is_empty() { Ok(None) } else { Err(faults.join("; ")) }
}

/// One line on what is in force on this machine, and on what that leaves open.
pub fn describe(policy: &Policy) -> String {
    let Some(confinement) = policy.confinement else {
        return "none, so commands run with your own rights".into();
    };
    let name = match (confinement, policy.network) {
        (Confinement::Bubblewrap, false) => "bubblewrap, with the network off but for set-up",
        (Confinement::Bubblewrap, true) => "bubblewrap, with the network on",
        (Confinement::Landlock, _) => "Landlock",
    };
    platform::gaps(confinement).map_or(name.to_owned(), |gaps| format!("{name}; {gaps}"))
}

/// The last hint that a sandbox added to this output, which names what it denied.
pub fn denial_hint(output: &str) -> Option<String> {
    output.lines().rfind(|line| line.starts_with(DENIAL_START)).map(str::to_owned)
}

/// The hidden `pleach confined` command: the part of a worker that runs inside the sandbox.
pub fn serve_inside() -> std::io::Result<()> {
    platform::serve_inside()
}
