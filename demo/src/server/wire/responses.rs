//! OpenAI Responses, without storage: every request brings its whole history.

use serde_json::{Value, json};

use super::{Failure, Format, Reading, deltas, event, list, openai, string, text_of, with};
use crate::server::answer::Answer;
use crate::server::request::Request;
use crate::server::seal::{self, THOUGHT};

pub struct Responses;

impl Format for Responses {
    fn read(&self, body: &Value, reading: &mut Reading) {
        reading.request.max_output = body["max_output_tokens"].as_u64();
        reading.add_tools(&body["tools"]);
        if let Some(instructions) = body["instructions"].as_str() {
            reading.prompt.push("system", &body["instructions"]);
            reading.add_system(instructions);
        }
        let shorthand = body["input"].as_str().map(|text| json!({"role": "user", "content": text}));
        let mut reasoned = false;
        for (index, item) in shorthand.iter().chain(list(&body["input"])).enumerate() {
            if let Err(fault) = read_item(item, &mut reasoned, reading) {
                reading.object(format!("input[{index}]: {fault}"));
            }
            reading.prompt.push("item", item);
        }
    }

    fn whole(&self, request: &Request, answer: &Answer) -> Value {
        json!({
            "id": format!("resp_{}", answer.id),
            "object": "response",
            "created_at": openai::CREATED,
            "model": request.model,
            "status": status(answer.hit_limit),
            "error": null,
            "incomplete_details": answer.hit_limit.then(|| json!({"reason": "max_output_tokens"})),
            "max_output_tokens": request.max_output,
            "output": output(answer),
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": [],
            "usage": openai::usage(answer, "input", "output"),
        })
    }

    fn stream(&self, request: &Request, answer: &Answer) -> Vec<String> {
        let response = self.whole(request, answer);
        let begun = with(
            &response,
            json!({"status": "in_progress", "incomplete_details": null, "output": [], "usage": null}),
        );
        let mut events = Events::default();
        events.push("created", json!({"response": begun}));
        events.push("in_progress", json!({"response": begun}));
        events.sent.push(openai::KEEP_ALIVE.to_owned());
        for (index, item) in list(&response["output"]).iter().enumerate() {
            events.item(index, item);
        }
        events.push(status(answer.hit_limit), json!({"response": response}));
        events.sent
    }

    fn stream_error(&self, sent: usize) -> String {
        let (_, body) = openai::error(&Failure::Overloaded);
        // The documented event has its fields at the top; the live one nests them under `error`.
        let fields = json!({"type": "error", "sequence_number": sent, "error": body["error"]});
        event(&with(&body["error"], fields))
    }

    fn error(&self, failure: &Failure) -> (u16, Value) {
        openai::error(failure)
    }
}

/// `reasoned` tells whether the model's current turn has brought its reasoning item.
fn read_item(item: &Value, reasoned: &mut bool, reading: &mut Reading) -> Result<(), String> {
    match item["type"].as_str().unwrap_or("message") {
        "message" => {
            let text = text_of(&item["content"]);
            match string(&item["role"]) {
                "system" | "developer" => reading.add_system(&text),
                "assistant" => reading.add_assistant(&text, None),
                "user" => {
                    *reasoned = false;
                    reading.add_user(text);
                }
                role => return Err(format!("unexpected role `{role}`")),
            }
        }
        "reasoning" => {
            *reasoned = true;
            reading.add_assistant("", None);
            seal::verify(string(&item["encrypted_content"]), reading.prompt.hash(), THOUGHT)
                .map_err(|fault| format!("the encrypted content of a reasoning item {fault}"))?;
        }
        "function_call" | "custom_tool_call" => {
            let arguments = item.get("arguments").unwrap_or(&item["input"]);
            let call = openai::tool_call(&item["call_id"], &item["name"], arguments);
            let is_bare = seal::needs_reasoning(&call.id) && !*reasoned;
            reading.add_assistant("", Some(call));
            if is_bare {
                return Err("a call was provided without its required 'reasoning' item".into());
            }
        }
        "function_call_output" | "custom_tool_call_output" => {
            *reasoned = false;
            reading.add_result(&item["call_id"], text_of(&item["output"]), false);
        }
        // Codex offers its tools in an item.
        _ => reading.name_tools(&item["tools"]),
    }
    Ok(())
}

