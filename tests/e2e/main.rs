//! The real binary, with real git and real HTTP. Only the model is scripted.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod agent_command;
mod bad_input;
mod builtin;
mod caps;
mod cheats;
mod clean;
mod conflicts;
mod culprits;
mod debug_log;
mod demo;
mod extensions;
mod first_run;
mod gate;
mod hand_offs;
mod journals;
mod landing;
#[cfg(target_os = "linux")]
mod like_home;
mod locks;
mod manual;
mod model;
mod outside_agents;
mod planner;
mod projects;
mod promises;
mod providers;
mod queue;
mod ratchet;
mod released_paths;
mod remote;
mod repositories;
mod resume;
mod roles;
mod rounds;
mod rule;
#[cfg(target_os = "linux")]
mod sandbox;
mod scheduler;
mod scores;
mod shards;
mod status;
mod steering;
mod team;
mod views;
#[cfg(target_os = "linux")]
mod week;

/// The sandbox that needs no install.
#[cfg(target_os = "linux")]
mod sandboxed {
    pub const MODE: &str = "landlock";

    pub fn prepare(_: &mut crate::support::Project) {}
}
