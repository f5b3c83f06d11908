//! The commands that say something to a run.

use pleach_coordinator::core::{Phase, State};
use pleach_coordinator::{Problem, Result, steer};

use crate::sight::Sight;
use crate::terminal::{self, line};

pub fn approve(task: &str) -> Result<u8> {
    say(
        |sight| steer::approve(&sight.files, task),
        |_| format!("Approved. {task} must still pass the tests."),
    )
}

pub fn retry(task: &str, as_is: bool) -> Result<u8> {
    let next = if as_is { "goes to the tests as it stands" } else { "will be tried again" };
    let retry = |sight: &Sight| {
        let branch = sight.state.branch(task);
        if sight.repo.is_checked_out(&branch)? {
            let (cause, mend) = (
                format!("{branch} is checked out, and the agent would move it under you"),
                "Leave it with `git switch --detach`.",
            );
            if !as_is {
                return Err(Problem::new(
                    cause,
                    format!("{mend} If you have finished the task yourself, add --as-is."),
                ));
            }
            terminal::progress(format_args!("If the tests send it back: {cause}. {mend}"));
        }
        steer::retry(&sight.files, task, as_is)
    };
    say(retry, |_| format!("{task} {next}."))
}

pub fn tell(task: &str, text: &str) -> Result<u8> {
    let told = |state: &State| match state.board.get(task).map(|task| &task.phase) {
        Some(Phase::Stopped(_)) => {
            format!("{task} has stopped, and will be told once it goes on: pleach retry {task}")
        }
        _ => format!("{task} will be told at its next step."),
    };
    say(|sight| steer::tell(&sight.files, task, text), told)
}

pub fn add(text: &str, after: &[String]) -> Result<u8> {
    let added = |state: &State| {
        state
            .board
            .tasks()
            .last()
            .map(|task| format!("Added {}.", task.spec.id))
            .unwrap_or_default()
    };
    say(|sight| steer::add(&sight.files, text, after), added)
}

pub fn set(key: &str, value: &str) -> Result<u8> {
    say(
        |sight| steer::set(&sight.repo, &sight.files, key, value),
        |_| format!("{key} is now {value}."),
    )
}

pub fn stop(task: Option<&str>) -> Result<u8> {
    let sight = Sight::of_newest_run()?;
    terminal::result(match task {
        Some(task) => {
            let branch = steer::stop_task(&sight.files, task)?.branch(task);
            format!(
                "{task} is stopping, and any work of its is kept on {branch}.\nTo go on with it: pleach retry {task}"
            )
        }
        None if sight.lead_is_alive => {
            steer::stop_run(&sight.files)?;
            "The run is stopping, and all work is being saved.\nTo go on: pleach resume".into()
        }
        None => "No run is under way.".into(),
    });
    Ok(0)
}

fn say(
    command: impl FnOnce(&Sight) -> Result<State>,
    done: impl FnOnce(&State) -> String,
) -> Result<u8> {
    let sight = Sight::of_newest_run()?;
    let state = command(&sight)?;
    terminal::result(line(&done(&state)));
    if !sight.lead_is_alive || state.exit_code.is_some() {
        terminal::result("Next: pleach resume");
    }
    Ok(0)
}
