//! Which sandbox is in force, and what it lets in.

use std::path::{Path, PathBuf};

use pleach_worker::protocol::{Confinement, Policy};

use super::{Layer, SandboxMode, Settings};
use crate::{Problem, Result};

/// What to do on a machine that has no sandbox.
#[derive(Clone, Copy)]
pub enum WithoutSandbox {
    Refuse,
    /// Puts a question to the user. A yes is remembered.
    Ask(fn(&str) -> bool),
    GoOn,
}

impl Settings {
    /// `hidden` are the folders that commands must not see, beside the home folder.
    pub(crate) fn policy(&self, hidden: Vec<PathBuf>, without: WithoutSandbox) -> Result<Policy> {
        let sandbox = &self.all.sandbox;
        let consent =
            super::user_folder("XDG_STATE_HOME", ".local/state")?.join("run-without-sandbox");
        let confinement = match self.has_local_slots() {
            true => choose(self.sandbox_mode(), pleach_worker::sandbox::probe, without, &consent)?,
            // Each remote slot chooses its own.
            false => self.confinements().first().copied(),
        };
        let mut readable = folders("sandbox.read", sandbox.read.as_deref())?;
        readable.extend(named_files(&self.users));
        Ok(Policy {
            confinement,
            network: sandbox.network.unwrap_or(false),
            ports: sandbox.ports.clone().unwrap_or_default(),
            variables: sandbox.variables.clone().unwrap_or_default(),
            readable,
            writable: folders("sandbox.write", sandbox.write.as_deref())?,
            hidden,
        })
    }

    /// The sandboxes that may be used, best first.
    pub(crate) fn confinements(&self) -> &'static [Confinement] {
        candidates(self.sandbox_mode())
    }

    fn sandbox_mode(&self) -> SandboxMode {
        self.all.sandbox.mode.unwrap_or(SandboxMode::Auto)
    }
}

fn candidates(mode: SandboxMode) -> &'static [Confinement] {
    match mode {
        SandboxMode::Off => &[],
        SandboxMode::Auto => &[Confinement::Bubblewrap, Confinement::Landlock],
        SandboxMode::Bubblewrap => &[Confinement::Bubblewrap],
        SandboxMode::Landlock => &[Confinement::Landlock],
    }
}

fn choose(
    mode: SandboxMode,
    probe: impl Fn(Confinement) -> std::result::Result<(), String>,
    without: WithoutSandbox,
    consent: &Path,
) -> Result<Option<Confinement>> {
    let cause = match pleach_worker::sandbox::first_that_works(candidates(mode), probe) {
        Ok(found) => return Ok(found),
        Err(faults) => format!("no sandbox works here ({faults})"),
    };
    let may_go_on = mode == SandboxMode::Auto
        && match without {
            WithoutSandbox::GoOn => true,
            _ if consent.exists() => true,
            WithoutSandbox::Refuse => false,
            WithoutSandbox::Ask(ask) => {
                let agreed = ask(&format!(
                    "{cause}, so agents would run with your own rights. Allow that from now on?"
                ));
                if agreed
                    && consent
                        .parent()
                        .is_some_and(|folder| std::fs::create_dir_all(folder).is_ok())
                {
                    _ = std::fs::write(consent, "Delete this file, and pleach asks again.\n");
                }
                agreed
            }
        };
    let mend =
        "On Linux, install bubblewrap. To let agents run with your own rights, add --sandbox off.";
    if may_go_on { Ok(None) } else { Err(Problem::new(cause, mend)) }
}

fn folders(key: &str, paths: Option<&[PathBuf]>) -> Result<Vec<PathBuf>> {
    paths.unwrap_or_default().iter().map(|path| existing(key, path)).collect()
}

/// The whole path that a setting names.
pub(super) fn existing(key: &str, path: &Path) -> Result<PathBuf> {
    let under_home =
        path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    let whole = Some(under_home.unwrap_or(path.to_owned()))
        .filter(|path| path.is_absolute() && path.exists());
    whole.ok_or_else(|| {
        let cause = format!("{key} names {}, which was not found", path.display());
        Problem::new(cause, "Give a path that exists, starting with / or ~/.")
    })
}

/// The scripts that the user's own commands name by an absolute path, which they surely mean to work.
fn named_files(users: &Layer) -> Vec<PathBuf> {
    let commands =
        [&users.agent_command, &users.gate.test, &users.gate.quick, &users.worktree.setup];
    let words = commands
        .into_iter()
        .flatten()
        .flat_map(|command| command.split([' ', '"', '\'', ';', '\n']));
    words.map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_sandbox_a_run_is_refused_until_the_user_has_agreed_once() {
        let folder = tempfile::tempdir().unwrap();
        let consent = folder.path().join("state/consent");
        let none = |mode, without| choose(mode, |_| Err("not here".into()), without, &consent);

        let refusal = none(SandboxMode::Auto, WithoutSandbox::Refuse).unwrap_err();
        assert!(refusal.mend.unwrap().contains("--sandbox off"));
        assert!(none(SandboxMode::Auto, WithoutSandbox::GoOn).is_ok());
        assert!(none(SandboxMode::Auto, WithoutSandbox::Ask(|_| false)).is_err());
        assert!(none(SandboxMode::Auto, WithoutSandbox::Ask(|_| true)).is_ok());
        assert!(none(SandboxMode::Auto, WithoutSandbox::Refuse).is_ok());
        assert!(none(SandboxMode::Landlock, WithoutSandbox::Refuse).is_err());
    }
}
