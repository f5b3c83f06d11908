//! The user's `notify` command, run when a person is needed and when the run ends.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::core::{Event, State, TaskState};
use crate::text::counted;

const TIME_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Alert {
    kind: &'static str,
    task: String,
    message: String,
}

impl Alert {
    pub fn of(event: &Event, state: &State) -> Option<Alert> {
        let needs_you = |task: &str, why: &str| Alert {
            kind: "needs_you",
            task: task.to_owned(),
            message: format!("{task} is held: {why}"),
        };
        match event {
            Event::Stopped { task, reason }
                if reason.code.is_refused_edit() || reason.code.is_agents_request() =>
            {
                Some(needs_you(task, &reason.text))
            }
            Event::LandingRefused { tasks, reason } => {
                Some(needs_you(tasks.first()?, &reason.text))
            }
            Event::Finished { exit_code } if !state.run.plan_only => {
                let (landed, tasks) =
                    (state.count(TaskState::Landed), counted(state.board.tasks().len(), "task"));
                let why =
                    state.obstacle().map(|reason| format!("; {}", reason.text)).unwrap_or_default();
                let message = format!(
                    "run {} ended with exit code {exit_code}: {landed} of {tasks} landed{why}",
                    state.run.id
                );
                Some(Alert { kind: "finished", task: String::new(), message })
            }
            _ => None,
        }
    }

    /// The message goes in a variable and on stdin, and never into the command itself.
    pub async fn send(self, script: String) {
        let message: String =
            self.message.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
        let mut command = Command::new("sh");
        command
            .args(["-c", &script])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        command.envs([
            ("PLEACH_EVENT", self.kind),
            ("PLEACH_TASK", &self.task),
            ("PLEACH_MESSAGE", &message),
        ]);
        let Ok(mut child) = command.spawn() else { return };
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let finish = async {
            if let Some(mut stdin) = child.stdin.take() {
                _ = stdin.write_all(format!("{message}\n").as_bytes()).await;
            }
            child.wait().await
        };
        if tokio::time::timeout(TIME_LIMIT, finish).await.is_err() {
            group.into_iter().for_each(|group| _ = kill_process_group(group, Signal::KILL));
        }
    }
}
