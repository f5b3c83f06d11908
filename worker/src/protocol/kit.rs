//! What the user has already set up for agents: skills, MCP servers, hooks and rules.
//!
//! The lead has parsed all of it, and has left out whatever may not run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// It can hold secrets that a trusted server was given, so it is never written to disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kit {
    pub skills: Vec<Skill>,
    pub servers: Vec<McpServer>,
    /// In the order in which they run.
    pub hooks: Vec<Hook>,
    pub permissions: Permissions,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub body: String,
    /// From the tree's root for a project's skill, and absolute for one of the user's.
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
    /// Narrows it further, to the calls that this names.
    pub only_if: Option<Pattern>,
    pub command: String,
    pub time_limit: Duration,
    /// Only the user's own hook can allow what the user's rules would ask about.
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
    /// If there is such a list, a command that it does not cover is asked about.
    pub allow_only: Option<Vec<Pattern>>,
    /// Patterns for files are read as if the worktree stood here, where the user thinks of it.
    pub checkout: PathBuf,
    /// What `~` stands for in them.
    pub home: Option<PathBuf>,
}

/// Names calls as Claude Code does: `Bash(git push:*)`, `Read(./.env)`, `mcp__tracker`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern {
    pub tool: String,
    /// A command or a path. `None` names every call of the tool.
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
    /// `None` unless the text has the form `Tool` or `Tool(subject)`.
    pub fn parse(text: &str) -> Option<Pattern> {
        let (tool, subject) = match text.trim().split_once('(') {
            Some((tool, rest)) => (tool, Some(rest.strip_suffix(')')?.trim())),
            None => (text.trim(), None),
        };
        let is_name = |c: char| c.is_ascii_alphanumeric() || "_-*".contains(c);
        let subject = subject.filter(|subject| !matches!(*subject, "" | "*")).map(str::to_owned);
        (!tool.is_empty() && tool.chars().all(is_name))
            .then(|| Pattern { tool: tool.to_owned(), subject })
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
