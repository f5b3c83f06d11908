//! Settings: flags first, then the repository's `pleach.toml`, then the user's own file.

mod agent;
pub mod crew;
mod layer;
mod remote;
mod sandbox;

use std::path::{Path, PathBuf};
use std::time::Duration;

use pleach_git::{Oid, Repo};
use pleach_meter::{Cap, Catalog};
use pleach_worker::protocol::{Harness, Policy, Rules};

pub use crate::plan::AgentKind;
pub use agent::{AgentChoice, ModelChoice};
pub use crew::Crew;
pub use layer::{Caps, Gate, Layer, Sandbox, SandboxMode, parse_choice};
pub use remote::{Kubernetes, Launcher, Remote, RemoteSlots};
pub use sandbox::WithoutSandbox;

use crate::amount::Size;
use crate::core::{Limits, Rule};
use crate::{Problem, Result, gate, project};

pub const FILE_NAME: &str = "pleach.toml";

const DEFAULT_WORKERS: usize = 4;
const DEFAULT_WORKER_TOKENS: u64 = 25_000_000;
const DEFAULT_ATTEMPTS: u32 = 3;
const DEFAULT_ROUNDS_WITHOUT_GAIN: u32 = 3;
const DEFAULT_FREE_DISK: Size = Size(200_000_000);
const DEFAULT_ATTEMPT_TIME: Duration = Duration::from_secs(2 * 3600);
const DEFAULT_TEST_TIME: Duration = Duration::from_secs(3600);

/// Caches that check themselves, or that set-up renews when a manifest changes.
const DEFAULT_KEEP: [&str; 4] = ["target/", "node_modules/", ".venv/", "*.egg-info/"];

/// All the layers as one, with the defaults.
#[derive(Clone)]
pub struct Settings {
    all: Layer,
    /// The flags and the user's own file alone.
    users: Layer,
    pub(crate) remote: Option<Remote>,
    user_rules: Rules,
    project_rules: Rules,
    reads_home: bool,
}

pub(crate) fn user_file() -> Result<PathBuf> {
    Ok(user_folder("XDG_CONFIG_HOME", ".config")?.join("config.toml"))
}

/// pleach's folder under one of the user's XDG folders.
pub(crate) fn user_folder(variable: &str, under_home: &str) -> Result<PathBuf> {
    let given = std::env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let dir = given.or_else(|| Some(std::env::home_dir()?.join(under_home)));
    dir.map(|dir| dir.join("pleach"))
        .ok_or_else(|| Problem::new("there is no home folder", format!("Set HOME or {variable}.")))
}

impl Settings {
    pub fn load(repo: &Repo, flags: &Layer, ignore_user_file: bool) -> Result<Settings> {
        let user_file = user_file()?;
        let user = if ignore_user_file { Layer::default() } else { Layer::read(&user_file)? };
        let mut project = Layer::default();
        if let Some(path) = repo.checkout().map(|checkout| checkout.join(FILE_NAME)) {
            project = Layer::read(&path)?;
            project.require_harmless(&path, &user_file)?;
            project.tighten_to(&flags.over(&user)?);
        }
        let all = flags.over(&project.over(&user)?)?;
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
            users: flags.over(&user)?,
            user_rules: user.commands,
            project_rules: project.commands,
            reads_home: !ignore_user_file,
        })
    }

    pub fn limits(&self) -> Limits {
        let Layer { workers, caps, gate, .. } = &self.all;
        let tokens = |cap: Option<crate::amount::Count>| cap.map(|count| count.0);
        Limits {
            workers: workers.map_or(DEFAULT_WORKERS, |workers| workers.get().into()),
            gate_slots: gate.slots.map_or(1, |slots| slots.get().into()),
            attempts: caps.attempts.map_or(DEFAULT_ATTEMPTS, u32::from),
            reruns: gate.reruns.map_or(1, u32::from),
            worker_cap: Cap {
                tokens: tokens(caps.worker_tokens).or(Some(DEFAULT_WORKER_TOKENS)),
                usd: caps.worker_usd.map(|cap| cap.0),
            },
            rounds_without_gain: caps
                .rounds_without_gain
                .map_or(DEFAULT_ROUNDS_WITHOUT_GAIN, u32::from),
            deadline: caps.deadline,
            role_caps: self.role_caps(),
            run_cap: Cap { tokens: tokens(caps.run_tokens), usd: caps.run_usd.map(|cap| cap.0) },
            stops_at_usage_limit: caps.at_usage_limit == Some(layer::AtUsageLimit::Stop),
            cache_read_weight: caps.cache_read_weight.unwrap_or(1.0),
        }
    }

    /// The gate's rule. What the settings leave open comes from `fallback`, else from the project's files.
    pub(crate) fn rule(&self, repo: &Repo, tip: &Oid, fallback: &Rule) -> Result<Rule> {
        let gate = &self.all.gate;
        let given = gate.test.clone().or(fallback.test.clone());
        let found = project::detect::commands(repo, tip, given.as_deref())?;
        let test = given.or(found.test.clone());
        let is_from_plan = gate.test.is_none() && found.test.is_none();
        Ok(Rule {
            new_project: fallback.new_project
                || gate::is_new_project(repo, tip, test.as_deref(), is_from_plan)?,
            test,
            quick: gate.quick.clone(),
            setup: (self.all.worktree.setup.clone().or(fallback.setup.clone()).or(found.setup))
                .filter(|setup| !setup.trim().is_empty()),
            results: gate.results.clone(),
            protect: gate.protect.clone().unwrap_or_default(),
            held_out: gate.held_out.as_deref().map(|folder| held_out(repo, folder)).transpose()?,
            ratchet: self.all.allow_red.unwrap_or(false) || self.until_green(),
        })
    }

    /// How many test runs there may be at one time, in gate slots and workers' own checks together.
    pub(crate) fn tests_at_once(&self) -> usize {
        self.all
            .gate
            .at_once
            .map_or(tokio::sync::Semaphore::MAX_PERMITS, |limit| limit.get().into())
    }

    /// How the built-in agent works, and what the start-up lines should say of that.
    pub(crate) fn harness(
        &self,
        repo: &Repo,
        origin: &Oid,
        policy: &mut Policy,
    ) -> Result<(Harness, Vec<String>)> {
        let project::extensions::Gathered { kit, readable, notes } =
            project::extensions::gather(&project::extensions::Sources {
                repo,
                origin,
                home: std::env::home_dir().filter(|_| self.reads_home),
                user_rules: &self.user_rules,
                project_rules: &self.project_rules,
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

    pub(crate) fn until_green(&self) -> bool {
        self.all.until_green.unwrap_or(false)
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

fn held_out(repo: &Repo, folder: &Path) -> Result<PathBuf> {
    let is_outside = |folder: &PathBuf| {
        folder.is_dir()
            && repo.checkout().is_none_or(|checkout| {
                !folder.starts_with(checkout) && !checkout.starts_with(folder)
            })
    };
    folder.canonicalize().ok().filter(is_outside).ok_or_else(|| {
        let cause = format!(
            "the held-out tests at {} are not a folder outside the repository",
            folder.display()
        );
        Problem::new(cause, "Put them in one, laid out as they would be in the repository.")
    })
}
