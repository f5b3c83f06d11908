//! Chat Completions, as strict as the strictest of the servers that speak it.

use serde_json::{Value, json};

use super::{Failure, Format, Reading, deltas, list, openai, string, text_of, with};
use crate::server::answer::Answer;
use crate::server::request::Request;
use crate::server::seal::{self, THOUGHT};

pub struct Chat;

impl Format for Chat {
    fn read(&self, body: &Value, reading: &mut Reading) {
        reading.request.max_output =
            body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64());
        reading.add_tools(&body["tools"]);
        for (index, message) in list(&body["messages"]).iter().enumerate() {
            reading.prompt.push("message", message);
            read_message(message, &format!("messages[{index}]"), reading);
        }
    }

    fn check(&self, request: &Request) -> Result<(), &'static str> {
        if !request.is_streamed() && !request.body["stream_options"].is_null() {
            return Err("The 'stream_options' parameter is only allowed when 'stream' is enabled.");
        }
        Ok(())
    }

    fn whole(&self, request: &Request, answer: &Answer) -> Value {
        let text = (!answer.text.is_empty() || answer.calls.is_empty()).then_some(&answer.text);
        let mut message = json!({"role": "assistant", "content": text});
        if answer.thinks_after.is_some() {
            message["reasoning_content"] = json!(THOUGHT);
        }
        if !answer.calls.is_empty() {
            message["tool_calls"] = tool_calls(answer).collect();
        }
        let choice =
            json!({"index": 0, "message": message, "finish_reason": finish_reason(answer)});
        let mut completion = envelope("chat.completion", request, answer, json!([choice]));
        if let Some(usage) = openai::usage(answer, "prompt", "completion") {
            completion["usage"] = usage;
        }
        completion
    }

    fn stream(&self, request: &Request, answer: &Answer) -> Vec<String> {
        let mut changes = vec![json!({"role": "assistant", "content": ""})];
        if answer.thinks_after.is_some() {
            changes.extend(deltas(THOUGHT).map(|delta| json!({"reasoning_content": delta})));
        }
        changes.extend(deltas(&answer.text).map(|delta| json!({"content": delta})));
        for (index, call) in tool_calls(answer).enumerate() {
            let function = json!({"name": call["function"]["name"], "arguments": ""});
            let start = with(&call, json!({"index": index, "function": function}));
            let rest = deltas(string(&call["function"]["arguments"]))
                .map(|delta| json!({"index": index, "function": {"arguments": delta}}));
            changes.extend([start].into_iter().chain(rest).map(|c| json!({"tool_calls": [c]})));
        }

        let chunk = |choices| envelope("chat.completion.chunk", request, answer, choices);
        let choice = |delta, finish: Option<&str>| {
            data(chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}])))
        };
        let mut events = vec![openai::KEEP_ALIVE.to_owned()];
        events.extend(changes.into_iter().map(|delta| choice(delta, None)));
        events.push(choice(json!({}), Some(finish_reason(answer))));
        if request.body["stream_options"]["include_usage"] == true
            && let Some(usage) = openai::usage(answer, "prompt", "completion")
        {
            events.push(data(with(&chunk(json!([])), json!({"usage": usage}))));
        }
        events.push(data("[DONE]"));
        events
    }

    fn stream_error(&self, _sent: usize) -> String {
        data(openai::error(&Failure::Overloaded).1)
    }

    fn error(&self, failure: &Failure) -> (u16, Value) {
        openai::error(failure)
    }
}

fn read_message(message: &Value, at: &str, reading: &mut Reading) {
    let text = text_of(&message["content"]);
    let calls = list(&message["tool_calls"]);
    let is_empty = text.is_empty() && list(&message["content"]).is_empty() && calls.is_empty();
    match string(&message["role"]) {
        "system" | "developer" => reading.add_system(&text),
        "tool" => reading.add_result(&message["tool_call_id"], text, false),
        _ if is_empty => reading.object(format!("{at}: a message needs content or tool_calls")),
        "user" => reading.add_user(text),
        "assistant" => reading.add_assistant(&text, None),
        role => reading.object(format!("{at}: unexpected role `{role}`")),
    }
    if message["tool_calls"] == json!([]) {
        reading.object(format!("{at}.tool_calls: expected an array with minimum length 1"));
    }
    for call in calls {
        let function = &call["function"];
        if serde_json::from_str::<Value>(string(&function["arguments"])).is_err() {
            reading.object(format!("{at}: the arguments of a tool call are not valid JSON"));
        }
        if seal::needs_reasoning(string(&call["id"])) && message["reasoning_content"] != THOUGHT {
            reading.object(format!("{at}: `reasoning_content` must be passed back unchanged"));
        }
        let call = openai::tool_call(&call["id"], &function["name"], &function["arguments"]);
        reading.add_assistant("", Some(call));
    }
}

fn tool_calls(answer: &Answer) -> impl Iterator<Item = Value> {
    answer.calls.iter().map(|(id, call)| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        json!({"id": format!("call_{id}"), "type": "function", "function": function})
    })
}

fn finish_reason(answer: &Answer) -> &'static str {
    match (answer.hit_limit, answer.calls.is_empty()) {
        (true, _) => "length",
        (false, false) => "tool_calls",
        (false, true) => "stop",
    }
}

fn envelope(object: &str, request: &Request, answer: &Answer, choices: Value) -> Value {
    json!({
        "id": format!("chatcmpl-{}", answer.id),
        "object": object,
        "created": openai::CREATED,
        "model": request.model,
        "choices": choices,
    })
}

fn data(payload: impl std::fmt::Display) -> String {
    format!("data: {payload}\n\n")
}
