//! OpenAI Responses, with nothing stored at the provider.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::reply::{add_call, arguments_json, arguments_text};
use super::request::Turn;
use super::{Format, Reply, Request, Stop, list, string};
use crate::protocol::ToolCall;

#[derive(Default)]
pub struct Responses {
    items: Vec<Value>,
    stop: Option<Stop>,
}

impl Format for Responses {
    const PATH: &str = "/v1/responses";

    fn body(request: &Request) -> Value {
        // Strict schemas, the default here, would make every optional argument required.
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
            "max_output_tokens": request.max_output(),
            "stream": true,
            "store": false,
            "prompt_cache_key": cache_key(request),
            "tools": tools.collect::<Value>(),
            "instructions": request.system,
            "input": request.turns.iter().flat_map(items).collect::<Value>(),
        });
        if let Some(effort) = &request.model.effort {
            body["reasoning"] = json!({"effort": effort});
        }
        body
    }

    fn event(&mut self, event: Value) {
        match string(&event["type"]) {
            "response.output_item.done" => self.items.push(event["item"].clone()),
            "response.completed" => self.end(&event["response"], Stop::Complete),
            "response.incomplete" => self.end(&event["response"], Stop::CutOff),
            _ => {}
        }
    }

    fn whole(&mut self, answer: Value) {
        if answer["output"].is_array() {
            self.end(&answer, Stop::Complete);
        }
    }

    fn finish(self) -> Option<Reply> {
        let (mut text, mut calls, mut blocks) = (String::new(), Vec::new(), self.items);
        let mut stop = self.stop?;
        blocks.retain(Value::is_object);
        for item in &mut blocks {
            if item["type"] == "message" {
                text.extend(list(&item["content"]).iter().map(|part| string(&part["text"])));
                if list(&item["content"]).iter().any(|part| part["type"] == "refusal") {
                    stop = Stop::Declined;
                }
            } else if item["type"] == "function_call" {
                let arguments = arguments_text(&item["arguments"]);
                spell_call(add_call(&mut calls, &item["call_id"], &item["name"], arguments), item);
            }
        }
        // Reasoning is taken back only with the item that it led to.
        while blocks.pop_if(|item| item["type"] == "reasoning").is_some() {}
        Some(Reply { text, calls, blocks, stop, tokens: None })
    }
}

impl Responses {
    fn end(&mut self, response: &Value, announced: Stop) {
        // Some servers list items here that they never streamed, and some list none.
        let output = list(&response["output"]);
        if output.len() > self.items.len() {
            self.items = output.to_vec();
        }
        let is_incomplete = |json: &Value| json["status"] == "incomplete";
        self.stop = Some(if response["incomplete_details"]["reason"] == "content_filter" {
            Stop::Declined
        } else if is_incomplete(response) || self.items.last().is_some_and(is_incomplete) {
            Stop::CutOff
        } else {
            announced
        });
    }
}

/// The same for the whole of a conversation, also after a restart of the worker.
fn cache_key(request: &Request) -> String {
    let mut hasher = DefaultHasher::new();
    request.system.hash(&mut hasher);
    if let Some(Turn::User(task)) = request.turns.first() {
        task.hash(&mut hasher);
    }
    format!("pleach-{:016x}", hasher.finish())
}

fn items(turn: &Turn) -> Vec<Value> {
    match turn {
        Turn::User(text) => vec![json!({"type": "message", "role": "user", "content": text})],
        Turn::Replayed(items) => items.to_vec(),
        Turn::Retold { text, calls } => {
            let content = [json!({"type": "output_text", "text": text})];
            let message = json!({"type": "message", "role": "assistant", "content": content});
            let mut items = Vec::from_iter((!text.is_empty()).then_some(message));
            for call in *calls {
                spell_call(call, items.push_mut(json!({"type": "function_call"})));
            }
            items
        }
        Turn::Result { id, text, .. } => {
            vec![json!({"type": "function_call_output", "call_id": id, "output": text})]
        }
    }
}

fn spell_call(call: &ToolCall, item: &mut Value) {
    item["call_id"] = json!(call.id);
    item["name"] = json!(call.name);
    item["arguments"] = arguments_json(call).into();
}
