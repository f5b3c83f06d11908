//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Failure, Format, Reading, deltas, event, list, string, text_of, with};
use crate::server::answer::Answer;
use crate::server::request::{Request, ToolCall, Turn};
use crate::server::seal::{self, THOUGHT};
use crate::server::usage::Usage;

const MAX_CACHE_MARKS: usize = 4;

/// What the data of a redacted block signs, since it has no text.
const REDACTED: &str = "redacted";

pub struct Messages;

impl Format for Messages {
    fn read(&self, body: &Value, reading: &mut Reading) {
        reading.request.max_output = body["max_tokens"].as_u64();
        reading.add_tools(&body["tools"]);
        for block in blocks(&body["system"]) {
            check_text(&block, "system", reading);
            reading.prompt.push("system", &block);
            reading.add_system(string(&block["text"]));
        }
        for (index, message) in list(&body["messages"]).iter().enumerate() {
            read_message(message, &format!("messages.{index}"), reading);
        }
        if let Some(last) = reading.prompt.prefixes.last_mut() {
            last.marked |= body["cache_control"].is_object();
        }
        let marks = reading.prompt.prefixes.iter().filter(|prefix| prefix.marked).count();
        if marks > MAX_CACHE_MARKS {
            reading.object(format!(
                "A maximum of {MAX_CACHE_MARKS} blocks with cache_control may be provided. Found {marks}."
            ));
        }
    }

    fn check(&self, request: &Request) -> Result<(), &'static str> {
        let body = &request.body;
        if request.header("anthropic-version").is_none() {
            Err("anthropic-version: header is required")
        } else if request.header("x-api-key").and(request.header("authorization")).is_some() {
            Err("Send either x-api-key or Authorization, not both")
        } else if request.max_output.is_none() {
            Err("max_tokens: Field required")
        } else if ["temperature", "top_p", "top_k"].iter().any(|name| !body[name].is_null()) {
            Err("temperature, top_p and top_k are not supported by this model")
        } else if body["thinking"]["budget_tokens"].as_u64() >= request.max_output {
            Err("`max_tokens` must be greater than `thinking.budget_tokens`")
        } else if matches!(request.turns.last(), Some(Turn::Assistant { .. })) {
            Err(
                "This model does not support prefill: the conversation must end with a user message",
            )
        } else {
            Ok(())
        }
    }

    fn whole(&self, request: &Request, answer: &Answer) -> Value {
        let stop_reason = match (answer.hit_limit, answer.calls.is_empty()) {
            (true, _) => "max_tokens",
            (false, false) => "tool_use",
            (false, true) => "end_turn",
        };
        let message = json!({
            "id": format!("msg_{}", answer.id),
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": content(answer).into_iter().map(|(block, _)| block).collect::<Vec<_>>(),
            "stop_reason": stop_reason,
            "stop_sequence": null,
        });
        with(&message, json!(answer.reported.map(|usage| json!({"usage": usage_json(usage)}))))
    }

    fn stream(&self, request: &Request, answer: &Answer) -> Vec<String> {
        let message = self.whole(request, answer);
        let mut start = with(&message, json!({"content": [], "stop_reason": null}));
        let mut end = json!({
            "type": "message_delta",
            "delta": {"stop_reason": message["stop_reason"], "stop_sequence": null},
        });
        if let Some(usage) = answer.reported {
            start["usage"] = usage_json(Usage { output: usage.output.min(1), ..usage });
            end["usage"] = json!({"output_tokens": usage.output});
        }

        let mut events =
            vec![json!({"type": "message_start", "message": start}), json!({"type": "ping"})];
        for (index, (block, arguments)) in content(answer).into_iter().enumerate() {
            let (empty, deltas) = block_deltas(&block, arguments);
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": empty}),
            );
            for delta in deltas {
                events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            }
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.extend([end, json!({"type": "message_stop"})]);
        events.iter().map(event).collect()
    }

    fn stream_error(&self, _sent: usize) -> String {
        event(&self.error(&Failure::Overloaded).1)
    }

    fn error(&self, failure: &Failure) -> (u16, Value) {
        let (status, kind, message) = match failure {
            Failure::Invalid(why) => (400, "invalid_request_error", why.clone()),
            Failure::BadKey => (401, "authentication_error", "invalid x-api-key".into()),
            Failure::TooLong { tokens, window } => (
                400,
                "invalid_request_error",
                format!("prompt is too long: {tokens} tokens > {window} maximum"),
            ),
            Failure::Overloaded => (529, "overloaded_error", "Overloaded".into()),
        };
        let error = json!({"type": kind, "message": message});
        (status, json!({"type": "error", "error": error, "request_id": "req_scripted"}))
    }
}

/// A string is short for one text block.
fn blocks(content: &Value) -> Vec<Value> {
    match content.as_str() {
        Some("") => Vec::new(),
        Some(text) => vec![json!({"type": "text", "text": text})],
        None => list(content).to_vec(),
    }
}

