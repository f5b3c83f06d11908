//! The wire format of OpenAI Responses, used so that the provider stores nothing.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::json::{list, string};
use super::reply::{arguments_as_string, new_call, received_arguments};
use super::request::{RequestTurn, data_url};
use super::{ModelRequest, Reply, StopReason, WireFormat};
use crate::protocol::ToolCall;

#[derive(Default)]
pub struct Responses {
    items: Vec<Value>,
    stop_reason: Option<StopReason>,
}

impl WireFormat for Responses {
    const PATH: &str = "/v1/responses";

    fn request_body(request: &ModelRequest) -> Value {
        // Turn off strict schemas, the default of this API: they would make every optional argument required.
        let tools = request.tools.iter().map(|tool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": false,
            })
        });
        let mut body = json!({
            "model": request.model.name,
            "max_output_tokens": request.max_output_tokens(),
            "stream": true,
            "store": false,
            // Azure leaves this out unless it is asked, and then rejects the next call.
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": cache_key(request),
            "tools": tools.collect::<Value>(),
            "instructions": request.system,
            "input": request.turns.iter().flat_map(to_items).collect::<Value>(),
        });
        if let Some(effort) = &request.model.effort {
            body["reasoning"] = json!({"effort": effort});
        }
        body
    }

    fn on_event(&mut self, event: Value) {
        match string(&event["type"]) {
            "response.output_item.done" => self.items.push(event["item"].clone()),
            "response.completed" => self.on_end(&event["response"], StopReason::Complete),
            "response.incomplete" => self.on_end(&event["response"], StopReason::CutOff),
            _ => {}
        }
    }

    fn on_whole_response(&mut self, response: Value) {
        if response["output"].is_array() {
            self.on_end(&response, StopReason::Complete);
        }
    }

    fn into_reply(self) -> Option<Reply> {
        let mut stop_reason = self.stop_reason?;
        let mut text = String::new();
        let mut calls = Vec::new();
        let mut blocks = self.items;
        blocks.retain(Value::is_object);
        for item in &mut blocks {
            if item["type"] == "message" {
                for part in list(&item["content"]) {
                    text += string(&part["text"]);
                    if part["type"] == "refusal" {
                        stop_reason = StopReason::Declined;
                    }
                }
            } else if item["type"] == "function_call" {
                let arguments = received_arguments(&item["arguments"]);
                let call = new_call(&calls, &item["call_id"], &item["name"], arguments);
                set_call_fields(item, &call);
                calls.push(call);
            }
        }
        // The provider rejects a reasoning item that is not followed by the item that it led to.
        while blocks.last().is_some_and(|item| item["type"] == "reasoning") {
            blocks.pop();
        }
        Some(Reply { text, calls, blocks, stop_reason, tokens: None })
    }
}

impl Responses {
    /// Handles the final response. `default_reason` applies unless the response shows another.
    fn on_end(&mut self, response: &Value, default_reason: StopReason) {
        // Some servers list items here that they never streamed, and some list none.
        let output = list(&response["output"]);
        if output.len() > self.items.len() {
            self.items = output.to_vec();
        }
        // Azure may give a reasoning item its encrypted content only here.
        for item in self.items.iter_mut().filter(|item| item["type"] == "reasoning") {
            let listed = output.iter().find(|listed| listed["id"] == item["id"]);
            if item["encrypted_content"].is_null()
                && let Some(listed) = listed
            {
                *item = listed.clone();
            }
        }
        let is_incomplete = |json: &Value| json["status"] == "incomplete";
        let reason = if response["incomplete_details"]["reason"] == "content_filter" {
            StopReason::Declined
        } else if is_incomplete(response) || self.items.last().is_some_and(is_incomplete) {
            StopReason::CutOff
        } else {
            default_reason
        };
        self.stop_reason = Some(reason);
    }
}

/// A key that stays the same for a whole conversation, even if the worker is restarted.
fn cache_key(request: &ModelRequest) -> String {
    let mut hasher = DefaultHasher::new();
    request.system.hash(&mut hasher);
    if let Some(RequestTurn::User(task)) = request.turns.first() {
        task.hash(&mut hasher);
    }
    format!("pleach-{:016x}", hasher.finish())
}

fn to_items(turn: &RequestTurn) -> Vec<Value> {
    match turn {
        RequestTurn::User(text) => {
            vec![json!({"type": "message", "role": "user", "content": text})]
        }
        RequestTurn::RawReply(items) => items.to_vec(),
        RequestTurn::RebuiltReply { text, calls } => {
            let mut items = Vec::new();
            if !text.is_empty() {
                let content = [json!({"type": "output_text", "text": text})];
                items.push(json!({"type": "message", "role": "assistant", "content": content}));
            }
            for call in *calls {
                let mut item = json!({"type": "function_call"});
                set_call_fields(&mut item, call);
                items.push(item);
            }
            items
        }
        RequestTurn::ToolResult { id, text, images, .. } => {
            let mut output = json!(text);
            if !images.is_empty() {
                let mut parts = vec![json!({"type": "input_text", "text": text})];
                for image in *images {
                    parts.push(json!({"type": "input_image", "image_url": data_url(image)}));
                }
                output = parts.into();
            }
            vec![json!({"type": "function_call_output", "call_id": id, "output": output})]
        }
    }
}

fn set_call_fields(item: &mut Value, call: &ToolCall) {
    item["call_id"] = json!(call.id);
    item["name"] = json!(call.name);
    item["arguments"] = arguments_as_string(call).into();
}
