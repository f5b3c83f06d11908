//! The lead of a pleach run: settings, plan, scheduler, gate and journal.
//!
//! [`core`] decides, [`journal`] records, and [`lead`] acts. Nothing here prints, or knows a
//! model's wire format.
//!
//! The modules are declared in layers. Each imports only from those that stand below it.

mod compat;

// What the user's commands do.
pub mod clean;
pub mod submit;

// What happens next, and who does it?
pub mod lead;

// How does a command change a run?
pub mod steer;

// May this change land?
mod gate;

// Is it still on the target?
pub mod on_target;

// Where does a job run?
pub mod slots;

// Where is it all kept?
pub mod home;
pub mod transcript;

// What has happened?
pub mod journal;

// What follows from that?
pub mod core;

// What did the user ask for?
pub mod settings;

// How is this repository built and tested, and what does it tell agents?
mod project;

// What are the tasks?
pub mod plan;

// Small helpers.
mod branches;
mod diagnostics;
mod disk;
mod programs;

pub mod amount;

pub mod text;

mod problem;

pub use compat::root::*;
pub use problem::{Problem, Result};
