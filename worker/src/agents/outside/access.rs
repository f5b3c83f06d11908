//! Where an outside agent keeps its files, and what the sandbox must allow for it.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::Adapter;
use crate::protocol::{Agent, Billing, Outside, Policy};
use crate::runner::Runner;

/// Environment variables, each with the folder that it names.
type HomeVariables = Vec<(&'static str, PathBuf)>;

/// A folder for an agent's settings, login or conversations.
pub struct AgentHome {
    /// The environment variable that names the folder.
    pub variable: &'static str,
    /// The folder that is used when the variable is not set, relative to the home folder.
    pub default: &'static str,
    /// The paths within the folder that belong to the agent. `""` is the whole folder.
    pub agent_paths: &'static [&'static str],
}

impl AgentHome {
    /// Where this folder is for the user, outside any sandbox.
    pub fn user_folder(&self) -> Option<PathBuf> {
        if let Some(folder) = std::env::var_os(self.variable).map(PathBuf::from)
            && folder.is_absolute()
        {
            return Some(folder);
        }
        Some(std::env::home_dir()?.join(self.default))
    }

    /// The agent's paths within the user's folder.
    fn user_paths(&self) -> Vec<PathBuf> {
        let Some(folder) = self.user_folder() else { return Vec::new() };
        self.agent_paths.iter().map(|path| folder.join(path)).collect()
    }
}

/// The sandbox policy for an agent's own processes: the slot's policy, widened for an outside agent.
pub fn policy(agent: &Agent, slot: &Policy) -> Policy {
    let mut policy = slot.clone();
    let Agent::Outside { program, billing } = agent else { return policy };
    if let Some(folder) = install_folder(*program)
        && !slot.hidden.iter().any(|hidden| folder.starts_with(hidden))
    {
        policy.readable.push(folder);
    }
    if let Billing::Login { .. } = billing {
        policy.network = true;
        for home in Adapter::of(*program).homes {
            policy.writable.extend(home.user_paths());
        }
    }
    policy
}

/// Creates a metered agent's folders in the slot's own home, where it can't find the user's login.
pub fn create_private_homes(homes: &[AgentHome], runner: &Runner) -> io::Result<HomeVariables> {
    let slot_home = runner.home();
    std::fs::create_dir_all(&slot_home)?;
    // Commands can leave links in the slot's home, and a `Dir` follows no link that leads out of it.
    let dir = Dir::open_ambient_dir(&slot_home, cap_std::ambient_authority())?;
    let mut variables = Vec::new();
    for home in homes {
        dir.create_dir_all(home.default)?;
        variables.push((home.variable, slot_home.join(home.default)));
    }
    Ok(variables)
}

/// The variables that lead an agent to the user's own folders. Only a sandboxed agent needs them,
/// because the sandbox changes `HOME`.
pub fn user_homes(homes: &[AgentHome], runner: &Runner) -> HomeVariables {
    if !runner.is_confined() {
        return Vec::new();
    }
    let mut variables = Vec::new();
    for home in homes {
        if let Some(folder) = home.user_folder()
            && home.user_paths().iter().any(|path| path.exists())
        {
            variables.push((home.variable, folder));
        }
    }
    variables
}

/// The folder of the files that an agent's program loads: its outermost `node_modules`, or else its
/// `bin`. By itself, the sandbox lets in only the program and node.
fn install_folder(program: Outside) -> Option<PathBuf> {
    let file = find_on_path(program.name())?;
    if let Some(packages) = file.ancestors().filter(|path| path.ends_with("node_modules")).last() {
        return Some(packages.to_owned());
    }
    file.parent().filter(|folder| folder.ends_with("bin")).map(Path::to_owned)
}

/// The first file with this name on the `PATH`, with its links resolved.
fn find_on_path(name: &str) -> Option<PathBuf> {
    for folder in std::env::split_paths(&std::env::var_os("PATH")?) {
        if let Ok(file) = folder.join(name).canonicalize()
            && file.is_file()
        {
            return Some(file);
        }
    }
    None
}
