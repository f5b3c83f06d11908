//! Verdicts on a task's diff and on the results of its tests. Code decides, never a model.

mod digest;
mod failure;
mod guard;
mod hearing;
mod judge;
mod markers;
mod objections;
mod protection;
mod results;
mod suite;
mod written;

pub(crate) use digest::digest;
pub(crate) use guard::{inspect, is_new_project};
pub(crate) use judge::{Case, Contender, Judgement, Place};
pub(crate) use suite::Suite;
