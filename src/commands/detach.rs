//! `--detach`: hands a run that has passed its checks to a lead in the background.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use pleach_coordinator::lead::Lead;
use pleach_coordinator::{Problem, Result};

use crate::{exit_code, terminal};

/// Starts a lead in the background, and returns once the tests have passed on the target.
pub fn hand_over(lead: Lead) -> Result<u8> {
    let log_path = lead.files().dir().join("lead.log");
    for note in lead.notes() {
        terminal::print_progress(terminal::one_line(note));
    }
    let number = lead.files().number;
    let waits_for_tests = !lead.state().terms.is_for_submissions;
    // Release the run, so that the new lead can take it.
    drop(lead);
    let log = File::options()
        .create(true)
        .append(true)
        .open(&log_path)
        .map_err(Problem::at(&log_path))?;
    let earlier_bytes = log.metadata().map_err(Problem::at(&log_path))?.len() as usize;
    let program = std::env::current_exe().map_err(Problem::plain)?;
    let mut child = Command::new(program)
        .args(["resume", "--yes", "--detached", "--run", &number.to_string()])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log)
        .spawn()
        .map_err(Problem::plain)?;
    if waits_for_tests {
        terminal::print_progress(
            "Waiting for the first test run on the target. To give up: pleach stop",
        );
    }
    if !wait_until_ready(&mut child) {
        return report_early_end(child, &log_path, earlier_bytes);
    }
    terminal::print(format_args!(
        "Running in the background, as process {}. Its log is {}",
        child.id(),
        log_path.display()
    ));
    terminal::print("To watch it: pleach status --watch\nTo stop it: pleach stop");
    Ok(exit_code::SUCCESS)
}

/// Waits for the byte that [`Parent::release`] writes. Returns false if the child ends first.
fn wait_until_ready(child: &mut Child) -> bool {
    let Some(mut stdout) = child.stdout.take() else { return false };
    stdout.read_exact(&mut [0]).is_ok()
}

/// Shows what the lead has printed, and returns its exit code.
fn report_early_end(mut child: Child, log_path: &Path, earlier_bytes: usize) -> Result<u8> {
    let status = child.wait().map_err(Problem::plain)?;
    let log = fs::read(log_path).map_err(Problem::at(log_path))?;
    let printed = pleach_text::from_output(log.get(earlier_bytes..).unwrap_or_default());
    terminal::print_progress(terminal::sanitize(printed.trim_end()));
    match status.code().and_then(|code| u8::try_from(code).ok()) {
        Some(code) => Ok(code),
        None => Err(Problem::plain(format!("the lead in the background ended with {status}"))),
    }
}

/// The process that waits in [`hand_over`], as the new lead sees it.
pub struct Parent(File);

impl Parent {
    /// Leaves the terminal, and sends stdout to the log.
    pub fn leave() -> Result<Parent> {
        if let Err(error) = rustix::process::setsid() {
            tracing::warn!(%error, "could not leave the terminal's session");
        }
        let pipe = std::io::stdout().as_fd().try_clone_to_owned().map_err(Problem::plain)?;
        rustix::stdio::dup2_stdout(std::io::stderr()).map_err(Problem::plain)?;
        Ok(Parent(pipe.into()))
    }

    /// Tells it that the run has really started.
    pub fn release(mut self) {
        if let Err(error) = self.0.write_all(b"\n") {
            tracing::debug!(%error, "the process that detached this one has gone");
        }
    }
}
