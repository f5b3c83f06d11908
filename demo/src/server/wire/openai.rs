//! What OpenAI's two wires have in common.

use serde_json::{Value, json};

use super::{ProviderError, string};
use crate::server::completion::Completion;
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

/// The usage to report, if any. `input` and `output` are the wire's words for the two directions.
/// Cached tokens are part of the input.
pub fn usage(completion: &Completion, input: &str, output: &str) -> Option<Value> {
    let usage = completion.reported?;
    Some(json!({
        format!("{input}_tokens"): usage.prompt(),
        format!("{input}_tokens_details"):
            {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        format!("{output}_tokens"): usage.output,
        format!("{output}_tokens_details"): {"reasoning_tokens": completion.reasoning_tokens},
        "total_tokens": usage.total(),
    }))
}

pub fn error(error: &ProviderError) -> (u16, Value) {
    let (status, code, message) = match error {
        ProviderError::Invalid(why) => (400, None, why.clone()),
        ProviderError::BadKey => {
            (401, Some("invalid_api_key"), "Incorrect API key provided.".into())
        }
        ProviderError::TooLong { tokens, window } => (
            400,
            Some("context_length_exceeded"),
            format!(
                "This model's maximum context length is {window} tokens. \
                 However, your messages resulted in {tokens} tokens."
            ),
        ),
        ProviderError::Overloaded => {
            (503, Some("server_error"), "The server is overloaded.".into())
        }
    };
    let kind = if status < 500 { "invalid_request_error" } else { "server_error" };
    (status, json!({"error": {"message": message, "type": kind, "param": null, "code": code}}))
}
