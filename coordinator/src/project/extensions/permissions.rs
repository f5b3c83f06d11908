//! Merges the deny, ask and allow rules of pleach's settings and Claude Code's.

use pleach_worker::protocol::{Pattern, Permissions};

use super::Sources;
use super::claude::ClaudeSettings;

/// A repository can only tighten the user's rules, so its `allow` lists are ignored.
pub(super) fn merge(
    sources: &Sources,
    settings: &[ClaudeSettings],
    notes: &mut Vec<String>,
) -> Permissions {
    if !sources.project_rules.allow.is_empty() {
        notes.push("Left out `commands.allow`: only your own settings can allow a command.".into());
    }
    let mut deny = Vec::new();
    let mut ask = Vec::new();
    for rules in [sources.user_rules, sources.project_rules] {
        deny.extend(rules.deny.iter().map(|text| command_pattern(text)));
        ask.extend(rules.ask.iter().map(|text| command_pattern(text)));
    }
    for file in settings {
        deny.extend_from_slice(&file.deny);
        ask.extend_from_slice(&file.ask);
    }
    Permissions {
        deny,
        ask,
        allow_only: allow_list(&sources.user_rules.allow, settings),
        checkout: sources.repo.checkout().unwrap_or(sources.repo.common_dir()).to_owned(),
        home: sources.home.clone(),
    }
}

/// Only `commands.allow` in the user's settings restricts commands to a list. The user's Claude Code
/// settings then add to that list.
fn allow_list(user_allow: &[String], settings: &[ClaudeSettings]) -> Option<Vec<Pattern>> {
    if user_allow.is_empty() {
        return None;
    }
    let mut allowed: Vec<Pattern> = user_allow.iter().map(|text| command_pattern(text)).collect();
    for file in settings.iter().filter(|file| file.is_users) {
        allowed.extend_from_slice(&file.allow);
    }
    Some(allowed)
}

/// Parses a pattern from `[commands]`, where it is a shell command unless it plainly names a tool.
fn command_pattern(text: &str) -> Pattern {
    let names_tool = text.starts_with("mcp__") || text.starts_with(char::is_uppercase);
    if names_tool && let Some(pattern) = Pattern::parse(text) {
        return pattern;
    }
    Pattern { tool: "Bash".into(), subject: Some(text.trim().to_owned()) }
}
