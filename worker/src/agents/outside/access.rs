//! Where an outside agent keeps its files, and what the sandbox must let in for it.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::Adapter;
use crate::protocol::{Agent, Billing, Outside, Policy};
use crate::runner::Runner;

type Places = Vec<(&'static str, PathBuf)>;

/// A folder for an agent's settings, login or conversations.
pub struct Home {
    pub variable: &'static str,
    /// What the variable stands for when it is not set, from the home folder.
    pub default: &'static str,
    /// The agent's own part of that place.
    pub own: &'static [&'static str],
}

impl Home {
    pub fn users(&self) -> Option<PathBuf> {
        let moved = std::env::var_os(self.variable).map(PathBuf::from);
        moved
            .filter(|path| path.is_absolute())
            .or_else(|| Some(std::env::home_dir()?.join(self.default)))
    }

    fn users_own(&self) -> Vec<PathBuf> {
        self.users().iter().flat_map(|place| self.own.iter().map(|part| place.join(part))).collect()
    }
}

/// The slot's policy, widened for an agent's own processes. Only an outside agent needs more.
pub fn policy(agent: &Agent, slot: &Policy) -> Policy {
    let mut policy = slot.clone();
    let &Agent::Outside { program, ref billing } = agent else { return policy };
    let is_hidden = |folder: &PathBuf| slot.hidden.iter().any(|hidden| folder.starts_with(hidden));
    policy.readable.extend(install_folder(program).filter(|folder| !is_hidden(folder)));
    if let Billing::Login { .. } = billing {
        policy.network = true;
        policy.writable.extend(Adapter::of(program).homes.iter().flat_map(Home::users_own));
    }
    policy
}

/// Folders in the slot's own home, where there is no login to find.
pub fn private_homes(homes: &[Home], runner: &Runner) -> io::Result<Places> {
    let top = &runner.home();
    std::fs::create_dir_all(top)?;
    // Commands write here too, and a `Dir` follows no link that leads out of it.
    let dir = Dir::open_ambient_dir(top, cap_std::ambient_authority())?;
    let make = |home: &Home| {
        dir.create_dir_all(home.default).map(|()| (home.variable, top.join(home.default)))
    };
    homes.iter().map(make).collect()
}

/// The user's own folders, which must be named where the sandbox has moved `HOME`.
pub fn users_homes(homes: &[Home], runner: &Runner) -> Places {
    let is_let_in =
        |home: &&Home| runner.is_confined() && home.users_own().iter().any(|path| path.exists());
    homes.iter().filter(is_let_in).filter_map(|home| Some((home.variable, home.users()?))).collect()
}

/// The sandbox shows the program and node wherever they are, but not the files that the program loads.
fn install_folder(program: Outside) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let candidates = std::env::split_paths(&path).map(|folder| folder.join(program.name()));
    let file =
        candidates.filter_map(|file| file.canonicalize().ok()).find(|file| file.is_file())?;
    let packages = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    packages.or(file.parent().filter(|folder| folder.ends_with("bin"))).map(Path::to_owned)
}
