//! A task's transcript. The lead stores it as JSON Lines, so later versions must still read these.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The conversation starts afresh here.
    Restart,
    /// The system prompt, kept so that a resumed conversation has the very same prefix.
    System {
        text: String,
    },
    /// Something said to the agent.
    Prompt {
        text: String,
    },
    Reply {
        text: String,
        calls: Vec<ToolCall>,
        /// The provider's own blocks, which must be sent back unchanged.
        raw: Value,
    },
    ToolResult {
        id: String,
        text: String,
        is_error: bool,
    },
    /// What an outside program printed.
    Output {
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be valid JSON.
    pub arguments: String,
}
