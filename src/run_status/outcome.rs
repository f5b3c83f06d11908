//! The one word for a run's state in `status`, `report` and `runs`.

use super::{RunPhase, RunStatus};
use crate::exit_code;

#[derive(Clone, Copy)]
pub enum RunOutcome {
    NotStarted,
    Capped,
    /// The user stopped the run.
    Stopped,
    /// The exit code, if there is one, adds nothing to the run's phase.
    Phase(RunPhase),
}

impl RunOutcome {
    pub fn of(status: &RunStatus) -> RunOutcome {
        match status.state.exit_code {
            Some(exit_code::COULD_NOT_START) => RunOutcome::NotStarted,
            Some(exit_code::CAPPED) => RunOutcome::Capped,
            Some(exit_code::INTERRUPTED) => RunOutcome::Stopped,
            _ => RunOutcome::Phase(status.phase()),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            RunOutcome::NotStarted => "not started",
            RunOutcome::Capped => "capped",
            RunOutcome::Stopped => "stopped",
            RunOutcome::Phase(phase) => phase.name(),
        }
    }

    pub fn was_cut_short(self) -> bool {
        matches!(self, RunOutcome::Stopped | RunOutcome::Phase(RunPhase::Interrupted))
    }
}
