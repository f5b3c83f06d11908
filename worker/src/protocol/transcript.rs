//! A task's transcript. The lead stores it as JSON Lines, so later versions must still read these.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Session;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The conversation starts afresh here.
    Restart,
    /// The system prompt and tools, kept so that a resumed conversation has the very same prefix.
    System {
        text: String,
        #[serde(default)]
        tools: Vec<ToolSpec>,
        /// After a compaction, the parts from which the next prompt was made.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        memory: Option<Box<Memory>>,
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
    /// Where an outside agent can take up its conversation. The last one counts.
    Session(Session),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be valid JSON.
    pub arguments: String,
}

/// A tool as the model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// What a conversation hands on to the one that takes its place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The very first prompt.
    pub task: String,
    /// Why the agent's work last came back.
    pub failure: Option<String>,
    /// What else it was told, by the user above all.
    pub messages: Vec<String>,
    pub todo: Vec<String>,
    pub summary: Option<String>,
}
