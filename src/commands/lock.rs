//! `pleach locks` and `pleach lock`: the same locks that tasks take, for people and other programs.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use pleach_coordinator::home::Home;
use pleach_coordinator::text::some_of;
use pleach_coordinator::{Problem, Result};
use pleach_locks::{Claim, PathPattern};

use crate::exit_code;
use crate::run_status::{held_locks, lock_files_problem};
use crate::terminal::{self, fixed_width, one_line};

pub fn list() -> Result<u8> {
    let claims = held_locks(&crate::current_repo()?)?;
    if claims.is_empty() {
        terminal::print_progress("No locks are held.");
    }
    let width = claims.iter().map(|claim| claim.holder.len()).max().unwrap_or(0);
    for claim in &claims {
        let paths = claim.paths.iter().map(PathPattern::as_str).collect::<Vec<_>>().join(", ");
        let paths = if paths.is_empty() { "(no paths)".into() } else { one_line(&paths) };
        terminal::print(format_args!("{}  {paths}", fixed_width(&claim.holder, width)));
    }
    Ok(exit_code::SUCCESS)
}

/// Locks the paths, runs the command, and returns the command's exit code.
pub fn hold(paths: Vec<PathPattern>, command: &[OsString]) -> Result<u8> {
    let [program, args @ ..] = command else {
        return Err(Problem::plain("there is no command to run"));
    };
    let repo = crate::current_repo()?;
    if let Some(checkout) = repo.checkout()
        && crate::current_dir().is_ok_and(|dir| dir != checkout)
    {
        terminal::print_progress(format_args!(
            "Paths count from {}, not from this folder.",
            checkout.display()
        ));
    }

    let name = Path::new(program).file_name().unwrap_or(program).display();
    let claim = Claim::new(&format!("{name} (process {})", std::process::id()), paths);
    let _lock = Home::of(&repo).locks().take(claim, print_holders).map_err(lock_files_problem)?;
    match Command::new(program).args(args).status() {
        Ok(status) => Ok(shell_exit_code(status)),
        Err(error) => Err(Problem::new(
            format!("`{}` could not be started: {error}", program.display()),
            "Check the command after `--`.",
        )),
    }
}

fn print_holders(claims: &[Claim]) {
    let holders: Vec<_> = claims.iter().map(|claim| one_line(&claim.holder)).collect();
    terminal::print_progress(format_args!("Waiting for {} to let go.", some_of(&holders, 3)));
}

/// The exit code that a shell would report: for a killed process, 128 plus the signal.
fn shell_exit_code(status: ExitStatus) -> u8 {
    match (status.code(), status.signal()) {
        (Some(code), _) => code as u8,
        (None, Some(signal)) => (128 + signal) as u8,
        (None, None) => exit_code::FAILURE,
    }
}
