//! The history as turns, which each format then spells in its own way.

use pleach_prompts::agent::Note;
use serde_json::Value;

use super::reply::own_blocks;
use crate::protocol::{Entry, Model, ToolCall, ToolSpec};

const MAX_OUTPUT_TOKENS: u64 = 32_000;

pub struct Request<'a> {
    pub(super) model: &'a Model,
    pub(super) system: &'a str,
    pub(super) tools: &'a [ToolSpec],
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
    pub fn new(model: &'a Model, history: impl IntoIterator<Item = &'a Entry>) -> Request<'a> {
        let mut request = Request { model, system: "", tools: &[], turns: Vec::new() };
        for entry in history {
            match entry {
                Entry::System { text, tools, .. } => {
                    (request.system, request.tools) = (text, tools)
                }
                Entry::Prompt { text } => request.turns.push(Turn::User(text)),
                Entry::Reply { text, calls, raw } => request.turns.push(
                    own_blocks(raw, model).map_or_else(|| retold(text, calls), Turn::Replayed),
                ),
                Entry::ToolResult { id, text, is_error } => {
                    request.turns.push(Turn::Result { id, text, is_error: *is_error });
                }
                Entry::Restart | Entry::Output { .. } | Entry::Session(_) => {}
            }
        }
        request
    }

    /// Some servers count this against the context window before they begin.
    pub(super) fn max_output(&self) -> u64 {
        let share = self.model.context_window.map(|window| window.div_ceil(4));
        self.model.max_output.into_iter().chain(share).fold(MAX_OUTPUT_TOKENS, u64::min)
    }
}

fn retold<'a>(text: &str, calls: &'a [ToolCall]) -> Turn<'a> {
    let text = match text.trim() {
        "" if calls.is_empty() => Note::EmptyReply.to_string(),
        text => text.to_owned(),
    };
    Turn::Retold { text, calls }
}
