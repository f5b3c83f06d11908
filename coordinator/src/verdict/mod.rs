//! Verdicts on a task's diff and on the results of its tests. Code decides, never a model.

mod guard;
mod judge;

pub(crate) use guard::inspect;
pub(crate) use judge::{Place, judge};
