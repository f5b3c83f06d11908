//! Gathers the skills, MCP servers, hooks and rules that the user already has.
//!
//! The repository's files are read from the commit at which the run started, so no worker can change
//! them.

mod claude;
mod files;
mod guides;
mod hooks;
mod permissions;
mod servers;
mod skills;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use pleach_git::{Oid, Repo};
use pleach_worker::protocol::{Extensions, Permissions, Rules};

use files::CommittedFiles;

use crate::Result;
use crate::text::counted;

/// Where extensions come from, and how far they are trusted.
pub(crate) struct Sources<'a> {
    pub repo: &'a Repo,
    /// The target's commit at the start of the run. No worker can have written to it.
    pub origin: &'a Oid,
    /// The user's home folder, or `None` if the user's own files must be left out.
    pub home: Option<PathBuf>,
    /// `[commands]` in the user's settings.
    pub user_rules: &'a Rules,
    /// `[commands]` in the repository's settings.
    pub project_rules: &'a Rules,
    /// The variables that hold providers' keys, which no MCP server is ever given.
    pub key_variables: Vec<String>,
    /// Whether the user trusts the repository, as with `--trust`.
    pub is_trusted: bool,
    /// Whether commands run in a sandbox.
    pub is_confined: bool,
}

#[derive(Default)]
pub(crate) struct Gathered {
    pub kit: Extensions,
    /// The user's own skills and hook scripts, which the sandbox must let commands read.
    pub readable: Vec<PathBuf>,
    /// Lines to show at start-up: what is in force, and what was left out and why.
    pub notes: Vec<String>,
}

pub(crate) fn gather(sources: &Sources) -> Result<Gathered> {
    let mut notes = Vec::new();
    let committed = CommittedFiles::at(sources.repo, sources.origin)?;
    let settings = claude::read_all(sources, &committed, &mut notes)?;
    let mut extensions = Extensions {
        skills: skills::find(&committed, sources.home.as_deref(), &mut notes),
        servers: servers::find(sources, &committed, &settings, &mut notes),
        hooks: hooks::select(sources, &settings, &mut notes),
        permissions: permissions::merge(sources, &settings, &mut notes),
    };

    guides::note_left_out(&committed, &mut notes);

    let mut readable = Vec::new();
    for skill in &extensions.skills {
        // Only the user's own skills have an absolute path, outside the worktree.
        if skill.folder.is_absolute() {
            readable.push(skill.folder.clone());
        }
    }
    if sources.is_confined
        && let Some(home) = &sources.home
    {
        for hook in extensions.hooks.iter_mut().filter(|hook| hook.is_users) {
            readable.extend(hooks::scripts_in_home(&hook.command, home));
            hook.command = hooks::with_real_home(&hook.command, home);
        }
    }
    if let Some(summary) = summary(&extensions) {
        notes.insert(0, summary);
    }
    Ok(Gathered { kit: extensions, readable, notes })
}

/// A sentence that counts the extensions, if there are any.
fn summary(extensions: &Extensions) -> Option<String> {
    let Permissions { deny, ask, allow_only, .. } = &extensions.permissions;
    let rules = deny.len() + ask.len() + allow_only.as_ref().map_or(0, Vec::len);
    let mut parts = Vec::new();
    for (count, noun) in [
        (extensions.skills.len(), "skill"),
        (extensions.servers.len(), "MCP server"),
        (extensions.hooks.len(), "hook"),
        (rules, "rule"),
    ] {
        if count > 0 {
            parts.push(counted(count, noun));
        }
    }
    if parts.is_empty() {
        return None;
    }
    Some(format!("The agent has {}.", parts.join(", ")))
}
