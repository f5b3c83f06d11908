//! The `pleach` command: arguments, screens and reports. It decides nothing.

mod args;
mod commands;
mod report;
mod run_status;
mod screens;
mod terminal;
mod watch;

use std::process::ExitCode;

use clap::FromArgMatches;
use pleach_coordinator::core::exit_code;
use pleach_coordinator::{Problem, Result};

use args::{Cli, Command};
use commands::{
    clean, demo, doctor, init, inspect, internal, lock, logs, plan, run, steer, submit, wait,
};
use run_status::RunStatus;

fn main() -> ExitCode {
    let cli =
        Cli::from_arg_matches(&args::command().get_matches()).unwrap_or_else(|error| error.exit());
    match dispatch(cli.command) {
        Ok(code) => ExitCode::from(code),
        Err(problem) => {
            terminal::print_error(&problem);
            ExitCode::from(exit_code::COULD_NOT_START)
        }
    }
}

/// Runs a command, and returns its exit code.
fn dispatch(command: Command) -> Result<u8> {
    match command {
        Command::Init { ask, options } => init::run(ask, &options),
        Command::Doctor { live, options } => doctor::run(&options, live),
        Command::Run(args) => run::run(args),
        Command::Resume { reload_settings, which, options } => {
            run::resume(which.run, options, reload_settings)
        }
        Command::Submit { branches, options } => submit::submit(&branches, &options),
        Command::Sync { reference, options } => submit::sync(reference.as_deref(), &options),
        Command::Undo { task, which, options } => submit::undo(which.run, &task, &options),
        Command::Wait { tasks, json, which } => wait::run(which.run, &tasks, json),
        Command::Plan(args) => plan::run(args),
        Command::Status { watch: true, which, .. } => watch::run(RunStatus::load(which.run)?),
        Command::Status { json, which, .. } => inspect::status(which.run, json),
        Command::Why { task, which } => inspect::why(which.run, &task),
        Command::Logs { task, review, follow, which } => {
            logs::logs(which.run, &task, review, follow)
        }
        Command::Diff { task, which } => inspect::diff(which.run, &task),
        Command::Report { format, output, which } => {
            report::run(which.run, format, output.as_deref())
        }
        Command::Events { follow, which } => logs::events(which.run, follow),
        Command::Runs => inspect::runs(),
        Command::Approve { tasks, which } => steer::approve(which.run, &tasks),
        Command::Reject { task, text, which } => {
            steer::reject(which.run, &task, text.as_deref().unwrap_or_default())
        }
        Command::Retry { task, as_is, which } => steer::retry(which.run, &task, as_is),
        Command::Stop { task, which } => steer::stop(which.run, task.as_deref()),
        Command::Drop { task, which } => steer::drop_task(which.run, &task),
        Command::Add { plan: Some(plan), which, .. } => steer::add_plan(which.run, &plan),
        Command::Add { text, after, which, .. } => {
            steer::add(which.run, &text.unwrap_or_default(), &after)
        }
        Command::Set { key, value, which } => steer::set(which.run, &key, &value),
        Command::Tell { task, text, which } => steer::tell(which.run, &task, &text),
        Command::Locks => lock::list(),
        Command::Lock { globs, command } => lock::hold(globs, &command),
        Command::Clean { dry_run, unlanded } => {
            clean::run(pleach_coordinator::clean::Options { dry_run, unlanded })
        }
        Command::Completions { shell } => completions(shell),
        Command::Man { dir } => man_pages(&dir),
        Command::Demo { dir, minimize } => demo::run(dir, minimize),
        Command::Confined => internal::confined(),
        Command::Pod { owner, slot, cluster } => internal::pod(&cluster, &owner, &slot),
        Command::PodSupervisor => internal::pod_supervisor(),
        Command::Worker => internal::worker(),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<u8> {
    // Buffer the script, because clap_complete panics if it writes to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut args::command(), "pleach", &mut script);
    terminal::print(pleach_text::from_output(&script).trim_end());
    Ok(exit_code::SUCCESS)
}

fn man_pages(dir: &std::path::Path) -> Result<u8> {
    std::fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(args::command(), dir))
        .map_err(|error| Problem::plain(format!("{}: {error}", dir.display())))?;
    Ok(exit_code::SUCCESS)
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
