//! Frames: a length, one line of JSON, then a payload of raw bytes.

use std::io;

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

const MAX_FRAME_BYTES: usize = 256 << 20;

pub struct Reader<R>(FramedRead<R, LengthDelimitedCodec>);

pub struct Writer<W>(FramedWrite<W, LengthDelimitedCodec>);

fn codec() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec()
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(stream: R) -> Reader<R> {
        Reader(FramedRead::new(stream, codec()))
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
