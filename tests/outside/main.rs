//! Tests that need programs from outside. `tests/outside/run` installs those, and runs these.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod gutted;
mod real_model;
mod real_project;
mod runners;
mod tools;
