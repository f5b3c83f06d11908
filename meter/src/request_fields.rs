//! The request fields whose cost the meter can bound. It forwards no others.
//!
//! Each name is from the providers' SDKs, or from what the supported agents and the common
//! compatible servers use. The cost of a listed field is its size, or it has none.

use serde_json::Value;
use serde_json::value::RawValue;

use crate::Wire;
use crate::http::Refusal;
use crate::json::{self, Object};
use crate::request_body::LIMIT_FIELDS;

const ON_EVERY_WIRE: &[&str] = &[
    "cache_control",
    "metadata",
    "model",
    "session_id",
    "stream",
    "temperature",
    "thinking",
    "tool_choice",
    "tools",
    "top_k",
    "top_p",
];
const ON_MESSAGES: &[&str] = &[
    "anthropic_beta",
    "diagnostics",
    "messages",
    "output_config",
    "output_format",
    "server_timeout_minutes",
    "stop_sequences",
    "system",
];
const ON_BOTH_OPENAI_WIRES: &[&str] = &[
    "parallel_tool_calls",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "store",
    "stream_options",
    "top_logprobs",
    "user",
];
const ON_RESPONSES: &[&str] = &[
    "client_metadata",
    "include",
    "input",
    "instructions",
    "max_tool_calls",
    "text",
    "truncation",
];
const ON_CHAT: &[&str] = &[
    "cache_prompt",
    "chat_template_kwargs",
    "enable_thinking",
    "frequency_penalty",
    "function_call",
    "functions",
    "grammar",
    "include_reasoning",
    "keep_alive",
    "logit_bias",
    "logprobs",
    "messages",
    "min_p",
    "presence_penalty",
    "provider",
    "reasoning_effort",
    "repeat_penalty",
    "repetition_penalty",
    "response_format",
    "seed",
    "stop",
    "transforms",
    "usage",
    "verbosity",
];

/// Fields that add no cost only with one of these values, which are written as JSON.
const WITH_THESE_VALUES: [(&str, &[&str]); 12] = [
    ("background", &["false"]),
    ("best_of", &["1"]),
    ("fallbacks", &["[]"]),
    ("inference_geo", &[r#""global""#, r#""us""#]),
    ("mcp_servers", &["[]"]),
    ("modalities", &[r#"["text"]"#]),
    ("models", &["[]"]),
    ("n", &["1"]),
    ("n_cmpl", &["1"]),
    ("plugins", &["[]"]),
    ("service_tier", &[r#""auto""#, r#""default""#, r#""flex""#, r#""standard_only""#]),
    ("speed", &[r#""standard""#]),
];

const REASONING_SETTINGS: [&str; 7] =
    ["context", "effort", "enabled", "exclude", "generate_summary", "max_tokens", "summary"];

/// Refuses a request that has any other field. `allowed` are those that the user has added.
pub(crate) fn check(body: &Object, wire: Wire, allowed: &[String]) -> Result<(), Refusal> {
    for (name, value) in &body.fields {
        let is_allowed = allowed.iter().any(|allowed| allowed == name);
        if json::is_null(value) || is_allowed || is_always_bounded(name, wire) {
            continue;
        }
        match name.as_ref() {
            "reasoning" => check_reasoning(value)?,
            "context_management" => check_context_management(value)?,
            name => match WITH_THESE_VALUES.iter().find(|(known, _)| *known == name) {
                Some((_, values)) if values.contains(&value.get()) => {}
                Some(_) => return Err(Refusal::unbounded(format_args!("this `{name}`"))),
                None => return Err(Refusal::unknown_field(name)),
            },
        }
    }
    Ok(())
}

fn is_always_bounded(name: &str, wire: Wire) -> bool {
    let on_this_wire: &[&[&str]] = match wire {
        Wire::Messages => &[ON_MESSAGES],
        Wire::Responses => &[ON_BOTH_OPENAI_WIRES, ON_RESPONSES],
        Wire::Chat => &[ON_BOTH_OPENAI_WIRES, ON_CHAT],
    };
    ON_EVERY_WIRE.contains(&name)
        || LIMIT_FIELDS.contains(&name)
        || on_this_wire.iter().any(|names| names.contains(&name))
}

fn check_reasoning(reasoning: &RawValue) -> Result<(), Refusal> {
    for (name, value) in Object::from_value(reasoning).unwrap_or_default().fields {
        let is_standard_mode = name == "mode" && value.get() == r#""standard""#;
        if !REASONING_SETTINGS.contains(&&*name) && !is_standard_mode && !json::is_null(value) {
            return Err(Refusal::unbounded(format_args!("this `reasoning.{name}`")));
        }
    }
    Ok(())
}

/// Allows the edits that only clear old content. Others, such as compaction, run the model again.
fn check_context_management(management: &RawValue) -> Result<(), Refusal> {
    let management: Value = json::parse(management).unwrap_or_default();
    // The field is either a list of edits, or an object that has such a list under `edits`.
    let edits = management.get("edits").unwrap_or(&management).as_array();
    for edit in edits.into_iter().flatten() {
        let kind = edit["type"].as_str().unwrap_or_default();
        if !kind.starts_with("clear_") {
            return Err(Refusal::unbounded(format_args!("`{kind}` in `context_management`")));
        }
    }
    Ok(())
}
