//! Chat Completions, in the many dialects of the servers that speak it.

use serde_json::{Value, json};

use super::reply::{add_call, arguments_json, arguments_text, parse_object};
use super::request::Turn;
use super::{Format, Reply, Request, Stop, append, list, string};
use crate::protocol::ToolCall;

/// Gemini's place for signatures, on a message or a call.
const EXTRA: &str = "extra_content";

/// How OpenRouter's names for Claude begin. Unlike other models, it caches only what is marked.
const CLAUDE_BY_ROUTER: &str = "anthropic/";

pub struct Chat {
    text: String,
    /// The message so far, less its text, calls and details.
    message: Value,
    reasoning_details: Vec<Value>,
    calls: Vec<PartialCall>,
    stop: Option<Stop>,
}

#[derive(Default)]
struct PartialCall {
    index: Value,
    id: Value,
    name: Value,
    arguments: String,
    extra: Value,
}

impl Default for Chat {
    fn default() -> Chat {
        Chat {
            text: String::new(),
            message: json!({"role": "assistant"}),
            reasoning_details: Vec::new(),
            calls: Vec::new(),
            stop: None,
        }
    }
}

impl Format for Chat {
    const PATH: &str = "/v1/chat/completions";

    /// The meter gives the output limit the name that the server reads.
    fn body(request: &Request) -> Value {
        let tools = request.tools.iter().map(|tool| json!({"type": "function", "function": tool}));
        let system = json!({"role": "system", "content": request.system});
        let mut messages: Vec<_> =
            [system].into_iter().chain(request.turns.iter().flat_map(messages)).collect();
        if request.model.name.starts_with(CLAUDE_BY_ROUTER) {
            mark_for_cache(&mut messages);
        }
        let mut body = json!({
            "model": request.model.name,
            "max_tokens": request.max_output(),
            "stream": true,
            "tools": tools.collect::<Value>(),
            "messages": messages,
        });
        if let Some(effort) = &request.model.effort {
            body["reasoning_effort"] = json!(effort);
        }
        body
    }

    fn event(&mut self, event: Value) {
        self.take_choice(&event["choices"][0], "delta");
    }

    fn whole(&mut self, answer: Value) {
        self.take_choice(&answer["choices"][0], "message");
        self.done();
    }

    fn done(&mut self) {
        if !self.text.is_empty() || !self.calls.is_empty() {
            self.stop = self.stop.or(Some(Stop::Complete));
        }
    }

    fn finish(self) -> Option<Reply> {
        let (mut message, mut calls, mut spelled) = (self.message, Vec::new(), Vec::new());
        for PartialCall { id, name, arguments, extra, .. } in self.calls {
            let call = spelled.push_mut(spell_call(add_call(&mut calls, &id, &name, arguments)));
            if !extra.is_null() {
                call[EXTRA] = extra;
            }
        }
        if !self.reasoning_details.is_empty() {
            message["reasoning_details"] = self.reasoning_details.into();
        }
        let blocks = vec![with_content(message, &self.text, spelled)];
        Some(Reply { text: self.text, calls, blocks, stop: self.stop?, tokens: None })
    }
}

impl Chat {
    fn take_choice(&mut self, choice: &Value, field: &str) {
        let delta = &choice[field];
        self.text += string(&delta["content"]);
        self.text.extend(list(&delta["content"]).iter().map(|part| string(&part["text"])));
        for field in ["reasoning_content", "reasoning"] {
            if let Some(piece) = delta[field].as_str() {
                append(&mut self.message, field, piece);
            }
        }
        if !delta[EXTRA].is_null() {
            self.message[EXTRA] = delta[EXTRA].clone();
        }
        list(&delta["reasoning_details"]).iter().for_each(|piece| self.take_detail(piece));
        list(&delta["tool_calls"]).iter().for_each(|piece| self.take_call(piece));
        self.stop = match string(&choice["finish_reason"]) {
            "" => self.stop,
            "length" | "model_length" => Some(Stop::CutOff),
            "content_filter" => Some(Stop::Declined),
            _ => self.stop.or(Some(Stop::Complete)),
        };
    }

    /// OpenRouter streams a detail's text in pieces and its signature last, and wants it back whole.
    fn take_detail(&mut self, piece: &Value) {
        let continued = self.reasoning_details.last_mut().filter(|last| {
            matches!(string(&piece["type"]), "reasoning.text" | "reasoning.summary")
                && (&last["type"], &last["index"]) == (&piece["type"], &piece["index"])
                && string(&last["signature"]).is_empty()
        });
        let Some(detail) = continued else { return self.reasoning_details.push(piece.clone()) };
        for field in ["text", "summary", "signature"] {
            if let Some(piece) = piece[field].as_str() {
                append(detail, field, piece);
            }
        }
    }

    fn take_call(&mut self, piece: &Value) {
        let (index, id, name) = (&piece["index"], &piece["id"], &piece["function"]["name"]);
        let continued = self
            .calls
            .iter_mut()
            .rfind(|call| index.is_null() || call.index == *index)
            .filter(|call| !call.is_followed_by(id, name));
        let call = match continued {
            Some(call) => call,
            None => self.calls.push_mut(PartialCall { index: index.clone(), ..Default::default() }),
        };
        for (known, sent) in [(&mut call.id, id), (&mut call.name, name)] {
            if string(known).is_empty() {
                *known = sent.clone();
            }
        }
        call.arguments += &arguments_text(&piece["function"]["arguments"]);
        if !piece[EXTRA].is_null() {
            call.extra = piece[EXTRA].clone();
        }
    }
}

impl PartialCall {
    /// Whether a piece begins another call. Some servers give all calls one index, or none, or no id.
    fn is_followed_by(&self, id: &Value, name: &Value) -> bool {
        let both_named = !string(name).is_empty() && !string(&self.name).is_empty();
        both_named
            && match string(id) {
                "" => parse_object(&self.arguments).is_some(),
                id => self.id != id,
            }
    }
}

fn messages(turn: &Turn) -> Vec<Value> {
    match turn {
        Turn::User(text) => vec![json!({"role": "user", "content": text})],
        Turn::Replayed(messages) => messages.to_vec(),
        Turn::Retold { text, calls } => {
            let calls = calls.iter().map(spell_call).collect();
            vec![with_content(json!({"role": "assistant"}), text, calls)]
        }
        Turn::Result { id, text, .. } => {
            vec![json!({"role": "tool", "tool_call_id": id, "content": text})]
        }
    }
}

/// Marks the system prompt, and the ends of this request and of the one before it.
fn mark_for_cache(messages: &mut [Value]) {
    let is_reply = |message: &Value| message["role"] == "assistant";
    let last = messages.len().saturating_sub(1);
    let before_reply = messages.iter().rposition(is_reply).unwrap_or(0).saturating_sub(1);
    for (at, message) in messages.iter_mut().enumerate().filter(|(_, message)| !is_reply(message)) {
        // Only a part can bear a mark, and a message must keep its form when the mark moves on.
        let mut part = json!({"type": "text", "text": message["content"]});
        if [0, before_reply, last].contains(&at) {
            part["cache_control"] = json!({"type": "ephemeral"});
        }
        message["content"] = json!([part]);
    }
}

fn with_content(mut message: Value, text: &str, calls: Vec<Value>) -> Value {
    message["content"] = json!(Some(text).filter(|text| !text.is_empty()));
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

fn spell_call(call: &ToolCall) -> Value {
    let function = json!({"name": call.name, "arguments": arguments_json(call)});
    json!({"id": call.id, "type": "function", "function": function})
}
