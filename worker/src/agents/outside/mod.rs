//! Runs the coding agents of other makers. Each has a small [`Adapter`], and one driver runs them all.

mod access;
mod claude;
mod codex;
mod event;
mod opencode;
mod stream;
mod turn;
mod usage_log;

use std::io;
use std::path::Path;

use pleach_prompts::outside::{GoOn, Opening, StopReason};
use serde_json::Value;

use access::AgentHome;
pub use access::policy;
use event::AgentEvent;
use turn::Turn;
use usage_log::UsageLog;

use super::guides;
use super::relay::Relay;
use super::tools::Files;
use crate::link::Link;
use crate::protocol::{AgentJob, Billing, Ending, Model, Outside, Session, TranscriptEntry};
use crate::runner::{Command, Runner};

/// Everything that differs from one outside agent to the next.
struct Adapter {
    homes: &'static [AgentHome],
    /// The prefixes of the agent's own variables. A metered agent inherits none of these, because
    /// the user's values could route its calls around the meter.
    env_prefixes: &'static [&'static str],
    /// Builds the agent's command. The command must read its prompt from stdin, and must take no
    /// settings or instructions from the repository.
    command: fn(&Invocation) -> Command,
    /// Parses one line of the agent's JSON output. Returns `None` for an unknown kind of line.
    parse_line: fn(&Value) -> Option<Vec<AgentEvent>>,
    /// The folder, within the first of `homes`, of logs that report usage sooner than stdout does.
    usage_log_folder: Option<&'static str>,
}

/// The values from which an adapter builds its command.
struct Invocation<'a> {
    access: &'a ModelAccess<'a>,
    effort: Option<&'a str>,
    /// The id of the conversation to resume.
    session: Option<&'a str>,
    tree: &'a Path,
    temp_dir: &'a Path,
}

/// How the agent reaches its model.
enum ModelAccess<'a> {
    /// Every call goes through the relay to the meter.
    Metered { model: &'a Model, relay: Relay },
    /// The agent uses its own login. `model` is as the user wrote it.
    Login { model: Option<&'a str> },
}

struct Driver<'a> {
    program: Outside,
    access: ModelAccess<'a>,
    effort: Option<&'a str>,
    runner: &'a Runner,
    link: &'a Link,
}

/// How one run of the agent's program ended.
struct TurnResult {
    ending: Ending,
    /// Whether the program got as far as the model, in the conversation that it was given.
    has_reached_model: bool,
}

impl Adapter {
    fn of(program: Outside) -> &'static Adapter {
        match program {
            Outside::Claude => &claude::ADAPTER,
            Outside::Codex => &codex::ADAPTER,
            Outside::Opencode => &opencode::ADAPTER,
        }
    }
}

impl Invocation<'_> {
    /// The model's name for an agent that knows only one provider. The user may have written that
    /// provider before the name, as in `openai/NAME`.
    fn model_without_prefix(&self, provider_prefix: &str) -> Option<&str> {
        match self.access {
            ModelAccess::Metered { model, .. } => Some(&model.name),
            ModelAccess::Login { model } => {
                model.map(|name| name.strip_prefix(provider_prefix).unwrap_or(name))
            }
        }
    }
}

/// Runs one attempt with an outside agent.
pub async fn run(
    job: &AgentJob,
    program: Outside,
    billing: &Billing,
    runner: &Runner,
    link: &Link,
) -> Ending {
    let prompt = job.prompt.clone().unwrap_or_else(|| GoOn.to_string());
    link.record(TranscriptEntry::Prompt { text: prompt.clone() });
    link.report_activity(format!("starting {}", program.name()));
    let attempt = async {
        let driver = Driver::start(program, billing, runner, link).await?;
        driver.run(&job.history, &prompt).await
    };
    match attempt.await {
        Ok(ending) => ending,
        Err(error) => {
            let why = StopReason::NotStarted { program: program.name(), error: &error.to_string() }
                .to_string();
            Ending::CouldNotStart { why }
        }
    }
}

