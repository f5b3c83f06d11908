//! Turns a request body into a [`Request`], noting on the way what a provider would object to.

use std::collections::HashSet;

use serde_json::Value;

use super::{list, string};
use crate::server::prompt::Prompt;
use crate::server::request::{Request, ToolCall, Turn, Wire};

pub struct Reading {
    pub request: Request,
    pub prompt: Prompt,
    /// The first thing that is wrong with the content.
    pub fault: Option<String>,
}

impl Reading {
    pub fn new(wire: Wire, headers: Vec<(String, String)>, body: &[u8]) -> Self {
        let parsed = serde_json::from_slice::<Value>(body);
        let fault = parsed.as_ref().err().map(|error| format!("The body is not JSON: {error}"));
        let body = parsed.unwrap_or_default();
        let request = Request {
            wire,
            model: string(&body["model"]).to_owned(),
            headers,
            body: Value::Null,
            system: String::new(),
            tools: Vec::new(),
            turns: Vec::new(),
            max_output: None,
        };
        let mut reading = Self { request, prompt: Prompt::default(), fault };
        wire.format().read(&body, &mut reading);
        reading.request.body = body;

        if reading.request.model.is_empty() {
            reading.object("model: Field required");
        }
        if reading.request.turns.is_empty() {
            reading.object("At least one message is required");
        }
        if reading.request.max_output == Some(0) {
            reading.object("The output limit must be at least 1");
        }
        if let Err(fault) = check_pairs(&reading.request.turns) {
            reading.object(fault);
        }
        reading
    }

    pub(super) fn object(&mut self, fault: impl Into<String>) {
        self.fault.get_or_insert_with(|| fault.into());
    }

    pub(super) fn add_tools(&mut self, tools: &Value) {
        for tool in list(tools) {
            self.prompt.push("tool", tool);
        }
        self.name_tools(tools);
    }

    /// Notes the names of tools, which may be grouped in namespaces.
    pub(super) fn name_tools(&mut self, tools: &Value) {
        for tool in list(tools) {
            if tool["tools"].is_array() {
                self.name_tools(&tool["tools"]);
            } else {
                let names = [&tool["function"]["name"], &tool["name"], &tool["type"]];
                self.request
                    .tools
                    .extend(names.into_iter().find_map(Value::as_str).map(Into::into));
            }
        }
    }

    pub(super) fn add_system(&mut self, text: &str) {
        append(&mut self.request.system, text);
    }

    /// Adds to the model's turn, which some wires spread over several blocks or items.
    pub(super) fn add_assistant(&mut self, more: &str, call: Option<ToolCall>) {
        if let Some(Turn::Assistant { text, calls }) = self.request.turns.last_mut() {
            append(text, more);
            calls.extend(call);
        } else {
            let calls = call.into_iter().collect();
            self.request.turns.push(Turn::Assistant { text: more.to_owned(), calls });
        }
    }

    pub(super) fn add_user(&mut self, text: String) {
        self.request.turns.push(Turn::User(text));
    }

    pub(super) fn add_result(&mut self, id: &Value, text: String, is_error: bool) {
        self.request.turns.push(Turn::ToolResult { id: string(id).to_owned(), text, is_error });
    }
}

fn append(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push('\n');
    }
    text.push_str(more);
}

/// Every call needs an id of its own and exactly one result, before anything else is said.
fn check_pairs(turns: &[Turn]) -> Result<(), String> {
    let unanswered = |open: &[&str]| match open.first() {
        Some(id) => Err(format!("Tool call `{id}` has no result immediately after it")),
        None => Ok(()),
    };
    let (mut seen, mut open) = (HashSet::new(), Vec::new());
    for turn in turns {
        match turn {
            Turn::ToolResult { id, .. } if open.contains(&id.as_str()) => open.retain(|o| o != id),
            Turn::ToolResult { id, .. } => {
                return Err(format!("Tool result `{id}` answers no call of the previous message"));
            }
            Turn::User(_) => unanswered(&open)?,
            Turn::Assistant { calls, .. } => {
                unanswered(&open)?;
                open = calls.iter().map(|call| call.id.as_str()).collect();
                if let Some(id) = open.iter().find(|id| !seen.insert(**id)) {
                    return Err(format!("Tool call ids must be unique, but `{id}` is repeated"));
                }
            }
        }
    }
    unanswered(&open)
}
