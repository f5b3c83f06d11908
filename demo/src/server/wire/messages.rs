//! Anthropic's Messages wire.

use serde_json::{Value, json};

use super::{
    ParsedRequest, ProviderError, WireFormat, array, content_text, deltas, merged, named_event,
    string,
};
use crate::server::completion::Completion;
use crate::server::request::{Request, ToolCall, Turn};
use crate::server::signature::{self, REASONING_TEXT};
use crate::server::usage::Usage;

const MAX_CACHE_MARKS: usize = 4;

/// A redacted block has no text, so its signature covers this word.
const REDACTED: &str = "redacted";

pub struct Messages;

impl WireFormat for Messages {
    fn parse(&self, body: &Value, parsed: &mut ParsedRequest) {
        parsed.request.max_output = body["max_tokens"].as_u64();
        parsed.add_tools(&body["tools"]);
        for block in blocks(&body["system"]) {
            check_text(&block, "system", parsed);
            parsed.prompt.push("system", &block);
            parsed.add_system(string(&block["text"]));
        }
        for (index, message) in array(&body["messages"]).iter().enumerate() {
            parse_message(message, &format!("messages.{index}"), parsed);
        }
        if let Some(last) = parsed.prompt.prefixes.last_mut() {
            last.is_marked |= body["cache_control"].is_object();
        }
        let marks = parsed.prompt.prefixes.iter().filter(|prefix| prefix.is_marked).count();
        if marks > MAX_CACHE_MARKS {
            parsed.reject(format!(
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

    fn body(&self, request: &Request, completion: &Completion) -> Value {
        let content: Vec<Value> =
            output_blocks(completion).into_iter().map(|output| output.block).collect();
        let mut message = json!({
            "id": format!("msg_{}", completion.id),
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": content,
            "stop_reason": stop_reason(completion),
            "stop_sequence": null,
            "stop_details": completion.stop_details,
        });
        if let Some(usage) = completion.reported {
            message["usage"] = usage_json(usage, completion);
        }
        message
    }

    fn stream(&self, request: &Request, completion: &Completion) -> Vec<String> {
        let message = self.body(request, completion);
        let mut start =
            merged(&message, json!({"content": [], "stop_reason": null, "stop_details": null}));
        let mut end = json!({
            "type": "message_delta",
            "delta": {
                "stop_reason": message["stop_reason"],
                "stop_sequence": null,
                "stop_details": message["stop_details"],
            },
        });
        if let Some(usage) = completion.reported {
            start["usage"] = usage_json(Usage { output: usage.output.min(1), ..usage }, completion);
            end["usage"] = json!({"output_tokens": usage.output});
        }

        let mut events =
            vec![json!({"type": "message_start", "message": start}), json!({"type": "ping"})];
        for (index, output) in output_blocks(completion).iter().enumerate() {
            let empty = output.without_content();
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": empty}),
            );
            for delta in output.deltas() {
                events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            }
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.extend([end, json!({"type": "message_stop"})]);
        events.iter().map(named_event).collect()
    }

    fn stream_error(
        &self,
        _: &Request,
        _: &Completion,
        body: &Value,
        _events_sent: usize,
    ) -> String {
        named_event(&json!({"type": "error", "error": body["error"]}))
    }

    fn error(&self, error: &ProviderError) -> (u16, Value) {
        let (status, kind, message) = match error {
            ProviderError::Invalid(why) => (400, "invalid_request_error", why.clone()),
            ProviderError::BadKey => (401, "authentication_error", "invalid x-api-key".into()),
            ProviderError::TooLong { tokens, window } => (
                400,
                "invalid_request_error",
                format!("prompt is too long: {tokens} tokens > {window} maximum"),
            ),
            ProviderError::Overloaded => (529, "overloaded_error", "Overloaded".into()),
        };
        let error = json!({"type": kind, "message": message});
        (status, json!({"type": "error", "error": error, "request_id": "req_scripted"}))
    }
}

/// The blocks of some content. A string is short for one text block.
fn blocks(content: &Value) -> Vec<Value> {
    match content.as_str() {
        Some("") => Vec::new(),
        Some(text) => vec![json!({"type": "text", "text": text})],
        None => array(content).to_vec(),
    }
}

fn parse_message(message: &Value, location: &str, parsed: &mut ParsedRequest) {
    let role = string(&message["role"]);
    let blocks = blocks(&message["content"]);
    if blocks.is_empty() {
        parsed.reject(format!("{location}: all messages must have non-empty content"));
    }
    if let Err(why) = check_thinking(&blocks, parsed.prompt.hash()) {
        parsed.reject(format!("{location}: a `thinking` or `redacted_thinking` block {why}"));
    }
    for block in &blocks {
        check_text(block, location, parsed);
        parsed.prompt.push(role, block);
    }

    let is_result = |block: &Value| block["type"] == "tool_result";
    let result_count = blocks.iter().take_while(|block| is_result(block)).count();
    let (results, rest) = blocks.split_at(result_count);
    if rest.iter().any(is_result) {
        parsed.reject(format!("{location}: `tool_result` blocks must come first in their message"));
    }
    for result in results {
        let text = content_text(&result["content"]);
        parsed.add_tool_result(&result["tool_use_id"], text, result["is_error"] == true);
    }
    let text = content_text(&json!(rest));
    match role {
        "user" if rest.is_empty() => {}
        "user" => parsed.add_user(text),
        "assistant" => parsed.add_assistant(&text),
        "system" => parsed.add_system(&text),
        _ => parsed.reject(format!("{location}: unexpected role `{role}`")),
    }
    for call in rest.iter().filter(|block| block["type"] == "tool_use") {
        if !call["input"].is_object() {
            parsed.reject(format!("{location}: tool_use.input: Input should be an object"));
        }
        parsed.add_tool_call(ToolCall {
            id: string(&call["id"]).to_owned(),
            name: string(&call["name"]).to_owned(),
            arguments: call["input"].clone(),
        });
    }
}

fn check_text(block: &Value, location: &str, parsed: &mut ParsedRequest) {
    let is_blank =
        |block: &Value| block["type"] == "text" && string(&block["text"]).trim().is_empty();
    if is_blank(block) || array(&block["content"]).iter().any(is_blank) {
        parsed.reject(format!("{location}: text content blocks must be non-empty"));
    }
}

/// Checks that a message's thinking blocks came back unchanged, in order and first. A message that
/// called no tool may also leave all of them out.
fn check_thinking(blocks: &[Value], prompt_hash: u64) -> Result<(), &'static str> {
    let mut needs_thinking = false;
    for block in blocks {
        match string(&block["type"]) {
            "thinking" => {
                signature::verify(signature_of(block), prompt_hash, string(&block["thinking"]))?;
                needs_thinking = true;
            }
            "redacted_thinking" => {
                signature::verify(signature_of(block), prompt_hash, REDACTED)?;
                needs_thinking = true;
            }
            "tool_use" => needs_thinking |= signature::needs_reasoning(string(&block["id"])),
            _ => {}
        }
    }
    let expected = thinking_blocks(prompt_hash);
    let first_signatures = blocks.iter().take(expected.len()).map(signature_of);
    if needs_thinking && !first_signatures.eq(expected.iter().map(signature_of)) {
        return Err("was dropped or moved");
    }
    Ok(())
}

/// A thinking block's signature, which a redacted block keeps in its `data`.
fn signature_of(block: &Value) -> &str {
    let field = if block["type"] == "redacted_thinking" { "data" } else { "signature" };
    string(&block[field])
}

/// The model's reasoning, as one block of each kind that a client has to keep.
fn thinking_blocks(prompt_hash: u64) -> [Value; 3] {
    let sign = |text| signature::sign(prompt_hash, text);
    [
        json!({"type": "thinking", "thinking": REASONING_TEXT, "signature": sign(REASONING_TEXT)}),
        json!({"type": "redacted_thinking", "data": sign(REDACTED)}),
        json!({"type": "thinking", "thinking": "", "signature": sign("")}),
    ]
}

/// One content block of a response.
struct OutputBlock<'a> {
    block: Value,
    /// For a tool call, its arguments as the model wrote them, which may not be valid JSON.
    raw_arguments: &'a str,
}

fn output_blocks(completion: &Completion) -> Vec<OutputBlock<'_>> {
    let mut output = Vec::new();
    if let Some(prompt_hash) = completion.reasoning_prompt_hash {
        for block in thinking_blocks(prompt_hash) {
            output.push(OutputBlock { block, raw_arguments: "" });
        }
    }
    if !completion.text.is_empty() {
        let block = json!({"type": "text", "text": completion.text});
        output.push(OutputBlock { block, raw_arguments: "" });
    }
    for (id, call) in &completion.calls {
        let input: Value = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({}));
        let id = format!("toolu_{id}");
        let block = json!({"type": "tool_use", "id": id, "name": call.name, "input": input});
        output.push(OutputBlock { block, raw_arguments: &call.arguments });
    }
    output
}

