//! Runs any program as an agent: the prompt goes to its stdin, and its output is the transcript.

use std::time::Duration;

use pleach_prompts::outside::StopReason;
use pleach_text::from_output;
use tokio::time::MissedTickBehavior;

use super::headline;
use super::relay::Relay;
use crate::link::Link;
use crate::protocol::{Ending, Exit, Model, TranscriptEntry};
use crate::runner::{Command, OutputCapture, Runner};

const FLUSH_INTERVAL: Duration = Duration::from_millis(500);
/// Output up to this size is recorded while the program runs.
const MAX_LIVE_BYTES: usize = 2 << 20;
/// Of the output beyond [`MAX_LIVE_BYTES`], this much is recorded when the program ends.
const MAX_OVERFLOW_BYTES: usize = 64 << 10;
const MAX_SUMMARY_BYTES: usize = 4000;
const MAX_SUMMARY_LINES: usize = 20;

/// Runs one attempt with `sh -c script`. If there is a model, the program reaches it through a relay.
pub async fn run(
    script: &str,
    model: Option<&Model>,
    prompt: &str,
    runner: &Runner,
    link: &Link,
) -> Ending {
    link.record(TranscriptEntry::Prompt { text: prompt.to_owned() });
    let relay = match model {
        Some(model) => match Relay::start(model, runner, link).await {
            Ok(relay) => Some(relay),
            Err(error) => {
                let why = StopReason::NoRelay { error: &error.to_string() }.to_string();
                return Ending::CouldNotStart { why };
            }
        },
        None => None,
    };
    let mut command = Command::sh(script).stdin(prompt);
    if let Some(relay) = &relay {
        command = command.envs(relay.variables());
    }

    let mut recorder = OutputRecorder::new(link);
    let exit = run_and_record(command, runner, &mut recorder).await;
    ending(&exit, recorder.last_lines())
}

fn ending(exit: &Exit, last_lines: String) -> Ending {
    if exit.is_success() {
        return Ending::Finished { summary: last_lines };
    }
    let why =
        StopReason::CommandFailed { exit: &exit.to_string(), last_lines: &last_lines }.to_string();
    match exit {
        // A shell exits with 126 or 127 when it can't run or find a program.
        Exit::Code(126 | 127) | Exit::NotStarted(_) => Ending::CouldNotStart { why },
        _ => Ending::GaveUp { why },
    }
}

async fn run_and_record(
    command: Command,
    runner: &Runner,
    recorder: &mut OutputRecorder<'_>,
) -> Exit {
    let mut process = match runner.spawn(command).await {
        Ok(process) => process,
        Err(error) => return Exit::NotStarted(error.to_string()),
    };
    recorder.link.report_activity("running the agent's command");
    let mut flushes = tokio::time::interval(FLUSH_INTERVAL);
    flushes.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            output = process.read() => match output {
                Some(bytes) => recorder.push(bytes),
                None => return process.wait_with_output(Duration::MAX, |_| {}).await,
            },
            _ = flushes.tick(), if recorder.has_new_output => recorder.flush(),
        }
    }
}

/// Turns a program's output into transcript entries and activity. Dropping it records the rest.
struct OutputRecorder<'a> {
    link: &'a Link,
    /// The output that the next flush will record.
    pending: Vec<u8>,
    /// How much of [`MAX_LIVE_BYTES`] is still unused.
    live_bytes_left: usize,
    /// The output beyond [`MAX_LIVE_BYTES`].
    overflow: OutputCapture,
    /// The end of the output, for the activity line and the summary.
    tail: Vec<u8>,
    has_new_output: bool,
}

impl OutputRecorder<'_> {
    fn new(link: &Link) -> OutputRecorder<'_> {
        OutputRecorder {
            link,
            pending: Vec::new(),
            live_bytes_left: MAX_LIVE_BYTES,
            overflow: OutputCapture::new(MAX_OVERFLOW_BYTES),
            tail: Vec::new(),
            has_new_output: false,
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        let (live, overflow) = bytes.split_at(bytes.len().min(self.live_bytes_left));
        self.live_bytes_left -= live.len();
        self.pending.extend(live);
        self.overflow.push(overflow);

        self.tail.extend(bytes);
        let excess = self.tail.len().saturating_sub(MAX_SUMMARY_BYTES);
        self.tail.drain(..excess);
        self.has_new_output = true;
    }

    /// Records the pending output, and shows its last line as the agent's activity.
    fn flush(&mut self) {
        self.has_new_output = false;
        // Keep back an incomplete last character until the rest of its bytes arrive.
        let incomplete = self.pending.utf8_chunks().last().map_or(0, |last| last.invalid().len());
        let complete = self.pending.len() - incomplete;
        self.record(from_output(&self.pending[..complete]));
        self.pending.drain(..complete);

        let tail = from_output(&self.tail);
        if let Some(line) = tail.rsplit(['\n', '\r']).map(headline).find(|line| !line.is_empty()) {
            self.link.report_activity(line);
        }
    }

    fn record(&self, text: String) {
        if !text.is_empty() {
            self.link.record(TranscriptEntry::Output { text });
        }
    }

    fn last_lines(&self) -> String {
        let tail = from_output(&self.tail);
        let lines: Vec<&str> = tail.trim().lines().collect();
        let first = lines.len().saturating_sub(MAX_SUMMARY_LINES);
        lines[first..].join("\n")
    }
}

impl Drop for OutputRecorder<'_> {
    fn drop(&mut self) {
        let overflow = std::mem::replace(&mut self.overflow, OutputCapture::new(0));
        self.record(from_output(&self.pending) + &overflow.into_text());
    }
}
