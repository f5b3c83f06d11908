//! A model's whole reply in a form common to all formats, and how it is stored to be sent back.

use pleach_prompts::agent::{ToolError, UnnamedTool};
use serde_json::{Map, Value, json};

use super::json::{list, string};
use crate::protocol::{Model, ToolCall, TranscriptEntry};

#[derive(Debug)]
pub struct Reply {
    pub text: String,
    /// No two calls have the same id.
    pub calls: Vec<ToolCall>,
    pub stop_reason: StopReason,
    /// What the provider sent, changed only where it would reject that in a later request.
    pub(super) blocks: Vec<Value>,
    /// The size of the prompt and this reply together, as the provider counted it.
    pub(super) tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Complete,
    /// The reply reached the output limit or the end of the context window.
    CutOff,
    /// The provider says that the calls don't fit their schemas.
    SchemaFailed,
    /// The model refused to answer, or a content filter stopped it.
    Declined,
    /// The server ended the reply for a reason of its own, such as a malformed tool call.
    Unfinished,
}

impl Reply {
    pub fn to_entry(&self, model: &Model) -> TranscriptEntry {
        // Providers reject an empty reply in a request, so its blocks are not kept.
        let raw = if self.text.trim().is_empty() && self.calls.is_empty() {
            Value::Null
        } else {
            json!({
                "model": model.name,
                "wire": model.wire,
                "tokens": self.tokens,
                "blocks": self.blocks,
            })
        };
        TranscriptEntry::Reply { text: self.text.clone(), calls: self.calls.clone(), raw }
    }

    /// Why one of this reply's calls must not run. That its arguments parse proves nothing, because
    /// some servers close JSON that was cut off.
    pub fn reason_not_to_run(&self, call: &ToolCall) -> Option<ToolError> {
        let is_last = self.calls.last().is_some_and(|last| last.id == call.id);
        match self.stop_reason {
            StopReason::CutOff if is_last => Some(ToolError::CutOff),
            StopReason::Unfinished if is_last => Some(ToolError::CutOff),
            StopReason::SchemaFailed => Some(ToolError::SchemaFailed),
            _ => None,
        }
    }
}

/// The blocks of a stored reply, if this model wrote them. Another can't verify their signatures.
pub fn replayable_blocks<'a>(raw: &'a Value, model: &Model) -> Option<&'a [Value]> {
    let is_same_model = raw["model"] == model.name && raw["wire"] == json!(model.wire);
    if is_same_model { Some(list(&raw["blocks"])) } else { None }
}

/// Makes a reply's next call. It gets a new id if its own is missing or used by an `earlier` call.
pub fn new_call(earlier: &[ToolCall], id: &Value, name: &Value, arguments: String) -> ToolCall {
    let mut id = string(id).to_owned();
    if id.is_empty() || earlier.iter().any(|call| call.id == id) {
        id = format!("call_{:016x}", fastrand::u64(..));
    }
    let name = match string(name) {
        "" => UnnamedTool.to_string(),
        name => name.to_owned(),
    };
    ToolCall { id, name, arguments }
}

/// The arguments that a server sent, as text, whether they came as a string or as JSON.
pub fn received_arguments(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A call's arguments to send back. Providers accept only an object, so anything else becomes `{}`.
pub fn arguments_as_object(call: &ToolCall) -> Map<String, Value> {
    if let Some(object) = parse_object(&call.arguments) {
        return object;
    }
    // Some models encode the object twice.
    match serde_json::from_str::<String>(&call.arguments) {
        Ok(inner) => parse_object(&inner).unwrap_or_default(),
        Err(_) => Map::new(),
    }
}

/// Like [`arguments_as_object`], but as text. Valid arguments stay byte for byte the model's own.
pub fn arguments_as_string(call: &ToolCall) -> String {
    match parse_object(&call.arguments) {
        Some(_) => call.arguments.clone(),
        None => Value::Object(arguments_as_object(call)).to_string(),
    }
}

pub fn parse_object(text: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(text).ok()
}
