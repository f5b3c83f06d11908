//! Frames: a length, one line of JSON, then a payload of raw bytes.

use std::io::{self, Read};

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use super::Hello;

const MAX_FRAME_BYTES: usize = 256 << 20;
const MAX_GREETING_BYTES: usize = 1024;
const PART_BYTES: u64 = 1 << 20;

pub struct Reader<R>(FramedRead<R, LengthDelimitedCodec>);

pub struct Writer<W> {
    stream: W,
    /// Keeps a frame whole if its sending is cancelled.
    unsent: BytesMut,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(stream: R) -> Reader<R> {
        Reader(LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_read(stream))
    }

    /// The first frame. Anything else is `InvalidData` at once, as when a login prints a banner.
    pub async fn receive_greeting(&mut self) -> io::Result<Option<Hello>> {
        self.0.decoder_mut().set_max_frame_length(MAX_GREETING_BYTES);
        let greeting = self.receive().await.map_err(|_| {
            let start = String::from_utf8_lossy(self.0.read_buffer());
            let start: String = start.lines().next().unwrap_or_default().chars().take(60).collect();
            io::Error::new(io::ErrorKind::InvalidData, format!("it printed {start:?}"))
        });
        self.0.decoder_mut().set_max_frame_length(MAX_FRAME_BYTES);
        Ok(greeting?.map(|(hello, _)| hello))
    }

    /// The next message and its payload, or `None` once the peer has gone. Cancel safe.
    pub async fn receive<M: DeserializeOwned>(&mut self) -> io::Result<Option<(M, Bytes)>> {
        let Some(frame) = self.0.next().await else { return Ok(None) };
        let mut frame = frame?;
        let line_end =
            frame.iter().position(|&byte| byte == b'\n').ok_or(io::ErrorKind::InvalidData)?;
        let line = frame.split_to(line_end + 1);
        Ok(Some((serde_json::from_slice(&line)?, frame.freeze())))
    }
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub fn new(stream: W) -> Writer<W> {
        Writer { stream, unsent: BytesMut::new() }
    }

    pub async fn send<M: Serialize + Sync>(
        &mut self,
        message: &M,
        payload: &[u8],
    ) -> io::Result<()> {
        let line = serde_json::to_vec(message)?;
        let length = line.len() + 1 + payload.len();
        if length > MAX_FRAME_BYTES {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a message is too large"));
        }
        // A payload can be a whole conversation, so it is copied only once.
        let parts = [&(length as u32).to_be_bytes(), &line[..], b"\n", payload];
        parts.into_iter().for_each(|part| self.unsent.put_slice(part));
        self.stream.write_all_buf(&mut self.unsent).await?;
        self.stream.flush().await
    }
}

/// Cuts what may be too large for one frame into one or more payloads.
pub fn parts(mut content: impl Read) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    let mut has_ended = false;
    std::iter::from_fn(move || {
        let mut part = Vec::new();
        let read =
            (!has_ended).then(|| content.by_ref().take(PART_BYTES).read_to_end(&mut part))?;
        has_ended = (part.len() as u64) < PART_BYTES;
        Some(read.map(|_| part))
    })
}
