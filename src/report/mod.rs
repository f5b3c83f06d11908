//! `pleach report`: what came of a run, for a terminal, a pull request or a browser.
//!
//! [`History`] replays the journal, [`Digest`] chooses what to say, and each format lays that out.

mod charts;
mod digest;
mod drawing;
mod graph;
mod history;
mod markdown;
mod page;
mod runs;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;

use pleach_coordinator::journal::Journal;
use pleach_coordinator::{Problem, Result};

use crate::sight::Sight;
use crate::terminal;
use digest::Digest;
use history::History;
pub use runs::runs;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Markdown,
    Html,
}

impl Format {
    fn of(file: Option<&Path>) -> Format {
        match file.and_then(Path::extension).and_then(|extension| extension.to_str()) {
            Some("html" | "htm") => Format::Html,
            Some("md") => Format::Markdown,
            _ => Format::Text,
        }
    }
}

pub fn run(run: Option<u64>, format: Option<Format>, file: Option<&Path>) -> Result<u8> {
    let sight = Sight::of_run(run)?;
    let history = History::replay(&sight, Journal::open(&sight.files.journal())?.records(0))?;
    let report = render(&sight, &history, format.unwrap_or(Format::of(file)))?;
    match file.filter(|file| *file != "-") {
        Some(file) => {
            let plain = anstream::adapter::strip_str(&report);
            std::fs::write(file, format!("{plain}\n")).map_err(Problem::at(file))?;
            terminal::progress(terminal::line(&format!("Wrote {}", file.display())));
        }
        None => terminal::result(report),
    }
    Ok(0)
}

fn render(sight: &Sight, history: &History, format: Format) -> Result<String> {
    let digest = Digest::of(sight, history);
    match format {
        Format::Text => Ok(text::text(&digest)),
        Format::Markdown => Ok(markdown::markdown(&digest)),
        Format::Html => page::page(&sight.state, history, &digest),
    }
}
