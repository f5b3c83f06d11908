//! What the user has already set up for agents: skills, MCP servers, hooks and rules.
//!
//! The lead has parsed all of it, and has left out whatever may not run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The extensions of one run. They are never written to disk, because a trusted MCP server's
/// settings can hold secrets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extensions {
    pub skills: Vec<Skill>,
    pub servers: Vec<McpServer>,
    /// The hooks, in the order in which they run.
    pub hooks: Vec<Hook>,
    pub permissions: Permissions,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub body: String,
    /// The skill's folder: relative to the worktree for a project's skill, absolute for a user's.
    pub folder: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct McpServer {
    pub name: String,
    pub transport: Transport,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String>, has_network: bool },
    Http { url: String, headers: BTreeMap<String, String> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub event: HookEvent,
    /// A regular expression for the names of tools. `None` matches all.
    pub matcher: Option<String>,
    /// If set, the hook runs only for calls that also match this pattern.
    pub only_if: Option<Pattern>,
    pub command: String,
    pub time_limit: Duration,
    /// Whether the hook comes from the user's own settings. Only such a hook can allow a command
    /// that [`Permissions::allow_only`] does not list.
    pub is_users: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookEvent {
    PreToolUse,
    PostToolUse,
    Stop,
}

/// The rules of every source, taken together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Permissions {
    pub deny: Vec<Pattern>,
    pub ask: Vec<Pattern>,
    /// If set, a command that matches none of these patterns needs approval.
    pub allow_only: Option<Vec<Pattern>>,
    /// The user's checkout. File patterns were written for it, so they are matched as if the
    /// worktree were there.
    pub checkout: PathBuf,
    /// The folder that `~` stands for in file patterns.
    pub home: Option<PathBuf>,
}

/// A pattern for tool calls, in Claude Code's syntax: `Bash(git push:*)`, `Read(./.env)`, `mcp__tracker`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern {
    pub tool: String,
    /// A command or a path. `None` matches every call of the tool.
    pub subject: Option<String>,
}

/// Patterns for commands, as `[commands]` lists them. Deny comes first, then ask, then allow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub deny: Vec<String>,
    pub ask: Vec<String>,
    pub allow: Vec<String>,
}

impl Pattern {
    /// Parses `Tool` or `Tool(subject)`. Returns `None` for any other form.
    pub fn parse(text: &str) -> Option<Pattern> {
        let (tool, subject) = match text.trim().split_once('(') {
            Some((tool, rest)) => (tool, Some(rest.strip_suffix(')')?.trim())),
            None => (text.trim(), None),
        };
        let is_name_char = |c: char| c.is_ascii_alphanumeric() || "_-*".contains(c);
        if tool.is_empty() || !tool.chars().all(is_name_char) {
            return None;
        }
        let subject = match subject {
            None | Some("" | "*") => None,
            Some(subject) => Some(subject.to_owned()),
        };
        Some(Pattern { tool: tool.to_owned(), subject })
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.subject {
            Some(subject) => write!(f, "{}({subject})", self.tool),
            None => f.write_str(&self.tool),
        }
    }
}
