//! The Chat Completions wire, checked as strictly as the strictest server that speaks it.

use serde_json::{Value, json};

use super::{
    ParsedRequest, ProviderError, WireFormat, array, content_text, deltas, merged, openai, string,
};
use crate::server::completion::Completion;
use crate::server::request::Request;
use crate::server::signature::{self, REASONING_TEXT};

pub struct Chat;

impl WireFormat for Chat {
    fn parse(&self, body: &Value, parsed: &mut ParsedRequest) {
        parsed.request.max_output =
            body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64());
        parsed.add_tools(&body["tools"]);
        for (index, message) in array(&body["messages"]).iter().enumerate() {
            parsed.prompt.push("message", message);
            parse_message(message, &format!("messages[{index}]"), parsed);
        }
    }

    fn check(&self, request: &Request) -> Result<(), &'static str> {
        if !request.is_streamed() && !request.body["stream_options"].is_null() {
            return Err("The 'stream_options' parameter is only allowed when 'stream' is enabled.");
        }
        Ok(())
    }

    fn body(&self, request: &Request, completion: &Completion) -> Value {
        let mut message = json!({"role": "assistant", "content": completion.text});
        if completion.text.is_empty() && !completion.calls.is_empty() {
            message["content"] = Value::Null;
        }
        if completion.reasoning_prompt_hash.is_some() {
            message["reasoning_content"] = json!(REASONING_TEXT);
        }
        if !completion.calls.is_empty() {
            message["tool_calls"] = tool_calls(completion).collect();
        }
        let choice =
            json!({"index": 0, "message": message, "finish_reason": finish_reason(completion)});
        let mut body = envelope("chat.completion", request, completion, json!([choice]));
        if let Some(usage) = openai::usage(completion, "prompt", "completion") {
            body["usage"] = usage;
        }
        body
    }

    fn stream(&self, request: &Request, completion: &Completion) -> Vec<String> {
        let chunk = |choices| envelope("chat.completion.chunk", request, completion, choices);
        let delta_event = |delta: Value, finish_reason: Option<&str>| {
            data_event(chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}])))
        };
        let mut events = vec![openai::KEEP_ALIVE.to_owned()];
        for delta in message_deltas(completion) {
            events.push(delta_event(delta, None));
        }
        events.push(delta_event(json!({}), Some(finish_reason(completion))));
        if request.body["stream_options"]["include_usage"] == true
            && let Some(usage) = openai::usage(completion, "prompt", "completion")
        {
            let mut usage_chunk = chunk(json!([]));
            usage_chunk["usage"] = usage;
            events.push(data_event(usage_chunk));
        }
        events.push(data_event("[DONE]"));
        events
    }

    fn stream_error(
        &self,
        _: &Request,
        _: &Completion,
        body: &Value,
        _events_sent: usize,
    ) -> String {
        data_event(json!({"error": body["error"]}))
    }

    fn error(&self, error: &ProviderError) -> (u16, Value) {
        openai::error(error)
    }
}

fn parse_message(message: &Value, location: &str, parsed: &mut ParsedRequest) {
    let text = content_text(&message["content"]);
    let calls = array(&message["tool_calls"]);
    let is_empty = text.is_empty() && array(&message["content"]).is_empty() && calls.is_empty();
    match string(&message["role"]) {
        "system" | "developer" => parsed.add_system(&text),
        "tool" => parsed.add_tool_result(&message["tool_call_id"], text, false),
        _ if is_empty => {
            parsed.reject(format!("{location}: a message needs content or tool_calls"))
        }
        "user" => parsed.add_user(text),
        "assistant" => parsed.add_assistant(&text),
        role => parsed.reject(format!("{location}: unexpected role `{role}`")),
    }
    if message["tool_calls"] == json!([]) {
        parsed.reject(format!("{location}.tool_calls: expected an array with minimum length 1"));
    }
    for call in calls {
        let function = &call["function"];
        if serde_json::from_str::<Value>(string(&function["arguments"])).is_err() {
            parsed.reject(format!("{location}: the arguments of a tool call are not valid JSON"));
        }
        if signature::needs_reasoning(string(&call["id"]))
            && message["reasoning_content"] != REASONING_TEXT
        {
            parsed.reject(format!("{location}: `reasoning_content` must be passed back unchanged"));
        }
        let call = openai::tool_call(&call["id"], &function["name"], &function["arguments"]);
        parsed.add_tool_call(call);
    }
}

/// The deltas that build up the completion's message in a stream.
fn message_deltas(completion: &Completion) -> Vec<Value> {
    let mut all = vec![json!({"role": "assistant", "content": ""})];
    if completion.reasoning_prompt_hash.is_some() {
        for text in deltas(REASONING_TEXT) {
            all.push(json!({"reasoning_content": text}));
        }
    }
    for text in deltas(&completion.text) {
        all.push(json!({"content": text}));
    }
    for (index, call) in tool_calls(completion).enumerate() {
        let function = json!({"name": call["function"]["name"], "arguments": ""});
        let empty_call = merged(&call, json!({"index": index, "function": function}));
        all.push(json!({"tool_calls": [empty_call]}));
        for text in deltas(string(&call["function"]["arguments"])) {
            all.push(json!({"tool_calls": [{"index": index, "function": {"arguments": text}}]}));
        }
    }
    all
}

fn tool_calls(completion: &Completion) -> impl Iterator<Item = Value> {
    completion.calls.iter().map(|(id, call)| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        json!({"id": format!("call_{id}"), "type": "function", "function": function})
    })
}

fn finish_reason(completion: &Completion) -> &str {
    if let Some(reason) = &completion.stop_reason {
        reason
    } else if !completion.stop_details.is_null() {
        "content_filter"
    } else if completion.hit_limit {
        "length"
    } else if completion.calls.is_empty() {
        "stop"
    } else {
        "tool_calls"
    }
}

/// The fields that a response and each chunk of a stream have in common.
fn envelope(object: &str, request: &Request, completion: &Completion, choices: Value) -> Value {
    json!({
        "id": format!("chatcmpl-{}", completion.id),
        "object": object,
        "created": openai::CREATED,
        "model": request.model,
        "service_tier": completion.tier,
        "choices": choices,
    })
}

/// A server-sent event without a name.
fn data_event(payload: impl std::fmt::Display) -> String {
    format!("data: {payload}\n\n")
}
