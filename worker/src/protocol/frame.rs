//! Frames: a length, one line of JSON, then a payload of raw bytes.

use std::io::{self, Read};

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use super::Hello;

const MAX_FRAME_BYTES: usize = 256 << 20;
const MAX_GREETING_BYTES: usize = 1024;
const PART_BYTES: u64 = 1 << 20;

pub struct Reader<R>(FramedRead<R, LengthDelimitedCodec>);

pub struct Writer<W>(FramedWrite<W, LengthDelimitedCodec>);

fn codec() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec()
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(stream: R) -> Reader<R> {
        Reader(FramedRead::new(stream, codec()))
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
        Writer(FramedWrite::new(stream, codec()))
    }

    pub async fn send<M: Serialize + Sync>(
        &mut self,
        message: &M,
        payload: &[u8],
    ) -> io::Result<()> {
        let mut frame = BytesMut::new();
        serde_json::to_writer((&mut frame).writer(), message)?;
        frame.put_u8(b'\n');
        frame.put_slice(payload);
        self.0.send(frame.freeze()).await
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
