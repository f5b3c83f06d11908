//! Replaces a conversation that has grown too long with a new one that starts from a summary.
//!
//! Entries are never removed from a conversation: that could separate a call from its result, or
//! invalidate the provider's signature on a later reply.

use std::time::Duration;

use pleach_prompts::agent::{AskForSummary, Restatement};

use super::conversation::Conversation;
use super::memory;
use crate::agents::tools::Toolbox;
use crate::agents::wire::{self, ModelError, ModelRequest, StopReason};
use crate::protocol::{Memory, TranscriptEntry};
use crate::runner::{Command, OutputCapture};

/// In a longer conversation, models recall worse and each step costs more, whatever the window.
const MAX_TOKENS: u64 = 150_000;
/// The share of the context window that a conversation may fill.
const WINDOW_PERCENT: u64 = 60;

/// Anthropic takes only small images in a request that has more than this many.
const MAX_IMAGES: usize = 20;

/// Converts a summary's size limit to words. It is generous, so that a summary is rarely truncated.
const BYTES_PER_WORD: usize = 20;

const DIFF_COMMAND: &str =
    "git --no-optional-locks status --short && git diff --no-color --no-ext-diff HEAD";
const DIFF_TIMEOUT: Duration = Duration::from_secs(60);

/// The size in tokens up to which a conversation may grow in this context window.
pub fn token_limit(context_window: Option<u64>) -> u64 {
    let Some(window) = context_window else { return MAX_TOKENS };
    let share = window.saturating_mul(WINDOW_PERCENT) / 100;
    share.min(MAX_TOKENS)
}

pub struct Compactor<'a> {
    tools: &'a Toolbox<'a>,
    /// The size in tokens at which the conversation is compacted.
    threshold: u64,
}

/// The model's summary of a conversation, by how much of the work it covers.
enum Summary {
    Complete(String),
    /// The summary was written without the last reply and its results.
    Partial(String),
    Missing,
}

