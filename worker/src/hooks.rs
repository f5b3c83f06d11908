//! Runs the user's commit hooks on a task's change, which the slot's view has staged on its base.

use std::path::{Path, PathBuf};

use pleach_git::{Hook, HookProgram};

use crate::link::Link;
use crate::protocol::{HooksJob, Ran};
use crate::runner::{Command, Runner};
use crate::slot::{Slot, not_work};

/// What the sandbox must show for the hooks to run where they are.
pub(crate) fn readable(job: &HooksJob) -> Vec<PathBuf> {
    // A hook may be a link to a script elsewhere.
    let programs = job.hooks.iter().filter_map(|(_, program)| program.file());
    job.folder.as_deref().into_iter().chain(programs).map(Path::to_owned).collect()
}

/// The message as the hooks leave it, or the run of the one that refused.
pub(crate) async fn run(
    job: &HooksJob,
    slot: &Slot,
    runner: &Runner,
    link: &Link,
) -> Result<String, Ran> {
    let verdict = run_each(job, &slot.view().join("COMMIT_EDITMSG"), runner, link).await;
    // As in any commit, a new file counts only if a hook has staged it.
    let kept = not_work(&slot.spec.dir).into_iter().flat_map(|pattern| ["-e".into(), pattern]);
    runner.run(Command::new("git").args(["clean", "-fdq"]).args(kept), job.time_limit).await;
    verdict
}

async fn run_each(
    job: &HooksJob,
    file: &Path,
    runner: &Runner,
    link: &Link,
) -> Result<String, Ran> {
    let run = async |name: &str, command| {
        let finished = runner.run(command, job.time_limit).await;
        let (command, exit, output) = (name.to_owned(), finished.exit, finished.output);
        match exit.is_success() {
            true => Ok(output),
            false => Err(Ran { command, exit, output, reports: Vec::new() }),
        }
    };
    // Commands can put a link in the file's place, so only commands touch it.
    let store = Command::sh(r#"cat > "$0""#).arg(file).stdin(format!("{}\n", job.message));
    run(Hook::CommitMsg.name(), store).await?;
    for (hook, program) in &job.hooks {
        link.activity(format!("hook: {}", hook.name()));
        let command = match program {
            // Like git, the shell runs a script that has no `#!` line.
            HookProgram::File(path) => Command::sh(r#""$0" "$@""#).arg(path),
            HookProgram::Command { line, script } => {
                let arguments = if *hook == Hook::PreCommit { "" } else { r#" "$@""# };
                let name = script.as_deref().unwrap_or(Path::new(hook.name()));
                Command::sh(format!("{line}{arguments}")).arg(name)
            }
        };
        let command = match hook {
            Hook::PreCommit => command,
            Hook::PrepareCommitMsg => command.arg(file).arg("message"),
            Hook::CommitMsg => command.arg(file),
        };
        run(hook.name(), command).await?;
    }
    run(Hook::CommitMsg.name(), Command::new("cat").arg(file)).await
}
