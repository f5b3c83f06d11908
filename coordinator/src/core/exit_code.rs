//! The exit codes of the `pleach` command.

use super::RunState;

pub const SUCCESS: u8 = 0;
/// Some of the work was not done.
pub const FAILURE: u8 = 1;
/// Nothing was started, and nothing was spent on workers.
pub const COULD_NOT_START: u8 = 2;
/// A cap stopped the work.
pub const CAPPED: u8 = 3;
pub const INTERRUPTED: u8 = 130;

/// The exit code of a run whose lead has ended.
pub fn of_run(state: &RunState) -> u8 {
    state.exit_code.unwrap_or(INTERRUPTED)
}
