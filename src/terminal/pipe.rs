//! Stdout, for results of any length.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;

use anstyle::Style;
use pleach_coordinator::{Problem, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub struct Pipe {
    out: BufWriter<io::Stdout>,
    has_colour: bool,
    failure: Option<io::Error>,
}

impl Pipe {
    pub fn open() -> Pipe {
        let has_colour =
            anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        Pipe { out: BufWriter::new(io::stdout()), has_colour, failure: None }
    }

    /// Writes these very bytes. Breaks once there is no use in writing more.
    pub fn bytes(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        self.attempt(|out| out.write_all(bytes))
    }

    /// Writes a line that is already harmless.
    pub fn line(&mut self, style: Style, text: &str) -> ControlFlow<()> {
        let style = if self.has_colour { style } else { Style::new() };
        self.attempt(|out| writeln!(out, "{style}{text}{style:#}"))
    }

    /// Hands on what was written, and breaks if the reader has gone, even with nothing to write.
    pub fn flush(&mut self) -> ControlFlow<()> {
        self.attempt(|out| {
            out.flush()?;
            let mut stdout = [PollFd::new(out.get_ref(), PollFlags::OUT)];
            _ = poll(&mut stdout, Some(&Timespec::default()));
            let is_closed = stdout[0].revents().intersects(PollFlags::ERR | PollFlags::HUP);
            if is_closed { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
        })
    }

    /// The exit code. A closed pipe is the reader's way of saying "enough", and no error.
    pub fn close(mut self) -> Result<u8> {
        _ = self.flush();
        match self.failure.filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            Some(error) => Err(Problem::plain(format!("the output can't be written: {error}"))),
            None => Ok(0),
        }
    }

    fn attempt(
        &mut self,
        write: impl FnOnce(&mut BufWriter<io::Stdout>) -> io::Result<()>,
    ) -> ControlFlow<()> {
        if self.failure.is_none() {
            self.failure = write(&mut self.out).err();
        }
        if self.failure.is_none() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}
