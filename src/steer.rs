//! The commands that say something to a run.

use pleach_coordinator::core::State;
use pleach_coordinator::home::RunFiles;
use pleach_coordinator::{Result, steer};

use crate::look::Sight;
use crate::terminal;

pub fn approve(task: &str) -> Result<u8> {
    say(
        |files| steer::approve(files, task),
        &format!("Approved. {task} must still pass the tests."),
    )
}

pub fn retry(task: &str) -> Result<u8> {
    say(|files| steer::retry(files, task), &format!("{task} will be tried again."))
}

pub fn tell(task: &str, text: &str) -> Result<u8> {
    say(|files| steer::tell(files, task, text), &format!("{task} will be told at its next step."))
}

fn say(command: impl FnOnce(&RunFiles) -> Result<State>, done: &str) -> Result<u8> {
    let sight = Sight::of_newest_run()?;
    let state = command(&sight.files)?;
    terminal::result(done);
    if !sight.lead_is_alive || state.exit_code.is_some() {
        terminal::result("Next: pleach resume");
    }
    Ok(0)
}
