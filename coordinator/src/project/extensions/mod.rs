//! Gathers the skills, MCP servers, hooks and rules that the user already has.
//!
//! The repository's are read from the commit at which the run started, so no worker can change them.

mod claude;
mod files;
mod hooks;
mod servers;
mod skills;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use pleach_git::{Oid, Repo};
use pleach_worker::protocol::{Kit, Pattern, Permissions, Rules};

use claude::Settings;
use files::Committed;

use crate::Result;
use crate::text::counted;

pub(crate) struct Sources<'a> {
    pub repo: &'a Repo,
    /// The target at the start of the run. No worker can have written to it.
    pub origin: &'a Oid,
    /// `None` where the user's own files must be left out.
    pub home: Option<PathBuf>,
    /// From `[commands]` in the user's settings, and in the repository's.
    pub user_rules: &'a Rules,
    pub project_rules: &'a Rules,
    /// The variables that hold providers' keys, which no server is ever given.
    pub key_variables: Vec<String>,
    pub is_trusted: bool,
    pub is_confined: bool,
}

#[derive(Default)]
pub(crate) struct Gathered {
    pub kit: Kit,
    /// The user's own skills and hook scripts, which the sandbox must let commands read.
    pub readable: Vec<PathBuf>,
    /// For the start-up lines: what is in force, and what was left out and why.
    pub notes: Vec<String>,
}

pub(crate) fn gather(sources: &Sources) -> Result<Gathered> {
    let mut notes = Vec::new();
    let committed = Committed::at(sources.repo, sources.origin)?;
    let settings = claude::read_all(sources, &committed, &mut notes)?;
    let mut kit = Kit {
        skills: skills::find(&committed, sources.home.as_deref(), &mut notes),
        servers: servers::find(sources, &committed, &settings, &mut notes)?,
        hooks: hooks::select(sources, &settings, &mut notes),
        permissions: permissions(sources, &settings, &mut notes),
    };
    let folders = kit.skills.iter().map(|skill| skill.folder.clone());
    let mut readable: Vec<_> = folders.filter(|folder| folder.is_absolute()).collect();
    if let Some(home) = sources.home.as_ref().filter(|_| sources.is_confined) {
        for hook in kit.hooks.iter_mut().filter(|hook| hook.is_users) {
            readable.extend(hooks::scripts(&hook.command, home));
            hook.command = hooks::with_real_home(&hook.command, home);
        }
    }
    Ok(Gathered { readable, notes: summary(&kit).into_iter().chain(notes).collect(), kit })
}

/// The repository's rules can only tighten the user's, so its `allow` lists count for nothing.
fn permissions(sources: &Sources, settings: &[Settings], notes: &mut Vec<String>) -> Permissions {
    let Sources { user_rules: user, project_rules: project, .. } = sources;
    if !project.allow.is_empty() {
        notes.push("Left out `commands.allow`: only your own settings can allow a command.".into());
    }
    let deny = user.deny.iter().chain(&project.deny).map(|text| command_pattern(text));
    let ask = user.ask.iter().chain(&project.ask).map(|text| command_pattern(text));
    let allow = user.allow.iter().map(|text| command_pattern(text));
    let own = settings.iter().filter(|file| file.is_users);
    Permissions {
        deny: deny.chain(settings.iter().flat_map(|file| file.deny.clone())).collect(),
        ask: ask.chain(settings.iter().flat_map(|file| file.ask.clone())).collect(),
        allow_only: (!user.allow.is_empty())
            .then(|| allow.chain(own.flat_map(|file| file.allow.clone())).collect()),
        checkout: sources.repo.checkout().unwrap_or(sources.repo.common_dir()).to_owned(),
        home: sources.home.clone(),
    }
}

/// In `[commands]`, a pattern is a command unless it plainly names a tool.
fn command_pattern(text: &str) -> Pattern {
    let names_tool = text.starts_with("mcp__") || text.starts_with(char::is_uppercase);
    Pattern::parse(text)
        .filter(|_| names_tool)
        .unwrap_or_else(|| Pattern { tool: "Bash".into(), subject: Some(text.trim().to_owned()) })
}

fn summary(kit: &Kit) -> Option<String> {
    let Permissions { deny, ask, allow_only, .. } = &kit.permissions;
    let rules = deny.len() + ask.len() + allow_only.as_ref().map_or(0, Vec::len);
    let counts = [
        (kit.skills.len(), "skill"),
        (kit.servers.len(), "MCP server"),
        (kit.hooks.len(), "hook"),
        (rules, "rule"),
    ];
    let parts: Vec<_> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|&(count, it)| counted(count, it))
        .collect();
    (!parts.is_empty()).then(|| format!("The agent has {}.", parts.join(", ")))
}
