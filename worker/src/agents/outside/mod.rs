//! The coding agents of other makers. Each has a small [`Adapter`], and one driver runs them all.

mod access;
mod claude;
mod codex;
mod event;
mod opencode;
mod stream;
mod tally;
mod turn;

use std::io;
use std::path::Path;

use pleach_prompts::outside::{GoOn, Opening};
use serde_json::Value;

use access::Home;
pub use access::policy;
use event::Event;
use tally::Tally;
use turn::Turn;

use super::guides;
use super::relay::Relay;
use super::tools::Files;
use crate::link::Link;
use crate::protocol::{AgentJob, Billing, Ending, Entry, Model, Outside, Session};
use crate::runner::{Command, Runner};

/// All that differs from one agent to the next.
struct Adapter {
    homes: &'static [Home],
    /// How the names of its own variables begin. The user's could lead it past the meter.
    prefixes: &'static [&'static str],
    /// It must take its prompt on stdin, and no settings or instructions from the repository.
    command: fn(&Invocation) -> Command,
    /// What a line of its output means. `None` for a kind that the adapter does not know.
    read: fn(&Value) -> Option<Vec<Event>>,
    /// The folder, in its first home, of logs that tell its usage sooner than its output does.
    logs: Option<&'static str>,
}

/// What an adapter makes its command from.
struct Invocation<'a> {
    /// `None` on its own login.
    meter: Option<Meter<'a>>,
    /// As the user wrote it.
    login_model: Option<&'a str>,
    effort: Option<&'a str>,
    /// The conversation to go on with.
    session: Option<&'a str>,
    tree: &'a Path,
    temp_dir: &'a Path,
}

struct Meter<'a> {
    model: &'a Model,
    /// The relay's address, with `/v1`.
    url: String,
    /// The variable that holds the relay's key.
    key_variable: &'static str,
}

struct Driver<'a> {
    program: Outside,
    billing: &'a Billing,
    relay: Option<Relay>,
    runner: &'a Runner,
    link: &'a Link,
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

impl<'a> Meter<'a> {
    fn behind(relay: &Relay, model: &'a Model) -> Option<Meter<'a>> {
        let find = |ending| relay.variables().into_iter().find(|(name, _)| name.ends_with(ending));
        let url = format!("{}/v1", find("_BASE_URL")?.1.trim_end_matches("/v1"));
        Some(Meter { model, url, key_variable: find("_API_KEY")?.0 })
    }
}

impl Invocation<'_> {
    /// The model's name for an agent that knows one provider, which the user may have put before it.
    fn model_at(&self, provider: &str) -> Option<&str> {
        let on_login = self.login_model.map(|name| name.strip_prefix(provider).unwrap_or(name));
        self.meter.as_ref().map(|meter| meter.model.name.as_str()).or(on_login)
    }
}

pub async fn run(
    job: &AgentJob,
    program: Outside,
    billing: &Billing,
    runner: &Runner,
    link: &Link,
) -> Ending {
    let prompt = Entry::Prompt { text: job.prompt.clone().unwrap_or_else(|| GoOn.to_string()) };
    link.record(prompt.clone());
    link.activity(format!("starting {}", program.name()));
    let work = async {
        let relay = match billing {
            Billing::Metered(model) => Some(Relay::start(model, runner, link).await?),
            Billing::Login { .. } => None,
        };
        Driver { program, billing, relay, runner, link }.run(&job.history, &prompt).await
    };
    work.await.unwrap_or_else(|error| Ending::CouldNotStart {
        why: format!("{} could not be started: {error}", program.name()),
    })
}

impl Driver<'_> {
    async fn run(&self, history: &[Entry], prompt: &Entry) -> io::Result<Ending> {
        let session = history.iter().rev().find_map(|entry| match entry {
            Entry::Session(session) => Some(session),
            _ => None,
        });
        // A conversation is tied to its folder, which may by now hold another task's work.
        if let Some(session) = session.filter(|session| session.tree == self.runner.tree()) {
            // The agent may have been ended before it stored what it has not answered.
            let since_reply = history.rsplit(|entry| matches!(entry, Entry::Reply { .. })).next();
            let news = instructions(since_reply.unwrap_or_default().iter().chain([prompt]));
            let news = if news.is_empty() { GoOn.to_string() } else { news.join("\n\n") };
            let (ending, has_replied) = self.take_turn(Some(session), news).await?;
            if has_replied || !matches!(ending, Ending::GaveUp { .. }) {
                return Ok(ending);
            }
        }
        let files = Files::open(self.runner.tree(), self.runner.temp_dir())?;
        let opening = Opening {
            guide: guides::at_root(&files),
            prompts: instructions(history.iter().chain([prompt])),
            has_begun: session.is_some(),
        };
        Ok(self.take_turn(None, opening.to_string()).await?.0)
    }

    /// Runs the program once. Tells how that ended, and whether the model replied at all.
    async fn take_turn(
        &self,
        session: Option<&Session>,
        prompt: String,
    ) -> io::Result<(Ending, bool)> {
        let has_login = self.relay.is_none();
        let mut turn = Turn::new(self.program, has_login, session, self.runner.tree(), self.link);
        let tally = Tally::of(Adapter::of(self.program)).filter(|_| has_login);
        let exit =
            stream::follow(self.command(session)?, prompt, self.runner, &mut turn, tally).await?;
        Ok((turn.ending(exit), turn.has_replied()))
    }

    fn command(&self, session: Option<&Session>) -> io::Result<Command> {
        let (metered, login_model, effort) = match self.billing {
            Billing::Metered(model) => (Some(model), None, &model.effort),
            Billing::Login { model, effort } => (None, model.as_deref(), effort),
        };
        let adapter = Adapter::of(self.program);
        let command = (adapter.command)(&Invocation {
            meter: self
                .relay
                .as_ref()
                .zip(metered)
                .and_then(|(relay, model)| Meter::behind(relay, model)),
            login_model,
            effort: effort.as_deref(),
            session: session.map(|session| session.id.as_str()),
            tree: self.runner.tree(),
            temp_dir: self.runner.temp_dir(),
        });
        Ok(match &self.relay {
            Some(relay) => command
                .withhold(adapter.prefixes)
                .envs(relay.variables())
                .envs(access::private_homes(adapter.homes, self.runner)?),
            None => command.envs(access::users_homes(adapter.homes, self.runner)),
        })
    }
}

/// The prompts among these entries, less those that only say to go on.
fn instructions<'a>(entries: impl Iterator<Item = &'a Entry>) -> Vec<&'a str> {
    let go_on = GoOn.to_string();
    let prompts = entries.filter_map(|entry| match entry {
        Entry::Prompt { text } if *text != go_on => Some(text.as_str()),
        _ => None,
    });
    prompts.collect()
}

/// A flag and its value, or nothing.
fn option<'a>(flag: &'a str, value: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    value.into_iter().flat_map(move |value| [flag, value])
}
