//! The worker processes: one for each slot, started when first needed and kept between jobs.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pleach_worker::protocol::{Hello, Reader, SlotSpec, ToWorker, VERSION, Writer};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use crate::text::tail;

/// How long a worker gets to save its work once told to end.
pub(super) const TIME_TO_SAVE: Duration = Duration::from_secs(60);

const MOST_STDERR_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Worker(usize),
    Gate(usize),
}

impl Slot {
    pub fn name(self) -> String {
        match self {
            Slot::Worker(number) => format!("worker-{number}"),
            Slot::Gate(number) => format!("gate-{number}"),
        }
    }
}

pub(super) struct Pool {
    program: PathBuf,
    /// Variables that hold the user's keys.
    withheld: Vec<String>,
    idle: Mutex<HashMap<Slot, Process>>,
}

pub(super) struct Process {
    pub reader: Reader<ChildStdout>,
    pub writer: Writer<ChildStdin>,
    child: Child,
    stderr: JoinHandle<String>,
}

impl Pool {
    /// Workers inherit no key, and no other secret but the variables that the user has `let_in`.
    pub fn new(key_variables: Vec<String>, let_in: &[String]) -> io::Result<Pool> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let withheld = names
            .filter(|name| pleach_worker::is_secret(name) && !let_in.contains(name))
            .chain(key_variables)
            .collect();
        Ok(Pool { program: std::env::current_exe()?, withheld, idle: Mutex::default() })
    }

    /// The slot's worker, which is started if it is not running.
    pub async fn take(
        &self,
        slot: Slot,
        spec: impl FnOnce() -> SlotSpec,
    ) -> Result<Process, String> {
        let kept = self.idle().remove(&slot);
        if let Some(mut process) = kept
            && matches!(process.child.try_wait(), Ok(None))
        {
            return Ok(process);
        }
        let mut process =
            self.spawn().map_err(|error| format!("a worker could not be started: {error}"))?;
        match process.greet(spec()).await {
            Ok(()) => Ok(process),
            Err(error) => Err(process.bury(error).await),
        }
    }

    pub fn put_back(&self, slot: Slot, process: Process) {
        self.idle().insert(slot, process);
    }

    /// Lets every worker go, and waits until they have.
    pub async fn shut_down(&self) {
        let processes: Vec<_> = self.idle().drain().map(|(_, process)| process.end()).collect();
        futures_util::future::join_all(processes).await;
    }

    fn spawn(&self) -> io::Result<Process> {
        let mut command = Command::new(&self.program);
        // In a group of its own, a worker is spared the Ctrl-C that is meant for the lead.
        command.arg("worker").current_dir("/").process_group(0);
        self.withheld.iter().for_each(|name| _ = command.env_remove(name));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(stdin), Some(stdout), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let stderr = tokio::spawn(async move {
            let mut said = Vec::new();
            _ = (&mut stderr).take(MOST_STDERR_BYTES).read_to_end(&mut said).await;
            _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
            String::from_utf8_lossy(&said).into_owned()
        });
        Ok(Process { reader: Reader::new(stdout), writer: Writer::new(stdin), child, stderr })
    }

    fn idle(&self) -> MutexGuard<'_, HashMap<Slot, Process>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Process {
    async fn greet(&mut self, spec: SlotSpec) -> io::Result<()> {
        self.writer.send(&Hello { pleach_protocol: VERSION }, &[]).await?;
        match self.reader.receive().await? {
            Some((Hello { pleach_protocol: VERSION }, _)) => {
                self.writer.send(&ToWorker::Open(spec), &[]).await
            }
            Some((Hello { pleach_protocol: theirs }, _)) => Err(io::Error::other(format!(
                "it speaks protocol {theirs} and the lead speaks {VERSION}, so they are different versions of pleach"
            ))),
            None => Err(io::ErrorKind::UnexpectedEof.into()),
        }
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

    async fn end(self) -> String {
        let Process { mut child, stderr, writer, reader } = self;
        drop((writer, reader));
        if tokio::time::timeout(TIME_TO_SAVE, child.wait()).await.is_err() {
            _ = child.start_kill();
        }
        let status =
            child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        match tokio::time::timeout(Duration::from_secs(1), stderr).await {
            Ok(Ok(said)) if !said.trim().is_empty() => format!("{status}: {}", tail(&said, 400)),
            _ => status,
        }
    }
}
