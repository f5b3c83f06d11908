//! The `pleach` command: arguments, screens and reports. It decides nothing.

mod args;
mod clean;
mod demo;
mod detach;
mod lock;
mod look;
mod plan;
mod run;
mod screens;
mod steer;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use pleach_coordinator::{Problem, Result};

use args::{Cli, Command};

/// Nothing was started, and nothing was spent on workers.
const COULD_NOT_START: u8 = 2;

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::run(args),
        Command::Resume(options) => run::resume(options),
        Command::Plan(args) => plan::run(args),
        Command::Status { json } => look::status(json),
        Command::Why { task } => look::why(&task),
        Command::Approve { task } => steer::approve(&task),
        Command::Retry { task, as_is } => steer::retry(&task, as_is),
        Command::Stop { task } => steer::stop(task.as_deref()),
        Command::Add { text, after } => steer::add(&text, &after),
        Command::Set { key, value } => steer::set(&key, &value),
        Command::Tell { task, text } => steer::tell(&task, &text),
        Command::Locks => lock::list(),
        Command::Lock { globs, command } => lock::hold(globs, &command),
        Command::Clean { dry_run, unlanded } => {
            clean::run(pleach_coordinator::clean::Options { dry_run, unlanded })
        }
        Command::Demo { dir } => demo::run(dir),
        Command::Confined => {
            pleach_worker::sandbox::serve_inside().map(|()| 0).map_err(Problem::plain)
        }
        Command::Worker => pleach_worker::serve().map(|()| 0).map_err(Problem::plain),
    };
    ExitCode::from(outcome.unwrap_or_else(|problem| {
        terminal::complain(&problem);
        COULD_NOT_START
    }))
}

fn current_dir() -> Result<std::path::PathBuf> {
    std::env::current_dir().map_err(|error| {
        Problem::new(
            format!("the current folder can't be read: {error}"),
            "Change to your project's folder.",
        )
    })
}

fn current_repo() -> Result<pleach_git::Repo> {
    Ok(pleach_git::Repo::discover(&current_dir()?)?)
}