impl<'a> Compactor<'a> {
    pub fn new(tools: &'a Toolbox<'a>) -> Compactor<'a> {
        let threshold = tools.harness.compact_at.unwrap_or(token_limit(tools.model.context_window));
        Compactor { tools, threshold }
    }

    /// Compacts a conversation that has reached the threshold. Every call must have its result.
    pub async fn compact_if_due(
        &self,
        conversation: &mut Conversation<'_>,
    ) -> Result<(), ModelError> {
        if self.is_due(conversation.entries()) {
            let summary = self.ask_for_summary(conversation.entries()).await?;
            self.restart(conversation, summary.map_or(Summary::Missing, Summary::Complete)).await;
        }
        Ok(())
    }

    /// Compacts a conversation that the provider has rejected as too long, with this `message`.
    pub async fn compact_after_overflow(
        &mut self,
        conversation: &mut Conversation<'_>,
        message: String,
    ) -> Result<(), ModelError> {
        let entries = conversation.entries();
        // Lower the limits: the real window is smaller than this conversation.
        let rejected_tokens = wire::conversation_tokens(entries);
        self.threshold = self.threshold.min(token_limit(Some(rejected_tokens)));
        self.tools.halve_max_result_bytes();

        let Some(last_reply) = entries.iter().rposition(is_reply) else {
            return self.restart_without_summary(conversation, message);
        };
        // Summarise what came before the last reply: that request did fit, and is in the cache.
        let summary = self.ask_for_summary(&entries[..last_reply]).await?;
        self.restart(conversation, summary.map_or(Summary::Missing, Summary::Partial)).await;
        Ok(())
    }

    fn is_due(&self, entries: &[TranscriptEntry]) -> bool {
        if entries.iter().map(count_images).sum::<usize>() >= MAX_IMAGES {
            return true;
        }
        // Require some growth too, or a conversation that starts above the threshold would be
        // compacted at every step.
        let since_first_reply = entries.iter().skip_while(|entry| !is_reply(entry));
        let growth: u64 = since_first_reply.map(wire::estimated_tokens).sum();
        growth > self.threshold / 4 && wire::conversation_tokens(entries) >= self.threshold
    }

    /// Gives `None` if the model wrote no usable summary. Only the meter's refusal is an error.
    async fn ask_for_summary(
        &self,
        entries: &[TranscriptEntry],
    ) -> Result<Option<String>, ModelError> {
        let Toolbox { model, link, .. } = self.tools;
        if !entries.iter().any(is_reply) {
            return Ok(None);
        }
        link.report_activity("summing up");
        let words = self.tools.max_result_bytes() / BYTES_PER_WORD;
        let question = TranscriptEntry::Prompt { text: AskForSummary { words }.to_string() };
        // The request extends the conversation, tools included, so that it is read from the cache.
        let request = ModelRequest::new(model, entries.iter().chain([&question]));
        let reply = match wire::call_model(&request, *link).await {
            Ok(reply) => reply,
            Err(ModelError::Refused) => return Err(ModelError::Refused),
            Err(error) => {
                tracing::warn!(?error, "could not get a summary, so compacting without one");
                return Ok(None);
            }
        };
        if !reply.calls.is_empty() || reply.stop_reason == StopReason::Declined {
            tracing::debug!("the model wrote no summary, so compacting without one");
            return Ok(None);
        }
        Ok(self.truncate(&reply.text))
    }

    /// Starts the new conversation. If the summary does not cover all the work, the diff is added.
    async fn restart(&self, conversation: &mut Conversation<'_>, summary: Summary) {
        let mut memory = memory::from_entries(conversation.entries());
        let is_outdated = !matches!(summary, Summary::Complete(_));
        if let Summary::Complete(text) | Summary::Partial(text) = summary {
            memory.summary = Some(text);
        }
        let diff = if is_outdated { self.diff().await } else { None };
        let prompt = restatement(&memory, is_outdated, diff.as_deref());
        conversation.restart(self.tools, memory, &prompt);
    }

    /// Retries a conversation that overflowed before its first reply, with the shortest possible
    /// prompt. Fails with the provider's message if that is no shorter than what it rejected.
    fn restart_without_summary(
        &self,
        conversation: &mut Conversation<'_>,
        overflow_message: String,
    ) -> Result<(), ModelError> {
        let memory = Memory { summary: None, ..memory::from_entries(conversation.entries()) };
        let prompt = restatement(&memory, true, None);
        if prompt.len() >= prompt_bytes(conversation.entries()) {
            return Err(ModelError::Overflow(overflow_message));
        }
        conversation.restart(self.tools, memory, &prompt);
        Ok(())
    }

    /// The agent's uncommitted changes, if it has any and git can show them.
    async fn diff(&self) -> Option<String> {
        let git = self.tools.runner.run(Command::sh(DIFF_COMMAND), DIFF_TIMEOUT).await;
        if !git.exit.is_success() {
            tracing::warn!(exit = %git.exit, "could not get the diff for a compaction");
            return None;
        }
        self.truncate(&git.output)
    }

    /// Cuts a text to the size of a tool's result. Gives `None` for a blank text.
    fn truncate(&self, text: &str) -> Option<String> {
        let text = text.trim_end();
        if text.is_empty() {
            return None;
        }
        let mut capture = OutputCapture::new(self.tools.max_result_bytes());
        capture.push(text.as_bytes());
        Some(capture.into_text())
    }
}

/// The first prompt of the new conversation.
fn restatement(memory: &Memory, summary_is_outdated: bool, diff: Option<&str>) -> String {
    let prompt = Restatement {
        task: &memory.task,
        failure: memory.failure.as_deref(),
        messages: &memory.messages,
        summary: memory.summary.as_deref(),
        notes_lag: summary_is_outdated,
        diff,
        todo: &memory.todo,
    };
    prompt.to_string()
}

fn prompt_bytes(entries: &[TranscriptEntry]) -> usize {
    let mut bytes = 0;
    for entry in entries {
        if let TranscriptEntry::Prompt { text } = entry {
            bytes += text.len();
        }
    }
    bytes
}

fn count_images(entry: &TranscriptEntry) -> usize {
    match entry {
        TranscriptEntry::ToolResult { images, .. } => images.len(),
        _ => 0,
    }
}

fn is_reply(entry: &TranscriptEntry) -> bool {
    matches!(entry, TranscriptEntry::Reply { .. })
}
