//! Runs an agent's program, and passes its output to a [`Turn`] line by line.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::MissedTickBehavior;

use super::turn::Turn;
use super::usage_log::UsageLog;
use crate::protocol::Exit;
use crate::runner::{Command, OutputCapture, Runner, timeout_awake};

/// How long a program that has ended its turn may stay silent before it is killed.
const EXIT_GRACE_PERIOD: Duration = Duration::from_secs(15);
/// How long stdout is read after the exit, since a background process may keep it open.
const DRAIN_TIME_LIMIT: Duration = Duration::from_secs(1);
const USAGE_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A longer line loses its middle, and so can't be parsed as an event.
const MAX_LINE_BYTES: usize = 16 << 20;
const READ_BUFFER_BYTES: usize = 64 << 10;

/// How an agent's program ended.
pub enum ProgramEnd {
    Exited(Exit),
    /// pleach ended the program, because it lost its conversation or stayed on after its turn.
    Killed,
}

pub async fn run_program(
    command: Command,
    prompt: String,
    runner: &Runner,
    turn: &mut Turn<'_>,
    mut usage_log: Option<UsageLog>,
) -> io::Result<ProgramEnd> {
    let (mut process, mut stdin, mut stdout) = runner.spawn_piped(command).await?;
    tokio::spawn(async move {
        if let Err(error) = stdin.write_all(prompt.as_bytes()).await {
            tracing::debug!(%error, "the agent did not read all of its prompt");
        }
    });
    let mut stdout_lines = LineBuffer::new();
    let mut stderr_lines = LineBuffer::new();
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    let mut usage_polls = tokio::time::interval(USAGE_POLL_INTERVAL);
    usage_polls.set_missed_tick_behavior(MissedTickBehavior::Delay);

    let mut is_stdout_open = true;
    let mut has_exited = false;
    while !has_exited && !turn.has_lost_session() {
        tokio::select! {
            read = stdout.read(&mut buffer), if is_stdout_open => match read {
                Ok(0) => is_stdout_open = false,
                Ok(count) => stdout_lines.push(&buffer[..count], |line| turn.on_stdout_line(line)),
                Err(error) => {
                    tracing::warn!(%error, "could not read the agent's output");
                    is_stdout_open = false;
                }
            },
            stderr = process.read() => match stderr {
                Some(bytes) => stderr_lines.push(bytes, |line| turn.on_diagnostic(line)),
                None => has_exited = true,
            },
            _ = usage_polls.tick(), if usage_log.is_some() && !turn.is_over() => {
                if let Some(usage_log) = &mut usage_log {
                    usage_log.read_new_lines(turn);
                }
            }
            () = tokio::time::sleep(EXIT_GRACE_PERIOD), if turn.is_over() => break,
        }
    }

    // A time limit of zero kills the program if it still runs, and waits until it is gone.
    let exit = process.wait_with_output(Duration::ZERO, |_| {}).await;
    if has_exited {
        let drain_stdout = async {
            while let Ok(count @ 1..) = stdout.read(&mut buffer).await {
                stdout_lines.push(&buffer[..count], |line| turn.on_stdout_line(line));
            }
        };
        timeout_awake(DRAIN_TIME_LIMIT, drain_stdout).await;
    }
    stdout_lines.flush(|line| turn.on_stdout_line(line));
    stderr_lines.flush(|line| turn.on_diagnostic(line));
    if let Some(usage_log) = &mut usage_log {
        usage_log.read_new_lines(turn);
    }
    Ok(if has_exited { ProgramEnd::Exited(exit) } else { ProgramEnd::Killed })
}

/// Splits a stream of bytes into lines, in bounded memory. Blank lines are skipped.
pub struct LineBuffer {
    partial_line: OutputCapture,
}

impl LineBuffer {
    pub fn new() -> LineBuffer {
        LineBuffer { partial_line: OutputCapture::new(MAX_LINE_BYTES) }
    }

    /// Adds bytes, and calls `on_line` for each line that they complete.
    pub fn push(&mut self, bytes: &[u8], mut on_line: impl FnMut(&str)) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.partial_line.push(piece);
            if piece.ends_with(b"\n") {
                self.flush(&mut on_line);
            }
        }
    }

    /// Calls `on_line` for the buffered text, even if no newline has ended it.
    fn flush(&mut self, mut on_line: impl FnMut(&str)) {
        let line = std::mem::replace(&mut self.partial_line, OutputCapture::new(MAX_LINE_BYTES));
        let line = line.into_text();
        if !line.trim().is_empty() {
            on_line(line.trim_end());
        }
    }
}
