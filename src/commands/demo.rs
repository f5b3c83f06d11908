//! `pleach demo`: a real run in a new repository, against a scripted model.

use std::fs;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::process::Command;

use pleach_coordinator::amount::Count;
use pleach_coordinator::lead::{RunMode, RunRequest};
use pleach_coordinator::settings::WithoutSandbox;
use pleach_coordinator::{Problem, Result, clean};
use pleach_demo::{Server, compiler, faster};
use pleach_git::Repo;

use super::run;
use crate::args::Options;
use crate::exit_code;
use crate::terminal::{self, BOLD, paint};

const INTRODUCTION: &str = "\
A planner and four workers will build a small compiler. Only the model is scripted: its
replies come from a server inside this process, and cost nothing. The worktrees, locks, token
meter, tests and merges are all real. Watch for one failed attempt and one conflict.";

const SCORE_INTRODUCTION: &str = "\
A planner and three workers will make a small compiler's code faster. Only the model is scripted.
The score is real: how many instructions a compiled program takes to run. Watch for one idea that
does not help, and is turned down.";

pub fn run(dir: Option<PathBuf>, minimizes: bool) -> Result<u8> {
    let dir = match dir {
        Some(dir) => ensure_empty_folder(&dir)?,
        None => create_temporary_folder()?,
    };
    let (repo, introduction) = if minimizes {
        (create_project(&dir, faster::project(), "Add the compiler")?, SCORE_INTRODUCTION)
    } else {
        (create_project(&dir, compiler::skeleton(), "Specify the language")?, INTRODUCTION)
    };
    let server = Server::start(if minimizes { faster::script } else { compiler::script })
        .map_err(Problem::plain)?;
    terminal::print_progress(format_args!(
        "{introduction}\n\nThe repository is {}\n",
        dir.display()
    ));

    let code = run_agents(&dir, &server, minimizes)?;
    // Remove the worktrees without a word: no later run will reuse them.
    clean::clean(&repo, clean::Options::default(), |_step| {})?;
    if code != exit_code::SUCCESS {
        return Ok(code);
    }

    if minimizes {
        terminal::print("\nThe score, measured once more in the repository itself:\n");
        print_and_run(&dir, &faster::SCORE.split(' ').collect::<Vec<_>>())?;
    } else {
        terminal::print("\nThe compiler that they built now compiles a program, and runs it:\n");
        for command in compiler::TRY_IT {
            print_and_run(&dir, command)?;
        }
    }
    terminal::print(format_args!(
        "\nLook around: cd {} && git log --graph --oneline && pleach status",
        dir.display()
    ));
    Ok(exit_code::SUCCESS)
}

fn create_temporary_folder() -> Result<PathBuf> {
    let dir = tempfile::Builder::new().prefix("pleach-demo-").tempdir().map_err(Problem::plain)?;
    Ok(dir.keep())
}

/// Creates the folder if it is missing, and returns its absolute path.
fn ensure_empty_folder(dir: &Path) -> Result<PathBuf> {
    fs::create_dir_all(dir).map_err(Problem::at(dir))?;
    if fs::read_dir(dir).map_err(Problem::at(dir))?.next().is_some() {
        return Err(Problem::new(
            format!("{} is not empty", dir.display()),
            "Name a new folder, or none.",
        ));
    }
    dir.canonicalize().map_err(Problem::at(dir))
}

fn create_project(
    dir: &Path,
    files: impl IntoIterator<Item = (&'static str, impl AsRef<[u8]>)>,
    message: &str,
) -> Result<Repo> {
    for (path, content) in files {
        let path = dir.join(path);
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).map_err(Problem::at(&path))?;
        }
        fs::write(&path, content).map_err(Problem::at(&path))?;
    }
    Ok(Repo::create(dir, "main", message)?)
}

/// Runs the planner and the workers against the scripted model, and returns the run's exit code.
fn run_agents(dir: &Path, server: &Server, minimizes: bool) -> Result<u8> {
    let mut options = Options {
        workers: NonZeroU16::new(4),
        model: Some("chat/scripted".into()),
        base_url: Some(server.url()),
        yes: true,
        ..Options::default()
    };
    let mut goal = compiler::GOAL;
    if minimizes {
        goal = faster::GOAL;
        options.minimize = Some(faster::SCORE.into());
        options.run_tokens = Some(Count(5_000_000));
    }
    let order = RunMode::Goal(Some(goal.into()));
    let mut request = RunRequest {
        ignores_user_file: true,
        without_sandbox: WithoutSandbox::GoOn,
        ..run::build_request(dir.to_owned(), order, &options)
    };
    // The demo shows an agent resolving a conflict, which pleach could often settle by itself.
    request.flags.gate.settle_conflicts = Some(false);
    run::run_lead(request, &options)
}

fn print_and_run(dir: &Path, command: &[&str]) -> Result<()> {
    let [program, args @ ..] = command else { return Ok(()) };
    let shown = command.join(" ");
    terminal::print(paint(BOLD, format_args!("$ {shown}")));
    let status =
        Command::new(program).args(args).current_dir(dir).env_remove("CARGO_TARGET_DIR").status();
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Problem::plain(format!("`{shown}` failed ({status})"))),
        Err(error) => Err(Problem::plain(format!("`{shown}` could not be started: {error}"))),
    }
}
