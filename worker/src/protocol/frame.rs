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
const MAX_PAYLOAD_BYTES: u64 = 1 << 20;

pub struct Reader<R>(FramedRead<R, LengthDelimitedCodec>);

pub struct Writer<W> {
    stream: W,
    /// The rest of a frame whose `send` was cancelled. The next `send` writes it first.
    unsent: BytesMut,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(stream: R) -> Reader<R> {
        Reader(LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_read(stream))
    }

    /// Reads the first frame. Other output, such as a login's banner, fails at once with `InvalidData`.
    pub async fn receive_greeting(&mut self) -> io::Result<Option<Hello>> {
        // Text that is read as a length gives a huge number, which a small limit rejects without waiting.
        self.0.decoder_mut().set_max_frame_length(MAX_GREETING_BYTES);
        let received = self.receive().await;
        self.0.decoder_mut().set_max_frame_length(MAX_FRAME_BYTES);
        let Ok(frame) = received else {
            let output = pleach_text::from_output(self.0.read_buffer());
            let first_line = output.lines().next().unwrap_or_default();
            let excerpt: String = first_line.chars().take(60).collect();
            let message = format!("it printed {excerpt:?}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        };
        Ok(frame.map(|(hello, _)| hello))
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
        self.unsent.put_u32(length as u32);
        self.unsent.put_slice(&line);
        self.unsent.put_u8(b'\n');
        self.unsent.put_slice(payload);
        self.stream.write_all_buf(&mut self.unsent).await?;
        self.stream.flush().await
    }
}

/// Splits content that may be too large for one frame into one or more payloads.
pub fn split_payload(mut content: impl Read) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    let mut has_ended = false;
    std::iter::from_fn(move || {
        if has_ended {
            return None;
        }
        let mut payload = Vec::new();
        let read = content.by_ref().take(MAX_PAYLOAD_BYTES).read_to_end(&mut payload);
        has_ended = (payload.len() as u64) < MAX_PAYLOAD_BYTES;
        Some(read.map(|_| payload))
    })
}
