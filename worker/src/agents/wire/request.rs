//! Turns a conversation's history into a request, which each format then serializes in its own way.

use pleach_prompts::agent::{ImageNote, Note};
use serde_json::Value;

use super::reply::replayable_blocks;
use crate::protocol::{Image, Model, ToolCall, ToolSpec, TranscriptEntry, Wire};

const DEFAULT_OUTPUT_LIMIT: u64 = 32_000;
/// Anthropic advises this limit, because its models think at length within it.
const CLAUDE_OUTPUT_LIMIT: u64 = 64_000;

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
        text: String,
        is_error: bool,
        images: &'a [Image],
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
                TranscriptEntry::ToolResult { id, text, is_error, images } => {
                    let (text, is_error) = (text.clone(), *is_error);
                    request.turns.push(RequestTurn::ToolResult { id, text, is_error, images });
                }
                TranscriptEntry::ImagesRejected { why } => request.remove_new_images(why),
                TranscriptEntry::Restart
                | TranscriptEntry::Output { .. }
                | TranscriptEntry::Session(_) => {}
            }
        }
        request
    }

    /// Replaces the images since the last reply with a note.
    fn remove_new_images(&mut self, why: &str) {
        for turn in self.turns.iter_mut().rev() {
            match turn {
                RequestTurn::ToolResult { text, images, .. } if !images.is_empty() => {
                    *images = &[];
                    *text += &format!("\n{}", ImageNote::Rejected { why });
                }
                RequestTurn::ToolResult { .. } | RequestTurn::User(_) => {}
                RequestTurn::RawReply(_) | RequestTurn::RebuiltReply { .. } => break,
            }
        }
    }

    pub(super) fn max_output_tokens(&self) -> u64 {
        if let Some(limit) = self.model.output_limit {
            return limit;
        }
        let mut limit = match (self.model.max_output, self.model.wire) {
            (None, _) => DEFAULT_OUTPUT_LIMIT,
            (Some(model_limit), Wire::Messages) => model_limit.min(CLAUDE_OUTPUT_LIMIT),
            (Some(model_limit), _) => model_limit.min(DEFAULT_OUTPUT_LIMIT),
        };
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

pub(super) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}
