//! One job's sandbox, under bubblewrap or Landlock.

mod bubblewrap;
mod denial;
mod helper;
mod helper_main;
mod home;
mod host;
mod ipc;
mod landlock;
mod layout;
mod settings_files;
mod variables;

use std::collections::BTreeMap;
use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use helper::Helper;
pub use helper_main::serve as serve_inside;
use host::Host;
use layout::Layout;
use pleach_prompts::sandbox::WorkerError;

use super::StartedCommand;
use crate::protocol::{Confinement, Policy, SlotSpec};
use crate::runner::{Launch, Variables};

pub struct Sandbox {
    confinement: Confinement,
    policy: Policy,
    layout: Layout,
    tree: PathBuf,
    home: PathBuf,
    temp_dir: PathBuf,
    /// One helper process for each kind of network, started when a command first needs it.
    helpers: Mutex<BTreeMap<Network, Helper>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Network {
    Host,
    /// A loopback of its own, and nothing else.
    Private,
}

impl Sandbox {
    pub fn new(confinement: Confinement, slot: &SlotSpec) -> io::Result<Sandbox> {
        let host = Host::new(std::env::vars_os().collect());
        let home = slot.dir.join("home");
        home::prepare_home(&home, &host, &slot.policy.linked)?;
        Ok(Sandbox {
            confinement,
            policy: slot.policy.clone(),
            layout: Layout::for_slot(slot, &host, confinement),
            tree: slot.dir.join("tree"),
            home,
            temp_dir: crate::temp_dir::path(&slot.dir),
            helpers: Mutex::default(),
        })
    }

    /// Adjusts a command's inherited variables to the paths and the network that it will have.
    pub fn adjust_environment(&self, env: &mut Variables, needs_network: bool) {
        variables::point_at_sandbox(
            env,
            &self.home,
            &self.temp_dir,
            &self.layout,
            &self.policy.variables,
        );
        if self.network(needs_network) == Network::Private {
            variables::set_offline(env);
        }
    }

    pub fn start(
        &self,
        launch: Launch,
        streams: [OwnedFd; 3],
        needs_network: bool,
    ) -> io::Result<StartedCommand> {
        self.with_helper(self.network(needs_network), |helper| helper.start(launch, &streams))
    }

    pub fn listen(&self) -> io::Result<TcpListener> {
        self.with_helper(self.network(false), |helper| helper.listen(0))
    }

    /// Returns a hint if a failed command's output shows something that this sandbox denies.
    pub fn explain_failure(&self, output: &str, needs_network: bool) -> Option<String> {
        let restrictions = denial::Restrictions {
            layout: &self.layout,
            tree: &self.tree,
            is_offline: self.network(needs_network) == Network::Private,
            ports: &self.policy.ports,
        };
        restrictions.find_denial(output).map(|denial| denial.to_string())
    }

    /// Kills every process in the sandbox, and returns once they are gone.
    pub async fn close(&self) {
        let helpers = std::mem::take(&mut *self.helpers());
        if let Err(error) = tokio::task::spawn_blocking(|| drop(helpers)).await {
            tracing::warn!(%error, "could not close the sandbox");
        }
    }

    fn network(&self, is_needed: bool) -> Network {
        // Landlock leaves the network on, because blocking it would also block a test's own server.
        let is_open = is_needed || self.policy.network || self.confinement == Confinement::Landlock;
        if is_open { Network::Host } else { Network::Private }
    }

    /// Calls `action` with the helper for this network, first starting one if none is alive.
    fn with_helper<T>(
        &self,
        network: Network,
        action: impl FnOnce(&Helper) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut helpers = self.helpers();
        let helper = match helpers.remove(&network).filter(Helper::is_alive) {
            Some(helper) => helper,
            None => self.spawn_helper(network).map_err(|error| {
                let cause = error.to_string();
                io::Error::other(WorkerError::SandboxDidNotStart { cause: &cause }.to_string())
            })?,
        };
        action(helpers.entry(network).or_insert(helper))
    }

    fn spawn_helper(&self, network: Network) -> io::Result<Helper> {
        let mut helper = Helper::spawn(self.confinement, &self.layout, network)?;
        if network == Network::Private {
            helper.forward_ports(&self.policy.ports)?;
        }
        Ok(helper)
    }

    fn helpers(&self) -> MutexGuard<'_, BTreeMap<Network, Helper>> {
        self.helpers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn probe(confinement: Confinement) -> io::Result<()> {
    Helper::spawn(confinement, &Layout::for_system(confinement), Network::Private)
        .map(drop)
        .map_err(|error| {
            match bubblewrap::apparmor_hint().filter(|_| confinement == Confinement::Bubblewrap) {
                Some(hint) => io::Error::other(format!("{error}: {hint}")),
                None => error,
            }
        })
}

/// What this confinement does not restrict on this machine.
pub fn gaps(confinement: Confinement) -> Option<String> {
    match confinement {
        Confinement::Bubblewrap => None,
        Confinement::Landlock => match bubblewrap::apparmor_hint() {
            Some(hint) => Some(format!("{}; {hint}", landlock::gaps())),
            None => Some(landlock::gaps()),
        },
    }
}
