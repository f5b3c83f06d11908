//! Explains what stopped a run as a whole, and how to fix it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use pleach_coordinator::Problem;
use pleach_coordinator::core::{Reason, ReasonCode, RunState, TaskState};
use pleach_coordinator::home::RunFiles;

use super::advice::DoubledCap;
use crate::terminal::one_line;

/// How much of the end of a log is searched for a denial by the sandbox.
const MAX_LOG_BYTES: u64 = 256 << 10;

pub fn obstacle(state: &RunState, files: &RunFiles) -> Option<Problem> {
    let Reason { code, text } = state.obstacle()?;
    let run = if !state.run.plan_only && files.needs_run_flag() {
        format!(" --run {}", files.number)
    } else {
        String::new()
    };
    let resume = format!("pleach resume{run}");
    let again =
        if state.has_begun { format!("then run `{resume}`") } else { "then run again".into() };
    let fix = match code {
        ReasonCode::TargetRed if !state.has_begun && !state.terms.rule.ratchet => format!(
            "{}Make the tests pass there, or give another command with --test. If they are meant \
             to fail until the work is done, add --allow-red. If they pass in your checkout, \
             `pleach doctor` shows what may differ in a fresh worktree.",
            test_log_lines(state, files)
        ),
        ReasonCode::TargetRed => format!(
            "{}Make the tests pass there, or give another command with --test, {again}.",
            test_log_lines(state, files)
        ),
        ReasonCode::CouldNotRun
            if state.queue.tip_failure().is_some_and(|it| it.code == ReasonCode::HookRefused) =>
        {
            format!(
                "{}Every task's commit must pass that hook. Let in what it needs with sandbox.read, \
                 or install that with worktree.setup, {again}. \
                 The `pre-commit` program needs `pre-commit install-hooks` first.",
                test_log_lines(state, files)
            )
        }
        ReasonCode::CouldNotRun
            if state.queue.tip_failure().is_some_and(|it| it.code == ReasonCode::ScoreFailed) =>
        {
            format!(
                "{}Make the command exit 0, with a plain number as its last line, {again}.",
                test_log_lines(state, files)
            )
        }
        ReasonCode::CouldNotRun if text.contains("PLEACH_SHARD") => {
            format!(
                "Have the command pick its share by $PLEACH_SHARD and $PLEACH_SHARDS, or remove gate.shards, {again}."
            )
        }
        ReasonCode::CouldNotRun => format!(
            "{}Install what is missing, {again}. To change the command, give --test, or set gate.test \
             or worktree.setup in pleach.toml and run `{resume} --reload-settings`.",
            test_log_lines(state, files)
        ),
        ReasonCode::NoPlan if files.plan().exists() => {
            format!("Edit it if you like; `{resume}` offers it again.")
        }
        ReasonCode::NoPlan => {
            "Try a stronger --model, or write a plan yourself and give it to --plan.".into()
        }
        ReasonCode::NoProgress => format!(
            "`pleach report{run}` shows what failed. Add a task or a stronger --model, {again}."
        ),
        ReasonCode::ForgeFailed => {
            format!("The work is kept here. Check the forge and your token, then run `{resume}`.")
        }
        ReasonCode::Deadline => {
            format!("`{resume}` continues, with the same amount of time again.")
        }
        ReasonCode::DiskFull => format!(
            "Free some space (`pleach clean` removes the worktrees), {again}. \
             Or lower caps.free_disk, and run `{resume} --reload-settings`."
        ),
        _ if code.task_state() == TaskState::Capped => {
            format!("Give a higher cap: {}.", how_to_raise_planner_cap(state, *code, &run)?)
        }
        _ if state.has_begun => format!("Fix that, {again}."),
        _ => return Some(Problem::plain(text)),
    };
    Some(Problem::new(text, fix))
}

fn how_to_raise_planner_cap(state: &RunState, code: ReasonCode, run: &str) -> Option<String> {
    let planner = state.planner();
    let cap = DoubledCap::new(state, &planner, code)?;
    if let Some(flag) = cap.flag() {
        return Some(flag);
    }
    if state.run.plan_only {
        return Some(format!("set {} to {}", cap.key(), cap.value));
    }
    Some(format!("`pleach set{run} {} {} && pleach resume{run}`", cap.key(), cap.value))
}

/// The lines that name the log of the target's failed tests, and a sandbox setting that would help.
fn test_log_lines(state: &RunState, files: &RunFiles) -> String {
    let Some(name) = state.queue.tip_failure().and_then(|failure| failure.log.as_ref()) else {
        return String::new();
    };
    let log = files.log(name);
    let log_line = format!("The whole log is {}\n", log.display());
    match sandbox_hint(&log) {
        Some(hint) => format!("{}\n{log_line}", one_line(&hint)),
        None => log_line,
    }
}

fn sandbox_hint(log: &Path) -> Option<String> {
    match read_log_end(log) {
        Ok(end) => pleach_worker::sandbox::denial_hint(&end),
        Err(error) => {
            tracing::debug!(path = %log.display(), %error, "could not read a test log");
            None
        }
    }
}

fn read_log_end(log: &Path) -> io::Result<String> {
    let mut file = File::open(log)?;
    let start = file.metadata()?.len().saturating_sub(MAX_LOG_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut end = Vec::new();
    file.read_to_end(&mut end)?;
    Ok(pleach_text::from_output(&end))
}
