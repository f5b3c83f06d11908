//! All that happens inside one worktree: agents, tools and commands.
//!
//! A worker never holds a provider's key and never moves the target branch.

mod agents;
mod check;
mod hooks;
mod job;
mod link;
pub mod protocol;
mod remote;
mod retire;
mod runner;
pub mod sandbox;
mod serve;
mod setup;
mod slot;

pub use remote::{KEEPER_SOCKET, keep, remote_slots_folder};
pub use retire::{Retired, is_in_use as slot_is_in_use, retire as retire_slot};
pub use runner::is_secret;
pub use serve::serve;
pub use slot::{SlotError, files_under, glimpse as glimpse_slot, rescue as rescue_slot};