impl<'a> Driver<'a> {
    /// Starts the relay, if the agent is metered.
    async fn start(
        program: Outside,
        billing: &'a Billing,
        runner: &'a Runner,
        link: &'a Link,
    ) -> io::Result<Driver<'a>> {
        let access = match billing {
            Billing::Metered(model) => {
                ModelAccess::Metered { model, relay: Relay::start(model, runner, link).await? }
            }
            Billing::Login { model, .. } => ModelAccess::Login { model: model.as_deref() },
        };
        let effort = match billing {
            Billing::Metered(model) => model.effort.as_deref(),
            Billing::Login { effort, .. } => effort.as_deref(),
        };
        Ok(Driver { program, access, effort, runner, link })
    }

    /// Resumes the task's conversation if that works, and otherwise starts a new one.
    async fn run(&self, history: &[TranscriptEntry], prompt: &str) -> io::Result<Ending> {
        let last_session = last_session(history);
        // Resume only in the same worktree: the conversation's own may now hold another task's work.
        if let Some(session) = last_session
            && session.tree == self.runner.tree()
        {
            let resumed = self.run_turn(Some(session), resume_prompt(history, prompt)).await?;
            let resume_failed =
                !resumed.has_reached_model && matches!(resumed.ending, Ending::GaveUp { .. });
            if !resume_failed {
                return Ok(resumed.ending);
            }
        }
        let files = Files::open(self.runner.tree(), self.runner.temp_dir())?;
        let opening = Opening {
            guide: guides::at_root(&files),
            prompts: task_prompts(history, prompt),
            has_begun: last_session.is_some(),
        };
        Ok(self.run_turn(None, opening.to_string()).await?.ending)
    }

    /// Runs the agent's program once.
    async fn run_turn(&self, session: Option<&Session>, prompt: String) -> io::Result<TurnResult> {
        let has_login = matches!(self.access, ModelAccess::Login { .. });
        let mut turn = Turn::new(self.program, has_login, session, self.runner.tree(), self.link);
        let usage_log = if has_login { UsageLog::of(Adapter::of(self.program)) } else { None };
        let command = self.command(session)?;
        let end = stream::run_program(command, prompt, self.runner, &mut turn, usage_log).await?;
        // A provider's error leaves no reply, though the conversation is sound.
        let has_called =
            matches!(&self.access, ModelAccess::Metered { relay, .. } if relay.was_called());
        let has_reached_model = turn.has_replied() || (has_called && !turn.has_lost_session());
        Ok(TurnResult { ending: turn.ending(&end), has_reached_model })
    }

    fn command(&self, session: Option<&Session>) -> io::Result<Command> {
        let adapter = Adapter::of(self.program);
        let command = (adapter.command)(&Invocation {
            access: &self.access,
            effort: self.effort,
            session: session.map(|session| session.id.as_str()),
            tree: self.runner.tree(),
            temp_dir: self.runner.temp_dir(),
        });
        Ok(match &self.access {
            ModelAccess::Metered { relay, .. } => command
                .withhold(adapter.env_prefixes)
                .envs(relay.variables())
                .envs(access::create_private_homes(adapter.homes, self.runner)?),
            ModelAccess::Login { .. } => {
                command.envs(access::user_homes(adapter.homes, self.runner))
            }
        })
    }
}

fn last_session(history: &[TranscriptEntry]) -> Option<&Session> {
    history.iter().rev().find_map(|entry| match entry {
        TranscriptEntry::Session(session) => Some(session),
        _ => None,
    })
}

/// The prompt for a resumed conversation. It repeats every prompt since the last reply, because the
/// agent may have been ended before it stored them.
fn resume_prompt(history: &[TranscriptEntry], new_prompt: &str) -> String {
    let since_reply =
        match history.iter().rposition(|entry| matches!(entry, TranscriptEntry::Reply { .. })) {
            Some(last_reply) => &history[last_reply + 1..],
            None => history,
        };
    let unanswered = task_prompts(since_reply, new_prompt);
    if unanswered.is_empty() { GoOn.to_string() } else { unanswered.join("\n\n") }
}

/// The prompts in `entries` followed by the new one, without those that only say to continue.
fn task_prompts<'a>(entries: &'a [TranscriptEntry], new_prompt: &'a str) -> Vec<&'a str> {
    let mut prompts = Vec::new();
    for entry in entries {
        if let TranscriptEntry::Prompt { text } = entry {
            prompts.push(text.as_str());
        }
    }
    prompts.push(new_prompt);
    let go_on = GoOn.to_string();
    prompts.retain(|prompt| *prompt != go_on);
    prompts
}

/// The arguments for a flag and its value, or none if there is no value.
fn optional_flag<'a>(flag: &'a str, value: Option<&'a str>) -> Vec<&'a str> {
    match value {
        Some(value) => vec![flag, value],
        None => Vec::new(),
    }
}
