//! Parses a request body into a [`Request`], and notes what a provider would reject in it.

use std::collections::HashSet;

use serde_json::Value;

use super::{array, string};
use crate::server::prompt::Prompt;
use crate::server::request::{Request, ToolCall, Turn, Wire};

pub struct ParsedRequest {
    pub request: Request,
    pub prompt: Prompt,
    /// The first reason why a provider would reject the content.
    pub first_error: Option<String>,
}

/// The model in a path of Vertex's, which ends in `MODEL:METHOD`.
pub fn vertex_model(path: &str) -> Option<&str> {
    let (model, method) = path.rsplit('/').next()?.split_once(':')?;
    if matches!(method, "streamRawPredict" | "rawPredict") { Some(model) } else { None }
}

impl ParsedRequest {
    pub fn new(wire: Wire, path: &str, headers: Vec<(String, String)>, body: &[u8]) -> Self {
        let (body, first_error) = match serde_json::from_slice(body) {
            Ok(body) => (body, None),
            Err(error) => (Value::Null, Some(format!("The body is not JSON: {error}"))),
        };
        let request = Request {
            wire,
            path: path.to_owned(),
            model: vertex_model(path).unwrap_or(string(&body["model"])).to_owned(),
            headers,
            body: Value::Null,
            system: String::new(),
            tools: Vec::new(),
            turns: Vec::new(),
            max_output: None,
        };
        let mut parsed = Self { request, prompt: Prompt::default(), first_error };
        wire.format().parse(&body, &mut parsed);
        let suits_vertex = body["anthropic_version"].is_string() && body["model"].is_null();
        if vertex_model(path).is_some() && !suits_vertex {
            parsed.reject("The body needs `anthropic_version`, and no `model`");
        }
        parsed.request.body = body;

        if parsed.request.model.is_empty() {
            parsed.reject("model: Field required");
        }
        if parsed.request.turns.is_empty() {
            parsed.reject("At least one message is required");
        }
        if parsed.request.max_output == Some(0) {
            parsed.reject("The output limit must be at least 1");
        }
        if let Err(why) = check_calls_have_results(&parsed.request.turns) {
            parsed.reject(why);
        }
        parsed
    }

    /// Notes a reason to reject the request. Only the first reason is kept.
    pub(super) fn reject(&mut self, why: impl Into<String>) {
        if self.first_error.is_none() {
            self.first_error = Some(why.into());
        }
    }

    pub(super) fn add_tools(&mut self, tools: &Value) {
        for tool in array(tools) {
            self.prompt.push("tool", tool);
        }
        self.add_tool_names(tools);
    }

    /// Notes the names of tools, which may be grouped in namespaces.
    pub(super) fn add_tool_names(&mut self, tools: &Value) {
        for tool in array(tools) {
            if tool["tools"].is_array() {
                self.add_tool_names(&tool["tools"]);
                continue;
            }
            let names = [&tool["function"]["name"], &tool["name"], &tool["type"]];
            if let Some(name) = names.into_iter().find_map(Value::as_str) {
                self.request.tools.push(name.to_owned());
            }
        }
    }

    pub(super) fn add_system(&mut self, text: &str) {
        append_line(&mut self.request.system, text);
    }

    /// Adds text to the model's turn, which some wires spread over several blocks or items.
    pub(super) fn add_assistant(&mut self, new_text: &str) {
        if let Some(Turn::Assistant { text, .. }) = self.request.turns.last_mut() {
            append_line(text, new_text);
        } else {
            self.request
                .turns
                .push(Turn::Assistant { text: new_text.to_owned(), calls: Vec::new() });
        }
    }

    /// Adds a tool call to the model's turn.
    pub(super) fn add_tool_call(&mut self, call: ToolCall) {
        if let Some(Turn::Assistant { calls, .. }) = self.request.turns.last_mut() {
            calls.push(call);
        } else {
            self.request.turns.push(Turn::Assistant { text: String::new(), calls: vec![call] });
        }
    }

    pub(super) fn add_user(&mut self, text: String) {
        self.request.turns.push(Turn::User(text));
    }

    pub(super) fn add_tool_result(&mut self, id: &Value, text: String, is_error: bool) {
        self.request.turns.push(Turn::ToolResult { id: string(id).to_owned(), text, is_error });
    }
}

fn append_line(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push('\n');
    }
    text.push_str(more);
}

/// Every call needs an id of its own and exactly one result, before anything else is said.
fn check_calls_have_results(turns: &[Turn]) -> Result<(), String> {
    let mut seen_ids = HashSet::new();
    let mut unanswered: Vec<&str> = Vec::new();
    for turn in turns {
        match turn {
            Turn::ToolResult { id, .. } => {
                let Some(index) = unanswered.iter().position(|call_id| call_id == id) else {
                    return Err(format!(
                        "Tool result `{id}` answers no call of the previous message"
                    ));
                };
                unanswered.remove(index);
            }
            Turn::User(_) => require_all_answered(&unanswered)?,
            Turn::Assistant { calls, .. } => {
                require_all_answered(&unanswered)?;
                for ToolCall { id, .. } in calls {
                    if !seen_ids.insert(id) {
                        return Err(format!(
                            "Tool call ids must be unique, but `{id}` is repeated"
                        ));
                    }
                    unanswered.push(id);
                }
            }
        }
    }
    require_all_answered(&unanswered)
}

fn require_all_answered(unanswered: &[&str]) -> Result<(), String> {
    match unanswered.first() {
        Some(id) => Err(format!("Tool call `{id}` has no result immediately after it")),
        None => Ok(()),
    }
}
