//! One job's sandbox, under bubblewrap or Landlock.

mod bubblewrap;
mod call;
mod cell;
mod denial;
mod home;
mod inside;
mod landlock;
mod layout;
mod machine;
mod variables;

use std::collections::BTreeMap;
use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cell::Cell;
pub use inside::serve as serve_inside;
use layout::Layout;
use machine::Machine;

use super::Started;
use crate::protocol::{Confinement, Policy, SlotSpec};
use crate::runner::{Launch, Variables};

pub struct Sandbox {
    confinement: Confinement,
    policy: Policy,
    layout: Layout,
    tree: PathBuf,
    home: PathBuf,
    /// Each is opened when a command first needs it.
    cells: Mutex<BTreeMap<Network, Cell>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Network {
    Host,
    /// A loopback of its own, and nothing else.
    Private,
}

impl Sandbox {
    pub fn new(confinement: Confinement, slot: &SlotSpec) -> io::Result<Sandbox> {
        let (machine, home) = (Machine::new(std::env::vars_os().collect()), slot.dir.join("home"));
        home::furnish(&home, &machine)?;
        Ok(Sandbox {
            confinement,
            policy: slot.policy.clone(),
            layout: Layout::of_slot(slot, &machine, confinement),
            tree: slot.dir.join("tree"),
            home,
            cells: Mutex::default(),
        })
    }

    /// Fits the variables that a command inherits to what it will find inside.
    pub fn adapt(&self, env: &mut Variables, needs_network: bool) {
        variables::move_in(env, &self.home, &self.layout, &self.policy.variables);
        if self.network(needs_network) == Network::Private {
            variables::go_offline(env);
        }
    }

    pub fn start(
        &self,
        launch: Launch,
        streams: [OwnedFd; 3],
        needs_network: bool,
    ) -> io::Result<Started> {
        self.in_cell(self.network(needs_network), |cell| cell.start(launch, &streams))
    }

    pub fn listen(&self) -> io::Result<TcpListener> {
        self.in_cell(self.network(false), |cell| cell.listen(0))
    }

    /// If a failed command's output tells of something that this sandbox denies, a line on that.
    pub fn explain(&self, output: &str, needs_network: bool) -> Option<String> {
        let limits = denial::Limits {
            layout: &self.layout,
            tree: &self.tree,
            is_offline: self.network(needs_network) == Network::Private,
            ports: &self.policy.ports,
        };
        limits.denial(output).map(|denial| denial.to_string())
    }

    /// Kills all that still runs inside, and returns once it is gone.
    pub async fn close(&self) {
        let cells = std::mem::take(&mut *self.cells());
        _ = tokio::task::spawn_blocking(|| drop(cells)).await;
    }

    fn network(&self, is_needed: bool) -> Network {
        // Landlock can't shut out the network and spare a test's own server.
        let is_open = is_needed || self.policy.network || self.confinement == Confinement::Landlock;
        if is_open { Network::Host } else { Network::Private }
    }

    fn in_cell<T>(
        &self,
        network: Network,
        act: impl FnOnce(&Cell) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut cells = self.cells();
        let cell = match cells.remove(&network).filter(Cell::is_alive) {
            Some(cell) => cell,
            None => self
                .open(network)
                .map_err(|error| io::Error::other(format!("the sandbox did not start: {error}")))?,
        };
        act(cells.entry(network).or_insert(cell))
    }

    fn open(&self, network: Network) -> io::Result<Cell> {
        let mut cell = Cell::open(self.confinement, &self.layout, network)?;
        if network == Network::Private {
            cell.forward(&self.policy.ports)?;
        }
        Ok(cell)
    }

    fn cells(&self) -> MutexGuard<'_, BTreeMap<Network, Cell>> {
        self.cells.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn probe(confinement: Confinement) -> io::Result<()> {
    Cell::open(confinement, &Layout::of_system(confinement), Network::Private).map(drop)
}

pub fn gaps(confinement: Confinement) -> Option<String> {
    (confinement == Confinement::Landlock).then(landlock::gaps)
}
