//! A layout as Landlock's rules, which a process lays on itself.

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use serde::{Deserialize, Serialize};

use super::layout::{Access, Layout};

/// An older kernel enforces as much of this as it knows.
const NEWEST: ABI = ABI::V9;

#[derive(Default, Serialize, Deserialize)]
pub struct Rules {
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
}

impl Rules {
    pub fn new(layout: &Layout) -> Rules {
        let mut rules = Rules::default();
        for (path, access) in layout.borders() {
            match access {
                Access::Read => grant(path, access, layout, &mut rules.readable),
                Access::Write => grant(path, access, layout, &mut rules.writable),
                Access::Hidden | Access::Scratch => {}
            }
        }
        rules
    }

    /// Binds the calling thread and all that it starts.
    pub fn enforce(&self) -> io::Result<()> {
        // Without this right, no file could be moved to another folder.
        if strict().handle_access(AccessFs::Refer).is_err() {
            return Err(io::Error::other("it needs Linux 5.19 or newer, with Landlock turned on"));
        }
        self.restrict().map_err(io::Error::other)?;
        // Root's capabilities would open other processes' memory and environment.
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        Ok(set_capabilities(None, sets)?)
    }

    fn restrict(&self) -> Result<(), RulesetError> {
        let read = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
        Ruleset::default()
            .handle_access(AccessFs::from_all(NEWEST))?
            .scope(Scope::from_all(NEWEST))?
            .create()?
            .add_rules(path_beneath_rules(&self.readable, read))?
            .add_rules(path_beneath_rules(&self.writable, AccessFs::from_all(NEWEST)))?
            .restrict_self()
            .map(drop)
    }
}

/// Puts the calling thread a level deeper, so that what it starts can't signal this process.
pub fn nest() -> io::Result<()> {
    let Ok(ruleset) = strict().scope(Scope::Signal) else { return Ok(()) };
    // Every level forbids moves between folders, unless it says otherwise.
    let nest = || {
        let ruleset = ruleset.handle_access(AccessFs::Refer)?.create()?;
        ruleset.add_rules(path_beneath_rules(["/"], AccessFs::Refer))?.restrict_self()
    };
    nest().map(drop).map_err(io::Error::other)
}

pub fn gaps() -> String {
    let lacks = |right| strict().handle_access(right).is_err();
    let gaps = [
        (true, "the network"),
        (lacks(AccessFs::ResolveUnix), "unix sockets (such as Docker's)"),
        (strict().scope(Scope::Signal).is_err(), "signals to other processes"),
        (lacks(AccessFs::Truncate), "emptying other files"),
    ];
    let open: Vec<_> = gaps.iter().filter(|(is_open, _)| *is_open).map(|(_, gap)| *gap).collect();
    format!("{} and other files' modes and times stay open", open.join(", "))
}

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

/// A rule has no exceptions, so a folder that holds one is granted entry by entry.
fn grant(path: &Path, access: Access, layout: &Layout, granted: &mut Vec<PathBuf>) {
    if !layout.borders().any(|(inner, less)| less < access && inner.starts_with(path)) {
        return granted.push(path.to_owned());
    }
    for entry in path.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        // A rule on a link would be one on its target.
        if !path.is_symlink() && layout.access(&path) == access {
            grant(&path, access, layout, granted);
        }
    }
}
