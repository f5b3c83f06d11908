//! All that happens inside one worktree: agents, tools and commands.
//!
//! A worker never holds a provider's key and never moves the target branch.

mod agents;
mod check;
mod compat;
mod generated;
mod hooks;
mod job;
mod link;
mod logging;
pub mod protocol;
mod records;
mod remote;
mod rescue;
mod retire;
mod runner;
pub mod sandbox;
mod save;
mod serve;
mod setup;
mod siblings;
mod slot;
mod temp_dir;

pub use agents::try_model;
pub use compat::root::*;
pub use link::{ModelResponse, ToMeter};
pub use remote::{SUPERVISOR_SOCKET_VARIABLE, remote_slots_folder, supervise_pod};
pub use rescue::{Rescue, SET_ASIDE_PREFIX, former_slots, recover_slot, rescue_slot};
pub use retire::{Retired, retire_slot, slot_is_in_use};
pub use runner::is_secret;
pub use save::work_in_progress;
pub use serve::serve;
pub use slot::{SlotError, files_under};
