//! The three wire formats, behind one trait, and what they share.

mod chat;
mod messages;
mod openai;
mod reading;
mod responses;

use serde_json::Value;

use super::answer::Answer;
use super::request::{Request, Wire};
pub use reading::Reading;

/// Why a provider gives an error in place of an answer.
pub enum Failure {
    Invalid(String),
    BadKey,
    TooLong { tokens: u64, window: u64 },
    Overloaded,
}

/// How one wire is read and written.
pub trait Format {
    /// Takes in the tools, the system prompt and the conversation.
    fn read(&self, body: &Value, reading: &mut Reading);

    /// Checks the headers and parameters of a call for an answer.
    fn check(&self, _request: &Request) -> Result<(), &'static str> {
        Ok(())
    }

    /// The body of a response that is not streamed.
    fn whole(&self, request: &Request, answer: &Answer) -> Value;

    /// The server-sent events of a response that is.
    fn stream(&self, request: &Request, answer: &Answer) -> Vec<String>;

    /// The event that ends a stream when the provider fails after `sent` others.
    fn stream_error(&self, sent: usize) -> String;

    /// The HTTP status and body for a failure.
    fn error(&self, failure: &Failure) -> (u16, Value);
}

impl Wire {
    pub(super) fn format(self) -> &'static dyn Format {
        match self {
            Self::Messages => &messages::Messages,
            Self::Responses => &responses::Responses,
            Self::Chat => &chat::Chat,
        }
    }
}

/// A server-sent event that is named after its `type`.
fn event(data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", string(&data["type"]))
}

/// Splits text into a few deltas, with no regard for words or JSON tokens.
fn deltas(mut text: &str) -> impl Iterator<Item = &str> {
    let size = text.len().div_ceil(4);
    std::iter::from_fn(move || {
        let (delta, rest) = text.split_at(text.ceil_char_boundary(size));
        text = rest;
        (!delta.is_empty()).then_some(delta)
    })
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of content that is either a string or a list of parts.
fn text_of(content: &Value) -> String {
    let parts = list(content).iter().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect::<Vec<_>>().join("\n")
}

/// A copy of an object with some of its fields replaced.
fn with(object: &Value, changes: Value) -> Value {
    let fields = [object, &changes].into_iter().filter_map(Value::as_object).flatten();
    fields.map(|(key, value)| (key.clone(), value.clone())).collect()
}
