//! Runs the user's commit hooks on a task's change, which is staged in the slot's private git directory.

use std::path::{Path, PathBuf};

use pleach_git::{Hook, HookProgram};

use crate::generated;
use crate::link::Link;
use crate::protocol::{CommandResult, HooksJob};
use crate::runner::{Command, Finished, Runner};
use crate::slot::Slot;

/// The paths that the sandbox must let the hooks read, so that they can run where they are.
pub(crate) fn paths_to_read(job: &HooksJob) -> Vec<PathBuf> {
    let mut paths = job.tools.clone();
    if let Some(folder) = &job.folder {
        paths.push(folder.clone());
    }
    // Each hook is listed too, because it may be a link to a script outside the folder.
    for (_, program) in &job.hooks {
        if let Some(file) = program.file().filter(|file| file.is_absolute()) {
            paths.push(file.to_owned());
        }
    }
    paths
}

/// Returns the commit message as the hooks leave it, or the result of the hook that refused.
pub(crate) async fn run(
    job: &HooksJob,
    slot: &Slot,
    runner: &Runner,
    link: &Link,
) -> Result<String, CommandResult> {
    let message_file = slot.view_dir().join("COMMIT_EDITMSG");
    let message = run_in_order(job, &message_file, runner, link).await;

    // Remove the files that hooks made and did not stage, which git would not commit either.
    let mut clean = Command::new("git").args(["clean", "-fdq"]);
    for pattern in generated::worth_keeping(&slot.spec.dir) {
        clean = clean.arg("-e").arg(pattern);
    }
    let cleaned = runner.run(clean, job.time_limit).await;
    if !cleaned.exit.is_success() {
        tracing::warn!(exit = %cleaned.exit, "could not remove the files that hooks left");
    }
    message
}

async fn run_in_order(
    job: &HooksJob,
    message_file: &Path,
    runner: &Runner,
    link: &Link,
) -> Result<String, CommandResult> {
    // A hook could replace the message file with a link, so only sandboxed commands touch it.
    let write_message =
        Command::sh(r#"cat > "$0""#).arg(message_file).stdin(format!("{}\n", job.message));
    output_or_failure(Hook::CommitMsg, runner.run(write_message, job.time_limit).await)?;

    for (hook, program) in &job.hooks {
        link.report_activity(format!("hook: {}", hook.name()));
        let command = hook_command(*hook, program, message_file);
        output_or_failure(*hook, runner.run(command, job.time_limit).await)?;
    }

    let read_message = Command::new("cat").arg(message_file);
    output_or_failure(Hook::CommitMsg, runner.run(read_message, job.time_limit).await)
}

/// The command for one hook, with the arguments that git would give it.
fn hook_command(hook: Hook, program: &HookProgram, message_file: &Path) -> Command {
    let command = match program {
        // Going through the shell also runs a script that has no `#!` line, as git does.
        HookProgram::File(path) => Command::sh(r#""$0" "$@""#).arg(path),
        HookProgram::Command { line, script } => {
            let arguments = if hook == Hook::PreCommit { "" } else { r#" "$@""# };
            let name = script.as_deref().unwrap_or(Path::new(hook.name()));
            Command::sh(format!("{line}{arguments}")).arg(name)
        }
    };
    match hook {
        Hook::PreCommit => command,
        Hook::PrepareCommitMsg => command.arg(message_file).arg("message"),
        Hook::CommitMsg => command.arg(message_file),
    }
}

fn output_or_failure(hook: Hook, finished: Finished) -> Result<String, CommandResult> {
    if finished.exit.is_success() {
        Ok(finished.output)
    } else {
        Err(finished.into_result(hook.name(), Vec::new()))
    }
}
