//! Settings: flags first, then the repository's `pleach.toml`, then the user's own file.

mod agent;
pub mod crew;
mod forge;
mod layer;
mod limits;
mod measures;
mod providers;
mod remote;
mod rule;
mod sandbox;

use std::path::PathBuf;
use std::time::Duration;

use pleach_git::{Oid, Repo};
use pleach_meter::Catalog;
use pleach_worker::protocol::{Harness, Policy, Rules};

pub use crate::compat::settings::*;
pub use agent::{AgentChoice, ModelChoice};
pub use crew::Crew;
pub use forge::PullMode;
pub use layer::{Caps, Gate, Layer, Sandbox, SandboxMode, parse_choice};
pub use limits::Limits;
pub use measures::{Better, Measure, Quiet, ScoreSettings, Tolerance};
pub use remote::{Kubernetes, Launcher, Remote, RemoteSlots};
pub use rule::{Rule, TestEdits};
pub use sandbox::WithoutSandbox;

use crate::amount::Size;
use crate::project::extensions;
use crate::{Problem, Result};

pub const FILE_NAME: &str = "pleach.toml";

const NO_LIMIT_AT_ONCE: u32 = 1 << 20;
const DEFAULT_FREE_DISK: Size = Size(200_000_000);
const DEFAULT_ATTEMPT_TIME: Duration = Duration::from_secs(2 * 3600);
const DEFAULT_TEST_TIME: Duration = Duration::from_secs(3600);

/// Caches that check themselves, or that set-up renews when a manifest changes.
const DEFAULT_KEEP: [&str; 4] = ["target/", "node_modules/", ".venv/", "*.egg-info/"];

/// All the layers merged, with the defaults.
#[derive(Clone)]
pub struct Settings {
    pub(crate) all: Layer,
    /// The flags and the user's own file alone.
    users: Layer,
    /// The repository's `pleach.toml` alone, as it was read.
    pub(crate) project: Layer,
    pub(crate) remote: Option<Remote>,
    user_rules: Rules,
    reads_home: bool,
}

pub(crate) fn user_file() -> Result<PathBuf> {
    Ok(user_folder("XDG_CONFIG_HOME", ".config")?.join("config.toml"))
}

/// pleach's folder under one of the user's XDG folders.
pub(crate) fn user_folder(variable: &str, under_home: &str) -> Result<PathBuf> {
    if let Some(dir) = std::env::var_os(variable).map(PathBuf::from)
        && dir.is_absolute()
    {
        return Ok(dir.join("pleach"));
    }
    match std::env::home_dir() {
        Some(home) => Ok(home.join(under_home).join("pleach")),
        None => Err(Problem::new("there is no home folder", format!("Set HOME or {variable}."))),
    }
}

/// Reads the `pleach.toml` of the checkout in which pleach was started.
pub(crate) fn read_project_file(repo: &Repo) -> Result<Layer> {
    let Some(checkout) = repo.checkout() else { return Ok(Layer::default()) };
    let path = checkout.join(FILE_NAME);
    let project = Layer::read(&path)?;
    project.refuse_user_only_keys(&path, &user_file()?)?;
    Ok(project)
}

impl Settings {
    /// Reads the settings files as they are now.
    pub fn load(repo: &Repo, flags: &Layer, ignore_user_file: bool) -> Result<Settings> {
        Settings::with_project(read_project_file(repo)?, flags, ignore_user_file)
    }

    /// Uses the given project settings, such as those that a run has journalled.
    pub(crate) fn with_project(
        project: Layer,
        flags: &Layer,
        ignore_user_file: bool,
    ) -> Result<Settings> {
        let user = if ignore_user_file { Layer::default() } else { Layer::read(&user_file()?)? };
        let users = flags.over(&user)?;
        let mut tightened = project.clone();
        tightened.drop_caps_looser_than(&users);
        let all = flags.over(&tightened.over(&user)?)?;
        if all.caps.cache_read_weight.is_some_and(|weight| !(0.0..=1.0).contains(&weight)) {
            return Err(Problem::new(
                "caps.cache_read_weight is out of range",
                "Set it between 0 and 1.",
            ));
        }
        if all.gate.test.as_ref().is_some_and(|test| test.trim().is_empty()) {
            return Err(Problem::new(
                "the test command is empty",
                "Give one, such as --test \"cargo test\".",
            ));
        }
        Ok(Settings {
            remote: Remote::of(&all)?,
            all,
            users,
            user_rules: user.commands,
            project,
            reads_home: !ignore_user_file,
        })
    }

    /// How many test runs there may be at one time, in gate slots and workers' own checks together.
    pub(crate) fn tests_at_once(&self) -> u32 {
        self.all.gate.at_once.map_or(NO_LIMIT_AT_ONCE, |limit| limit.get().into())
    }

    /// The built-in agent's settings and extensions, and notes on them for the start-up lines.
    pub(crate) fn harness(
        &self,
        repo: &Repo,
        origin: &Oid,
        policy: &mut Policy,
    ) -> Result<(Harness, Vec<String>)> {
        let extensions::Gathered { kit, readable, notes } =
            extensions::gather(&extensions::Sources {
                repo,
                origin,
                home: std::env::home_dir().filter(|_| self.reads_home),
                user_rules: &self.user_rules,
                project_rules: &self.project.commands,
                key_variables: self.key_variables(),
                is_trusted: self.all.trust.unwrap_or(false),
                is_confined: policy.confinement.is_some(),
            })?;
        policy.readable.extend(readable);
        let builtin = &self.all.builtin;
        let harness = Harness {
            steps: builtin.steps.map(u32::from),
            compact_at: builtin.compact_at.map(|tokens| tokens.0),
            holds_for_answers: builtin.ask == Some(layer::Ask::Hold),
            kit,
            ..Harness::default()
        };
        Ok((harness, notes))
    }

    pub(crate) fn notify(&self) -> Option<&str> {
        self.all.notify.as_deref()
    }

    pub(crate) fn free_disk(&self) -> Size {
        self.all.caps.free_disk.unwrap_or(DEFAULT_FREE_DISK)
    }

    pub(crate) fn catalog(&self) -> Catalog {
        Catalog::new(self.all.prices.clone().unwrap_or_default())
    }

    pub(crate) fn attempt_time(&self) -> Duration {
        self.all.caps.attempt_time.map_or(DEFAULT_ATTEMPT_TIME, |span| span.0)
    }

    pub(crate) fn test_time(&self) -> Duration {
        self.all.gate.timeout.map_or(DEFAULT_TEST_TIME, |span| span.0)
    }

    /// The ignored files that a gate slot keeps between checkouts.
    pub(crate) fn keep(&self) -> Vec<String> {
        self.all.worktree.keep.clone().unwrap_or_else(|| DEFAULT_KEEP.map(str::to_owned).into())
    }
}
