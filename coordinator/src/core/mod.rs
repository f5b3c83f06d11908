//! The pure core: what has happened in a run, and what follows from it.
//!
//! [`RunState`] is a fold over [`Event`]s, and [`decide`] names the next one. An event is either a
//! fact that an effect reports, or a decision. The lead journals a decision, folds it, and only
//! then starts its effect. Every retry is such a decision, so its count survives a restart.
//!
//! Nothing here touches git, a process, a file or the clock.

mod batch;
mod board;
mod decide;
mod event;
pub mod exit_code;
mod fold;
mod funding;
mod hand_off;
mod machines;
mod outcome;
mod pulls;
mod queue;
mod reason;
mod rounds;
mod run;
mod scores;
mod screening;
mod slot_id;
mod state;
mod submission;
mod task;
mod waiver;

pub use crate::compat::core::*;
pub use batch::Batch;
pub use board::Board;
pub use decide::decide;
pub use event::{Event, LaunchNews};
pub(crate) use hand_off::HandOff;
pub use machines::Machines;
pub use outcome::{Built, PlannerFailure, Report, Score, Setback, Tally, Verdict, Work};
pub use pulls::{ForgeFact, ForgeTerms, Pull, PullParent, PullState, Pulls};
pub use queue::Queue;
pub use reason::{Reason, ReasonCode, TaskState};
pub use rounds::Rounds;
pub use run::{Run, Terms};
pub use scores::{Measurement, Scores, Try};
pub use screening::ProbeKind;
pub use slot_id::LeadNumber;
pub(crate) use slot_id::SlotId;
pub use state::{Planning, RunState};
pub use submission::{Submission, SubmissionKind};
pub use task::{Phase, Step, Task};
pub(crate) use waiver::Waiver;
