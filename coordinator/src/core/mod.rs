//! The pure core. [`State`] is a fold over [`Event`]s, and [`decide`] names the next one.
//!
//! An event is either a fact that an effect reports, or a decision. The lead journals a decision,
//! folds it, and only then starts its effect. Nothing here touches git, a process or the clock.

mod board;
mod decide;
mod event;
mod fold;
mod machines;
mod queue;
mod reason;
mod rounds;
mod state;
mod task;

pub use crate::plan::TaskId;
pub use board::Board;
pub(crate) use decide::FREE_LOSSES;
pub use decide::decide;
pub use event::*;
pub use machines::Machines;
pub use queue::{Batch, Queue};
pub use reason::{Reason, ReasonCode, TaskState};
pub use rounds::Rounds;
pub use state::{Planning, State};
pub use task::{Phase, Task};
