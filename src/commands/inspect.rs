//! `status`, `why`, `diff` and `runs`: the commands that read a run, with no lead and no git lock.

use std::io::IsTerminal;
use std::ops::ControlFlow;

use pleach_coordinator::Result;
use pleach_coordinator::home::Home;
use pleach_git::Binaries;

use crate::run_status::{RunStatus, no_change_message};
use crate::terminal::{self, BufferedOutput};
use crate::{exit_code, report, screens};

pub fn status(run: Option<u64>, json: bool) -> Result<u8> {
    let status = RunStatus::load(run)?;
    terminal::print(if json { screens::status_json(&status) } else { screens::status(&status) });
    Ok(exit_code::SUCCESS)
}

pub fn why(run: Option<u64>, id: &str) -> Result<u8> {
    let status = RunStatus::load(run)?;
    let task = status.task(id)?;
    terminal::print(screens::why(&status, task)?);
    Ok(exit_code::SUCCESS)
}

/// Prints sanitized text to a terminal, and otherwise the exact patch, which `git apply` accepts.
pub fn diff(run: Option<u64>, id: &str) -> Result<u8> {
    let status = RunStatus::load(run)?;
    let task = status.task(id)?;
    let is_terminal = std::io::stdout().is_terminal();
    let binaries = if is_terminal { Binaries::Named } else { Binaries::Whole };
    let mut output = BufferedOutput::open();
    let mut is_empty = true;
    status.stream_patch(task, binaries, |bytes| {
        is_empty = false;
        if is_terminal {
            let line = terminal::sanitize(pleach_text::from_output(bytes).trim_end_matches('\n'));
            output.write_line(screens::patch_style(&line), &line);
        } else {
            output.write_bytes(bytes);
        }
        if output.is_closed() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if is_empty {
        terminal::print_progress(no_change_message(task));
    }
    output.finish()?;
    Ok(exit_code::SUCCESS)
}

pub fn runs() -> Result<u8> {
    let runs = Home::of(&crate::current_repo()?).runs();
    if runs.is_empty() {
        terminal::print_progress("There has been no run in this repository.");
    } else {
        let statuses = runs.iter().map(|run| (run.number, RunStatus::load(Some(run.number))));
        terminal::print(report::list_runs(statuses));
    }
    Ok(exit_code::SUCCESS)
}
