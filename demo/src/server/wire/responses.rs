//! OpenAI's Responses wire, without storage: every request brings its whole history.

use serde_json::{Value, json};

use super::{
    ParsedRequest, ProviderError, WireFormat, array, content_text, deltas, merged, named_event,
    openai, string,
};
use crate::server::completion::Completion;
use crate::server::request::Request;
use crate::server::signature::{self, REASONING_TEXT};

pub struct Responses;

impl WireFormat for Responses {
    fn parse(&self, body: &Value, parsed: &mut ParsedRequest) {
        parsed.request.max_output = body["max_output_tokens"].as_u64();
        parsed.add_tools(&body["tools"]);
        if let Some(instructions) = body["instructions"].as_str() {
            parsed.prompt.push("system", &body["instructions"]);
            parsed.add_system(instructions);
        }
        let items = match &body["input"] {
            // A string is short for one user message.
            Value::String(text) => &[json!({"role": "user", "content": text})],
            input => array(input),
        };
        let mut has_reasoning = false;
        for (index, item) in items.iter().enumerate() {
            if let Err(why) = parse_item(item, &mut has_reasoning, parsed) {
                parsed.reject(format!("input[{index}]: {why}"));
            }
            parsed.prompt.push("item", item);
        }
    }

    fn body(&self, request: &Request, completion: &Completion) -> Value {
        let incomplete_details = if !completion.stop_details.is_null() {
            json!({"reason": "content_filter"})
        } else if completion.hit_limit {
            json!({"reason": "max_output_tokens"})
        } else {
            Value::Null
        };
        let mut output = output_items(completion);
        let include = array(&request.body["include"]);
        if completion.has_late_reasoning && !include.contains(&json!("reasoning.encrypted_content"))
        {
            output = output.iter().map(without_encrypted_content).collect();
        }
        json!({
            "id": format!("resp_{}", completion.id),
            "object": "response",
            "created_at": openai::CREATED,
            "model": request.model,
            "service_tier": completion.tier,
            "status": status(!incomplete_details.is_null()),
            "error": null,
            "incomplete_details": incomplete_details,
            "max_output_tokens": request.max_output,
            "output": output,
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": [],
            "usage": openai::usage(completion, "input", "output"),
        })
    }

    fn stream(&self, request: &Request, completion: &Completion) -> Vec<String> {
        let response = self.body(request, completion);
        let in_progress = merged(
            &response,
            json!({"status": "in_progress", "incomplete_details": null, "output": [], "usage": null}),
        );
        let mut stream = EventStream::default();
        stream.push("created", json!({"response": in_progress}));
        stream.push("in_progress", json!({"response": in_progress}));
        stream.events.push(openai::KEEP_ALIVE.to_owned());
        for (index, item) in array(&response["output"]).iter().enumerate() {
            if completion.has_late_reasoning {
                stream.push_item(index, &without_encrypted_content(item));
            } else {
                stream.push_item(index, item);
            }
        }
        stream.push(string(&response["status"]), json!({"response": response}));
        stream.events
    }

    fn stream_error(
        &self,
        request: &Request,
        completion: &Completion,
        body: &Value,
        events_sent: usize,
    ) -> String {
        let failure =
            json!({"status": "failed", "error": body["error"], "output": [], "usage": null});
        let response = merged(&self.body(request, completion), failure);
        named_event(
            &json!({"type": "response.failed", "sequence_number": events_sent, "response": response}),
        )
    }

    fn error(&self, error: &ProviderError) -> (u16, Value) {
        openai::error(error)
    }
}

/// Adds one input item. `has_reasoning` tracks whether the model's current turn has a reasoning item.
fn parse_item(
    item: &Value,
    has_reasoning: &mut bool,
    parsed: &mut ParsedRequest,
) -> Result<(), String> {
    match item["type"].as_str().unwrap_or("message") {
        "message" => {
            let text = content_text(&item["content"]);
            match string(&item["role"]) {
                "system" | "developer" => parsed.add_system(&text),
                "assistant" => parsed.add_assistant(&text),
                "user" => {
                    *has_reasoning = false;
                    parsed.add_user(text);
                }
                role => return Err(format!("unexpected role `{role}`")),
            }
        }
        "reasoning" => {
            *has_reasoning = true;
            parsed.add_assistant("");
            signature::verify(
                string(&item["encrypted_content"]),
                parsed.prompt.hash(),
                REASONING_TEXT,
            )
            .map_err(|why| format!("the encrypted content of a reasoning item {why}"))?;
        }
        "function_call" | "custom_tool_call" => {
            let arguments = item.get("arguments").unwrap_or(&item["input"]);
            let call = openai::tool_call(&item["call_id"], &item["name"], arguments);
            let lacks_reasoning = signature::needs_reasoning(&call.id) && !*has_reasoning;
            parsed.add_tool_call(call);
            if lacks_reasoning {
                return Err("a call was provided without its required 'reasoning' item".into());
            }
        }
        "function_call_output" | "custom_tool_call_output" => {
            *has_reasoning = false;
            parsed.add_tool_result(&item["call_id"], content_text(&item["output"]), false);
        }
        // Codex offers its tools in an item.
        _ => parsed.add_tool_names(&item["tools"]),
    }
    Ok(())
}

