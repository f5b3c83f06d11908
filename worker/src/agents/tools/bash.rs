//! The `bash` and `job` tools: a fresh shell for each command, in the folder where the last one ended.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use pleach_prompts::agent::{Note, ToolError};

use super::jobs::Job;
use super::{Answer, Effect, Toolbox};
use crate::protocol::Exit;
use crate::runner::Command;

const DEFAULT_SECONDS: u64 = 600;
const MAX_SECONDS: u64 = 3600;

/// Runs `$1` in bash where there is one.
const LAUNCH: &str = r#"command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1""#;
/// Goes before each command, to leave its last working folder in `FOLDER_FILE`.
const PRELUDE: &str = r#"trap '{ pwd -P >|"$PLEACH_FOLDER_FILE" || :; } 2>/dev/null' EXIT"#;
const FOLDER_FILE: &str = ".working-folder";

#[derive(Default)]
pub struct Shell {
    /// From the root of the tree.
    folder: RefCell<PathBuf>,
    /// The first has the id 1.
    jobs: RefCell<Vec<Rc<Job>>>,
}

impl Shell {
    pub async fn run(&self, script: &str, timeout: Option<u64>, tools: &Toolbox<'_>) -> Answer {
        let seconds =
            timeout.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_SECONDS).min(MAX_SECONDS);
        let command = self
            .command(&format!("{PRELUDE}\n{script}"))
            .env("PLEACH_FOLDER_FILE", tools.runner.temp_dir().join(FOLDER_FILE));
        let mut answer = outcome(command, seconds, MAX_SECONDS, tools).await;
        self.follow_cd(tools, &mut answer);
        answer
    }

    pub async fn start(&self, script: &str, tools: &Toolbox<'_>) -> Answer {
        match tools.runner.spawn(self.command(script)).await {
            Ok(process) => {
                let mut jobs = self.jobs.borrow_mut();
                jobs.push(Rc::new(Job::watch(process)));
                Answer::new(Note::JobStarted { id: jobs.len() }, Effect::Acted)
            }
            Err(error) => {
                let how = Exit::NotStarted(error.to_string()).to_string();
                Answer::new(Note::Failed { how: &how }, Effect::Failed)
            }
        }
    }

    pub async fn job(
        &self,
        id: usize,
        wait: Option<u64>,
        stop: bool,
        tools: &Toolbox<'_>,
    ) -> Result<Answer, ToolError> {
        let job = id.checked_sub(1).and_then(|index| self.jobs.borrow().get(index).cloned());
        let job = job.ok_or(ToolError::NoSuchJob { id })?;
        job.wait(Duration::from_secs(wait.unwrap_or(0).min(MAX_SECONDS))).await;
        if stop {
            job.stop().await;
        }
        let (output, exit) = job.news();
        let mut answer = tools.shorten(&output, Effect::Looked);
        match exit {
            None => answer.note(Note::JobRuns { id }),
            Some(Exit::TimedOut) => answer.note(Note::JobStopped { id }),
            Some(exit) => answer.note(Note::JobEnded { id, how: &exit.to_string() }),
        }
        Ok(answer)
    }

    fn command(&self, script: &str) -> Command {
        Command::sh(LAUNCH).arg("sh").arg(script).dir(&*self.folder.borrow())
    }

    /// Keeps the folder in which the command ended, as long as it exists and is in the tree.
    fn follow_cd(&self, tools: &Toolbox, answer: &mut Answer) {
        let files = tools.files();
        let reported =
            files.locate(&format!("$TMPDIR/{FOLDER_FILE}")).and_then(|place| files.take(&place));
        let folder = match reported {
            Ok(text) if text.content.is_empty() => None,
            Ok(text) => files.path_from_root(Path::new(text.content.trim_end_matches('\n'))),
            Err(_) => Some(self.folder.take()),
        };
        let folder = folder.filter(|folder| tools.runner.tree().join(folder).is_dir());
        match folder.as_deref().map(Path::to_string_lossy).as_deref() {
            None => answer.note(Note::BackAtRoot),
            Some("") => {}
            Some(path) => answer.note(Note::WorkingFolder { path }),
        }
        self.folder.replace(folder.unwrap_or_default());
    }
}

/// Runs a command for `seconds`, of the `most` that could be asked for, and says how it went.
pub async fn outcome(command: Command, seconds: u64, most: u64, tools: &Toolbox<'_>) -> Answer {
    let finished = tools.runner.run(command, Duration::from_secs(seconds)).await;
    let effect = if finished.exit.is_success() { Effect::Acted } else { Effect::Failed };
    let mut answer = tools.shorten(&finished.output, effect);
    match finished.exit {
        Exit::Code(0) if answer.text.trim().is_empty() => answer.note(Note::NoOutput),
        Exit::Code(0) => {}
        Exit::TimedOut if seconds < most => answer.note(Note::TimedOut { seconds, most }),
        exit => answer.note(Note::Failed { how: &exit.to_string() }),
    }
    answer
}
