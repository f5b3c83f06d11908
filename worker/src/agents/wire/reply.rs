//! A whole reply, the same in every format, and what makes it safe to send back.

use pleach_prompts::agent::ToolError;
use serde_json::{Map, Value, json};

use super::{list, string};
use crate::protocol::{Entry, Model, ToolCall};

#[derive(Debug)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub stop: Stop,
    /// What the provider sent, changed only where it would refuse to take it back.
    pub(super) blocks: Vec<Value>,
    /// The prompt and this reply together, as the provider counted them.
    pub(super) tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Complete,
    /// By the output limit or the end of the context window.
    CutOff,
    /// The provider says that the calls don't fit their schemas.
    SchemaFailed,
    Declined,
}

impl Reply {
    pub fn to_entry(&self, model: &Model) -> Entry {
        let is_empty = self.text.trim().is_empty() && self.calls.is_empty();
        let raw = match is_empty {
            true => Value::Null,
            false => json!({
                "model": model.name,
                "wire": model.wire,
                "tokens": self.tokens,
                "blocks": self.blocks,
            }),
        };
        Entry::Reply { text: self.text.clone(), calls: self.calls.clone(), raw }
    }

    /// Why a call must not run even if its arguments parse: some servers close cut-off JSON.
    pub fn fault_of_call(&self, index: usize) -> Option<ToolError> {
        match self.stop {
            Stop::CutOff if index + 1 == self.calls.len() => Some(ToolError::CutOff),
            Stop::SchemaFailed => Some(ToolError::SchemaFailed),
            _ => None,
        }
    }
}

/// The blocks of a recorded reply, if this model made them. Another could not read their signatures.
pub fn own_blocks<'a>(raw: &'a Value, model: &Model) -> Option<&'a [Value]> {
    (raw["model"] == model.name && raw["wire"] == json!(model.wire)).then(|| list(&raw["blocks"]))
}

/// Adds a call to a reply's calls, under a new id if its own is missing or taken.
pub fn add_call<'a>(
    calls: &'a mut Vec<ToolCall>,
    id: &Value,
    name: &Value,
    arguments: String,
) -> &'a ToolCall {
    let id = match string(id) {
        id if id.is_empty() || calls.iter().any(|call| call.id == id) => {
            format!("call_{:016x}", fastrand::u64(..))
        }
        id => id.to_owned(),
    };
    let name = Some(string(name)).filter(|name| !name.is_empty()).unwrap_or("unnamed").to_owned();
    calls.push_mut(ToolCall { id, name, arguments })
}

/// Arguments as text, whether the server sent text or JSON.
pub fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// A call's arguments for the history. Providers take back only an object, so anything else is `{}`.
pub fn arguments_object(call: &ToolCall) -> Map<String, Value> {
    parse_object(&call.arguments)
        .or_else(|| parse_object(&serde_json::from_str::<String>(&call.arguments).ok()?))
        .unwrap_or_default()
}

/// The same as text, byte for byte the model's own wherever that is valid.
pub fn arguments_json(call: &ToolCall) -> String {
    match parse_object(&call.arguments) {
        Some(_) => call.arguments.clone(),
        None => Value::Object(arguments_object(call)).to_string(),
    }
}

pub fn parse_object(text: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(text).ok()
}
