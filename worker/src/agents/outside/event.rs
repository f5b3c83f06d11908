//! The events into which every outside agent's output is parsed, and helpers for parsing it.

use pleach_prompts::outside::StopReason;
use serde_json::Value;

use crate::protocol::Usage;

pub enum AgentEvent {
    /// The agent is working in the conversation with this id.
    Started {
        session: String,
    },
    Thinking,
    /// Text from the model.
    Text(String),
    ToolCall {
        id: String,
        tool: String,
        input: Value,
    },
    ToolResult {
        id: String,
        text: String,
        is_error: bool,
    },
    /// A message from the agent's program, not from the model.
    Diagnostic(String),
    /// What one model call has used so far. A later event for the same call may report more.
    CallUsage {
        call: String,
        usage: Usage,
    },
    /// What the whole conversation has used, including earlier runs of the program.
    SessionUsage(Usage),
    /// The login has reached its usage limit. `resets_at` is in seconds since 1970.
    UsageLimit {
        resets_at: Option<u64>,
    },
    /// A call got HTTP status 402, with which the meter refuses to pay for it.
    PaymentRefused,
    Finished,
    Failed(String),
}

impl AgentEvent {
    /// The failure of a turn whose last reply ended with a finish reason such as `max_tokens`.
    pub fn reply_cut_off(reason: &str) -> AgentEvent {
        AgentEvent::Failed(StopReason::ReplyCutOff { reason }.to_string())
    }
}

/// The value as a string, or an empty string if it is something else.
pub fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The value as an array, or an empty one if it is something else.
pub fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The value as a count of tokens, or zero if it is something else.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// The text of content that is either a string or a list of blocks.
pub fn content_text(content: &Value) -> String {
    if let Some(text) = content.as_str() {
        return text.to_owned();
    }
    let texts: Vec<&str> =
        array(content).iter().filter_map(|block| block["text"].as_str()).collect();
    texts.join("\n")
}
