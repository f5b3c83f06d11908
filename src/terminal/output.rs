//! Buffered stdout, for results of any length.

use std::io::{self, BufWriter, Write};

use anstyle::Style;
use pleach_coordinator::{Problem, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::PLAIN;

/// After the first failed write, later writes do nothing, and [`Self::finish`] reports the error.
pub struct BufferedOutput {
    stdout: BufWriter<io::Stdout>,
    has_colour: bool,
    error: Option<io::Error>,
}

impl BufferedOutput {
    pub fn open() -> BufferedOutput {
        let has_colour =
            anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        BufferedOutput { stdout: BufWriter::new(io::stdout()), has_colour, error: None }
    }

    /// Whether a write has failed, so that there is no use in producing more.
    pub fn is_closed(&self) -> bool {
        self.error.is_some()
    }

    /// Writes bytes unchanged.
    pub fn write_bytes(&mut self, bytes: &[u8]) {
        self.try_write(|stdout| stdout.write_all(bytes));
    }

    /// Writes a line that the caller has sanitized.
    pub fn write_line(&mut self, style: Style, text: &str) {
        let style = if self.has_colour { style } else { PLAIN };
        self.try_write(|stdout| writeln!(stdout, "{style}{text}{style:#}"));
    }

    /// Flushes the buffer. Notices a reader that has gone, even when there is nothing to write.
    pub fn flush(&mut self) {
        self.try_write(|stdout| {
            stdout.flush()?;
            if reader_has_gone(stdout.get_ref()) {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            Ok(())
        });
    }

    /// Flushes the buffer, and reports any failed write. A pipe that its reader closed is no error.
    pub fn finish(mut self) -> Result<()> {
        self.flush();
        match self.error {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Problem::plain(format!("the output can't be written: {error}")))
            }
            _ => Ok(()),
        }
    }

    fn try_write(&mut self, write: impl FnOnce(&mut BufWriter<io::Stdout>) -> io::Result<()>) {
        if !self.is_closed()
            && let Err(error) = write(&mut self.stdout)
        {
            self.error = Some(error);
        }
    }
}

fn reader_has_gone(stdout: &io::Stdout) -> bool {
    let mut descriptors = [PollFd::new(stdout, PollFlags::OUT)];
    let no_wait = Timespec::default();
    if let Err(error) = poll(&mut descriptors, Some(&no_wait)) {
        tracing::debug!(%error, "could not poll stdout");
    }
    descriptors[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}
