//! How a worker speaks to its confined process.
//!
//! Each call has a socket of its own, which is handed over the control socket together with the
//! call's files. The request follows on it as JSON. The answer is one byte, with a file or an error.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use super::landlock::Rules;
use crate::runner::Launch;

/// No call waits for a command, so only a process that is stuck takes this long.
const PATIENCE: Duration = Duration::from_secs(60);
/// The call's socket, and a command's three streams.
const MOST_FILES: usize = 4;
const YES: u8 = 1;
const NO: u8 = 0;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The first call. There are no rules where bubblewrap has done the confining.
    Enter(Option<Rules>),
    /// Gives a pidfd, and later the wait status.
    Start(Launch),
    /// Gives a listener on the loopback.
    Listen { port: u16 },
}

/// Makes a call, and returns its socket and the answer's file.
pub fn make(
    control: &UnixStream,
    request: &Request,
    files: &[OwnedFd],
) -> io::Result<(UnixStream, Option<OwnedFd>)> {
    let (mut line, far_end) = UnixStream::pair()?;
    line.set_read_timeout(Some(PATIENCE))?;
    line.set_write_timeout(Some(PATIENCE))?;
    let files: Vec<_> =
        [far_end.as_fd()].into_iter().chain(files.iter().map(AsFd::as_fd)).collect();
    send(control, YES, &files)?;
    drop(far_end);
    line.write_all(&serde_json::to_vec(request)?)?;
    line.shutdown(Shutdown::Write)?;
    match receive(&line)? {
        Some((YES, mut files)) => Ok((line, files.pop())),
        Some(_) => Err(io::Error::other(io::read_to_string(line)?)),
        None => Err(io::Error::other("the sandbox's process has ended")),
    }
}

/// A call, as the confined process gets it.
pub struct Call {
    pub line: UnixStream,
    pub request: Request,
    pub files: Vec<OwnedFd>,
}

/// The next call, or `None` once the worker has hung up or died.
pub fn take(control: impl AsFd) -> io::Result<Option<Call>> {
    let Some((_, files)) = receive(control)? else { return Ok(None) };
    let mut files = files.into_iter();
    let mut line = UnixStream::from(files.next().ok_or(io::ErrorKind::InvalidData)?);
    let mut request = Vec::new();
    line.read_to_end(&mut request)?;
    Ok(Some(Call { line, request: serde_json::from_slice(&request)?, files: files.collect() }))
}

pub fn answer(mut line: &UnixStream, result: io::Result<Option<OwnedFd>>) {
    // If the worker is gone, the control socket will say so.
    _ = match result {
        Ok(file) => send(line, YES, file.as_ref().map(AsFd::as_fd).as_slice()),
        Err(error) => send(line, NO, &[]).and_then(|()| write!(line, "{error}")),
    };
}

fn send(socket: &UnixStream, byte: u8, files: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    extra.push(SendAncillaryMessage::ScmRights(files));
    retry_on_intr(|| sendmsg(socket, &[IoSlice::new(&[byte])], &mut extra, SendFlags::NOSIGNAL))?;
    Ok(())
}

fn receive(socket: impl AsFd) -> io::Result<Option<(u8, Vec<OwnedFd>)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let (mut byte, mut extra) = ([0], RecvAncillaryBuffer::new(&mut space));
    let received = retry_on_intr(|| {
        recvmsg(&socket, &mut [IoSliceMut::new(&mut byte)], &mut extra, RecvFlags::CMSG_CLOEXEC)
    })?;
    let files = extra.drain().flat_map(|message| match message {
        RecvAncillaryMessage::ScmRights(files) => files.collect(),
        _ => Vec::new(),
    });
    Ok((received.bytes > 0).then(|| (byte[0], files.collect())))
}
