//! The worker processes: one for each slot, started when first needed and kept between jobs.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::process::Command;

use super::process::WorkerProcess;
use crate::core::{LeadNumber, SlotId};
use crate::settings::Launcher;

/// Secrets that a launcher needs in order to reach its machines. A job's commands never see them.
const LAUNCHER_SECRETS: [&str; 2] = ["SSH_AUTH_SOCK", "SLURM_JWT"];

pub(super) struct Pool {
    /// The pleach binary.
    program: PathBuf,
    lead: LeadNumber,
    /// The variables that hold providers' keys.
    keys: Vec<String>,
    /// The variables whose names suggest a secret.
    secrets: Vec<String>,
    idle: Mutex<HashMap<SlotId, WorkerProcess>>,
    /// The remote workers that have a job.
    pub busy_remotes: Counter,
    /// The launchers that have not yet answered.
    pub pending_launches: Counter,
    /// Whether any launch has succeeded in this run.
    pub has_launched: AtomicBool,
}

/// Counts the guards that it has handed out and that still exist.
#[derive(Default)]
pub(super) struct Counter(Arc<()>);

impl Counter {
    pub fn enter(&self) -> Arc<()> {
        self.0.clone()
    }

    pub fn is_zero(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl Pool {
    /// Workers inherit no key, and no other secret except the variables in `allowed`.
    pub fn new(lead: LeadNumber, keys: Vec<String>, allowed: &[String]) -> io::Result<Pool> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let secrets =
            names.filter(|name| pleach_worker::is_secret(name) && !allowed.contains(name));
        Ok(Pool {
            program: std::env::current_exe()?,
            lead,
            keys,
            secrets: secrets.collect(),
            idle: Mutex::default(),
            busy_remotes: Counter::default(),
            pending_launches: Counter::default(),
            has_launched: AtomicBool::new(false),
        })
    }

    /// Takes the slot's idle worker, if it has one that is still alive.
    pub fn take(&self, slot: SlotId) -> Option<WorkerProcess> {
        let mut process = self.idle().remove(&slot)?;
        process.is_alive().then_some(process)
    }

    /// Takes an idle remote worker, so that its machine can be given up. Gates are chosen last.
    pub fn take_idle_remote(&self, may_be_gate: bool) -> Option<WorkerProcess> {
        let mut idle = self.idle();
        let remotes = idle.iter().filter(|(_, process)| process.is_remote());
        let slot = remotes.map(|(slot, _)| *slot).min()?;
        if matches!(slot, SlotId::Gate(_)) && !may_be_gate {
            return None;
        }
        idle.remove(&slot)
    }

    pub fn put_back(&self, slot: SlotId, process: WorkerProcess) {
        self.idle().insert(slot, process);
    }

    pub async fn shut_down(&self) {
        let endings: Vec<_> = self.idle().drain().map(|(_, process)| process.end()).collect();
        futures_util::future::join_all(endings).await;
    }

    pub fn spawn_local(&self, slot: SlotId) -> io::Result<WorkerProcess> {
        let mut command = Command::new(&self.program);
        command.arg("worker");
        for name in &self.secrets {
            command.env_remove(name);
        }
        self.spawn(slot, command)
    }

    /// Starts a launcher, which starts the worker. `owner` labels the pods of this repository.
    pub fn spawn_remote(
        &self,
        slot: SlotId,
        launcher: &Launcher,
        owner: &str,
    ) -> io::Result<WorkerProcess> {
        match launcher {
            Launcher::Command(script) => {
                let mut command = Command::new("sh");
                command.args(["-c", &format!("{script} pleach worker")]);
                command.env("PLEACH_SLOT", self.lead.slot_number(slot).to_string());
                for name in &self.secrets {
                    if !LAUNCHER_SECRETS.contains(&name.as_str()) {
                        command.env_remove(name);
                    }
                }
                self.spawn(slot, command)
            }
            Launcher::Kubernetes(cluster) => {
                // Secrets stay set: a cloud's sign-in may need them, and kubectl passes none on.
                let mut command = Command::new(&self.program);
                command.args([
                    "pod",
                    owner,
                    &self.lead.slot_name(slot),
                    &serde_json::to_string(cluster)?,
                ]);
                if let Some(paths) = absolute_kubeconfig() {
                    command.env("KUBECONFIG", paths);
                }
                self.spawn(slot, command)
            }
        }
    }

    fn spawn(&self, slot: SlotId, mut command: Command) -> io::Result<WorkerProcess> {
        for name in &self.keys {
            command.env_remove(name);
        }
        WorkerProcess::spawn(slot, command)
    }

    fn idle(&self) -> MutexGuard<'_, HashMap<SlotId, WorkerProcess>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `KUBECONFIG` with absolute paths, because a launcher does not start in the user's folder.
fn absolute_kubeconfig() -> Option<OsString> {
    let paths = std::env::var_os("KUBECONFIG")?;
    let absolute = std::env::split_paths(&paths).filter_map(|path| std::path::absolute(path).ok());
    std::env::join_paths(absolute).ok()
}
