//! The trait behind the three wire formats, and the helpers that they share.

mod chat;
mod messages;
mod openai;
mod parsed;
mod responses;

use serde_json::Value;

use super::completion::Completion;
use super::request::{Request, Wire};
pub use parsed::{ParsedRequest, vertex_model};

/// How many deltas a streamed text is split into, at most.
const MAX_DELTAS: usize = 4;

/// Why a provider answers with an error in place of a completion.
pub enum ProviderError {
    Invalid(String),
    BadKey,
    TooLong { tokens: u64, window: u64 },
    Overloaded,
}

/// How one wire's requests are read and its responses are written.
pub trait WireFormat {
    /// Adds the tools, the system prompt and the conversation in `body` to `parsed`.
    fn parse(&self, body: &Value, parsed: &mut ParsedRequest);

    /// Checks the headers and parameters of a request for a completion.
    fn check(&self, _request: &Request) -> Result<(), &'static str> {
        Ok(())
    }

    /// The body of a response that is not streamed.
    fn body(&self, request: &Request, completion: &Completion) -> Value;

    /// The server-sent events of a streamed response.
    fn stream(&self, request: &Request, completion: &Completion) -> Vec<String>;

    /// The event that ends a stream when the provider fails after `events_sent` other events.
    fn stream_error(
        &self,
        request: &Request,
        completion: &Completion,
        body: &Value,
        events_sent: usize,
    ) -> String;

    /// The HTTP status and body for an error.
    fn error(&self, error: &ProviderError) -> (u16, Value);
}

impl Wire {
    pub(super) fn format(self) -> &'static dyn WireFormat {
        match self {
            Self::Messages => &messages::Messages,
            Self::Responses => &responses::Responses,
            Self::Chat => &chat::Chat,
        }
    }
}

/// A server-sent event that is named after its `type`.
fn named_event(data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", string(&data["type"]))
}

/// Splits text into a few deltas, with no regard for words or JSON tokens.
fn deltas(text: &str) -> Vec<&str> {
    let size = text.len().div_ceil(MAX_DELTAS);
    let mut deltas = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (delta, after) = rest.split_at(rest.ceil_char_boundary(size));
        deltas.push(delta);
        rest = after;
    }
    deltas
}

/// The value as a string, or an empty string if it is something else.
fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The value as an array, or an empty one if it is something else.
fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of content that is either a string or a list of parts.
fn content_text(content: &Value) -> String {
    if let Some(text) = content.as_str() {
        return text.to_owned();
    }
    let texts: Vec<&str> = array(content).iter().filter_map(|part| part["text"].as_str()).collect();
    texts.join("\n")
}

/// A copy of an object, with the fields of `changes` added or replaced.
fn merged(object: &Value, changes: Value) -> Value {
    let mut fields = object.as_object().cloned().unwrap_or_default();
    if let Value::Object(changes) = changes {
        fields.extend(changes);
    }
    Value::Object(fields)
}
