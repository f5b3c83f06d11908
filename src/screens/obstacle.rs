//! What stopped a run as a whole, and its mend.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use pleach_coordinator::Problem;
use pleach_coordinator::core::{Reason, ReasonCode, State, TaskState};
use pleach_coordinator::home::RunFiles;

use super::advice::{Raise, raise_caps};
use crate::terminal::line;

pub fn obstacle(state: &State, files: &RunFiles) -> Option<Problem> {
    let Reason { code, text } = state.obstacle()?;
    let log = state
        .queue
        .tip_failure()
        .and_then(|failure| failure.log.as_ref())
        .map(|log| files.log(log));
    let see_log = log.map_or_else(String::new, |log| {
        let hint = sandbox_hint(&log).map(|hint| format!("{}\n", line(&hint))).unwrap_or_default();
        format!("{hint}The whole log is {}\n", log.display())
    });
    let again = if state.has_begun { "then run `pleach resume`" } else { "then run again" };
    let mend = match code {
        ReasonCode::TargetRed if !state.has_begun && !state.terms.rule.ratchet => format!(
            "{see_log}Make the tests pass there, or give another command with --test. If they are meant to \
             fail until the work is done, add --allow-red. If they pass in your checkout, \
             `pleach doctor` shows what a fresh worktree lacks."
        ),
        ReasonCode::TargetRed => format!(
            "{see_log}Make the tests pass there, or give another command with --test, {again}."
        ),
        ReasonCode::CouldNotRun => format!(
            "{see_log}Install what is missing, or give another command with --test, {again}."
        ),
        ReasonCode::NoPlan if files.plan().exists() => {
            "Edit it if you like; `pleach resume` offers it again.".into()
        }
        ReasonCode::NoPlan => {
            "Try a stronger --model, or write a plan yourself and give it to --plan.".into()
        }
        ReasonCode::NoProgress => "See `pleach why TASK` for what failed. Add a task or a stronger --model, then `pleach resume`.".into(),
        ReasonCode::Deadline => "`pleach resume` goes on for as long again.".into(),
        ReasonCode::DiskFull => format!("Free some space (`pleach clean` removes the worktrees), or lower caps.free_disk, {again}."),
        code if code.task_state() == TaskState::Capped => {
            let planner = state.planner();
            let raise = Raise::of(state, &planner, *code)?;
            let how = match raise.flag() {
                Some(flag) => flag,
                None if state.run.plan_only => format!("set {} to {}", raise.key(), raise.to),
                None => format!("`{}`", raise_caps(state, false, [(&*planner, *code)])?),
            };
            format!("Give a higher cap: {how}.")
        }
        _ if state.has_begun => "Once that is put right, `pleach resume` goes on.".into(),
        _ => return Some(Problem::plain(text)),
    };
    Some(Problem::new(text, mend))
}

/// The setting that would help, if the sandbox named one at the end of a log.
fn sandbox_hint(log: &Path) -> Option<String> {
    const MOST_BYTES: u64 = 256 << 10;
    let (mut file, mut end) = (File::open(log).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(MOST_BYTES))).ok()?;
    file.read_to_end(&mut end).ok()?;
    pleach_worker::sandbox::denial_hint(&String::from_utf8_lossy(&end))
}