fn without_encrypted_content(item: &Value) -> Value {
    if item["type"] != "reasoning" {
        return item.clone();
    }
    merged(item, json!({"encrypted_content": null}))
}

fn status(is_incomplete: bool) -> &'static str {
    if is_incomplete { "incomplete" } else { "completed" }
}

fn output_items(completion: &Completion) -> Vec<Value> {
    let mut items = Vec::new();
    if let Some(prompt_hash) = completion.reasoning_prompt_hash {
        items.push(json!({
            "id": format!("rs_{}", completion.id),
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": REASONING_TEXT}],
            "encrypted_content": signature::sign(prompt_hash, REASONING_TEXT),
        }));
    }
    if !completion.text.is_empty() {
        items.push(json!({
            "id": format!("msg_{}", completion.id),
            "type": "message",
            "status": "completed",
            "role": "assistant",
            "phase": if completion.calls.is_empty() { "final_answer" } else { "commentary" },
            "content": [{"type": "output_text", "text": completion.text, "annotations": []}],
        }));
    }
    for (id, call) in &completion.calls {
        let (prefix, kind, field) = if call.is_custom {
            ("ctc", "custom_tool_call", "input")
        } else {
            ("fc", "function_call", "arguments")
        };
        items.push(json!({
            "id": format!("{prefix}_{id}"),
            "type": kind,
            "status": "completed",
            "call_id": format!("call_{id}"),
            "name": call.name,
            field: call.arguments,
        }));
    }
    // Only the last item can have been cut by the output limit.
    if let Some(last) = items.last_mut().and_then(|item| item.get_mut("status")) {
        *last = json!(status(completion.hit_limit));
    }
    items
}

/// A stream under construction, which numbers its events.
#[derive(Default)]
struct EventStream {
    events: Vec<String>,
}

impl EventStream {
    fn push(&mut self, kind: &str, fields: Value) {
        let head =
            json!({"type": format!("response.{kind}"), "sequence_number": self.events.len()});
        self.events.push(named_event(&merged(&head, fields)));
    }

    /// Streams an output item: first empty, then its deltas, then complete.
    fn push_item(&mut self, index: usize, item: &Value) {
        let kind = string(&item["type"]);
        let empty_fields = match kind {
            "reasoning" => json!({"summary": [], "encrypted_content": null}),
            "message" => json!({"status": "in_progress", "content": []}),
            "function_call" => json!({"status": "in_progress", "arguments": ""}),
            _ => json!({"status": "in_progress", "input": ""}),
        };
        self.push(
            "output_item.added",
            json!({"output_index": index, "item": merged(item, empty_fields)}),
        );
        let position = json!({"item_id": item["id"], "output_index": index});
        match kind {
            "reasoning" => {
                let position = merged(&position, json!({"summary_index": 0}));
                self.push_part(
                    "reasoning_summary_part",
                    "reasoning_summary_text",
                    &position,
                    &item["summary"][0],
                );
            }
            "message" => {
                let position = merged(&position, json!({"content_index": 0, "logprobs": []}));
                self.push_part("content_part", "output_text", &position, &item["content"][0]);
            }
            "function_call" => {
                let position = merged(&position, json!({"name": item["name"]}));
                self.push_field("function_call_arguments", &position, item, "arguments");
            }
            _ => self.push_field("custom_tool_call_input", &position, item, "input"),
        }
        self.push("output_item.done", json!({"output_index": index, "item": item}));
    }

    /// Streams one part of an item. `position` holds the fields that say where the part belongs.
    fn push_part(&mut self, kind: &str, text_kind: &str, position: &Value, part: &Value) {
        let empty = merged(part, json!({"text": ""}));
        self.push(&format!("{kind}.added"), merged(position, json!({"part": empty})));
        self.push_field(text_kind, position, part, "text");
        self.push(&format!("{kind}.done"), merged(position, json!({"part": part})));
    }

    /// Streams a text field of `owner` as deltas, and then complete.
    fn push_field(&mut self, kind: &str, position: &Value, owner: &Value, field: &str) {
        for delta in deltas(string(&owner[field])) {
            self.push(&format!("{kind}.delta"), merged(position, json!({"delta": delta})));
        }
        self.push(&format!("{kind}.done"), merged(position, json!({field: owner[field]})));
    }
}
