//! The worker processes: one for each slot, started when first needed and kept between jobs.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::process::Command;

use super::process::Process;
use crate::settings::{Launcher, Settings};

/// Launchers need these to reach their engine. Commands never see them.
const FOR_LAUNCHERS: [&str; 2] = ["SSH_AUTH_SOCK", "SLURM_JWT"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Slot {
    Worker(usize),
    Gate(usize),
}

impl Slot {
    pub fn name(self) -> String {
        match self {
            Slot::Worker(number) => format!("worker-{number}"),
            Slot::Gate(number) => format!("gate-{number}"),
        }
    }

    /// Unique among workers and gates.
    pub fn number(self) -> usize {
        /// Far enough above the workers' numbers that more workers can be added to a run.
        const FIRST_GATE: usize = 2000;
        match self {
            Slot::Worker(number) => number,
            Slot::Gate(number) => FIRST_GATE + number,
        }
    }

    /// What starts its worker, unless that runs on this machine.
    pub fn launcher(self, settings: &Settings) -> Option<&Launcher> {
        let is_local = match self {
            Slot::Worker(_) => settings.has_local_workers(),
            Slot::Gate(_) => settings.has_local_gates(),
        };
        settings.remote.as_ref().filter(|_| !is_local).map(|remote| &remote.launcher)
    }
}

pub(super) struct Pool {
    program: PathBuf,
    /// The variables that hold providers' keys, and those that only look secret.
    keys: Vec<String>,
    secrets: Vec<String>,
    idle: Mutex<HashMap<Slot, Process>>,
    /// The remote workers that have a job, and the launchers that have yet to answer.
    pub busy: Headcount,
    pub launching: Headcount,
    pub has_launched: AtomicBool,
}

#[derive(Default)]
pub(super) struct Headcount(Arc<()>);

impl Headcount {
    /// Counts one more for as long as the result is kept.
    pub fn join(&self) -> Headcount {
        Headcount(self.0.clone())
    }

    pub fn is_zero(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl Pool {
    /// Workers inherit no key, and no other secret but the variables that the user has `let_in`.
    pub fn new(keys: Vec<String>, let_in: &[String]) -> io::Result<Pool> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let secrets =
            names.filter(|name| pleach_worker::is_secret(name) && !let_in.contains(name)).collect();
        let (idle, busy, launching, has_launched) = Default::default();
        Ok(Pool {
            program: std::env::current_exe()?,
            keys,
            secrets,
            idle,
            busy,
            launching,
            has_launched,
        })
    }

    /// The slot's worker, if it is running.
    pub fn take(&self, slot: Slot) -> Option<Process> {
        self.idle().remove(&slot).take_if(Process::is_alive)
    }

    /// A remote worker that has no job, and a gate only if there is no other and `even_a_gate`.
    pub fn take_spare(&self, even_a_gate: bool) -> Option<Process> {
        let mut idle = self.idle();
        let slot = idle
            .iter()
            .filter(|(_, process)| process.freight.is_some())
            .map(|(slot, _)| *slot)
            .min()?;
        (even_a_gate || matches!(slot, Slot::Worker(_))).then(|| idle.remove(&slot))?
    }

    pub fn put_back(&self, slot: Slot, process: Process) {
        self.idle().insert(slot, process);
    }

    /// Lets every worker go, and waits until they have.
    pub async fn shut_down(&self) {
        let processes: Vec<_> = self.idle().drain().map(|(_, process)| process.end()).collect();
        futures_util::future::join_all(processes).await;
    }

    /// `owner` marks the pods of this repository.
    pub fn spawn(
        &self,
        slot: Slot,
        launcher: Option<&Launcher>,
        owner: &str,
    ) -> io::Result<Process> {
        let (mut command, mut withheld) = (Command::new(&self.program), self.secrets.clone());
        match launcher {
            None => drop(command.arg("worker")),
            Some(Launcher::Command(script)) => {
                command = Command::new("sh");
                command
                    .args(["-c", &format!("{script} pleach worker")])
                    .env("PLEACH_SLOT", slot.number().to_string());
                withheld.retain(|name| !FOR_LAUNCHERS.contains(&name.as_str()));
            }
            Some(Launcher::Kubernetes(cluster)) => {
                command.args(["pod", owner, &slot.name(), &serde_json::to_string(cluster)?]);
                // A cloud's sign-in may need them, and kubectl passes no variable on.
                withheld.clear();
                command.envs(whole_kubeconfig().map(|paths| ("KUBECONFIG", paths)));
            }
        }
        withheld.iter().chain(&self.keys).for_each(|name| _ = command.env_remove(name));
        Process::spawn(command)
    }

    fn idle(&self) -> MutexGuard<'_, HashMap<Slot, Process>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A launcher does not start in the user's folder, where these paths may begin.
fn whole_kubeconfig() -> Option<OsString> {
    let paths = std::env::var_os("KUBECONFIG")?;
    let whole = std::env::split_paths(&paths).filter_map(|path| std::path::absolute(path).ok());
    std::env::join_paths(whole).ok()
}
