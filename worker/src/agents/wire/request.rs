//! The history as turns, which each format then spells in its own way.

use pleach_prompts::agent::Note;
use serde_json::Value;

use super::reply::own_blocks;
use crate::agents::tools::Spec;
use crate::protocol::{Entry, Model, ToolCall};

const MAX_OUTPUT_TOKENS: u64 = 32_000;

pub struct Request<'a> {
    pub(super) model: &'a Model,
    pub(super) system: &'a str,
    pub(super) tools: &'a [Spec],
    pub(super) turns: Vec<Turn<'a>>,
}

pub(super) enum Turn<'a> {
    User(&'a str),
    /// A reply of this very model, in the provider's own blocks.
    Replayed(&'a [Value]),
    /// A reply whose blocks can't be sent back, because it was empty or another model's.
    Retold {
        text: String,
        calls: &'a [ToolCall],
    },
    Result {
        id: &'a str,
        text: &'a str,
        is_error: bool,
    },
}

impl<'a> Request<'a> {
    pub fn new(
        model: &'a Model,
        history: impl Iterator<Item = &'a Entry>,
        tools: &'a [Spec],
    ) -> Request<'a> {
        let mut request = Request { model, system: "", tools, turns: Vec::new() };
        for entry in history {
            match entry {
                Entry::System { text } => request.system = text,
                Entry::Prompt { text } => request.turns.push(Turn::User(text)),
                Entry::Reply { text, calls, raw } => request.turns.push(
                    own_blocks(raw, model).map_or_else(|| retold(text, calls), Turn::Replayed),
                ),
                Entry::ToolResult { id, text, is_error } => {
                    request.turns.push(Turn::Result { id, text, is_error: *is_error });
                }
                Entry::Restart | Entry::Output { .. } => {}
            }
        }
        request
    }

    pub(super) fn max_output(&self) -> u64 {
        self.model.max_output.map_or(MAX_OUTPUT_TOKENS, |most| most.min(MAX_OUTPUT_TOKENS))
    }
}

fn retold<'a>(text: &str, calls: &'a [ToolCall]) -> Turn<'a> {
    let text = match text.trim() {
        "" if calls.is_empty() => Note::EmptyReply.to_string(),
        text => text.to_owned(),
    };
    Turn::Retold { text, calls }
}
