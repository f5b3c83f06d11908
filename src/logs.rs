//! `pleach logs` and `pleach events`: what a run has recorded, and what it goes on to record.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::time::Duration;

use notify::{RecursiveMode, Watcher};
use pleach_coordinator::core::{Phase, Planning, State};
use pleach_coordinator::home::{Home, RunFiles};
use pleach_coordinator::journal::{Journal, Record};
use pleach_coordinator::transcript::Bookmark;
use pleach_coordinator::{Problem, Result, steer};
use serde_json::{Map, Value};

use crate::look::{self, Pipe};
use crate::{screens, terminal};

/// A lead that is killed and a reader that leaves change no file, so they must be looked for.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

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
            if pipe.line(terminal::PLAIN, &json_line(&record)?) == ControlFlow::Break(()) {
                break;
            }
        }
        Ok(true)
    })?;
    reader.pipe.close()
}

/// Programs depend on this shape: add to it, and change nothing.
pub fn json_line(Record { number, at, event }: &Record) -> Result<String> {
    let mut fields =
        Map::from_iter([("number".into(), Value::from(*number)), ("time".into(), (*at).into())]);
    if let Value::Object(event) = serde_json::to_value(event).map_err(Problem::plain)? {
        // The flags are kept only for `resume`, and a command or URL among them may hold a secret.
        fields.extend(event.into_iter().filter(|(name, _)| name != "flags"));
    }
    let mut line = String::new();
    for c in Value::Object(fields).to_string().chars() {
        // JSON escapes the codes below a space. Terminals also act on some above it.
        if c.is_control() { line += &format!("\\u{:04x}", u32::from(c)) } else { line.push(c) }
    }
    Ok(line)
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
            Speaker::Task { id, review: true } => vec![format!("{id}.review")],
            Speaker::Planner => {
                (1..=state.rounds.number).map(|round| format!("planner.{round}")).collect()
            }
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

struct Reader {
    home: Home,
    files: RunFiles,
    journal: Journal,
    pipe: Pipe,
}

impl Reader {
    fn open(run: Option<u64>) -> Result<Reader> {
        let home = Home::of(&crate::current_repo()?);
        let (files, journal) = look::open_run(&home, run)?;
        Ok(Reader { home, files, journal, pipe: Pipe::open() })
    }

    /// Has `show` print what is new and say whether more may come. To follow, does so at each change.
    fn read(
        &mut self,
        follow: bool,
        mut show: impl FnMut(&RunFiles, &Journal, &mut Pipe) -> Result<bool>,
    ) -> Result<()> {
        let (bell, rung) = mpsc::sync_channel(1);
        // Without a watcher, as when the system has no more to give, the sleep still ends.
        let _watcher = follow.then(|| watch(&self.files, bell.clone()));
        loop {
            // Asking first means that the last look comes after the lead's last word.
            let is_live = follow && self.home.live_run()?.as_deref() == Some(self.files.dir());
            self.journal.catch_up(|_, _| {})?;
            let may_go_on = show(&self.files, &self.journal, &mut self.pipe)?;
            if self.pipe.flush().is_break() || !is_live || !may_go_on {
                return Ok(());
            }
            _ = rung.recv_timeout(LONGEST_SLEEP);
        }
    }
}

fn watch(files: &RunFiles, bell: mpsc::SyncSender<()>) -> notify::Result<impl Watcher + use<>> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        // Our own reading must not wake us.
        if !event.is_ok_and(|event| event.kind.is_access()) {
            _ = bell.try_send(());
        }
    })?;
    watcher.watch(files.dir(), RecursiveMode::Recursive)?;
    Ok(watcher)
}
