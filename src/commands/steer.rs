//! The commands that change a run: `approve`, `reject`, `retry`, `tell`, `add`, `set` and `stop`.

use pleach_coordinator::core::{Phase, RunState};
use pleach_coordinator::{Problem, Result, steer};

use crate::run_status::RunStatus;
use crate::{exit_code, terminal};

pub fn approve(tasks: &[String]) -> Result<u8> {
    let status = RunStatus::load_newest()?;
    let state = steer::approve_all(&status.files, tasks)?;
    confirm(&status, &state, &format!("Approved. {} must still pass the tests.", tasks.join(", ")))
}

pub fn reject(task: &str, reason: &str) -> Result<u8> {
    let status = RunStatus::load_newest()?;
    let state = steer::reject(&status.files, task, reason)?;
    confirm(&status, &state, &format!("Rejected. {task} goes back to its agent."))
}

pub fn retry(task: &str, as_is: bool) -> Result<u8> {
    let status = RunStatus::load_newest()?;
    let branch = status.state.branch(task);
    if status.repo.is_checked_out(&branch)? {
        let cause = format!("{branch} is checked out, so the agent can't work on it");
        let fix = "Leave it with `git switch --detach`.";
        if !as_is {
            let fix = format!("{fix} If you have finished the task yourself, add --as-is.");
            return Err(Problem::new(cause, fix));
        }
        terminal::print_progress(format_args!("If the tests send it back: {cause}. {fix}"));
    }
    let state = steer::retry(&status.files, task, as_is)?;
    let next = if as_is { "goes to the tests as it stands" } else { "will be tried again" };
    confirm(&status, &state, &format!("{task} {next}."))
}

pub fn tell(task: &str, text: &str) -> Result<u8> {
    let status = RunStatus::load_newest()?;
    let state = steer::tell(&status.files, task, text)?;
    let message = match state.board.get(task).map(|task| &task.phase) {
        Some(Phase::Stopped(_)) => {
            format!("{task} has stopped, and will be told once it goes on: pleach retry {task}")
        }
        _ => format!("{task} will be told at its next step."),
    };
    confirm(&status, &state, &message)
}

pub fn add(text: &str, after: &[String]) -> Result<u8> {
    let status = RunStatus::load_newest()?;
    let state = steer::add(&status.files, text, after)?;
    let message = match state.board.tasks().last() {
        Some(task) => format!("Added {}.", task.spec.id),
        None => String::new(),
    };
    confirm(&status, &state, &message)
}

pub fn set(key: &str, value: &str) -> Result<u8> {
    let status = RunStatus::load_newest()?;
    let state = steer::set(&status.repo, &status.files, key, value)?;
    confirm(&status, &state, &format!("{key} is now {value}."))
}

pub fn stop(task: Option<&str>) -> Result<u8> {
    let status = RunStatus::load_newest()?;
    if let Some(task) = task {
        let branch = steer::stop_task(&status.files, task)?.branch(task);
        terminal::print(format_args!(
            "{task} is stopping, and any work of its is kept on {branch}.\n\
             To go on with it: pleach retry {task}"
        ));
    } else if status.lead_is_alive {
        steer::stop_run(&status.files)?;
        terminal::print(
            "The run is stopping, and all work is being saved.\nTo go on: pleach resume",
        );
    } else {
        terminal::print("No run is under way.");
    }
    Ok(exit_code::SUCCESS)
}

/// Prints what a command did, and suggests `resume` if no lead is there to act on it.
fn confirm(before: &RunStatus, after: &RunState, message: &str) -> Result<u8> {
    terminal::print(terminal::one_line(message));
    if !before.lead_is_alive || after.exit_code.is_some() {
        terminal::print("Next: pleach resume");
    }
    Ok(exit_code::SUCCESS)
}
