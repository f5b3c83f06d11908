//! The calls that a worker makes to the helper process in its sandbox.
//!
//! Each call has a socket of its own, which is passed over the control socket together with the
//! call's files. The request follows on it as JSON. The answer is one byte, with a file or an error.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use pleach_prompts::sandbox::WorkerError;
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use super::landlock::LandlockRules;
use crate::runner::Launch;

/// No call waits for a command, so only a helper that is stuck takes this long.
const TIMEOUT: Duration = Duration::from_secs(60);
/// One message carries at most the call's socket and a command's three streams.
const MAX_FILES: usize = 4;
const SUCCESS: u8 = 1;
const FAILURE: u8 = 0;

#[derive(Serialize, Deserialize)]
pub enum HelperRequest {
    /// The first call, which has the helper confine itself. Under bubblewrap it needs no rules.
    Enter(Option<LandlockRules>),
    /// Starts a command. The answer has a pidfd, and the wait status follows when the command exits.
    Start(Launch),
    /// The answer has a socket that listens on the sandbox's loopback.
    Listen { port: u16 },
}

/// Makes a call, and returns its socket and the answer's file.
pub fn call(
    control: &UnixStream,
    request: &HelperRequest,
    files: &[OwnedFd],
) -> io::Result<(UnixStream, Option<OwnedFd>)> {
    let (mut socket, helper_end) = UnixStream::pair()?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    let mut passed = vec![helper_end.as_fd()];
    passed.extend(files.iter().map(AsFd::as_fd));
    // Files can only be sent along with data. The helper ignores this byte.
    send(control, SUCCESS, &passed)?;
    drop(helper_end);
    socket.write_all(&serde_json::to_vec(request)?)?;
    socket.shutdown(Shutdown::Write)?;
    match receive(&socket)? {
        Some((SUCCESS, mut files)) => Ok((socket, files.pop())),
        Some(_) => Err(io::Error::other(io::read_to_string(socket)?)),
        None => Err(io::Error::other(WorkerError::SandboxEnded.to_string())),
    }
}

/// A call, as the helper receives it.
pub struct Call {
    pub socket: UnixStream,
    pub request: HelperRequest,
    pub files: Vec<OwnedFd>,
}

/// The next call, or `None` once the worker has hung up or died.
pub fn next_call(control: impl AsFd) -> io::Result<Option<Call>> {
    let Some((_, files)) = receive(control)? else { return Ok(None) };
    let mut files = files.into_iter();
    let mut socket = UnixStream::from(files.next().ok_or(io::ErrorKind::InvalidData)?);
    let mut request = Vec::new();
    socket.read_to_end(&mut request)?;
    Ok(Some(Call { socket, request: serde_json::from_slice(&request)?, files: files.collect() }))
}

pub fn answer(mut socket: &UnixStream, result: io::Result<Option<OwnedFd>>) {
    // A failed send means that the worker is gone, which `next_call` then finds. The helper has no log.
    _ = match result {
        Ok(Some(file)) => send(socket, SUCCESS, &[file.as_fd()]),
        Ok(None) => send(socket, SUCCESS, &[]),
        Err(error) => send(socket, FAILURE, &[]).and_then(|()| write!(socket, "{error}")),
    };
}

fn send(socket: &UnixStream, byte: u8, files: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(files));
    retry_on_intr(|| {
        sendmsg(socket, &[IoSlice::new(&[byte])], &mut ancillary, SendFlags::NOSIGNAL)
    })?;
    Ok(())
}

/// Receives one byte and its files, or `None` if the peer has closed the socket.
fn receive(socket: impl AsFd) -> io::Result<Option<(u8, Vec<OwnedFd>)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    let received = retry_on_intr(|| {
        recvmsg(&socket, &mut [IoSliceMut::new(&mut byte)], &mut ancillary, RecvFlags::CMSG_CLOEXEC)
    })?;
    if received.bytes == 0 {
        return Ok(None);
    }
    let mut files = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(passed) = message {
            files.extend(passed);
        }
    }
    Ok(Some((byte[0], files)))
}
