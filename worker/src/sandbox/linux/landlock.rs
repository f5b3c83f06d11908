//! Turns a layout into Landlock rules, which the helper process applies to itself.

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use serde::{Deserialize, Serialize};

use super::layout::{Access, Layout};

/// An older kernel enforces as much of this version as it supports.
const NEWEST_ABI: ABI = ABI::V9;

#[derive(Default, Serialize, Deserialize)]
pub struct LandlockRules {
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
}

impl LandlockRules {
    pub fn new(layout: &Layout) -> LandlockRules {
        let mut rules = LandlockRules::default();
        for (path, access) in layout.effective_rules() {
            match access {
                Access::Read => grant(path, access, layout, &mut rules.readable),
                Access::Write => grant(path, access, layout, &mut rules.writable),
                Access::Hidden | Access::Scratch => {}
            }
        }
        rules
    }

    /// Restricts the calling thread and all that it starts.
    pub fn enforce(&self) -> io::Result<()> {
        // Without this right, no file could be moved to another folder.
        if strict_ruleset().handle_access(AccessFs::Refer).is_err() {
            return Err(io::Error::other("it needs Linux 5.19 or newer, with Landlock turned on"));
        }
        self.restrict().map_err(io::Error::other)?;
        // Drop all capabilities, with which root could read other processes' memory and environment.
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        Ok(set_capabilities(None, sets)?)
    }

    fn restrict(&self) -> Result<(), RulesetError> {
        let read = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
        Ruleset::default()
            .handle_access(AccessFs::from_all(NEWEST_ABI))?
            .scope(Scope::from_all(NEWEST_ABI))?
            .create()?
            .add_rules(path_beneath_rules(&self.readable, read))?
            .add_rules(path_beneath_rules(&self.writable, AccessFs::from_all(NEWEST_ABI)))?
            .restrict_self()
            .map(drop)
    }
}

/// Puts the calling thread in a nested Landlock domain, so that the commands that it starts can't
/// signal the helper's main thread. Does nothing on a kernel that can't restrict signals.
pub fn enter_nested_domain() -> Result<(), RulesetError> {
    let Ok(ruleset) = strict_ruleset().scope(Scope::Signal) else { return Ok(()) };
    // Every domain forbids moving files between folders, unless it has a rule that allows it.
    ruleset
        .handle_access(AccessFs::Refer)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::Refer))?
        .restrict_self()?;
    Ok(())
}

/// Describes what Landlock can't restrict on this kernel.
pub fn gaps() -> String {
    let mut gaps = vec!["the network"];
    if strict_ruleset().handle_access(AccessFs::ResolveUnix).is_err() {
        gaps.push("unix sockets (such as Docker's)");
    }
    if strict_ruleset().scope(Scope::Signal).is_err() {
        gaps.push("signals to other processes");
    }
    if strict_ruleset().handle_access(AccessFs::Truncate).is_err() {
        gaps.push("emptying other files");
    }
    format!("it does not restrict {} or changes to file modes and times", gaps.join(", "))
}

/// A ruleset that fails on a feature that the kernel lacks, instead of leaving it out.
fn strict_ruleset() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

/// Adds `path` to `granted`. A Landlock rule can't have exceptions, so a folder that contains a
/// path with less access is granted entry by entry instead.
fn grant(path: &Path, access: Access, layout: &Layout, granted: &mut Vec<PathBuf>) {
    let has_exception = layout
        .effective_rules()
        .any(|(inner, inner_access)| inner_access < access && inner.starts_with(path));
    if !has_exception {
        granted.push(path.to_owned());
        return;
    }
    let entries = match path.read_dir() {
        Ok(entries) => entries,
        Err(error) => {
            tracing::debug!(path = %path.display(), %error, "could not list a folder to allow");
            return;
        }
    };
    for entry in entries.flatten() {
        let path = entry.path();
        // Skip links, because a rule on a link applies to its target.
        if !path.is_symlink() && layout.access(&path) == access {
            grant(&path, access, layout, granted);
        }
    }
}
