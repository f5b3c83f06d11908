//! What a script answers: text, tool calls or an error, with any fault to inject.

use serde_json::{Value, json};

use super::usage::Usage;

/// The model's next turn, on whichever wire it was asked for.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reply {
    pub(super) text: String,
    pub(super) calls: Vec<ScriptedCall>,
    pub(super) thinks: bool,
    pub(super) error: Option<(u16, Value)>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) output_tokens: Option<u64>,
    pub(super) usage: Option<Usage>,
    pub(super) hides_usage: bool,
    pub(super) fault: Option<Fault>,
    /// The body of the error with which the stream ends, in place of an overload.
    pub(super) stream_error: Option<Value>,
    pub(super) stop_reason: Option<String>,
    pub(super) stop_details: Value,
    pub(super) tier: Option<String>,
    pub(super) unlimited_reasoning: u64,
}

#[derive(Clone, Debug)]
pub(super) struct ScriptedCall {
    pub name: String,
    pub arguments: String,
    /// Whether the tool takes free text in place of JSON. Only the Responses wire has such tools.
    pub is_custom: bool,
}

/// A way in which a response is broken on purpose. The methods of [`Reply`] describe each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    CutStream,
    StreamError,
    ErrorBeforeContent,
    CutCall { reports_limit: bool },
}

impl Reply {
    /// Plain text, which ends an agent's attempt.
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().saying(text)
    }

    /// One tool call.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        let call =
            ScriptedCall { name: name.into(), arguments: arguments.to_string(), is_custom: false };
        Self { calls: vec![call], ..Self::default() }
    }

    /// Several tool calls in one turn.
    pub fn calls<N: Into<String>>(calls: impl IntoIterator<Item = (N, Value)>) -> Self {
        calls
            .into_iter()
            .map(|(name, args)| Self::call(name, args))
            .fold(Self::default(), Self::and)
    }

    /// A `custom_tool_call` of the Responses wire, whose input is free text.
    pub fn custom_call(name: impl Into<String>, input: impl Into<String>) -> Self {
        let call = ScriptedCall { name: name.into(), arguments: input.into(), is_custom: true };
        Self { calls: vec![call], ..Self::default() }
    }

    /// Calls the built-in agent's `bash`.
    pub fn bash(command: impl Into<String>) -> Self {
        Self::call("bash", json!({"command": command.into()}))
    }

    /// Calls the built-in agent's `read`.
    pub fn read(path: impl Into<String>) -> Self {
        Self::call("read", json!({"path": path.into()}))
    }

    /// Calls the built-in agent's `write`.
    pub fn write(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self::call("write", json!({"path": path.into(), "content": content.into()}))
    }

    /// Calls the built-in agent's `edit`.
    pub fn edit(path: impl Into<String>, old: impl Into<String>, new: impl Into<String>) -> Self {
        Self::call("edit", json!({"path": path.into(), "old": old.into(), "new": new.into()}))
    }

    /// Calls the built-in agent's `claim`.
    pub fn claim<P: Into<String>>(paths: impl IntoIterator<Item = P>) -> Self {
        let paths: Vec<String> = paths.into_iter().map(Into::into).collect();
        Self::call("claim", json!({"paths": paths}))
    }

    /// An HTTP error with this body. It costs nothing.
    pub fn error(status: u16, body: Value) -> Self {
        Self { error: Some((status, body)), ..Self::default() }
    }

    /// Adds the tool calls of `other` to this turn.
    pub fn and(mut self, other: Self) -> Self {
        self.calls.extend(other.calls);
        self
    }

    /// Adds a header to the response.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the text that comes before the tool calls.
    pub fn saying(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Starts with reasoning in the wire's own form, which later requests must bring back intact.
    pub fn thinking(self) -> Self {
        Self { thinks: true, ..self }
    }

    /// Bills this much output, or the request's limit if that is lower, as hidden reasoning would.
    /// The visible reply stays whole as long as it fits the limit by itself.
    pub fn output_tokens(self, tokens: u64) -> Self {
        Self { output_tokens: Some(tokens), ..self }
    }

    /// Reports and bills exactly this, whatever the request's size and limit.
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// Bills the call but reports no usage.
    pub fn without_usage(self) -> Self {
        Self { hides_usage: true, ..self }
    }

    /// Drops the connection halfway through the response. The call is still billed.
    pub fn cut_stream(self) -> Self {
        Self { fault: Some(Fault::CutStream), ..self }
    }

    /// Ends the stream halfway with the wire's error event; the call is still billed. A request
    /// that is not streamed gets the HTTP error of an overloaded provider, for free.
    pub fn stream_error(self) -> Self {
        Self { fault: Some(Fault::StreamError), ..self }
    }

    /// Opens the stream, and sends this error body before any content. No output is billed. Only
    /// Messages, which has reported the input by then, bills that.
    pub fn error_before_content(body: Value) -> Self {
        Self { fault: Some(Fault::ErrorBeforeContent), stream_error: Some(body), ..Self::text("-") }
    }

    /// Like [`Reply::stream_error`], with this error body.
    pub fn error_halfway(self, body: Value) -> Self {
        Self { stream_error: Some(body), ..self.stream_error() }
    }

    /// Ends the reply with a reason of the server's own, such as `MALFORMED_FUNCTION_CALL`.
    pub fn stop_reason(self, reason: impl Into<String>) -> Self {
        Self { stop_reason: Some(reason.into()), ..self }
    }

    /// Ends the reply as each wire ends a refusal. Only Messages gives the details.
    pub fn refusing(self, category: &str, explanation: &str) -> Self {
        let details = json!({"type": "refusal", "category": category, "explanation": explanation});
        Self { stop_details: details, ..self }
    }

    /// Reports this `service_tier`, or on Messages this `inference_geo`.
    pub fn tier(self, tier: impl Into<String>) -> Self {
        Self { tier: Some(tier.into()), ..self }
    }

    /// Bills this much reasoning on top of the output limit, as xAI does.
    pub fn unlimited_reasoning(self, tokens: u64) -> Self {
        Self { unlimited_reasoning: tokens, ..self }
    }

    /// Ends the last call's arguments in the middle of a string. The finish reason is the output
    /// limit if `honest_finish_reason` is set, and otherwise a normal stop.
    pub fn cut_call(self, honest_finish_reason: bool) -> Self {
        Self { fault: Some(Fault::CutCall { reports_limit: honest_finish_reason }), ..self }
    }
}
