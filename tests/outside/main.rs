//! Tests that need programs from outside. `tests/outside/run` installs those, and runs these.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod bubblewrap;
mod clusters;
mod forges;
mod formats;
mod gutted;
mod lock_files;
mod mcp;
mod more_stacks;
mod outage;
mod page;
mod real_model;
mod real_project;
mod real_projects;
mod runners;
mod sdks;
mod stacks;
mod terminal;
mod tools;
