//! What a script sees: one model call, in the same shape on every wire.

use serde_json::Value;

/// The API that a request came in on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wire {
    /// Anthropic's `/v1/messages`.
    Messages,
    /// OpenAI's `/v1/responses`.
    Responses,
    /// `/v1/chat/completions`, which many servers speak.
    Chat,
}

/// One call to the model.
#[derive(Clone, Debug)]
pub struct Request {
    pub wire: Wire,
    /// The URL's path, with its query.
    pub path: String,
    pub model: String,
    /// The HTTP headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Value,
    pub system: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    pub turns: Vec<Turn>,
    pub max_output: Option<u64>,
}

/// One step of a conversation.
#[derive(Clone, Debug, PartialEq)]
pub enum Turn {
    User(String),
    Assistant { text: String, calls: Vec<ToolCall> },
    ToolResult { id: String, text: String, is_error: bool },
}

/// A call that the model made earlier in the conversation.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The parsed arguments. If they were not JSON, this is a string with their raw text.
    pub arguments: Value,
}

impl Request {
    /// The task's id, from the first line in a prompt that has the form ``# Task `ID`: TITLE``.
    pub fn task(&self) -> Option<&str> {
        self.prompt_lines().find_map(|line| Some(line.strip_prefix("# Task `")?.split_once('`')?.0))
    }

    /// Whether this is the planner's conversation.
    pub fn is_planner(&self) -> bool {
        self.prompt_lines().any(|line| line.trim_end() == "# Plan the work")
    }

    /// The number of user turns: 1 on a first attempt, 2 once a failure or conflict is appended.
    pub fn prompts(&self) -> usize {
        self.user_turns().count()
    }

    /// The newest user turn.
    pub fn last_prompt(&self) -> &str {
        self.user_turns().last().unwrap_or_default()
    }

    /// The number of replies since the newest user turn, so 0 asks for an attempt's first reply.
    pub fn step(&self) -> usize {
        self.turns_since_last_prompt().filter(|turn| matches!(turn, Turn::Assistant { .. })).count()
    }

    /// The text of the newest tool result.
    pub fn last_result(&self) -> Option<&str> {
        self.turns.iter().rev().find_map(|turn| match turn {
            Turn::ToolResult { text, .. } => Some(text.as_str()),
            _ => None,
        })
    }

    /// The value of a header, whatever the case of its name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// The base64 text of each image in the conversation.
    pub fn images(&self) -> Vec<&str> {
        let mut images = Vec::new();
        let mut to_visit = vec![&self.body];
        while let Some(value) = to_visit.pop() {
            let url = value["image_url"].as_str().or(value["image_url"]["url"].as_str());
            if let Some((_, data)) = url.and_then(|url| url.split_once(";base64,")) {
                images.push(data);
            } else if value["type"] == "image" {
                images.extend(value["source"]["data"].as_str());
            }
            to_visit.extend(value.as_array().into_iter().flatten().rev());
            to_visit.extend(value.as_object().into_iter().flat_map(|object| object.values()));
        }
        images
    }

    /// Whether the client asked for server-sent events.
    pub fn is_streamed(&self) -> bool {
        self.body["stream"] == true
    }

    /// The turns after the newest user turn, newest first.
    fn turns_since_last_prompt(&self) -> impl Iterator<Item = &Turn> {
        self.turns.iter().rev().take_while(|turn| !matches!(turn, Turn::User(_)))
    }

    fn user_turns(&self) -> impl Iterator<Item = &str> {
        self.turns.iter().filter_map(|turn| match turn {
            Turn::User(text) => Some(text.as_str()),
            _ => None,
        })
    }

    fn prompt_lines(&self) -> impl Iterator<Item = &str> {
        self.user_turns().flat_map(str::lines)
    }
}
