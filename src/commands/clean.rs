//! `pleach clean`.

use pleach_coordinator::Result;
use pleach_coordinator::clean::{self, Options, Step};

use crate::terminal;

pub fn run(options: Options) -> Result<u8> {
    let (remove, delete) =
        if options.dry_run { ("Would remove", "Would delete") } else { ("Removed", "Deleted") };
    let (mut steps, mut failures) = (0, 0);
    clean::clean(&crate::current_repo()?, options, |step| {
        steps += 1;
        terminal::result(terminal::line(&match step {
            Step::RemovedSlot { dir, size } => {
                format!("{remove} the worktree {} ({size})", dir.display())
            }
            Step::SlotInUse { dir } => {
                format!("Left the worktree {}, which is in use", dir.display())
            }
            Step::Rescued { dir, branch } => {
                format!("Saved what was left in {} to the branch {branch}", dir.display())
            }
            Step::DeletedBranch { branch, at } => {
                format!("{delete} the branch {branch} (was {})", at.short())
            }
            Step::KeptBranch { branch } => {
                format!("Kept the branch {branch}, whose work has not landed or is checked out")
            }
            Step::RemovedRun { number } => format!("{remove} the records of run {number}"),
            Step::DeletedPod { name } => format!("{delete} the pod {name}"),
            Step::Failed(problem) => {
                failures += 1;
                return terminal::complain(&problem);
            }
        }));
    })?;
    if steps == 0 {
        terminal::result("There is nothing to clean.");
    }
    Ok(u8::from(failures > 0))
}
