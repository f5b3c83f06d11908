//! The `pleach` command: arguments, screens and reports. It decides nothing.

mod args;
mod commands;
mod report;
mod screens;
mod sight;
mod terminal;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use pleach_coordinator::{Problem, Result};

use args::{Cli, Command};
use commands::{clean, demo, doctor, init, lock, logs, look, plan, run, steer};
use sight::Sight;

/// Nothing was started, and nothing was spent on workers.
const COULD_NOT_START: u8 = 2;

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Init => init::run(),
        Command::Doctor(options) => doctor::run(&options),
        Command::Run(args) => run::run(args),
        Command::Resume(options) => run::resume(options),
        Command::Plan(args) => plan::run(args),
        Command::Status { watch: true, which, .. } => {
            Sight::of_run(which.run).and_then(watch::watch)
        }
        Command::Status { json, which, .. } => look::status(which.run, json),
        Command::Why { task, which } => look::why(which.run, &task),
        Command::Logs { task, review, follow, which } => {
            logs::logs(which.run, &task, review, follow)
        }
        Command::Diff { task, which } => look::diff(which.run, &task),
        Command::Report { format, output, which } => {
            report::run(which.run, format, output.as_deref())
        }
        Command::Events { follow, which } => logs::events(which.run, follow),
        Command::Runs => look::runs(),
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
        Command::Completions { shell } => completions(shell),
        Command::Demo { dir } => demo::run(dir),
        Command::Confined => {
            pleach_worker::sandbox::serve_inside().map(|()| 0).map_err(Problem::plain)
        }
        Command::Pod { owner, slot, cluster } => {
            let say = |words: &str| terminal::progress(terminal::line(words));
            let launched =
                pleach_coordinator::slots::kubernetes::launch(&cluster, &owner, &slot, say);
            Ok(u8::from(launched.inspect_err(|problem| say(&problem.cause)).is_err()))
        }
        Command::Keeper => pleach_worker::keep().map(|()| 0).map_err(Problem::plain),
        Command::Worker => pleach_worker::serve().map(|()| 0).map_err(Problem::plain),
    };
    ExitCode::from(outcome.unwrap_or_else(|problem| {
        terminal::complain(&problem);
        COULD_NOT_START
    }))
}

fn completions(shell: clap_complete::Shell) -> Result<u8> {
    // Written straight to a closed pipe, it would panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "pleach", &mut script);
    terminal::result(String::from_utf8_lossy(&script).trim_end());
    Ok(0)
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
