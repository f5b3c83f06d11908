//! `pleach logs` and `pleach events`: what a run has recorded, and what it goes on to record.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use pleach_coordinator::core::{Phase, Planning, State};
use pleach_coordinator::transcript::{self, Bookmark};
use pleach_coordinator::{Result, steer};

use super::follow::Reader;
use crate::screens;
use crate::terminal;

pub fn logs(run: Option<u64>, name: &str, review: bool, follow: bool) -> Result<u8> {
    let mut reader = Reader::open(run)?;
    let speaker = Speaker::find(reader.journal.state(), name, review)?;
    let (mut bookmarks, mut is_empty) = (BTreeMap::<String, Bookmark>::new(), true);
    reader.read(follow, |files, journal, pipe| {
        for transcript in speaker.transcripts(journal.state()) {
            let path = files.transcript(&transcript);
            let entries = bookmarks.entry(transcript).or_default().read_on(&path);
            _ = entries.flat_map(|entry| screens::transcript::lines(&entry)).try_for_each(
                |(style, text)| {
                    is_empty = false;
                    pipe.line(style, &text)
                },
            );
        }
        Ok(speaker.goes_on(journal.state()))
    })?;
    if is_empty {
        let what = if review { "review" } else { "transcript" };
        terminal::progress(format_args!("There is no {what} of {name} so far."));
    }
    reader.pipe.close()
}

pub fn events(run: Option<u64>, follow: bool) -> Result<u8> {
    let (mut reader, mut last) = (Reader::open(run)?, 0);
    reader.read(follow, |_, journal, pipe| {
        for record in journal.records(last) {
            let record = record?;
            last = record.number;
            if pipe.line(terminal::PLAIN, &screens::json_line(&record)?) == ControlFlow::Break(()) {
                break;
            }
        }
        Ok(true)
    })?;
    reader.pipe.close()
}

/// Whose words are asked for.
enum Speaker {
    Task { id: String, review: bool },
    Planner,
}

impl Speaker {
    fn find(state: &State, name: &str, review: bool) -> Result<Speaker> {
        match steer::find(state, name) {
            Ok(_) => Ok(Speaker::Task { id: name.to_owned(), review }),
            Err(_) if name == "planner" && !review => Ok(Speaker::Planner),
            Err(problem) => Err(problem),
        }
    }

    fn transcripts(&self, state: &State) -> Vec<String> {
        match self {
            Speaker::Task { id, review: false } => vec![id.clone()],
            Speaker::Task { id, review: true } => vec![transcript::of_review(id)],
            Speaker::Planner => (1..=state.rounds.number)
                .map(|round| State::planner_of(round).to_string())
                .collect(),
        }
    }

    fn goes_on(&self, state: &State) -> bool {
        match self {
            Speaker::Task { id, .. } => state.board.get(id).is_some_and(|task| {
                !matches!(task.phase, Phase::Landed { .. } | Phase::Stopped(_))
            }),
            Speaker::Planner => {
                matches!(state.planning, Planning::Wanted | Planning::UnderWay { .. })
            }
        }
    }
}
