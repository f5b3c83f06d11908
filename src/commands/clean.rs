//! `pleach clean`: removes worktrees and branches, and prints each step.

use pleach_coordinator::Result;
use pleach_coordinator::clean::{self, Options, Step};

use crate::{exit_code, terminal};

pub fn run(options: Options) -> Result<u8> {
    let mut has_steps = false;
    let mut has_failed = false;
    clean::clean(&crate::current_repo()?, options, |step| {
        has_steps = true;
        has_failed |= matches!(step, Step::Failed(_));
        print_step(step, options.dry_run);
    })?;
    if !has_steps {
        terminal::print("There is nothing to clean.");
    }
    Ok(if has_failed { exit_code::FAILURE } else { exit_code::SUCCESS })
}

fn print_step(step: Step, is_dry_run: bool) {
    let removed = if is_dry_run { "Would remove" } else { "Removed" };
    let deleted = if is_dry_run { "Would delete" } else { "Deleted" };
    let message = match step {
        Step::RemovedSlot { dir, size } => {
            format!("{removed} the worktree {} ({size})", dir.display())
        }
        Step::SlotInUse { dir } => format!("Left the worktree {}, which is in use", dir.display()),
        Step::Rescued { dir, branch } => {
            format!("Saved what was left in {} to the branch {branch}", dir.display())
        }
        Step::DeletedBranch { branch, at } => {
            format!("{deleted} the branch {branch} (was {})", at.short())
        }
        Step::KeptBranch { branch } => {
            format!("Kept the branch {branch}, whose work has not landed or is checked out")
        }
        Step::RemovedRun { number } => format!("{removed} the records of run {number}"),
        Step::DeletedPod { name } => format!("{deleted} the pod {name}"),
        Step::SetAside { dir, cause } => {
            format!("Set the files of the worktree {} aside: {cause}", dir.display())
        }
        Step::KeptFolder { dir } => {
            format!(
                "Kept {}, which may hold unsaved work. Delete it when you have looked.",
                dir.display()
            )
        }
        Step::Failed(problem) => {
            terminal::print_error(&problem);
            return;
        }
    };
    terminal::print(terminal::one_line(&message));
}
