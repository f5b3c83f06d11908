//! Making room: a conversation that has grown too long is replaced by a new one, from a summary.
//!
//! Nothing is ever cut out of a conversation, so no call loses its result and no signature its prefix.

use std::time::Duration;

use pleach_prompts::agent::{AskForSummary, Restatement};

use super::conversation::Conversation;
use super::memory;
use crate::agents::tools::Toolbox;
use crate::agents::wire::{self, NoReply, Request, Stop};
use crate::protocol::{Ending, Entry, Memory};
use crate::runner::{Capture, Command};

/// Beyond this, models recall worse and each step costs more, however large the window.
const MAX_TOKENS: u64 = 150_000;
const WINDOW_PERCENT: u64 = 60;

/// Asked of a summary, as a share of the bytes at which it would be cut.
const BYTES_PER_WORD: usize = 20;

const SHOW_CHANGES: &str =
    "git --no-optional-locks status --short && git diff --no-color --no-ext-diff HEAD";
const GIT_TIME: Duration = Duration::from_secs(60);

/// The size in tokens up to which a conversation may grow.
pub fn share_of(window: Option<u64>) -> u64 {
    window
        .map_or(MAX_TOKENS, |window| (window.saturating_mul(WINDOW_PERCENT) / 100).min(MAX_TOKENS))
}

pub struct Compactor<'a> {
    tools: &'a Toolbox<'a>,
    threshold: u64,
}

impl<'a> Compactor<'a> {
    pub fn new(tools: &'a Toolbox<'a>) -> Compactor<'a> {
        let threshold = tools.harness.compact_at.unwrap_or(share_of(tools.model.context_window));
        Compactor { tools, threshold }
    }

    /// Compacts if that is due. Every call must have its result.
    pub async fn make_room(&self, conversation: &mut Conversation<'_>) -> Result<(), Ending> {
        let entries = conversation.entries();
        // A conversation may begin above the threshold, and must then get some work done all the same.
        let work = entries.iter().skip_while(|entry| !is_reply(entry));
        let has_grown = work.map(wire::estimated_tokens).sum::<u64>() > self.threshold / 4;
        if has_grown && wire::tokens(entries) >= self.threshold {
            let summary = self.summarise(entries).await?;
            let is_whole = summary.is_some();
            self.restart(conversation, summary, is_whole).await;
        }
        Ok(())
    }

    /// Compacts a conversation that the provider has refused, in these `words`, as too long.
    pub async fn after_overflow(
        &mut self,
        conversation: &mut Conversation<'_>,
        words: String,
    ) -> Result<(), Ending> {
        let entries = conversation.entries();
        // The window is smaller than was thought.
        self.threshold = self.threshold.min(share_of(Some(wire::tokens(entries))));
        self.tools.halve_results();

        let Some(last_reply) = entries.iter().rposition(is_reply) else {
            return self.restart_bare(conversation).ok_or_else(|| NoReply::Overflow(words).into());
        };
        // The request that brought the last reply did fit, and is in the cache.
        let summary = self.summarise(entries.split_at(last_reply).0).await?;
        self.restart(conversation, summary, false).await;
        Ok(())
    }

    /// The request extends the conversation, tools and all, so that it is read from the cache.
    async fn summarise(&self, entries: &[Entry]) -> Result<Option<String>, Ending> {
        let Toolbox { model, link, .. } = self.tools;
        if !entries.iter().any(is_reply) {
            return Ok(None);
        }
        link.activity("summing up");
        let words = self.tools.result_bytes() / BYTES_PER_WORD;
        let question = Entry::Prompt { text: AskForSummary { words }.to_string() };
        match wire::ask(&Request::new(model, entries.iter().chain([&question])), link).await {
            Ok(reply) if reply.calls.is_empty() && reply.stop != Stop::Declined => {
                Ok(self.fit(&reply.text))
            }
            Err(NoReply::Refused) => Err(Ending::Refused),
            Ok(_) | Err(_) => Ok(None),
        }
    }

    /// Where the summary does not cover all the work, the diff makes up for it.
    async fn restart(
        &self,
        conversation: &mut Conversation<'_>,
        summary: Option<String>,
        is_whole: bool,
    ) {
        let mut memory = memory::of(conversation.entries());
        memory.summary = summary.or(memory.summary);
        let diff = if is_whole { None } else { self.changes().await };
        let prompt = restate(&memory, !is_whole, diff.as_deref());
        conversation.restart(self.tools, memory, &prompt);
    }

    /// Drops all that can be spared from a conversation that had no room to begin. `None` if nothing can.
    fn restart_bare(&self, conversation: &mut Conversation<'_>) -> Option<()> {
        let memory = Memory { summary: None, ..memory::of(conversation.entries()) };
        let prompt = restate(&memory, true, None);
        let said = conversation.entries().iter().map(|entry| match entry {
            Entry::Prompt { text } => text.len(),
            _ => 0,
        });
        (prompt.len() < said.sum()).then(|| conversation.restart(self.tools, memory, &prompt))
    }

    async fn changes(&self) -> Option<String> {
        let git = self.tools.runner.run(Command::sh(SHOW_CHANGES), GIT_TIME).await;
        self.fit(&git.output).filter(|_| git.exit.is_success())
    }

    /// A text cut to the size of a tool's result, unless it is blank.
    fn fit(&self, text: &str) -> Option<String> {
        let mut kept = Capture::new(self.tools.result_bytes());
        kept.push(text.trim_end().as_bytes());
        Some(kept.into_text()).filter(|text| !text.is_empty())
    }
}

fn restate(memory: &Memory, notes_lag: bool, diff: Option<&str>) -> String {
    let Memory { task, failure, messages, todo, summary } = memory;
    let (failure, summary) = (failure.as_deref(), summary.as_deref());
    Restatement { task, failure, messages, summary, notes_lag, diff, todo }.to_string()
}

fn is_reply(entry: &Entry) -> bool {
    matches!(entry, Entry::Reply { .. })
}
