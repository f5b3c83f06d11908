//! The wire format of Anthropic Messages.

use serde_json::{Value, json};

use super::json::{append_fields, list, string};
use super::reply::{arguments_as_object, new_call, received_arguments};
use super::request::RequestTurn;
use super::{ModelRequest, Reply, StopReason, WireFormat};
use crate::protocol::{Image, ToolCall};

#[derive(Default)]
pub struct Messages {
    blocks: Vec<PartialBlock>,
    stop_reason: Option<StopReason>,
}

/// A content block that is still being streamed.
struct PartialBlock {
    index: Value,
    json: Value,
    /// The JSON text of a tool call's arguments, as far as it has arrived.
    streamed_input: String,
}

impl WireFormat for Messages {
    const PATH: &str = "/v1/messages";
    const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];

    fn request_body(request: &ModelRequest) -> Value {
        let tools = request.tools.iter().map(|tool| {
            json!({
                "name": tool.name,
                "description": tool.description,
                "input_schema": tool.parameters,
            })
        });
        let mut system = [text_block(request.system)];
        mark_for_cache(&mut system);
        let mut body = json!({
            "model": request.model.name,
            "max_tokens": request.max_output_tokens(),
            "stream": true,
            "tools": tools.collect::<Value>(),
            "system": system,
            "messages": to_messages(&request.turns),
        });
        if let Some(effort) = &request.model.effort {
            body["output_config"] = json!({"effort": effort});
        }
        body
    }

    fn on_event(&mut self, event: Value) {
        match string(&event["type"]) {
            "content_block_start" => self.start_block(&event["index"], &event["content_block"]),
            "content_block_delta" => self.extend_block(&event["index"], &event["delta"]),
            "message_delta" => {
                if let Some(reason) = event["delta"]["stop_reason"].as_str() {
                    self.stop_reason = Some(parse_stop_reason(reason));
                }
            }
            "message_stop" if self.stop_reason.is_none() => {
                self.stop_reason = Some(StopReason::Complete);
            }
            _ => {}
        }
    }

    fn on_whole_response(&mut self, response: Value) {
        if !response["content"].is_array() {
            return;
        }
        for block in list(&response["content"]) {
            self.start_block(&Value::Null, block);
        }
        self.stop_reason = Some(parse_stop_reason(string(&response["stop_reason"])));
    }

    fn into_reply(self) -> Option<Reply> {
        let stop_reason = self.stop_reason?;
        let mut text = String::new();
        let mut calls = Vec::new();
        let mut blocks = Vec::new();
        for PartialBlock { mut json, streamed_input, .. } in self.blocks {
            match string(&json["type"]) {
                // The provider rejects a blank text block in a request.
                "text" if string(&json["text"]).trim().is_empty() => continue,
                "text" => text += string(&json["text"]),
                "tool_use" => {
                    let arguments = if streamed_input.is_empty() {
                        received_arguments(&json["input"])
                    } else {
                        streamed_input
                    };
                    let call = new_call(&calls, &json["id"], &json["name"], arguments);
                    set_call_fields(&mut json, &call);
                    calls.push(call);
                }
                _ => {}
            }
            blocks.push(json);
        }
        // The provider rejects a message that ends in thinking, as one that was cut off can.
        while blocks.last().is_some_and(|block| string(&block["type"]).ends_with("thinking")) {
            blocks.pop();
        }
        Some(Reply { text, calls, blocks, stop_reason, tokens: None })
    }
}

impl Messages {
    fn start_block(&mut self, index: &Value, block: &Value) {
        if block.is_object() {
            self.blocks.push(PartialBlock {
                index: index.clone(),
                json: block.clone(),
                streamed_input: String::new(),
            });
        }
    }

    fn extend_block(&mut self, index: &Value, delta: &Value) {
        if let Some(block) = self.blocks.iter_mut().rfind(|block| block.index == *index) {
            block.streamed_input += string(&delta["partial_json"]);
            append_fields(&mut block.json, delta, &["text", "thinking", "signature"]);
        }
    }
}

fn parse_stop_reason(reason: &str) -> StopReason {
    match reason {
        "max_tokens" | "model_context_window_exceeded" => StopReason::CutOff,
        "schema_enforcement_failed" => StopReason::SchemaFailed,
        "refusal" => StopReason::Declined,
        "" | "end_turn" | "stop" | "stop_sequence" | "tool_use" => StopReason::Complete,
        _ => StopReason::Unfinished,
    }
}

/// Merges consecutive turns of one role, because all results of a reply must be in one message.
fn to_messages(turns: &[RequestTurn]) -> Value {
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    for (role, blocks) in turns.iter().map(role_and_blocks) {
        match messages.last_mut() {
            Some((last_role, content)) if *last_role == role => content.extend(blocks),
            _ => messages.push((role, blocks)),
        }
    }
    // Mark the last two user messages. The last mark writes the cache. The one before it finds what
    // the previous request cached, however many blocks were added since.
    for (_, content) in messages.iter_mut().rev().filter(|(role, _)| *role == "user").take(2) {
        mark_for_cache(content);
    }
    messages.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

fn role_and_blocks(turn: &RequestTurn) -> (&'static str, Vec<Value>) {
    match turn {
        RequestTurn::User(text) => ("user", vec![text_block(text)]),
        RequestTurn::RawReply(blocks) => ("assistant", blocks.to_vec()),
        RequestTurn::RebuiltReply { text, calls } => {
            let mut blocks = Vec::new();
            if !text.is_empty() {
                blocks.push(text_block(text));
            }
            for call in *calls {
                let mut block = json!({"type": "tool_use"});
                set_call_fields(&mut block, call);
                blocks.push(block);
            }
            ("assistant", blocks)
        }
        RequestTurn::ToolResult { id, text, is_error, images } => {
            let mut content = json!(text);
            if !images.is_empty() {
                content =
                    [text_block(text)].into_iter().chain(images.iter().map(image_block)).collect();
            }
            let result = json!({
                "type": "tool_result",
                "tool_use_id": id,
                "content": content,
                "is_error": is_error,
            });
            ("user", vec![result])
        }
    }
}

fn set_call_fields(block: &mut Value, call: &ToolCall) {
    block["id"] = json!(call.id);
    block["name"] = json!(call.name);
    block["input"] = arguments_as_object(call).into();
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image_block(image: &Image) -> Value {
    let source = json!({"type": "base64", "media_type": image.media_type, "data": image.base64});
    json!({"type": "image", "source": source})
}

fn mark_for_cache(blocks: &mut [Value]) {
    if let Some(last) = blocks.last_mut() {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
}
