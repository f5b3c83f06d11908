//! The lead of a pleach run: settings, plan, scheduler, merge queue and journal.
//!
//! [`core`] decides, [`journal`] records, and [`lead`] acts. Nothing here prints, or knows how a
//! model is spoken to.

pub mod amount;
mod branches;
pub mod clean;
mod compat;
pub mod core;
mod disk;
mod gate;
pub mod home;
pub mod journal;
pub mod lead;
pub mod plan;
mod problem;
mod programs;
mod project;
pub mod settings;
pub mod slots;
pub mod steer;
pub mod text;
pub mod transcript;

pub use compat::root::*;
pub use problem::{Problem, Result};
