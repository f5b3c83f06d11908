//! The `bash` and `job` tools. Each command gets a new shell, in the folder where the last one ended.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use pleach_prompts::agent::{Note, ToolError};

use super::jobs::BackgroundJob;
use super::{Effect, Files, ToolOutput, Toolbox};
use crate::protocol::Exit;
use crate::runner::Command;

const DEFAULT_TIMEOUT_SECONDS: u64 = 600;
const MAX_TIMEOUT_SECONDS: u64 = 3600;

/// Runs the script `$1` in bash if that is installed, and otherwise in sh.
const LAUNCHER: &str = r#"command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1""#;
/// Precedes each command, so that the shell writes its working folder to `FOLDER_FILE` on exit.
const SAVE_FOLDER_ON_EXIT: &str =
    r#"trap '{ pwd -P >|"$PLEACH_FOLDER_FILE" || :; } 2>/dev/null' EXIT"#;
const FOLDER_FILE: &str = ".working-folder";

#[derive(Default)]
pub struct Shell {
    /// The working folder, relative to the root of the worktree.
    folder: RefCell<PathBuf>,
    /// A job's id is its index plus one.
    jobs: RefCell<Vec<Rc<BackgroundJob>>>,
}

impl Shell {
    pub async fn run(&self, script: &str, timeout: Option<u64>, tools: &Toolbox<'_>) -> ToolOutput {
        let seconds = match timeout {
            None | Some(0) => DEFAULT_TIMEOUT_SECONDS,
            Some(seconds) => seconds.min(MAX_TIMEOUT_SECONDS),
        };
        let command = self
            .command(&format!("{SAVE_FOLDER_ON_EXIT}\n{script}"))
            .env("PLEACH_FOLDER_FILE", tools.runner.temp_dir().join(FOLDER_FILE));
        let mut output = run_command(command, seconds, MAX_TIMEOUT_SECONDS, tools).await;
        self.update_folder(tools, &mut output);
        output
    }

    pub async fn start_job(&self, script: &str, tools: &Toolbox<'_>) -> ToolOutput {
        match tools.runner.spawn(self.command(script)).await {
            Ok(process) => {
                let mut jobs = self.jobs.borrow_mut();
                jobs.push(Rc::new(BackgroundJob::watch(process)));
                ToolOutput::new(Note::JobStarted { id: jobs.len() }, Effect::MayHaveChanged)
            }
            Err(error) => {
                let how = Exit::NotStarted(error.to_string()).to_string();
                ToolOutput::new(Note::Failed { how: &how }, Effect::Failed)
            }
        }
    }

    /// Reports a job's new output and its state, after waiting for it or stopping it if asked to.
    pub async fn check_job(
        &self,
        id: usize,
        wait_seconds: Option<u64>,
        stop: bool,
        tools: &Toolbox<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let job = self.find_job(id).ok_or(ToolError::NoSuchJob { id })?;
        let wait_seconds = wait_seconds.unwrap_or(0).min(MAX_TIMEOUT_SECONDS);
        job.wait(Duration::from_secs(wait_seconds)).await;
        if stop {
            job.stop().await;
        }
        let (text, exit) = job.take_output_and_exit();
        let mut output = tools.truncated_output(&text, Effect::Unchanged);
        match exit {
            None => output.add_line(Note::JobRuns { id }),
            Some(Exit::TimedOut) => output.add_line(Note::JobStopped { id }),
            Some(exit) => output.add_line(Note::JobEnded { id, how: &exit.to_string() }),
        }
        Ok(output)
    }

    fn find_job(&self, id: usize) -> Option<Rc<BackgroundJob>> {
        let index = id.checked_sub(1)?;
        self.jobs.borrow().get(index).cloned()
    }

    fn command(&self, script: &str) -> Command {
        Command::sh(LAUNCHER).arg("sh").arg(script).dir(&*self.folder.borrow())
    }

    /// Moves to the folder in which the last command ended, and tells the model where that is.
    /// If the folder is gone or outside the worktree, the shell goes back to the root.
    fn update_folder(&self, tools: &Toolbox, output: &mut ToolOutput) {
        if let Some(folder) = self.last_folder(tools.files())
            && tools.runner.tree().join(&folder).is_dir()
        {
            if folder != Path::new("") {
                output.add_line(Note::WorkingFolder { path: &folder.to_string_lossy() });
            }
            self.folder.replace(folder);
        } else {
            output.add_line(Note::BackAtRoot);
            self.folder.replace(PathBuf::new());
        }
    }

    /// The folder in which the last command ended, unless that is deleted or outside the worktree.
    fn last_folder(&self, files: &Files) -> Option<PathBuf> {
        let file = files.resolve(&format!("$TMPDIR/{FOLDER_FILE}"));
        let Ok(saved) = file.and_then(|file| files.read_and_remove(&file)) else {
            // A shell that was killed, or replaced by `exec`, saves nothing. The folder then stays.
            return Some(self.folder.borrow().clone());
        };
        // `pwd` prints nothing in a deleted folder.
        if saved.is_empty() {
            return None;
        }
        files.relative_path(Path::new(saved.trim_end_matches('\n')))
    }
}

/// Runs a command for up to `seconds`, and reports its output and exit.
///
/// After a timeout, the model is told that it can ask for more time, up to `max_seconds`.
pub async fn run_command(
    command: Command,
    seconds: u64,
    max_seconds: u64,
    tools: &Toolbox<'_>,
) -> ToolOutput {
    let finished = tools.runner.run(command, Duration::from_secs(seconds)).await;
    let effect = if finished.exit.is_success() { Effect::MayHaveChanged } else { Effect::Failed };
    let mut output = tools.truncated_output(&finished.output, effect);
    match finished.exit {
        Exit::Code(0) if output.text.trim().is_empty() => output.add_line(Note::NoOutput),
        Exit::Code(0) => {}
        Exit::TimedOut if seconds < max_seconds => {
            output.add_line(Note::TimedOut { seconds, most: max_seconds });
        }
        exit => output.add_line(Note::Failed { how: &exit.to_string() }),
    }
    output
}
