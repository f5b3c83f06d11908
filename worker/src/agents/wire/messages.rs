//! Anthropic Messages.

use serde_json::{Value, json};

use super::reply::{add_call, arguments_object, arguments_text};
use super::request::Turn;
use super::{Format, Reply, Request, Stop, append, list, string};
use crate::protocol::ToolCall;

#[derive(Default)]
pub struct Messages {
    blocks: Vec<Block>,
    stop: Option<Stop>,
}

struct Block {
    index: Value,
    json: Value,
    partial_input: String,
}

impl Format for Messages {
    const PATH: &str = "/v1/messages";
    const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];

    fn body(request: &Request) -> Value {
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
            "max_tokens": request.max_output(),
            "stream": true,
            "tools": tools.collect::<Value>(),
            "system": system,
            "messages": messages(&request.turns),
        });
        if let Some(effort) = &request.model.effort {
            body["output_config"] = json!({"effort": effort});
        }
        body
    }

    fn event(&mut self, event: Value) {
        match string(&event["type"]) {
            "content_block_start" => self.start(&event["index"], &event["content_block"]),
            "content_block_delta" => {
                let block = self.blocks.iter_mut().rfind(|block| block.index == event["index"]);
                block.into_iter().for_each(|block| block.grow(&event["delta"]));
            }
            "message_delta" => {
                self.stop = event["delta"]["stop_reason"].as_str().map(stop).or(self.stop)
            }
            "message_stop" => self.stop = self.stop.or(Some(Stop::Complete)),
            _ => {}
        }
    }

    fn whole(&mut self, answer: Value) {
        list(&answer["content"]).iter().for_each(|block| self.start(&Value::Null, block));
        self.stop = answer["content"].is_array().then(|| stop(string(&answer["stop_reason"])));
    }

    fn finish(self) -> Option<Reply> {
        let (mut text, mut calls, mut blocks) = (String::new(), Vec::new(), Vec::new());
        for Block { mut json, partial_input, .. } in self.blocks {
            match string(&json["type"]) {
                "text" if string(&json["text"]).trim().is_empty() => continue,
                "text" => text += string(&json["text"]),
                "tool_use" => {
                    let input = Some(partial_input).filter(|input| !input.is_empty());
                    let input = input.unwrap_or_else(|| arguments_text(&json["input"]));
                    spell_call(add_call(&mut calls, &json["id"], &json["name"], input), &mut json);
                }
                _ => {}
            }
            blocks.push(json);
        }
        // A message may not end in thinking, as one that was cut off can.
        while blocks.pop_if(|block| string(&block["type"]).ends_with("thinking")).is_some() {}
        Some(Reply { text, calls, blocks, stop: self.stop?, tokens: None })
    }
}

impl Messages {
    fn start(&mut self, index: &Value, block: &Value) {
        if block.is_object() {
            let (index, json) = (index.clone(), block.clone());
            self.blocks.push(Block { index, json, partial_input: String::new() });
        }
    }
}

impl Block {
    fn grow(&mut self, delta: &Value) {
        self.partial_input += string(&delta["partial_json"]);
        for field in ["text", "thinking", "signature"] {
            if let Some(piece) = delta[field].as_str() {
                append(&mut self.json, field, piece);
            }
        }
    }
}

fn stop(reason: &str) -> Stop {
    match reason {
        "max_tokens" | "model_context_window_exceeded" => Stop::CutOff,
        "schema_enforcement_failed" => Stop::SchemaFailed,
        "refusal" => Stop::Declined,
        _ => Stop::Complete,
    }
}

/// Turns of one role in a row make one message, so that all results follow their calls together.
fn messages(turns: &[Turn]) -> Value {
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    for (role, blocks) in turns.iter().map(role_and_blocks) {
        match messages.last_mut() {
            Some((last_role, content)) if *last_role == role => content.extend(blocks),
            _ => messages.push((role, blocks)),
        }
    }
    // The last mark writes the cache. The one before reads it, however many blocks lie between.
    for (_, content) in messages.iter_mut().rev().filter(|(role, _)| *role == "user").take(2) {
        mark_for_cache(content);
    }
    messages.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

fn role_and_blocks(turn: &Turn) -> (&'static str, Vec<Value>) {
    match turn {
        Turn::User(text) => ("user", vec![text_block(text)]),
        Turn::Replayed(blocks) => ("assistant", blocks.to_vec()),
        Turn::Retold { text, calls } => {
            let mut blocks = Vec::from_iter((!text.is_empty()).then(|| text_block(text)));
            for call in *calls {
                spell_call(call, blocks.push_mut(json!({"type": "tool_use"})));
            }
            ("assistant", blocks)
        }
        Turn::Result { id, text, is_error } => {
            let result = json!({
                "type": "tool_result",
                "tool_use_id": id,
                "content": text,
                "is_error": is_error,
            });
            ("user", vec![result])
        }
    }
}

fn spell_call(call: &ToolCall, block: &mut Value) {
    block["id"] = json!(call.id);
    block["name"] = json!(call.name);
    block["input"] = arguments_object(call).into();
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn mark_for_cache(blocks: &mut [Value]) {
    if let Some(last) = blocks.last_mut() {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
}
