//! `pleach demo`: a real run in a new repository, against a scripted model.

use std::fs;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::process::Command;

use pleach_coordinator::lead::{Order, Request};
use pleach_coordinator::settings::WithoutSandbox;
use pleach_coordinator::{Problem, Result, clean};
use pleach_demo::{Server, compiler};
use pleach_git::Repo;

use super::run;
use crate::args::Options;
use crate::terminal::{self, BOLD, paint};

const INTRODUCTION: &str = "\
A planner and four workers will build a small compiler. Only the model is scripted: its
replies come from a server inside this process, and cost nothing. The worktrees, locks, token
meter, tests and merges are all real. Watch for one failed attempt and one conflict.";

pub fn run(dir: Option<PathBuf>) -> Result<u8> {
    let dir = empty_folder(dir)?;
    for (path, content) in compiler::skeleton() {
        let path = dir.join(path);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, content))
            .map_err(Problem::at(&path))?;
    }
    let repo = Repo::create(&dir, "main", "Specify the language")?;
    let server = Server::start(compiler::script).map_err(Problem::plain)?;
    terminal::progress(format_args!("{INTRODUCTION}\n\nThe repository is {}\n", dir.display()));

    let options = Options {
        workers: NonZeroU16::new(4),
        model: Some("chat/scripted".into()),
        base_url: Some(server.url()),
        yes: true,
        ..Options::default()
    };
    let request = run::request(dir.clone(), Order::Goal(Some(compiler::GOAL.into())), &options);
    let exit_code = run::lead_and_sum_up(
        Request { ignores_user_file: true, without_sandbox: WithoutSandbox::GoOn, ..request },
        &options,
    )?;
    // No later run will want these worktrees warm.
    clean::clean(&repo, clean::Options::default(), drop)?;
    if exit_code != 0 {
        return Ok(exit_code);
    }
    terminal::result("\nThe compiler that they built now compiles a program, and runs it:\n");
    compiler::TRY_IT.iter().try_for_each(|command| show_and_run(&dir, command))?;
    terminal::result(format_args!(
        "\nLook around: cd {} && git log --graph --oneline && pleach status",
        dir.display()
    ));
    Ok(0)
}

fn empty_folder(given: Option<PathBuf>) -> Result<PathBuf> {
    let Some(dir) = given else {
        return Ok(tempfile::Builder::new()
            .prefix("pleach-demo-")
            .tempdir()
            .map_err(Problem::plain)?
            .keep());
    };
    fs::create_dir_all(&dir).map_err(Problem::at(&dir))?;
    if fs::read_dir(&dir).map_err(Problem::at(&dir))?.next().is_some() {
        return Err(Problem::new(
            format!("{} is not empty", dir.display()),
            "Name a new folder, or none.",
        ));
    }
    dir.canonicalize().map_err(Problem::at(&dir))
}

fn show_and_run(dir: &Path, command: &[&str]) -> Result<()> {
    let ([program, args @ ..], shown) = (command, command.join(" ")) else { return Ok(()) };
    terminal::result(paint(BOLD, format_args!("$ {shown}")));
    match Command::new(program).args(args).current_dir(dir).env_remove("CARGO_TARGET_DIR").status()
    {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Problem::plain(format!("`{shown}` failed ({status})"))),
        Err(error) => Err(Problem::plain(format!("`{shown}` could not be started: {error}"))),
    }
}
