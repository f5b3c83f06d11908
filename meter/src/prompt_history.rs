//! Remembers the token counts of an account's recent prompts, to bound the next prompt tightly.
//!
//! A conversation only grows, so most of each prompt has already been counted by the provider. Only
//! the new parts need the loose bound of one token for each byte.

use std::collections::VecDeque;

use crate::Tokens;
use crate::prompt::{Part, Prompt};

/// Tokens allowed for what servers add to a prompt: a chat template, and a preamble on using tools.
const TEMPLATE_MARGIN: u64 = 1024;
/// Tokens allowed for joining new messages to a counted prompt. Few are needed, because a message's
/// JSON syntax has more bytes than its chat template has tokens.
const CONTINUATION_MARGIN: u64 = 64;
/// Each conversation takes two entries, so this leaves room for an agent's subagents.
const MAX_PROMPTS: usize = 32;

#[derive(Default)]
pub(crate) struct PromptHistory {
    /// The newest is first.
    prompts: VecDeque<CountedPrompt>,
}

/// A prompt whose tokens the provider has counted.
struct CountedPrompt {
    settings_fingerprint: u64,
    preamble_fingerprints: Vec<u64>,
    message_count: usize,
    /// The fingerprint of the last message, which covers all the earlier ones too.
    last_message_fingerprint: u64,
    tokens: Tokens,
}

impl PromptHistory {
    /// The most tokens that `prompt` can cost. `account_output` is the number of tokens that models
    /// have written for this account in all.
    pub fn max_input_tokens(&self, prompt: &Prompt, account_output: u64) -> u64 {
        let longest_prefix = self
            .prompts
            .iter()
            .filter(|counted| counted.is_prefix_of(prompt))
            .max_by_key(|counted| counted.message_count);
        if let Some(prefix) = longest_prefix {
            return prefix.max_tokens_of_continuation(prompt);
        }
        let all_parts = prompt.preamble.iter().chain(&prompt.messages);
        max_tokens_of_parts(all_parts, account_output)
            .saturating_add(prompt.overhead_bytes + TEMPLATE_MARGIN)
    }

    pub fn remember(&mut self, prompt: &Prompt, tokens: Tokens) {
        let Some(last_message) = prompt.messages.last() else { return };
        let message_count = prompt.messages.len();

        // Keep this conversation's previous prompt, in case the client takes back a turn. Drop its
        // older ones, which would push out other conversations.
        let previous_count = self
            .prompts
            .iter()
            .filter(|counted| counted.is_prefix_of(prompt) && counted.message_count < message_count)
            .map(|counted| counted.message_count)
            .max();
        self.prompts.retain(|counted| {
            !counted.is_prefix_of(prompt) || Some(counted.message_count) == previous_count
        });

        self.prompts.push_front(CountedPrompt {
            settings_fingerprint: prompt.settings_fingerprint,
            preamble_fingerprints: prompt.preamble.iter().map(|part| part.fingerprint).collect(),
            message_count,
            last_message_fingerprint: last_message.fingerprint,
            tokens,
        });
        self.prompts.truncate(MAX_PROMPTS);
    }
}

impl CountedPrompt {
    /// Whether `prompt` has the same settings and starts with the same messages.
    fn is_prefix_of(&self, prompt: &Prompt) -> bool {
        // A prompt with no messages is never remembered, so the count is at least one.
        let Some(message) = prompt.messages.get(self.message_count - 1) else { return false };
        self.settings_fingerprint == prompt.settings_fingerprint
            && message.fingerprint == self.last_message_fingerprint
    }

    /// The most tokens that `prompt` can cost, given that this is a prefix of it.
    fn max_tokens_of_continuation(&self, prompt: &Prompt) -> u64 {
        let is_new = |part: &&Part| !self.preamble_fingerprints.contains(&part.fingerprint);
        let mut new_preamble = prompt.preamble.iter().filter(is_new).peekable();
        let preamble_changed = new_preamble.peek().is_some();
        let margin = if preamble_changed { TEMPLATE_MARGIN } else { CONTINUATION_MARGIN };
        let new_parts = new_preamble.chain(&prompt.messages[self.message_count..]);
        max_tokens_of_parts(new_parts, self.tokens.output)
            .saturating_add(self.tokens.prompt())
            .saturating_add(margin)
    }
}

/// Adds up the parts' bounds. Reasoning that is sent back to the model can cost as much as the
/// `earlier_output` in which it was written, so that is added once if any part holds reasoning.
fn max_tokens_of_parts<'a>(parts: impl Iterator<Item = &'a Part>, earlier_output: u64) -> u64 {
    let mut tokens: u64 = 0;
    let mut has_reasoning = false;
    for part in parts {
        tokens = tokens.saturating_add(part.max_tokens);
        has_reasoning |= part.has_reasoning;
    }
    if has_reasoning { tokens.saturating_add(earlier_output) } else { tokens }
}
