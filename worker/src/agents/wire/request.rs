//! Turns a conversation's history into a request, which each format then serializes in its own way.

use pleach_prompts::agent::Note;
use serde_json::Value;

use super::reply::replayable_blocks;
use crate::protocol::{Model, ToolCall, ToolSpec, TranscriptEntry};

const MAX_OUTPUT_TOKENS: u64 = 32_000;

pub struct ModelRequest<'a> {
    pub(super) model: &'a Model,
    pub(super) system: &'a str,
    pub(super) tools: &'a [ToolSpec],
    pub(super) turns: Vec<RequestTurn<'a>>,
}

pub(super) enum RequestTurn<'a> {
    User(&'a str),
    /// A reply of the same model, in the provider's own blocks.
    RawReply(&'a [Value]),
    /// A reply whose blocks can't be sent back, because it was empty or another model's.
    RebuiltReply {
        text: String,
        calls: &'a [ToolCall],
    },
    ToolResult {
        id: &'a str,
        text: &'a str,
        is_error: bool,
    },
}

impl<'a> ModelRequest<'a> {
    pub fn new(
        model: &'a Model,
        history: impl IntoIterator<Item = &'a TranscriptEntry>,
    ) -> ModelRequest<'a> {
        let mut request = ModelRequest { model, system: "", tools: &[], turns: Vec::new() };
        for entry in history {
            match entry {
                TranscriptEntry::System { text, tools, .. } => {
                    request.system = text;
                    request.tools = tools;
                }
                TranscriptEntry::Prompt { text } => request.turns.push(RequestTurn::User(text)),
                TranscriptEntry::Reply { text, calls, raw } => {
                    let turn = match replayable_blocks(raw, model) {
                        Some(blocks) => RequestTurn::RawReply(blocks),
                        None => rebuild_reply(text, calls),
                    };
                    request.turns.push(turn);
                }
                TranscriptEntry::ToolResult { id, text, is_error } => {
                    request.turns.push(RequestTurn::ToolResult { id, text, is_error: *is_error });
                }
                TranscriptEntry::Restart
                | TranscriptEntry::Output { .. }
                | TranscriptEntry::Session(_) => {}
            }
        }
        request
    }

    pub(super) fn max_output_tokens(&self) -> u64 {
        let mut limit = MAX_OUTPUT_TOKENS;
        if let Some(model_limit) = self.model.max_output {
            limit = limit.min(model_limit);
        }
        // Ask for at most a quarter of the window: some servers reserve the whole limit in advance.
        if let Some(window) = self.model.context_window {
            limit = limit.min(window.div_ceil(4));
        }
        limit
    }
}

fn rebuild_reply<'a>(text: &str, calls: &'a [ToolCall]) -> RequestTurn<'a> {
    let text = match text.trim() {
        "" if calls.is_empty() => Note::EmptyReply.to_string(),
        text => text.to_owned(),
    };
    RequestTurn::RebuiltReply { text, calls }
}
