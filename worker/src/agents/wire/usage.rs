//! Measures how much of the context window a conversation fills.

use std::collections::HashMap;

use serde_json::Value;

use crate::protocol::TranscriptEntry;

const BYTES_PER_TOKEN: u64 = 4;
/// About what a screenshot costs.
const TOKENS_PER_IMAGE: usize = 2000;

/// The usage fields that add up to a prompt and its reply, on Chat Completions.
const CHAT_FIELDS: &[&str] = &["prompt_tokens", "completion_tokens"];
/// The usage fields that add up to a prompt and its reply, on Messages and Responses.
const OTHER_FIELDS: &[&str] =
    &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"];

/// The token counts that a response has reported so far, by the name of their field.
#[derive(Default)]
pub struct TokenCounts(HashMap<String, u64>);

impl TokenCounts {
    /// Reads the counts in an event. A later count replaces an earlier one of the same name.
    pub fn update(&mut self, event: &Value) {
        for parent in [event, &event["message"], &event["response"]] {
            let Some(usage) = parent["usage"].as_object() else { continue };
            for (name, count) in usage {
                if let Some(count) = count.as_u64() {
                    self.0.insert(name.clone(), count);
                }
            }
        }
    }

    /// The size of the prompt and the reply together, if the server counted the prompt.
    pub fn total(&self) -> Option<u64> {
        let fields = if self.0.contains_key("prompt_tokens") {
            CHAT_FIELDS
        } else if self.0.contains_key("input_tokens") {
            OTHER_FIELDS
        } else {
            return None;
        };
        let counts = fields.iter().filter_map(|&field| self.0.get(field).copied());
        let total = counts.fold(0, u64::saturating_add);
        if total == 0 { None } else { Some(total) }
    }
}

/// The provider's own count at the last reply that has one, plus an estimate for what follows it.
pub fn conversation_tokens(entries: &[TranscriptEntry]) -> u64 {
    let mut estimated = 0;
    for entry in entries.iter().rev() {
        if let TranscriptEntry::Reply { raw, .. } = entry
            && let Some(reported) = raw["tokens"].as_u64()
        {
            return reported.saturating_add(estimated);
        }
        estimated += estimated_tokens(entry);
    }
    estimated
}

pub fn estimated_tokens(entry: &TranscriptEntry) -> u64 {
    let bytes = match entry {
        TranscriptEntry::System { text, tools, .. } => {
            text.len() + serde_json::to_string(tools).map_or(0, |json| json.len())
        }
        TranscriptEntry::Prompt { text } | TranscriptEntry::ImagesRejected { why: text } => {
            text.len()
        }
        TranscriptEntry::ToolResult { text, images, .. } => {
            text.len() + images.len() * TOKENS_PER_IMAGE * BYTES_PER_TOKEN as usize
        }
        TranscriptEntry::Reply { raw, .. } => raw["blocks"].to_string().len(),
        TranscriptEntry::Restart | TranscriptEntry::Output { .. } | TranscriptEntry::Session(_) => {
            0
        }
    };
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}
