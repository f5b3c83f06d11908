//! `--detach`: hands a run that has passed its checks to a lead in the background.

use std::fs::File;
use std::io::Read;
use std::process::{Child, Command, Stdio};

use pleach_coordinator::lead::Lead;
use pleach_coordinator::{Problem, Result};

use crate::{exit_code, terminal};

/// Starts a lead in the background, and returns once that lead owns the run.
pub fn hand_over(lead: Lead) -> Result<u8> {
    let log_path = lead.files().dir().join("lead.log");
    // Release the run, so that the new lead can take it.
    drop(lead);
    let log = File::options()
        .create(true)
        .append(true)
        .open(&log_path)
        .map_err(Problem::at(&log_path))?;
    let program = std::env::current_exe().map_err(Problem::plain)?;
    let mut child = Command::new(program)
        .args(["resume", "--yes", "--detached"])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log)
        .spawn()
        .map_err(Problem::plain)?;
    if !wait_until_ready(&mut child) {
        return Err(Problem::new(
            "the run could not go on in the background",
            format!("See {}", log_path.display()),
        ));
    }
    terminal::print(format_args!(
        "Running in the background, as process {}. Its log is {}",
        child.id(),
        log_path.display()
    ));
    terminal::print("Next: pleach status, or pleach stop");
    Ok(exit_code::SUCCESS)
}

/// Waits for the empty line that [`take_over`] prints. Returns false if the child ends first.
fn wait_until_ready(child: &mut Child) -> bool {
    let Some(mut stdout) = child.stdout.take() else { return false };
    match stdout.read_exact(&mut [0]) {
        Ok(()) => true,
        Err(error) => {
            tracing::debug!(%error, "the background lead did not report that it is ready");
            false
        }
    }
}

/// Runs in the new lead: leaves the terminal, tells the parent, and sends stdout to the log.
pub fn take_over() {
    if let Err(error) = rustix::process::setsid() {
        tracing::warn!(%error, "could not leave the terminal's session");
    }
    terminal::print("");
    if let Err(error) = rustix::stdio::dup2_stdout(std::io::stderr()) {
        tracing::warn!(%error, "could not redirect stdout to the lead's log");
    }
}
