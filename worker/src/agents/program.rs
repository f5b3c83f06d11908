//! Any program as an agent: the prompt goes to its stdin, and what it prints is the transcript.

use std::time::Duration;

use tokio::time::MissedTickBehavior;

use super::headline;
use super::relay::Relay;
use crate::link::Link;
use crate::protocol::{Ending, Entry, Exit, Model};
use crate::runner::{Capture, Command, Runner};

const REPORT_EVERY: Duration = Duration::from_millis(500);
/// So much is recorded as it comes. Of the rest, the transcript gets `MAX_LATE_BYTES` at the end.
const MAX_LIVE_BYTES: usize = 2 << 20;
const MAX_LATE_BYTES: usize = 64 << 10;
const SUMMARY_BYTES: usize = 4000;
const SUMMARY_LINES: usize = 20;

pub async fn run(
    script: &str,
    model: Option<&Model>,
    prompt: &str,
    runner: &Runner,
    link: &Link,
) -> Ending {
    link.record(Entry::Prompt { text: prompt.to_owned() });
    let relay = match model {
        Some(model) => Relay::start(model, runner, link).await.map(Some),
        None => Ok(None),
    };
    let relay = match relay {
        Ok(relay) => relay,
        Err(error) => {
            return Ending::CouldNotStart { why: format!("could not listen on loopback: {error}") };
        }
    };
    let mut command = Command::sh(script).stdin(prompt);
    for (name, value) in relay.iter().flat_map(Relay::variables) {
        command = command.env(name, value);
    }

    let mut recorder = Recorder::new(link);
    let exit = watch(command, runner, &mut recorder).await;
    let last_lines = recorder.last_lines();
    let why = || match last_lines.as_str() {
        "" => format!("the agent's command {exit}"),
        lines => format!("the agent's command {exit}:\n{lines}"),
    };
    match exit {
        Exit::Code(0) => Ending::Finished { summary: last_lines },
        Exit::Code(126 | 127) | Exit::NotStarted(_) => Ending::CouldNotStart { why: why() },
        _ => Ending::GaveUp { why: why() },
    }
}

async fn watch(command: Command, runner: &Runner, recorder: &mut Recorder<'_>) -> Exit {
    let mut process = match runner.spawn(command).await {
        Ok(process) => process,
        Err(error) => return Exit::NotStarted(error.to_string()),
    };
    recorder.link.activity("running the agent's command");
    let mut reports = tokio::time::interval(REPORT_EVERY);
    reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            output = process.read() => match output {
                Some(bytes) => recorder.push(bytes),
                None => return process.follow(Duration::MAX, |_| {}).await,
            },
            _ = reports.tick(), if recorder.has_news => recorder.report(),
        }
    }
}

/// Turns a program's output into transcript entries and activity. Dropping it records the rest.
struct Recorder<'a> {
    link: &'a Link,
    unrecorded: Vec<u8>,
    live_room: usize,
    late: Capture,
    recent: Vec<u8>,
    has_news: bool,
}

impl Recorder<'_> {
    fn new(link: &Link) -> Recorder<'_> {
        Recorder {
            link,
            unrecorded: Vec::new(),
            live_room: MAX_LIVE_BYTES,
            late: Capture::new(MAX_LATE_BYTES),
            recent: Vec::new(),
            has_news: false,
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        let (live, late) = bytes.split_at(bytes.len().min(self.live_room));
        self.live_room -= live.len();
        self.unrecorded.extend(live);
        self.late.push(late);
        self.recent.extend(bytes);
        self.recent.drain(..self.recent.len().saturating_sub(SUMMARY_BYTES));
        self.has_news = true;
    }

    fn report(&mut self) {
        self.has_news = false;
        // Half a character waits for its other half.
        let unfinished =
            self.unrecorded.utf8_chunks().last().map_or(0, |last| last.invalid().len());
        let whole: Vec<u8> = self.unrecorded.drain(..self.unrecorded.len() - unfinished).collect();
        self.record(String::from_utf8_lossy(&whole).into_owned());

        let recent = String::from_utf8_lossy(&self.recent);
        if let Some(line) = recent.rsplit(['\n', '\r']).map(headline).find(|line| !line.is_empty())
        {
            self.link.activity(line);
        }
    }

    fn record(&self, text: String) {
        if !text.is_empty() {
            self.link.record(Entry::Output { text });
        }
    }

    fn last_lines(&self) -> String {
        let recent = String::from_utf8_lossy(&self.recent);
        let mut lines: Vec<&str> = recent.trim().lines().rev().take(SUMMARY_LINES).collect();
        lines.reverse();
        lines.join("\n")
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        let late = std::mem::replace(&mut self.late, Capture::new(0)).into_text();
        self.record(String::from_utf8_lossy(&self.unrecorded).into_owned() + &late);
    }
}