impl OutputBlock<'_> {
    /// The block as it starts in a stream.
    fn without_content(&self) -> Value {
        let empty_fields = match string(&self.block["type"]) {
            "text" => json!({"text": ""}),
            "thinking" => json!({"thinking": "", "signature": ""}),
            "tool_use" => json!({"input": {}}),
            _ => json!({}),
        };
        merged(&self.block, empty_fields)
    }

    /// The deltas that fill the block in a stream.
    fn deltas(&self) -> Vec<Value> {
        let block = &self.block;
        let mut all = Vec::new();
        match string(&block["type"]) {
            "text" => {
                for text in deltas(string(&block["text"])) {
                    all.push(json!({"type": "text_delta", "text": text}));
                }
            }
            "thinking" => {
                for text in deltas(string(&block["thinking"])) {
                    all.push(json!({"type": "thinking_delta", "thinking": text}));
                }
                all.push(json!({"type": "signature_delta", "signature": block["signature"]}));
            }
            "tool_use" => {
                // A client must accept an empty first delta.
                all.push(json!({"type": "input_json_delta", "partial_json": ""}));
                for text in deltas(self.raw_arguments) {
                    all.push(json!({"type": "input_json_delta", "partial_json": text}));
                }
            }
            _ => {}
        }
        all
    }
}

fn stop_reason(completion: &Completion) -> &str {
    if let Some(reason) = &completion.stop_reason {
        reason
    } else if !completion.stop_details.is_null() {
        "refusal"
    } else if completion.hit_limit {
        "max_tokens"
    } else if completion.calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    }
}

fn usage_json(usage: Usage, completion: &Completion) -> Value {
    json!({
        "input_tokens": usage.input,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write,
            "ephemeral_1h_input_tokens": 0,
        },
        "output_tokens": usage.output,
        "inference_geo": completion.tier,
    })
}
