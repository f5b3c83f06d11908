//! `--detach`: hands a run that has passed its checks to a lead in a session of its own.

use std::fs::File;
use std::io::Read;
use std::process::{Command, Stdio};

use pleach_coordinator::lead::Lead;
use pleach_coordinator::{Problem, Result};

use crate::terminal;

/// Returns once the new lead has taken the run on.
pub fn hand_over(lead: Lead) -> Result<u8> {
    let path = lead.files().dir().join("lead.log");
    drop(lead);
    let log = File::options().create(true).append(true).open(&path).map_err(Problem::at(&path))?;
    let mut command = Command::new(std::env::current_exe().map_err(Problem::plain)?);
    command
        .args(["resume", "--yes", "--detached"])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log);
    let mut child = command.spawn().map_err(Problem::plain)?;
    let has_taken_over = child
        .stdout
        .take()
        .is_some_and(|mut pipe| pipe.read(&mut [0]).is_ok_and(|bytes| bytes > 0));
    if !has_taken_over {
        return Err(Problem::new(
            "the run could not go on in the background",
            format!("See {}", path.display()),
        ));
    }
    terminal::result(format_args!(
        "Running in the background, as process {}. Its log is {}",
        child.id(),
        path.display()
    ));
    terminal::result("Next: pleach status, or pleach stop");
    Ok(0)
}

/// The new lead's side: leaves the terminal, says so, and writes all else to its log.
pub fn take_over() {
    _ = rustix::process::setsid();
    terminal::result("");
    _ = rustix::stdio::dup2_stdout(std::io::stderr());
}
