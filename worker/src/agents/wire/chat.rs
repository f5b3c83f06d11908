//! The wire format of Chat Completions, with the variations of the many servers that offer it.

use pleach_prompts::agent::ImageNote;
use serde_json::{Value, json};

use super::json::{append_fields, list, string};
use super::reply::{arguments_as_string, new_call, parse_object, received_arguments};
use super::request::{RequestTurn, data_url};
use super::{ModelRequest, Reply, StopReason, WireFormat};
use crate::protocol::ToolCall;

/// The field of a message or a call in which Gemini puts its signatures.
const EXTRA_CONTENT: &str = "extra_content";

/// The prefix of OpenRouter's names for Claude, which caches only what is marked for it.
const OPENROUTER_CLAUDE_PREFIX: &str = "anthropic/";

/// The reasons with which servers end a reply that the model has finished.
const COMPLETE_REASONS: [&str; 10] = [
    "complete",
    "end_turn",
    "eos",
    "eos_token",
    "function_call",
    "stop",
    "stop_sequence",
    "tool_call",
    "tool_calls",
    "tool_use",
];

pub struct Chat {
    text: String,
    /// The message so far, without the parts that the other fields collect.
    message: Value,
    reasoning_details: Vec<Value>,
    calls: Vec<PartialCall>,
    stop_reason: Option<StopReason>,
}

/// A tool call that is still being streamed.
#[derive(Default)]
struct PartialCall {
    index: Value,
    id: Value,
    name: Value,
    arguments: String,
    extra_content: Value,
}

impl Default for Chat {
    fn default() -> Chat {
        Chat {
            text: String::new(),
            message: json!({"role": "assistant"}),
            reasoning_details: Vec::new(),
            calls: Vec::new(),
            stop_reason: None,
        }
    }
}

impl WireFormat for Chat {
    const PATH: &str = "/v1/chat/completions";

    fn request_body(request: &ModelRequest) -> Value {
        let tools = request.tools.iter().map(|tool| json!({"type": "function", "function": tool}));
        let mut messages = vec![json!({"role": "system", "content": request.system})];
        for turns in request.turns.chunk_by(|one, next| is_result(one) && is_result(next)) {
            messages.extend(turns.iter().flat_map(to_messages));
            messages.extend(message_with_images(turns));
        }
        // An alias such as `~anthropic/claude-sonnet-latest` starts with a tilde.
        if request.model.name.trim_start_matches('~').starts_with(OPENROUTER_CLAUDE_PREFIX) {
            mark_for_cache(&mut messages);
        }
        let mut body = json!({
            "model": request.model.name,
            // The meter renames this field for a server that expects another name.
            "max_tokens": request.max_output_tokens(),
            "stream": true,
            "tools": tools.collect::<Value>(),
            "messages": messages,
        });
        if let Some(effort) = &request.model.effort {
            body["reasoning_effort"] = json!(effort);
        }
        body
    }

    fn on_event(&mut self, event: Value) {
        let choice = &event["choices"][0];
        self.add_delta(&choice["delta"]);
        self.set_stop_reason(string(&choice["finish_reason"]));
    }

    fn on_whole_response(&mut self, response: Value) {
        let choice = &response["choices"][0];
        self.add_delta(&choice["message"]);
        self.set_stop_reason(string(&choice["finish_reason"]));
        self.on_done();
    }

    /// Some servers send no finish reason. Their reply is complete if it has any content.
    fn on_done(&mut self) {
        let has_content = !self.text.is_empty() || !self.calls.is_empty();
        if has_content && self.stop_reason.is_none() {
            self.stop_reason = Some(StopReason::Complete);
        }
    }

    fn into_reply(self) -> Option<Reply> {
        let stop_reason = self.stop_reason?;
        let mut calls = Vec::new();
        let mut calls_json = Vec::new();
        for partial in self.calls {
            let call = new_call(&calls, &partial.id, &partial.name, partial.arguments);
            let mut json = call_to_json(&call);
            if !partial.extra_content.is_null() {
                json[EXTRA_CONTENT] = partial.extra_content;
            }
            calls.push(call);
            calls_json.push(json);
        }
        let mut message = self.message;
        if !self.reasoning_details.is_empty() {
            message["reasoning_details"] = self.reasoning_details.into();
        }
        set_content(&mut message, &self.text, calls_json);
        Some(Reply { text: self.text, calls, blocks: vec![message], stop_reason, tokens: None })
    }
}

impl Chat {
    fn add_delta(&mut self, delta: &Value) {
        // The content is either a string or a list of parts.
        self.text += string(&delta["content"]);
        for part in list(&delta["content"]) {
            self.text += string(&part["text"]);
        }
        append_fields(&mut self.message, delta, &["reasoning_content", "reasoning"]);
        if !delta[EXTRA_CONTENT].is_null() {
            self.message[EXTRA_CONTENT] = delta[EXTRA_CONTENT].clone();
        }
        for detail in list(&delta["reasoning_details"]) {
            self.add_reasoning_delta(detail);
        }
        for call in list(&delta["tool_calls"]) {
            self.add_call_delta(call);
        }
    }

