//! `pleach logs` and `pleach events`: print an agent's transcript, or a run's journal.

use std::collections::BTreeMap;

use pleach_coordinator::core::{Phase, Planning, RunState};
use pleach_coordinator::home::RunFiles;
use pleach_coordinator::journal::Journal;
use pleach_coordinator::transcript::{self, Bookmark};
use pleach_coordinator::{Result, steer};

use super::follow::{RecordPrinter, RunReader};
use crate::terminal::{self, BufferedOutput, PLAIN};
use crate::{exit_code, screens};

pub fn logs(run: Option<u64>, name: &str, review: bool, follow: bool) -> Result<u8> {
    let mut reader = RunReader::open(run)?;
    let source = LogSource::find(reader.journal.state(), name, review)?;
    let mut printer = TranscriptPrinter { source, bookmarks: BTreeMap::new(), has_printed: false };
    reader.print(&mut printer, follow)?;
    if !printer.has_printed {
        let what = if review { "review" } else { "transcript" };
        terminal::print_progress(format_args!("There is no {what} of {name} so far."));
    }
    reader.output.finish()?;
    Ok(exit_code::SUCCESS)
}

pub fn events(run: Option<u64>, follow: bool) -> Result<u8> {
    let mut reader = RunReader::open(run)?;
    reader.print(&mut EventPrinter { last_printed: 0 }, follow)?;
    reader.output.finish()?;
    Ok(exit_code::SUCCESS)
}

/// The agent whose transcript is printed.
enum LogSource {
    Worker { task: String },
    Reviewer { task: String },
    Planner,
}

impl LogSource {
    fn find(state: &RunState, name: &str, review: bool) -> Result<LogSource> {
        match steer::find(state, name) {
            _ if name == "planner" && !review && state.board.get(name).is_none() => {
                Ok(LogSource::Planner)
            }
            Ok(task) if review => Ok(LogSource::Reviewer { task: task.spec.id.to_string() }),
            Ok(task) => Ok(LogSource::Worker { task: task.spec.id.to_string() }),
            Err(problem) => Err(problem),
        }
    }

    fn transcript_names(&self, state: &RunState) -> Vec<String> {
        match self {
            LogSource::Worker { task } => vec![task.clone()],
            LogSource::Reviewer { task } => vec![transcript::of_review(task)],
            LogSource::Planner => (1..=state.rounds.number)
                .map(|round| RunState::planner_of(round).to_string())
                .collect(),
        }
    }
}

struct TranscriptPrinter {
    source: LogSource,
    /// How far each transcript has been read, by its name.
    bookmarks: BTreeMap<String, Bookmark>,
    has_printed: bool,
}

impl RecordPrinter for TranscriptPrinter {
    fn print_new(
        &mut self,
        files: &RunFiles,
        journal: &Journal,
        output: &mut BufferedOutput,
    ) -> Result<()> {
        for name in self.source.transcript_names(journal.state()) {
            let path = files.transcript(&name);
            let bookmark = self.bookmarks.entry(name).or_default();
            for entry in bookmark.read_on(&path) {
                for (style, line) in screens::transcript::lines(&entry) {
                    output.write_line(style, &line);
                    self.has_printed = true;
                }
                if output.is_closed() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn expects_more(&self, journal: &Journal) -> bool {
        let state = journal.state();
        match &self.source {
            LogSource::Worker { task } | LogSource::Reviewer { task } => {
                let Some(task) = state.board.get(task) else { return false };
                !matches!(task.phase, Phase::Landed { .. } | Phase::Stopped(_))
            }
            LogSource::Planner => {
                matches!(state.planning, Planning::Wanted | Planning::UnderWay { .. })
            }
        }
    }
}

struct EventPrinter {
    /// The number of the last record that was printed.
    last_printed: i64,
}

impl RecordPrinter for EventPrinter {
    fn print_new(
        &mut self,
        _files: &RunFiles,
        journal: &Journal,
        output: &mut BufferedOutput,
    ) -> Result<()> {
        for record in journal.records(self.last_printed) {
            let record = record?;
            self.last_printed = record.number;
            output.write_line(PLAIN, &screens::event_json(&record)?);
            if output.is_closed() {
                break;
            }
        }
        Ok(())
    }

    fn expects_more(&self, _journal: &Journal) -> bool {
        true
    }
}
