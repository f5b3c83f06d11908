//! The commands that change a run: `approve`, `reject`, `retry`, `tell`, `add`, `drop`, `set` and `stop`.

use std::path::Path;

use pleach_coordinator::core::{Phase, RunState, Task, TaskState};
use pleach_coordinator::text::{self, counted, some_of};
use pleach_coordinator::{Problem, Result, steer};

use crate::run_status::RunStatus;
use crate::{exit_code, terminal};

pub fn approve(run: Option<u64>, tasks: &[String]) -> Result<u8> {
    let status = RunStatus::load(run)?;
    let tasks = status.whole_ids(tasks)?;
    let state = steer::approve_all(&status.files, &tasks)?;
    confirm(&status, &state, &format!("Approved. {} must still pass the tests.", tasks.join(", ")))
}

pub fn reject(run: Option<u64>, task: &str, reason: &str) -> Result<u8> {
    let status = RunStatus::load(run)?;
    let task = status.whole_id(task)?;
    let state = steer::reject(&status.files, task, reason)?;
    confirm(&status, &state, &format!("Rejected. {task} goes back to its agent."))
}

pub fn retry(run: Option<u64>, task: &str, as_is: bool) -> Result<u8> {
    let status = RunStatus::load(run)?;
    let task = status.whole_id(task)?;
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

pub fn tell(run: Option<u64>, task: &str, text: &str) -> Result<u8> {
    let status = RunStatus::load(run)?;
    let task = status.whole_id(task)?;
    let state = steer::tell(&status.files, task, text)?;
    let message = match state.board.get(task).map(|task| &task.phase) {
        Some(Phase::Stopped(_)) => {
            format!(
                "{task} has stopped, and will be told once it goes on: {} {task}",
                status.command("retry")
            )
        }
        _ if state.board.get(task).is_some_and(Task::runs_command) => {
            format!("{task} will be told the next time that its command starts.")
        }
        _ => format!("{task} will be told at its next step."),
    };
    confirm(&status, &state, &message)
}

pub fn add(run: Option<u64>, text: &str, after: &[String]) -> Result<u8> {
    let status = RunStatus::load(run)?;
    let state = steer::add(&status.files, text, after)?;
    let message = match state.board.tasks().last() {
        Some(task) => format!("Added {}.", task.spec.id),
        None => String::new(),
    };
    confirm_new_work(&status, &state, &message)
}

pub fn add_plan(run: Option<u64>, path: &Path) -> Result<u8> {
    let status = RunStatus::load(run)?;
    let (state, plan) =
        steer::add_plan(&status.files, &text::read(path)?, &path.display().to_string())?;
    for (key, value) in [("goal", &plan.goal), ("test", &plan.test), ("setup", &plan.setup)] {
        if value.is_some() {
            terminal::print_progress(format_args!(
                "The plan's `{key}` is not used: the run keeps its own."
            ));
        }
    }
    let ids: Vec<_> = plan.tasks.iter().map(|task| &task.id).collect();
    confirm_new_work(
        &status,
        &state,
        &format!("Added {}: {}.", counted(ids.len(), "task"), some_of(&ids, 10)),
    )
}

pub fn drop_task(run: Option<u64>, task: &str) -> Result<u8> {
    let status = RunStatus::load(run)?;
    let task = status.task(task)?;
    let id = &task.spec.id;
    steer::drop_task(&status.files, id)?;
    match status.branch(task) {
        Some(branch) => terminal::print(format_args!("Dropped {id}. Its work stays on {branch}.")),
        None => terminal::print(format_args!("Dropped {id}.")),
    }
    let mut dependents = status.state.board.built_on(task);
    dependents.retain(|other| !matches!(other.state(), TaskState::Landed | TaskState::Dropped));
    let ids: Vec<_> = dependents.iter().map(|other| &other.spec.id).collect();
    if !ids.is_empty() {
        terminal::print(format_args!(
            "These come after it, and are skipped until you drop them too: {}",
            some_of(&ids, 10)
        ));
    }
    Ok(exit_code::SUCCESS)
}

pub fn set(run: Option<u64>, key: &str, value: &str) -> Result<u8> {
    let status = RunStatus::load(run)?;
    let state = steer::set(&status.repo, &status.files, key, value)?;
    confirm(&status, &state, &format!("{key} is now {value}."))
}

pub fn stop(run: Option<u64>, task: Option<&str>) -> Result<u8> {
    let status = RunStatus::load(run)?;
    if let Some(task) = task {
        let task = status.whole_id(task)?;
        let branch = steer::stop_task(&status.files, task)?.branch(task);
        terminal::print(format_args!(
            "{task} is stopping, and any work of its is kept on {branch}.\n\
             To go on with it: {} {task}",
            status.command("retry")
        ));
    } else if status.lead_is_alive {
        steer::stop_run(&status.files)?;
        terminal::print(format_args!(
            "The run is stopping, and all work is being saved.\nTo go on: {}",
            status.command("resume")
        ));
    } else {
        terminal::print("No run is under way.");
    }
    Ok(exit_code::SUCCESS)
}

fn confirm_new_work(before: &RunStatus, after: &RunState, message: &str) -> Result<u8> {
    if after.terms.has_no_agent && before.lead_is_alive {
        terminal::print_progress(
            "This run has no agent, so new tasks wait until it is resumed with one.",
        );
    }
    confirm(before, after, message)
}

/// Prints what a command did, and suggests `resume` if no lead is there to act on it.
fn confirm(before: &RunStatus, after: &RunState, message: &str) -> Result<u8> {
    terminal::print(terminal::one_line(message));
    if !before.lead_is_alive || after.exit_code.is_some() {
        terminal::print(format_args!("Next: {}", before.command("resume")));
    }
    Ok(exit_code::SUCCESS)
}
