//! What the built-in agent is told of the user's skills, MCP servers, hooks and rules.

use askama::Template;

pub use crate::compat::extensions::*;

/// A part of the system prompt.
#[derive(Template)]
#[template(path = "extensions/instructions.md", escape = "none")]
pub enum Instructions<'a> {
    /// The list of skills. `described` holds names with descriptions, and `others` only names.
    #[template(block = "skills")]
    Skills { described: &'a [(&'a str, String)], others: &'a str },
    /// The instructions that an MCP server gave for its tools.
    #[template(block = "server")]
    Server { name: &'a str, text: &'a str },
}

/// The `name`, `description` and `parameters` of the tool that loads a skill, as JSON.
#[derive(Template)]
#[template(path = "extensions/skill_tool.json", escape = "none")]
pub struct SkillTool;

/// What a skill, MCP server, hook or rule tells the model: a tool call's result, or a note.
#[derive(Template)]
#[template(path = "extensions/messages.md", escape = "none")]
pub enum ExtensionMessage<'a> {
    #[template(block = "skill")]
    Skill { body: &'a str, folder: &'a str, is_in_tree: bool },
    #[template(block = "unknown_skill")]
    UnknownSkill { known: &'a str },
    #[template(block = "denied_by_rule")]
    DeniedByRule { rule: &'a str },
    #[template(block = "denied_by_hook")]
    DeniedByHook { why: &'a str },
    #[template(block = "needs_approval")]
    NeedsApproval { why: &'a str },
    #[template(block = "hook_feedback")]
    HookFeedback { text: &'a str },
    #[template(block = "not_done")]
    NotDone { why: &'a str },
    #[template(block = "server_failed")]
    ServerFailed { why: &'a str },
    #[template(block = "server_timed_out")]
    ServerTimedOut { seconds: u64 },
    #[template(block = "not_text")]
    NotText,
}
