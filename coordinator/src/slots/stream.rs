//! The stream of messages between the lead and one worker.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use pleach_worker::protocol::{
    HEARTBEAT_INTERVAL, Hello, MAX_SILENCE, Reader, ToLead, ToWorker, Writer,
};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub(super) struct WorkerStream {
    reader: Reader<ChildStdout>,
    writer: Arc<Mutex<Writer<ChildStdin>>>,
    /// How long the worker may stay silent. A remote connection can die without closing.
    max_silence: Duration,
    heartbeat: JoinSet<()>,
}

impl WorkerStream {
    pub fn new(stdin: ChildStdin, stdout: ChildStdout) -> WorkerStream {
        WorkerStream {
            reader: Reader::new(stdout),
            writer: Arc::new(Mutex::new(Writer::new(stdin))),
            max_silence: Duration::MAX,
            heartbeat: JoinSet::new(),
        }
    }

    /// Exchanges versions. `InvalidData` means that what answers is not this version of pleach.
    pub async fn greet(&mut self) -> io::Result<()> {
        let ours = Hello::ours();
        if let Err(error) = self.writer.lock().await.send(&ours, &[]).await {
            // The launcher has failed already. Its own message will be more use than this one.
            tracing::debug!(%error, "could not greet a worker");
        }
        let cause = match self.reader.receive_greeting().await {
            Ok(None) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(Some(theirs)) if theirs == ours => return Ok(()),
            Ok(Some(theirs)) => {
                format!("it is {theirs}, and the lead is {ours}; install the same version on both")
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                format!("{error}; its stdout must carry the worker's bytes and nothing else")
            }
            Err(error) => return Err(error),
        };
        Err(io::Error::new(io::ErrorKind::InvalidData, cause))
    }

    /// From now on, each side regularly shows the other that it is alive.
    pub fn start_heartbeat(&mut self) {
        self.max_silence = MAX_SILENCE;
        let writer = self.writer.clone();
        self.heartbeat.spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT_INTERVAL).await;
                if let Err(error) = writer.lock().await.send(&ToWorker::Pulse, &[]).await {
                    tracing::debug!(%error, "could not send a heartbeat");
                    return;
                }
            }
        });
    }

    /// Closes the worker's stdin, which tells it to save its files and exit.
    pub async fn close(mut self) {
        self.heartbeat.shutdown().await;
    }

    /// This is cancel safe.
    pub async fn receive(&mut self) -> io::Result<(ToLead, Bytes)> {
        let Ok(frame) = timeout(self.max_silence, self.reader.receive()).await else {
            return Err(silence_error());
        };
        frame?.ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    pub async fn send(&self, message: &ToWorker, payload: &[u8]) -> io::Result<()> {
        let sending = async { self.writer.lock().await.send(message, payload).await };
        timeout(self.max_silence, sending).await.map_err(|_| silence_error())?
    }

    pub async fn send_in_parts(
        &self,
        message: &ToWorker,
        content: impl io::Read,
    ) -> io::Result<()> {
        for part in pleach_worker::protocol::split_payload(content) {
            self.send(message, &part?).await?;
        }
        Ok(())
    }
}

fn silence_error() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "its connection has gone silent")
}