    fn set_stop_reason(&mut self, finish_reason: &str) {
        self.stop_reason = match finish_reason.to_lowercase().as_str() {
            "" => self.stop_reason,
            "length" | "model_length" | "max_tokens" => Some(StopReason::CutOff),
            "content_filter" => Some(StopReason::Declined),
            reason if COMPLETE_REASONS.contains(&reason) => {
                self.stop_reason.or(Some(StopReason::Complete))
            }
            _ => Some(StopReason::Unfinished),
        };
    }

    /// OpenRouter streams a reasoning detail in pieces, but expects it back as one object.
    fn add_reasoning_delta(&mut self, delta: &Value) {
        match self.reasoning_details.last_mut() {
            Some(last) if continues_reasoning(last, delta) => {
                append_fields(last, delta, &["text", "summary", "signature"]);
            }
            _ => self.reasoning_details.push(delta.clone()),
        }
    }

    fn add_call_delta(&mut self, delta: &Value) {
        let index = &delta["index"];
        let id = &delta["id"];
        let name = &delta["function"]["name"];
        let latest = self.calls.iter_mut().rfind(|call| index.is_null() || call.index == *index);
        let call = match latest {
            Some(call) if !call.is_other_call(id, name) => call,
            _ => self.calls.push_mut(PartialCall { index: index.clone(), ..Default::default() }),
        };
        if string(&call.id).is_empty() {
            call.id = id.clone();
        }
        if string(&call.name).is_empty() {
            call.name = name.clone();
        }
        call.arguments += &received_arguments(&delta["function"]["arguments"]);
        if !delta[EXTRA_CONTENT].is_null() {
            call.extra_content = delta[EXTRA_CONTENT].clone();
        }
    }
}

impl PartialCall {
    /// Whether a delta with this id and name begins a new call instead of continuing this one.
    ///
    /// The index does not tell: some servers give every call the same index, or none.
    fn is_other_call(&self, id: &Value, name: &Value) -> bool {
        if string(name).is_empty() || string(&self.name).is_empty() {
            return false;
        }
        match string(id) {
            // Without an id, a delta begins a new call if this call's arguments are complete.
            "" => parse_object(&self.arguments).is_some(),
            id => self.id != id,
        }
    }
}

/// Whether `delta` is the next piece of `detail`. A signature is always a detail's last piece.
fn continues_reasoning(detail: &Value, delta: &Value) -> bool {
    matches!(string(&delta["type"]), "reasoning.text" | "reasoning.summary")
        && detail["type"] == delta["type"]
        && detail["index"] == delta["index"]
        && string(&detail["signature"]).is_empty()
}

fn to_messages(turn: &RequestTurn) -> Vec<Value> {
    match turn {
        RequestTurn::User(text) => vec![json!({"role": "user", "content": text})],
        RequestTurn::RawReply(messages) => messages.to_vec(),
        RequestTurn::RebuiltReply { text, calls } => {
            let mut message = json!({"role": "assistant"});
            set_content(&mut message, text, calls.iter().map(call_to_json).collect());
            vec![message]
        }
        RequestTurn::ToolResult { id, text, .. } => {
            vec![json!({"role": "tool", "tool_call_id": id, "content": text})]
        }
    }
}

fn is_result(turn: &RequestTurn) -> bool {
    matches!(turn, RequestTurn::ToolResult { .. })
}

/// A tool's message can hold only text, so the images of a reply's results follow in one of the user's.
fn message_with_images(turns: &[RequestTurn]) -> Option<Value> {
    let mut parts = Vec::new();
    for turn in turns {
        let RequestTurn::ToolResult { images, .. } = turn else { continue };
        for image in *images {
            parts.push(json!({"type": "image_url", "image_url": {"url": data_url(image)}}));
        }
    }
    if parts.is_empty() {
        return None;
    }
    parts.push(json!({"type": "text", "text": ImageNote::FromTools.to_string()}));
    Some(json!({"role": "user", "content": parts}))
}

/// Marks the system prompt, the end of the previous request and the end of this one for caching.
fn mark_for_cache(messages: &mut [Value]) {
    let is_reply = |message: &Value| message["role"] == "assistant";
    let last_reply = messages.iter().rposition(is_reply).unwrap_or(0);
    let marked = [0, last_reply.saturating_sub(1), messages.len().saturating_sub(1)];
    for (index, message) in messages.iter_mut().enumerate() {
        if is_reply(message) {
            continue;
        }
        // Only a content part can have a mark. Unmarked messages become parts too, so that a message
        // keeps its form, and stays cached, when the mark moves on.
        if message["content"].is_string() {
            message["content"] = json!([{"type": "text", "text": message["content"]}]);
        }
        if marked.contains(&index)
            && let Some(last) = message["content"].as_array_mut().and_then(|parts| parts.last_mut())
        {
            last["cache_control"] = json!({"type": "ephemeral"});
        }
    }
}

fn set_content(message: &mut Value, text: &str, calls: Vec<Value>) {
    message["content"] = if text.is_empty() { Value::Null } else { text.into() };
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
}

fn call_to_json(call: &ToolCall) -> Value {
    let function = json!({"name": call.name, "arguments": arguments_as_string(call)});
    json!({"id": call.id, "type": "function", "function": function})
}
