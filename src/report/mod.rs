//! `pleach report`: sums up a run for a terminal, a pull request or a browser.
//!
//! [`History`] replays the journal, [`ReportContent`] chooses what to say, and each format lays
//! it out.

mod charts;
mod content;
mod drawing;
mod graph;
mod history;
mod html;
mod markdown;
mod runs;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;

use pleach_coordinator::home::RunFiles;
use pleach_coordinator::journal::Journal;
use pleach_coordinator::{Problem, Result};

use crate::run_status::RunStatus;
use crate::{exit_code, terminal};
use content::ReportContent;
use history::History;
pub use runs::list_runs;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Markdown,
    Html,
}

impl Format {
    fn from_extension(file: Option<&Path>) -> Format {
        match file.and_then(Path::extension).and_then(|extension| extension.to_str()) {
            Some("html" | "htm") => Format::Html,
            Some("md") => Format::Markdown,
            _ => Format::Text,
        }
    }
}

pub fn run(run: Option<u64>, format: Option<Format>, file: Option<&Path>) -> Result<u8> {
    let status = RunStatus::load(run)?;
    let journal = Journal::open(&status.files.journal())?;
    let history = History::replay(&status, journal.records(0))?;
    let report = render(&status, &history, format.unwrap_or(Format::from_extension(file)))?;
    match file {
        Some(file) if file != "-" => {
            let plain = pleach_text::strip_ansi(&report);
            std::fs::write(file, plain + "\n").map_err(Problem::at(file))?;
            terminal::print_progress(terminal::one_line(&format!("Wrote {}", file.display())));
        }
        _ => terminal::print(report),
    }
    Ok(exit_code::SUCCESS)
}

/// The body of the pull request for one task, or for the whole run.
pub fn pull_request_body(files: &RunFiles, task: Option<&str>) -> Result<String> {
    let journal = Journal::open(&files.journal())?;
    let status =
        RunStatus::new(crate::current_repo()?, files.clone(), journal.state().clone(), true)?;
    let history = History::replay(&status, journal.records(0))?;
    let mut content = ReportContent::new(&status, &history);
    let Some(task) = task.and_then(|id| status.state.board.get(id)) else {
        return Ok(markdown::render_for_run(&content));
    };
    content.keep_only(&task.spec.id);
    Ok(markdown::render_for_task(&content, &status.state, task))
}

fn render(status: &RunStatus, history: &History, format: Format) -> Result<String> {
    let content = ReportContent::new(status, history);
    match format {
        Format::Text => Ok(text::render(&content)),
        Format::Markdown => Ok(markdown::render(&content)),
        Format::Html => html::render(&status.state, history, &content),
    }
}
