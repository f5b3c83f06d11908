//! What OpenAI's two wires have in common.

use serde_json::{Value, json};

use super::{Failure, string};
use crate::server::answer::Answer;
use crate::server::request::ToolCall;

/// The creation time of every response, so that responses can be compared.
pub const CREATED: u64 = 1_700_000_000;

/// A comment line, which clients must skip.
pub const KEEP_ALIVE: &str = ": keep-alive\n\n";

pub fn tool_call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    ToolCall {
        id: string(id).to_owned(),
        name: string(name).to_owned(),
        arguments: serde_json::from_str(string(arguments)).unwrap_or_else(|_| arguments.clone()),
    }
}

/// The wires differ only in what they call input and output. Cached tokens are part of the input.
pub fn usage(answer: &Answer, input: &str, output: &str) -> Option<Value> {
    let usage = answer.reported?;
    Some(json!({
        format!("{input}_tokens"): usage.prompt(),
        format!("{input}_tokens_details"):
            {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        format!("{output}_tokens"): usage.output,
        format!("{output}_tokens_details"): {"reasoning_tokens": answer.reasoning_tokens},
        "total_tokens": usage.total(),
    }))
}

pub fn error(failure: &Failure) -> (u16, Value) {
    let (status, code, message) = match failure {
        Failure::Invalid(why) => (400, None, why.clone()),
        Failure::BadKey => (401, Some("invalid_api_key"), "Incorrect API key provided.".into()),
        Failure::TooLong { tokens, window } => (
            400,
            Some("context_length_exceeded"),
            format!(
                "This model's maximum context length is {window} tokens. \
                 However, your messages resulted in {tokens} tokens."
            ),
        ),
        Failure::Overloaded => (503, Some("server_error"), "The server is overloaded.".into()),
    };
    let kind = if status < 500 { "invalid_request_error" } else { "server_error" };
    (status, json!({"error": {"message": message, "type": kind, "param": null, "code": code}}))
}