fn read_message(message: &Value, at: &str, reading: &mut Reading) {
    let role = string(&message["role"]);
    let blocks = blocks(&message["content"]);
    if blocks.is_empty() {
        reading.object(format!("{at}: all messages must have non-empty content"));
    }
    if let Err(fault) = check_thinking(&blocks, reading.prompt.hash()) {
        reading.object(format!("{at}: a `thinking` or `redacted_thinking` block {fault}"));
    }
    for block in &blocks {
        check_text(block, at, reading);
        reading.prompt.push(role, block);
    }

    let is_result = |block: &Value| block["type"] == "tool_result";
    let (results, rest) = blocks.split_at(blocks.iter().take_while(|b| is_result(b)).count());
    if rest.iter().any(is_result) {
        reading.object(format!("{at}: `tool_result` blocks must come first in their message"));
    }
    for result in results {
        let text = text_of(&result["content"]);
        reading.add_result(&result["tool_use_id"], text, result["is_error"] == true);
    }
    let text = text_of(&json!(rest));
    match role {
        "user" if rest.is_empty() => {}
        "user" => reading.add_user(text),
        "assistant" => reading.add_assistant(&text, None),
        "system" => reading.add_system(&text),
        _ => reading.object(format!("{at}: unexpected role `{role}`")),
    }
    for call in rest.iter().filter(|block| block["type"] == "tool_use") {
        if !call["input"].is_object() {
            reading.object(format!("{at}: tool_use.input: Input should be an object"));
        }
        let (id, name) = (string(&call["id"]).into(), string(&call["name"]).into());
        reading.add_assistant("", Some(ToolCall { id, name, arguments: call["input"].clone() }));
    }
}

fn check_text(block: &Value, at: &str, reading: &mut Reading) {
    let is_blank =
        |block: &Value| block["type"] == "text" && string(&block["text"]).trim().is_empty();
    if is_blank(block) || list(&block["content"]).iter().any(is_blank) {
        reading.object(format!("{at}: text content blocks must be non-empty"));
    }
}

/// Thinking comes back whole, in order and first, or not at all from a turn that called no tool.
fn check_thinking(blocks: &[Value], prompt: u64) -> Result<(), &'static str> {
    let mut required = false;
    for block in blocks {
        match string(&block["type"]) {
            "thinking" => {
                seal::verify(string(&block["signature"]), prompt, string(&block["thinking"]))?;
            }
            "redacted_thinking" => seal::verify(string(&block["data"]), prompt, REDACTED)?,
            "tool_use" if seal::needs_reasoning(string(&block["id"])) => {}
            _ => continue,
        }
        required = true;
    }
    let signatures = |blocks: &[Value]| -> Vec<String> {
        let signature = |block: &Value| [&block["signature"], &block["data"]].map(string).concat();
        blocks.iter().map(signature).collect()
    };
    if required && !signatures(blocks).starts_with(&signatures(&thinking(prompt))) {
        return Err("was dropped or moved");
    }
    Ok(())
}

/// One block of each kind that a client has to keep.
fn thinking(prompt: u64) -> [Value; 3] {
    let signed =
        |text| json!({"type": "thinking", "thinking": text, "signature": seal::sign(prompt, text)});
    let redacted = json!({"type": "redacted_thinking", "data": seal::sign(prompt, REDACTED)});
    [signed(THOUGHT), redacted, signed("")]
}

/// The answer's blocks, each tool call with its arguments as the model wrote them.
fn content(answer: &Answer) -> Vec<(Value, &str)> {
    let thinking = answer.thinks_after.into_iter().flat_map(thinking);
    let said = thinking.chain(blocks(&json!(answer.text))).map(|block| (block, ""));
    let calls = answer.calls.iter().map(|(id, call)| {
        let input: Value = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}));
        let id = format!("toolu_{id}");
        let block = json!({"type": "tool_use", "id": id, "name": call.name, "input": input});
        (block, call.arguments.as_str())
    });
    said.chain(calls).collect()
}

/// A block as it starts in a stream, and the deltas that fill it.
fn block_deltas(block: &Value, arguments: &str) -> (Value, Vec<Value>) {
    let (emptied, deltas) = match string(&block["type"]) {
        "text" => {
            let text = deltas(string(&block["text"]));
            (json!({"text": ""}), text.map(|d| json!({"type": "text_delta", "text": d})).collect())
        }
        "thinking" => {
            let text = deltas(string(&block["thinking"]));
            let text = text.map(|d| json!({"type": "thinking_delta", "thinking": d}));
            let signature = json!({"type": "signature_delta", "signature": block["signature"]});
            (json!({"thinking": "", "signature": ""}), text.chain([signature]).collect())
        }
        "tool_use" => {
            let json = [""].into_iter().chain(deltas(arguments));
            let json = json.map(|d| json!({"type": "input_json_delta", "partial_json": d}));
            (json!({"input": {}}), json.collect())
        }
        _ => (json!({}), Vec::new()),
    };
    (with(block, emptied), deltas)
}

fn usage_json(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write,
            "ephemeral_1h_input_tokens": 0,
        },
        "output_tokens": usage.output,
    })
}
