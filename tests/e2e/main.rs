//! The real binary, with real git and real HTTP. Only the model is scripted.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod agent_command;
mod bad_input;
mod caps;
mod cheats;
mod demo;
mod gate;
mod landing;
mod locks;
mod model;
mod planner;
mod queue;
mod ratchet;
mod resume;
mod scheduler;
mod status;
