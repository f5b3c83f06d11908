//! Chooses the sandbox, and decides what commands in it may reach.

use std::path::{Path, PathBuf};
use std::{fs, io};

use pleach_worker::protocol::{Confinement, Policy};

use super::{Layer, SandboxMode, Settings};
use crate::{Problem, Result};

/// The file in the user's state folder that records their consent to run with no sandbox.
const CONSENT_FILE: &str = "run-without-sandbox";

/// What to do on a machine that has no sandbox.
#[derive(Clone, Copy)]
pub enum WithoutSandbox {
    Refuse,
    /// Puts a question to the user. A yes is remembered.
    Ask(fn(&str) -> bool),
    GoOn,
}

impl Settings {
    /// Builds the sandbox's policy. Commands see neither the home folder nor the `hidden` folders.
    pub(crate) fn policy(&self, hidden: Vec<PathBuf>, without: WithoutSandbox) -> Result<Policy> {
        let consent_file = super::user_folder("XDG_STATE_HOME", ".local/state")?.join(CONSENT_FILE);
        let confinement = if self.has_local_slots() {
            let probe = pleach_worker::sandbox::probe;
            choose_confinement(self.sandbox_mode(), probe, without, &consent_file)?
        } else {
            // Nothing is probed here, because each remote slot chooses its own sandbox.
            self.confinements().first().copied()
        };

        let sandbox = &self.all.sandbox;
        let mut readable = resolve_paths("sandbox.read", sandbox.read.as_deref())?;
        let writable = resolve_paths("sandbox.write", sandbox.write.as_deref())?;
        let linked = [readable.as_slice(), &writable].concat();
        readable.extend(files_named_in_commands(&self.users));
        Ok(Policy {
            confinement,
            network: sandbox.network.unwrap_or(false),
            ports: sandbox.ports.clone().unwrap_or_default(),
            variables: sandbox.variables.clone().unwrap_or_default(),
            readable,
            writable,
            linked,
            hidden,
        })
    }

    /// The sandboxes that may be used, best first.
    pub(crate) fn confinements(&self) -> &'static [Confinement] {
        allowed_confinements(self.sandbox_mode())
    }

    fn sandbox_mode(&self) -> SandboxMode {
        self.all.sandbox.mode.unwrap_or(SandboxMode::Auto)
    }
}

fn allowed_confinements(mode: SandboxMode) -> &'static [Confinement] {
    match mode {
        SandboxMode::Off => &[],
        SandboxMode::Auto => &[Confinement::Bubblewrap, Confinement::Landlock],
        SandboxMode::Bubblewrap => &[Confinement::Bubblewrap],
        SandboxMode::Landlock => &[Confinement::Landlock],
    }
}

/// Returns the best sandbox that works on this machine, or `None` if the run may go on without one.
fn choose_confinement(
    mode: SandboxMode,
    probe: impl Fn(Confinement) -> std::result::Result<(), String>,
    without: WithoutSandbox,
    consent_file: &Path,
) -> Result<Option<Confinement>> {
    let cause = match pleach_worker::sandbox::first_that_works(allowed_confinements(mode), probe) {
        Ok(confinement) => return Ok(confinement),
        Err(errors) => format!("no sandbox works here ({errors})"),
    };
    // A user who named a particular sandbox never gets a run without it.
    if mode == SandboxMode::Auto && may_run_unconfined(without, &cause, consent_file) {
        return Ok(None);
    }
    let install = if cause.contains("AppArmor") { "" } else { "On Linux, install bubblewrap. " };
    let fix = format!("{install}To let agents run with your own rights, add --sandbox off.");
    Err(Problem::new(cause, fix))
}

fn may_run_unconfined(without: WithoutSandbox, cause: &str, consent_file: &Path) -> bool {
    if consent_file.exists() {
        return true;
    }
    match without {
        WithoutSandbox::GoOn => true,
        WithoutSandbox::Refuse => false,
        WithoutSandbox::Ask(ask) => {
            let question = format!(
                "{cause}, so agents would run with your own rights. Allow that from now on?"
            );
            if !ask(&question) {
                return false;
            }
            if let Err(error) = record_consent(consent_file) {
                let path = consent_file.display();
                tracing::warn!(%path, %error, "could not record the consent to run with no sandbox");
            }
            true
        }
    }
}

fn record_consent(consent_file: &Path) -> io::Result<()> {
    if let Some(folder) = consent_file.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(consent_file, "Delete this file, and pleach asks again.\n")
}

fn resolve_paths(key: &str, paths: Option<&[PathBuf]>) -> Result<Vec<PathBuf>> {
    paths.unwrap_or_default().iter().map(|path| resolve_path(key, path)).collect()
}

/// Expands `~` in the path that the setting `key` names, and refuses one that is relative or missing.
pub(super) fn resolve_path(key: &str, path: &Path) -> Result<PathBuf> {
    let expanded = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    };
    if !expanded.is_absolute() || !expanded.exists() {
        let cause = format!("{key} names {}, which was not found", path.display());
        return Err(Problem::new(cause, "Give a path that exists, starting with / or ~/."));
    }
    Ok(expanded)
}

/// The files that the user's own commands name by an absolute path, and so must be able to read.
///
/// This scans the text and does not parse it as shell, so that it also finds a path in a
/// redirection, a quoted assignment or a nested `sh -c '…'`.
fn files_named_in_commands(user: &Layer) -> Vec<PathBuf> {
    let commands = [
        &user.agent_command,
        &user.gate.test,
        &user.gate.quick,
        &user.gate.only,
        &user.worktree.setup,
    ];
    let mut files = Vec::new();
    for command in commands {
        let Some(command) = command else { continue };
        for path in command.split([' ', '"', '\'', ';', '\n']).map(Path::new) {
            if path.is_absolute() && path.is_file() {
                files.push(path.to_owned());
            }
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_sandbox_a_run_is_refused_until_the_user_has_agreed_once() {
        let folder = tempfile::tempdir().unwrap();
        let consent = folder.path().join("state/consent");
        let choose =
            |mode, without| choose_confinement(mode, |_| Err("not here".into()), without, &consent);

        let refusal = choose(SandboxMode::Auto, WithoutSandbox::Refuse).unwrap_err();
        assert!(refusal.mend.unwrap().contains("--sandbox off"));
        assert!(choose(SandboxMode::Auto, WithoutSandbox::GoOn).is_ok());
        assert!(choose(SandboxMode::Auto, WithoutSandbox::Ask(|_| false)).is_err());
        assert!(choose(SandboxMode::Auto, WithoutSandbox::Ask(|_| true)).is_ok());
        assert!(choose(SandboxMode::Auto, WithoutSandbox::Refuse).is_ok());
        assert!(choose(SandboxMode::Landlock, WithoutSandbox::Refuse).is_err());
    }
}
