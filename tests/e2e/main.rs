//! The real binary, with real git and real HTTP. Only the model is scripted.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod agent_command;
mod bad_input;
mod caps;
mod demo;
mod landing;
mod locks;
mod model;
mod planner;
mod resume;
mod scheduler;
mod status;
