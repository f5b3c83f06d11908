//! The worker's diagnostic log: one line on stderr for each event, which the lead copies to the run's log.

use std::io::{self, Write};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::protocol::LOG_PREFIX;

/// The size of a line with its prefix and its newline. Linux writes this much to a pipe atomically.
const MAX_LINE_BYTES: usize = 2000;

/// Sends this process's events to stderr.
pub(crate) fn install() {
    // A program that calls `serve` as a library may have its own subscriber, which then stays.
    if let Err(error) = tracing::subscriber::set_global_default(subscriber(io::stderr)) {
        tracing::debug!(%error, "the worker's log was not installed");
    }
}

fn subscriber<F: AsFd + 'static>(
    output: impl Fn() -> F + Send + Sync + 'static,
) -> impl Subscriber {
    let format = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .without_time()
        // The library would report its own errors with `eprintln!`, which panics on a closed pipe.
        .log_internal_errors(false)
        .with_writer(move || EventWriter(output()));
    // Other crates' events are left out because they can hold headers and request bodies.
    let own_crates = Targets::new().with_target("pleach", Level::DEBUG);
    tracing_subscriber::registry().with(format).with(own_crates)
}

/// Turns each `write`, which is one whole event, into one line. It never waits and never fails.
struct EventWriter<F>(F);

impl<F: AsFd> Write for EventWriter<F> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // The line is dropped if the lead has died or stopped reading: the work must still be saved.
        if has_room(&self.0) {
            _ = rustix::io::write(&self.0, log_line(event).as_bytes());
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn has_room(output: &impl AsFd) -> bool {
    let mut polled = [PollFd::new(output, PollFlags::OUT)];
    let no_wait = Timespec { tv_sec: 0, tv_nsec: 0 };
    poll(&mut polled, Some(&no_wait)).is_ok() && polled[0].revents().contains(PollFlags::OUT)
}

fn log_line(event: &[u8]) -> String {
    let text = pleach_text::from_output(event).trim().replace(['\n', '\r'], " ");
    let mut line = format!("{LOG_PREFIX}{text}");
    line.truncate(line.floor_char_boundary(MAX_LINE_BYTES - 1));
    line.push('\n');
    line
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn log_to(pipe: io::PipeWriter, emit: impl FnOnce()) {
        let pipe = Arc::new(pipe);
        tracing::subscriber::with_default(subscriber(move || Arc::clone(&pipe)), emit);
    }

    #[test]
    fn each_event_of_our_own_is_one_short_line() {
        let (reader, writer) = io::pipe().unwrap();
        log_to(writer, || {
            tracing::debug!(target: "pleach_git", path = %"a\nb", "first\r\nsecond");
            tracing::trace!(target: "pleach_git", "too detailed");
            tracing::error!(target: "hyper", "from another crate");
            tracing::warn!("{}", "é".repeat(MAX_LINE_BYTES));
        });
        let log = io::read_to_string(reader).unwrap();
        let lines: Vec<&str> = log.split_inclusive('\n').collect();
        assert_eq!(lines.len(), 2, "{log}");
        assert_eq!(lines[0], "pleach-log: DEBUG pleach_git: first  second path=a b\n");
        assert!(lines[1].starts_with("pleach-log: WARN ") && lines[1].ends_with("é\n"));
        assert!(lines[1].len() <= MAX_LINE_BYTES);
    }

    #[test]
    fn a_closed_or_full_pipe_does_not_stop_the_worker() {
        let flood = || {
            for _ in 0..1000 {
                tracing::warn!("{}", "x".repeat(MAX_LINE_BYTES));
            }
        };
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        log_to(writer, flood);

        let (_never_read, writer) = io::pipe().unwrap();
        log_to(writer, flood);
    }
}
