//! Tests that need programs from outside. `tests/outside/run` installs those, and runs these.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod bubblewrap;
mod gutted;
mod mcp;
mod real_model;
mod real_project;
mod runners;
mod stacks;
mod tools;
