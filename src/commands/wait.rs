//! `pleach wait`: returns once some tasks, or a whole run, can get no further without a person.

use pleach_coordinator::Result;
use pleach_coordinator::core::{Phase, Planning, RunState, TaskState};
use pleach_coordinator::home::RunFiles;
use pleach_coordinator::journal::Journal;

use super::follow::{RecordPrinter, RunReader};
use crate::run_status::RunStatus;
use crate::terminal::{self, BufferedOutput};
use crate::{exit_code, screens};

pub fn run(run: Option<u64>, tasks: &[String], json: bool) -> Result<u8> {
    let before = RunStatus::load(run)?;
    let ids = before.whole_ids(tasks)?;
    let number = Some(before.files.number);
    RunReader::open(number)?.print(&mut Waiter { ids: &ids }, true)?;

    let status = RunStatus::load(number)?;
    if json {
        terminal::print(screens::status_json(&status));
    } else if ids.is_empty() {
        terminal::print(screens::summary(&status).trim_start());
    } else {
        terminal::print(screens::outcomes(&status, &ids));
    }
    Ok(if ids.is_empty() { exit_code_of_run(&status.state) } else { exit_code_of(&status, &ids) })
}

pub fn exit_code_of(status: &RunStatus, ids: &[String]) -> u8 {
    let has_landed = |id: &String| {
        status.state.board.get(id).is_some_and(|task| task.state() == TaskState::Landed)
    };
    if ids.iter().all(has_landed) { exit_code::SUCCESS } else { exit_code::FAILURE }
}

/// Tasks can be added, dropped or taken off the target after a run has recorded its own exit code.
fn exit_code_of_run(state: &RunState) -> u8 {
    let is_all_done = state
        .board
        .tasks()
        .all(|task| matches!(task.state(), TaskState::Landed | TaskState::Dropped));
    let has_own_aim = state.terms.plans_in_rounds() || state.terms.limits.score_target.is_some();
    match state.exit_code {
        Some(code) if has_own_aim => code,
        _ if is_all_done
            && state.planning == Planning::Done
            && state.obstacle().is_none()
            && !has_own_aim
            && !state.pulls.has_unpublished_work() =>
        {
            exit_code::SUCCESS
        }
        None | Some(exit_code::SUCCESS) => exit_code::FAILURE,
        Some(code) => code,
    }
}

struct Waiter<'a> {
    /// It is empty for the whole run.
    ids: &'a [String],
}

impl RecordPrinter for Waiter<'_> {
    fn print_new(&mut self, _: &RunFiles, _: &Journal, _: &mut BufferedOutput) -> Result<()> {
        Ok(())
    }

    fn expects_more(&self, journal: &Journal) -> bool {
        let state = journal.state();
        let has_ended = |id: &String| {
            state
                .board
                .get(id)
                .is_none_or(|task| matches!(task.phase, Phase::Landed { .. } | Phase::Stopped(_)))
        };
        if !self.ids.is_empty() && self.ids.iter().all(has_ended) {
            return false;
        }
        // A run that is not kept open is waited for until its lead has gone.
        !(state.terms.keeps_open && state.is_open() && state.is_idle())
    }
}
