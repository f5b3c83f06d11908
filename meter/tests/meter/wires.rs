//! Requests and answers in each wire's format.

use pleach_meter::{Tokens, Wire};
use serde_json::{Value, json};

use crate::harness::{ReceivedRequest, Reply, json_reply, sse};

pub fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

pub fn conversation(wire: Wire, turns: &[Value]) -> Value {
    let field = if wire == Wire::Responses { "input" } else { "messages" };
    json!({"model": "m", "stream": true, field: turns})
}

/// A streamed request with one short message, and these fields on top.
pub fn hello(wire: Wire, fields: Value) -> Value {
    let mut body = conversation(wire, &[user("hello")]);
    for (name, value) in fields.as_object().into_iter().flatten() {
        body[name] = value.clone();
    }
    body
}

/// A streamed request with one short message and this output limit.
pub fn with_limit(wire: Wire, limit: u64) -> Value {
    let field = if wire == Wire::Responses { "max_output_tokens" } else { "max_tokens" };
    hello(wire, json!({field: limit}))
}

fn usage(wire: Wire, Tokens { input, cache_read, cache_write, output }: Tokens) -> Value {
    let prompt = input.saturating_add(cache_read).saturating_add(cache_write);
    let details = json!({"cached_tokens": cache_read, "cache_write_tokens": cache_write});
    match wire {
        Wire::Messages => json!({"input_tokens": input, "cache_read_input_tokens": cache_read,
            "cache_creation_input_tokens": cache_write, "output_tokens": output}),
        Wire::Responses => {
            json!({"input_tokens": prompt, "input_tokens_details": details, "output_tokens": output})
        }
        Wire::Chat => {
            json!({"prompt_tokens": prompt, "prompt_tokens_details": details, "completion_tokens": output})
        }
    }
}

pub fn event(data: Value) -> String {
    let name = data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    format!("{name}data: {data}\n\n")
}

/// A stream in three pieces: up to the word "héllo", the event that says "stop", and the rest.
pub fn events(wire: Wire, used: Tokens) -> [String; 3] {
    match wire {
        Wire::Messages => [
            event(
                json!({"type": "message_start", "message": {"usage": usage(wire, Tokens { output: 0, ..used })}}),
            ) + &event(json!({"type": "content_block_delta", "delta": {"text": "héllo"}})),
            event(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"},
                "usage": {"output_tokens": used.output}})),
            event(json!({"type": "message_stop"})),
        ],
        Wire::Responses => [
            event(json!({"type": "response.created", "response": {"error": null, "usage": null}}))
                + &event(json!({"type": "response.output_text.delta", "delta": "héllo"})),
            event(
                json!({"type": "response.completed", "response": {"id": "stop", "usage": usage(wire, used)}}),
            ),
            ": bye\n\n".into(),
        ],
        Wire::Chat => [
            event(
                json!({"choices": [{"delta": {"content": "héllo"}, "finish_reason": null}], "usage": null}),
            ),
            event(json!({"choices": [{"delta": {}, "finish_reason": "stop"}]})),
            event(json!({"choices": [], "usage": usage(wire, used)})) + "data: [DONE]\n\n",
        ],
    }
}

pub fn unstreamed_body(wire: Wire, used: Tokens) -> Value {
    json!({"id": "héllo", "error": null, "usage": usage(wire, used)})
}

pub fn answer(wire: Wire, received: &ReceivedRequest, used: Tokens) -> Reply {
    if received.json()["stream"] == true {
        sse(events(wire, used).concat())
    } else {
        json_reply(200, &unstreamed_body(wire, used))
    }
}
