//! One worker's process, or its launcher's, and the stream to it.

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use pleach_worker::protocol::{Hello, PULSE, Reader, SILENCE, ToLead, ToWorker, Writer};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::freight::Freight;

/// How long a worker gets to save its work once told to end.
pub(super) const TIME_TO_SAVE: Duration = Duration::from_secs(60);

const MOST_STDERR_BYTES: usize = 800;

pub(super) struct Process {
    pub stream: Stream,
    /// The end of its stderr, where an engine says what is happening.
    pub said: watch::Receiver<String>,
    /// Only a remote worker has any.
    pub freight: Option<Freight>,
    /// What it had said by the time that it was running, and so says nothing of its end.
    old_news: String,
    child: Child,
    pulse: JoinSet<Option<()>>,
}

pub(super) struct Stream {
    reader: Reader<ChildStdout>,
    writer: Arc<Mutex<Writer<ChildStdin>>>,
    /// A connection can die without closing.
    patience: Duration,
}

impl Process {
    pub fn spawn(mut command: Command) -> io::Result<Process> {
        // In a group of its own, a worker is spared the Ctrl-C that is meant for the lead.
        command.current_dir("/").process_group(0);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let (hear, said) = watch::channel(String::new());
        tokio::spawn(keep_tail(stderr, hear));
        let (reader, writer) = (Reader::new(stdout), Arc::new(Mutex::new(Writer::new(stdin))));
        let stream = Stream { reader, writer, patience: Duration::MAX };
        Ok(Process {
            stream,
            said,
            freight: None,
            old_news: String::new(),
            child,
            pulse: JoinSet::new(),
        })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// From now on, each side shows the other that it lives.
    pub fn start_pulse(&mut self) {
        (self.stream.patience, self.old_news) = (SILENCE, self.said.borrow().clone());
        let writer = self.stream.writer.clone();
        self.pulse.spawn(async move {
            loop {
                tokio::time::sleep(PULSE).await;
                writer.lock().await.send(&ToWorker::Pulse, &[]).await.ok()?;
            }
        });
    }

    /// For a launcher that does not read its stdin while it waits for a machine.
    pub fn signal(&self, signal: Signal) {
        let group = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        _ = group.map(|group| kill_process_group(group, signal));
    }

    /// Ends a worker whose stream has failed, and says what became of it.
    pub async fn bury(self, error: io::Error) -> String {
        let last_words = self.end().await;
        match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe => {
                format!("its worker ended ({last_words})")
            }
            _ => format!("its worker failed: {error} ({last_words})"),
        }
    }

    /// Closes the stream, waits for the process, and returns its last words.
    pub async fn end(self) -> String {
        let Process { mut child, mut said, stream, mut pulse, old_news, .. } = self;
        pulse.shutdown().await;
        drop(stream);
        if timeout(TIME_TO_SAVE, child.wait()).await.is_err() {
            _ = child.start_kill();
        }
        let status =
            child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        _ = timeout(Duration::from_secs(1), said.wait_for(|_| false)).await;
        let said = said.borrow();
        let lines = said.strip_prefix(&old_news).unwrap_or(&said).lines().map(str::trim);
        let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
        if lines.is_empty() { status } else { lines.join("; ") }
    }
}

impl Stream {
    /// Exchanges versions. `InvalidData` means that what answers is not this pleach.
    pub async fn greet(&mut self) -> io::Result<()> {
        let ours = Hello::ours();
        // A launcher that has failed already will say why.
        _ = self.writer.lock().await.send(&ours, &[]).await;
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

    /// Cancel safe.
    pub async fn receive(&mut self) -> io::Result<(ToLead, Bytes)> {
        let frame = timeout(self.patience, self.reader.receive()).await.map_err(|_| silence())?;
        frame?.ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    pub async fn send(&self, message: &ToWorker, payload: &[u8]) -> io::Result<()> {
        let sending = async { self.writer.lock().await.send(message, payload).await };
        timeout(self.patience, sending).await.map_err(|_| silence())?
    }

    pub async fn send_in_parts(
        &self,
        message: &ToWorker,
        content: impl io::Read,
    ) -> io::Result<()> {
        for part in pleach_worker::protocol::parts(content) {
            self.send(message, &part?).await?;
        }
        Ok(())
    }
}

fn silence() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "its connection has gone silent")
}

async fn keep_tail(mut stderr: impl AsyncRead + Unpin, said: watch::Sender<String>) {
    let mut bytes = Vec::with_capacity(4096);
    while stderr.read_buf(&mut bytes).await.is_ok_and(|count| count > 0) {
        bytes.drain(..bytes.len().saturating_sub(MOST_STDERR_BYTES));
        said.send_replace(String::from_utf8_lossy(&bytes).into_owned());
    }
}
