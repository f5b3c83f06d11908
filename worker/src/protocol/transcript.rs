//! A task's transcript. The lead stores it as JSON Lines, so later versions must still read these.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Session;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TranscriptEntry {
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
    Prompt { text: String },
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
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    /// The provider rejected the images since the last reply, so they are not sent again.
    ImagesRejected { why: String },
    /// What an outside program printed.
    Output { text: String },
    /// The session that an outside agent can resume. Only the last such entry counts.
    Session(Session),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The arguments as the model wrote them, which need not be valid JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

/// A tool's description for the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// What is carried over when a conversation is compacted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The very first prompt.
    pub task: String,
    /// Why the agent's work was last rejected.
    pub failure: Option<String>,
    /// The other messages to the agent, mostly from the user.
    pub messages: Vec<String>,
    pub todo: Vec<String>,
    pub summary: Option<String>,
}
