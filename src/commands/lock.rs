//! `pleach locks` and `pleach lock`: the same locks that tasks take, for people and other programs.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use pleach_coordinator::home::Home;
use pleach_coordinator::text::some_of;
use pleach_coordinator::{Problem, Result};
use pleach_locks::{Claim, PathPattern};

use crate::sight::{held_locks, unusable_locks};
use crate::terminal::{self, cell, line};

pub fn list() -> Result<u8> {
    let claims = held_locks(&crate::current_repo()?)?;
    if claims.is_empty() {
        terminal::progress("No locks are held.");
    }
    let width = claims.iter().map(|claim| claim.holder.len()).max().unwrap_or(0);
    for claim in &claims {
        let paths = claim.paths.iter().map(PathPattern::as_str).collect::<Vec<_>>().join(", ");
        let paths = if paths.is_empty() { "(no paths)".into() } else { line(&paths) };
        terminal::result(format_args!("{}  {paths}", cell(&claim.holder, width)));
    }
    Ok(0)
}

/// Waits for the paths, runs the command, and exits as it did.
pub fn hold(paths: Vec<PathPattern>, command: &[OsString]) -> Result<u8> {
    let [program, args @ ..] = command else {
        return Err(Problem::plain("there is no command to run"));
    };
    let name = std::path::Path::new(program).file_name().unwrap_or(program).display();
    let claim = Claim::new(&format!("{name} (process {})", std::process::id()), paths);
    let waiting = |others: &[Claim]| {
        let holders: Vec<_> = others.iter().map(|claim| line(&claim.holder)).collect();
        terminal::progress(format_args!("Waiting for {} to let go.", some_of(&holders, 3)));
    };
    let repo = crate::current_repo()?;
    if let Some(top) =
        repo.checkout().filter(|top| crate::current_dir().is_ok_and(|here| here != *top))
    {
        terminal::progress(format_args!(
            "Paths count from {}, not from this folder.",
            top.display()
        ));
    }
    let _held = Home::of(&repo).locks().take(claim, waiting).map_err(unusable_locks)?;
    let status = Command::new(program).args(args).status().map_err(|error| {
        Problem::new(
            format!("`{}` could not be started: {error}", program.display()),
            "Check the command after `--`.",
        )
    })?;
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
