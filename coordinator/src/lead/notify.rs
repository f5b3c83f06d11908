//! The user's `notify` command, which is run when a person is needed and when the run ends.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::core::{Event, RunState, TaskState};
use crate::text::counted;

const TIME_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Notification {
    kind: &'static str,
    task: String,
    message: String,
}

impl Notification {
    /// `None` for an event that the user need not hear of.
    pub fn for_event(event: &Event, state: &RunState) -> Option<Notification> {
        match event {
            Event::Stopped { task, reason }
                if reason.code.is_refused_edit() || reason.code.is_agents_request() =>
            {
                Some(Notification::needs_you(task, &reason.text))
            }
            Event::LandingRefused { tasks, reason } => {
                Some(Notification::needs_you(tasks.first()?, &reason.text))
            }
            Event::LandingPostponed { reason } => Some(Notification {
                kind: "needs_you",
                task: String::new(),
                message: reason.text.clone(),
            }),
            Event::Finished { exit_code } if !state.run.plan_only => {
                Some(Notification::finished(*exit_code, state))
            }
            _ => None,
        }
    }

    pub async fn send(self, script: String) {
        if let Err(error) = self.run_command(&script).await {
            tracing::warn!(%error, "the notify command failed");
        }
    }

    fn needs_you(task: &str, why: &str) -> Notification {
        let message = format!("{task} is held: {why}");
        Notification { kind: "needs_you", task: task.to_owned(), message }
    }

    fn finished(exit_code: u8, state: &RunState) -> Notification {
        let run = &state.run.id;
        let landed = state.count(TaskState::Landed);
        let tasks = counted(state.board.tasks().len(), "task");
        let mut message =
            format!("run {run} ended with exit code {exit_code}: {landed} of {tasks} landed");
        if let Some(reason) = state.obstacle() {
            message += &format!("; {}", reason.text);
        }
        Notification { kind: "finished", task: String::new(), message }
    }

    /// The message goes in a variable and on stdin, and never into the command itself.
    async fn run_command(&self, script: &str) -> io::Result<()> {
        let message = self.message.replace(char::is_control, " ");
        let mut child = Command::new("sh")
            .args(["-c", script])
            .env("PLEACH_EVENT", self.kind)
            .env("PLEACH_TASK", &self.task)
            .env("PLEACH_MESSAGE", &message)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        if let Ok(result) =
            tokio::time::timeout(TIME_LIMIT, feed_and_wait(&mut child, &message)).await
        {
            return result;
        }
        if let Some(group) = group {
            kill_process_group(group, Signal::KILL)?;
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

async fn feed_and_wait(child: &mut Child, message: &str) -> io::Result<()> {
    if let Some(mut stdin) = child.stdin.take()
        && let Err(error) = stdin.write_all(format!("{message}\n").as_bytes()).await
    {
        tracing::debug!(%error, "the notify command did not read its stdin");
    }
    let status = child.wait().await?;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}
