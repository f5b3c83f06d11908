//! The lead of a pleach run: settings, plan, scheduler, merge queue and journal.
//!
//! [`core`] decides, [`journal`] records, and [`lead`] acts. Nothing here prints, or knows how a
//! model is spoken to.

pub mod amount;
pub mod checklist;
pub mod clean;
pub mod core;
mod disk;
pub mod home;
pub mod journal;
pub mod kubernetes;
pub mod lead;
pub mod plan;
mod problem;
mod programs;
pub mod settings;
pub mod split;
pub mod steer;
pub mod text;
pub mod transcript;
mod verdict;

pub use problem::{Problem, Result};