fn status(hit_limit: bool) -> &'static str {
    if hit_limit { "incomplete" } else { "completed" }
}

fn output(answer: &Answer) -> Vec<Value> {
    let mut items = Vec::new();
    if let Some(prompt) = answer.thinks_after {
        items.push(json!({
            "id": format!("rs_{}", answer.id),
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": THOUGHT}],
            "encrypted_content": seal::sign(prompt, THOUGHT),
        }));
    }
    if !answer.text.is_empty() {
        items.push(json!({
            "id": format!("msg_{}", answer.id),
            "type": "message",
            "status": "completed",
            "role": "assistant",
            "phase": if answer.calls.is_empty() { "final_answer" } else { "commentary" },
            "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
        }));
    }
    for (id, call) in &answer.calls {
        let (prefix, kind, field) = match call.custom {
            true => ("ctc", "custom_tool_call", "input"),
            false => ("fc", "function_call", "arguments"),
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
    if let Some(last) = items.last_mut().and_then(|item| item.get_mut("status")) {
        *last = json!(status(answer.hit_limit));
    }
    items
}

/// A stream under construction, which numbers its events.
#[derive(Default)]
struct Events {
    sent: Vec<String>,
}

impl Events {
    fn push(&mut self, kind: &str, fields: Value) {
        let head = json!({"type": format!("response.{kind}"), "sequence_number": self.sent.len()});
        self.sent.push(event(&with(&head, fields)));
    }

    /// Announces an item empty, fills it, and repeats it whole.
    fn item(&mut self, index: usize, item: &Value) {
        let kind = string(&item["type"]);
        let emptied = match kind {
            "reasoning" => json!({"summary": [], "encrypted_content": null}),
            "message" => json!({"status": "in_progress", "content": []}),
            "function_call" => json!({"status": "in_progress", "arguments": ""}),
            _ => json!({"status": "in_progress", "input": ""}),
        };
        self.push("output_item.added", json!({"output_index": index, "item": with(item, emptied)}));
        let at = json!({"item_id": item["id"], "output_index": index});
        match kind {
            "reasoning" => {
                let at = with(&at, json!({"summary_index": 0}));
                self.part(
                    "reasoning_summary_part",
                    "reasoning_summary_text",
                    &at,
                    &item["summary"][0],
                );
            }
            "message" => {
                let at = with(&at, json!({"content_index": 0, "logprobs": []}));
                self.part("content_part", "output_text", &at, &item["content"][0]);
            }
            "function_call" => {
                let at = with(&at, json!({"name": item["name"]}));
                self.field("function_call_arguments", &at, item, "arguments");
            }
            _ => self.field("custom_tool_call_input", &at, item, "input"),
        }
        self.push("output_item.done", json!({"output_index": index, "item": item}));
    }

    fn part(&mut self, kind: &str, text_kind: &str, at: &Value, part: &Value) {
        let empty = with(part, json!({"text": ""}));
        self.push(&format!("{kind}.added"), with(at, json!({"part": empty})));
        self.field(text_kind, at, part, "text");
        self.push(&format!("{kind}.done"), with(at, json!({"part": part})));
    }

    fn field(&mut self, kind: &str, at: &Value, owner: &Value, field: &str) {
        for delta in deltas(string(&owner[field])) {
            self.push(&format!("{kind}.delta"), with(at, json!({"delta": delta})));
        }
        self.push(&format!("{kind}.done"), with(at, json!({field: owner[field]})));
    }
}
