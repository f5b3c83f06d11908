//! Runs an agent's program, and hands over what it prints line by line.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::tally::Tally;
use super::turn::Turn;
use crate::protocol::Exit;
use crate::runner::{Capture, Command, Runner, within};

/// How long a program may stay silent and alive after it has ended its turn.
const TIME_TO_EXIT: Duration = Duration::from_secs(15);
/// How long stdout is read after the exit, if something in the background holds it open.
const TIME_TO_DRAIN: Duration = Duration::from_secs(1);
const TALLY_EVERY: Duration = Duration::from_millis(500);
/// A longer line loses its middle, and so is no event.
const MAX_LINE_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 64 << 10;

/// `None` if the program had to be ended.
pub async fn follow(
    command: Command,
    prompt: String,
    runner: &Runner,
    turn: &mut Turn<'_>,
    mut tally: Option<Tally>,
) -> io::Result<Option<Exit>> {
    let (mut process, mut stdin, mut stdout) = runner.spawn_piped(command).await?;
    tokio::spawn(async move { stdin.write_all(prompt.as_bytes()).await });
    let (mut events, mut complaints) = (Lines::new(), Lines::new());
    let (mut buffer, mut is_open) = (vec![0; READ_BYTES], true);
    let mut is_running = true;
    let mut tallies = tokio::time::interval(TALLY_EVERY);
    tallies.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    while is_running && !turn.has_lost_session() {
        let patience = if turn.is_over() { TIME_TO_EXIT } else { Duration::MAX };
        let step = async {
            tokio::select! {
                read = stdout.read(&mut buffer), if is_open => match read {
                    Ok(length @ 1..) => events.push(&buffer[..length], |line| turn.read(line)),
                    _ => is_open = false,
                },
                output = process.read() => match output {
                    Some(bytes) => complaints.push(bytes, |line| turn.remark(line)),
                    None => is_running = false,
                },
                _ = tallies.tick(), if tally.is_some() && !turn.is_over() => {
                    tally.iter_mut().for_each(|tally| tally.catch_up(turn));
                }
            }
        };
        if within(patience, step).await.is_none() {
            break;
        }
    }
    // This ends a program that still runs, and waits until it is gone.
    let exit = process.follow(Duration::ZERO, |_| {}).await;
    let drain = async {
        while let Ok(length @ 1..) = stdout.read(&mut buffer).await {
            events.push(&buffer[..length], |line| turn.read(line));
        }
    };
    if !is_running {
        within(TIME_TO_DRAIN, drain).await;
    }
    events.push(b"\n", |line| turn.read(line));
    complaints.push(b"\n", |line| turn.remark(line));
    tally.iter_mut().for_each(|tally| tally.catch_up(turn));
    Ok((!is_running).then_some(exit))
}

/// Holds the line that is under way.
pub struct Lines(Capture);

impl Lines {
    pub fn new() -> Lines {
        Lines(Capture::new(MAX_LINE_BYTES))
    }

    /// Blank lines are passed over.
    pub fn push(&mut self, bytes: &[u8], mut on_line: impl FnMut(&str)) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.0.push(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::replace(self, Lines::new()).0.into_text();
                if !line.trim().is_empty() {
                    on_line(line.trim_end());
                }
            }
        }
    }
}
