//! What an outside agent is told, apart from its task.

use askama::Template;

/// The first message of a conversation.
#[derive(Template)]
#[template(path = "outside/opening.md", escape = "none")]
pub struct Opening<'a> {
    /// The project's own instructions.
    pub guide: Option<String>,
    /// The task, followed by every later prompt about it.
    pub prompts: Vec<&'a str>,
    /// Whether an earlier conversation, which can't be resumed, has worked on the task.
    pub has_begun: bool,
}

/// Tells an agent that was interrupted to continue its task.
#[derive(Template)]
#[template(path = "outside/go_on.md", escape = "none")]
pub struct GoOn;

/// Why an outside agent or an agent's command stopped early. The next attempt's prompt quotes it.
#[derive(Template)]
#[template(path = "outside/stop_reasons.md", escape = "none")]
pub enum StopReason<'a> {
    #[template(block = "not_started")]
    NotStarted { program: &'a str, error: &'a str },
    /// The agent itself reported the failure.
    #[template(block = "failed")]
    Failed { program: &'a str, why: &'a str },
    /// `exit` is a phrase such as "exited with code 1".
    #[template(block = "exited")]
    Exited { program: &'a str, exit: &'a str, is_early: bool, last_lines: &'a [String] },
    #[template(block = "lost_session")]
    LostSession { program: &'a str },
    #[template(block = "command_failed")]
    CommandFailed { exit: &'a str, last_lines: &'a str },
    /// `reason` is the provider's finish reason.
    #[template(block = "reply_cut_off")]
    ReplyCutOff { reason: &'a str },
    #[template(block = "no_relay")]
    NoRelay { error: &'a str },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_last_lines_follow_its_exit() {
        let exited = |is_early, last_lines| {
            StopReason::Exited { program: "codex", exit: "died", is_early, last_lines }.to_string()
        };
        let lines = ["a".to_owned(), "b".to_owned()];
        assert_eq!(exited(false, &[]), "codex died");
        assert_eq!(exited(true, &lines), "codex died before it had finished\na\nb");

        let failed =
            |last_lines| StopReason::CommandFailed { exit: "died", last_lines }.to_string();
        assert_eq!(failed(""), "the agent's command died");
        assert_eq!(failed("a\nb"), "the agent's command died:\na\nb");
    }
}
