//! The worker process: takes jobs from stdin until it closes.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::link::Link;
use crate::protocol::{
    Hello, Job, JobKind, MAX_SILENCE, Outcome, Reader, SlotSpec, ToLead, ToWorker, Writer,
};
use crate::remote::{self, Checkpointer, RemoteSlot};
use crate::slot::{Slot, SlotError};
use crate::{job, logging, sandbox};

/// How long a worker that is shutting down may take to send its last messages and files.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);

type Stdin = Box<dyn AsyncRead + Send + Unpin>;
type Stdout = Box<dyn AsyncWrite + Send + Unpin>;

/// Serves one slot. When stdin closes or a signal arrives, saves the current work and returns.
pub fn serve() -> io::Result<()> {
    logging::install();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(serve_until_shutdown());
    // A read of stdin can't be interrupted, so don't wait for it.
    runtime.shutdown_background();
    result
}

async fn serve_until_shutdown() -> io::Result<()> {
    let shutdown = watch_for_shutdown()?;
    let mut reader = Reader::new(stdin());
    let mut writer = Writer::new(stdout());
    let Some(assignment) = shutdown.run_until_cancelled(handshake(&mut reader, &mut writer)).await
    else {
        return Ok(());
    };
    let Some(Assignment { spec, remote }) = assignment? else { return Ok(()) };

    let checkpointer =
        remote.clone().map(|remote| Arc::new(Checkpointer::new(remote, shutdown.clone())));
    let (link, outgoing) = Link::new();
    let (job_sender, mut jobs) = mpsc::unbounded_channel();
    let jobs_ended = CancellationToken::new();
    let writing = tokio::spawn(write_to_lead(
        writer,
        outgoing,
        checkpointer.clone(),
        jobs_ended.clone(),
        shutdown.clone(),
    ));
    let reading = read_from_lead(reader, link.clone(), job_sender, remote.clone());
    let reading = tokio::spawn(shutdown.run_until_cancelled_owned(reading));

    let mut worker = Worker { slot: None, spec, link, remote, checkpointer };
    while let Some(QueuedJob { job, cancel }) = jobs.recv().await {
        worker.run_and_report(job, &cancel).await;
    }

    jobs_ended.cancel();
    match timeout(FLUSH_TIMEOUT, writing).await {
        Ok(written) => written??,
        Err(_) => tracing::warn!("gave up sending the last messages to the lead"),
    }
    match reading.await? {
        Some(result) => result,
        // The shutdown interrupted the reading.
        None => Ok(()),
    }
}

/// The slot that the lead has asked this worker to serve.
struct Assignment {
    spec: SlotSpec,
    remote: Option<Arc<RemoteSlot>>,
}

/// Exchanges versions with the lead, and learns which slot to serve. `None` if there will be none.
async fn handshake(
    reader: &mut Reader<Stdin>,
    writer: &mut Writer<Stdout>,
) -> io::Result<Option<Assignment>> {
    writer.send(&Hello::ours(), &[]).await?;
    // The lead has our version by now, and reports a mismatch.
    if reader.receive_greeting().await? != Some(Hello::ours()) {
        return Ok(None);
    }
    match reader.receive().await? {
        Some((ToWorker::Open(spec), _)) => Ok(Some(Assignment { spec: *spec, remote: None })),
        Some((ToWorker::OpenRemote(spec), _)) => match RemoteSlot::open(*spec) {
            Ok(remote) => {
                let description = sandbox::describe(&remote.spec.policy);
                writer.send(&ToLead::Ready(Ok(description)), &[]).await?;
                Ok(Some(Assignment { spec: remote.spec.clone(), remote: Some(Arc::new(remote)) }))
            }
            Err(reason) => {
                writer.send(&ToLead::Ready(Err(reason)), &[]).await?;
                Ok(None)
            }
        },
        _ => Ok(None),
    }
}

struct QueuedJob {
    job: Box<Job>,
    cancel: CancellationToken,
}

/// Runs jobs one after another in one slot.
struct Worker {
    /// The first job opens the slot. It is declared before `remote`, whose drop removes its folder.
    slot: Option<Slot>,
    spec: SlotSpec,
    link: Link,
    remote: Option<Arc<RemoteSlot>>,
    checkpointer: Option<Arc<Checkpointer>>,
}

impl Worker {
    async fn run_and_report(&mut self, mut job: Box<Job>, cancel: &CancellationToken) {
        let kind = job_name(&job.kind);
        let task = job.task.as_ref().map(|task| task.id.clone());
        let started = Instant::now();
        tracing::debug!(kind, task, commit = %job.commit.short(), "job started");

        let outcome = match self.run(&mut job, cancel).await {
            Ok(outcome) => outcome,
            Err(error) => Outcome::Broken(error.to_string()),
        };
        let elapsed = started.elapsed();
        tracing::debug!(kind, task, outcome = outcome_name(&outcome), ?elapsed, "job ended");
        self.link.send(ToLead::Done(outcome));
    }

    async fn run(
        &mut self,
        job: &mut Job,
        cancel: &CancellationToken,
    ) -> Result<Outcome, SlotError> {
        if let Some(remote) = &self.remote {
            remote.prepare_job(job)?;
        }
        if let Some(checkpointer) = &self.checkpointer {
            checkpointer.start_job(&job.commit);
        }
        // Dropping a slot that has vanished releases its lock, which opening it again needs.
        let slot = match self.slot.take().filter(|slot| !slot.has_vanished()) {
            Some(slot) => slot,
            None => Slot::open(self.spec.clone(), &job.commit)?,
        };
        // An error drops the slot. The next job then opens it again, which saves and repairs it.
        let outcome = job::run(&slot, job, &self.link, cancel).await?;
        self.slot = Some(slot);
        Ok(outcome)
    }
}

/// The log has only a job's kind, because its contents include prompts and commands.
fn job_name(kind: &JobKind) -> &'static str {
    match kind {
        JobKind::Agent(_) => "agent",
        JobKind::Check(_) => "check",
        JobKind::Hooks(_) => "hooks",
        JobKind::Edit(_) => "edit",
    }
}

fn outcome_name(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Worked { .. } => "worked",
        Outcome::Checked(_) => "checked",
        Outcome::Hooked { .. } => "hooked",
        Outcome::Edited { .. } => "edited",
        Outcome::SetupFailed(_) => "setup_failed",
        Outcome::Broken(_) => "broken",
        Outcome::Cancelled => "cancelled",
    }
}

/// Routes the lead's messages. The running job is cancelled however this function ends.
async fn read_from_lead(
    mut reader: Reader<Stdin>,
    link: Link,
    jobs: mpsc::UnboundedSender<QueuedJob>,
    remote: Option<Arc<RemoteSlot>>,
) -> io::Result<()> {
    // Only a remote worker can lose its lead without seeing stdin close.
    let max_silence = if remote.is_some() { MAX_SILENCE } else { Duration::MAX };
    // Replacing or dropping this guard cancels the previous job.
    let mut cancel_on_drop = CancellationToken::new().drop_guard();
    while let Some((message, payload)) = timeout(max_silence, reader.receive()).await?? {
        match (message, &remote) {
            (ToWorker::Job(job), _) => {
                // Discard unread notices: they were meant for an agent that has ended.
                link.take_notices();
                link.take_landed_files();
                cancel_on_drop = CancellationToken::new().drop_guard();
                if jobs.send(QueuedJob { job, cancel: cancel_on_drop.token().clone() }).is_err() {
                    break;
                }
            }
            (ToWorker::Cancel, _) => cancel_on_drop.token().cancel(),
            (ToWorker::Pulse, _) => link.send(ToLead::Pulse),
            (ToWorker::Pack, Some(remote)) => remote.append_to_pack(&payload)?,
            (ToWorker::NewFiles, Some(remote)) => remote.clear_files()?,
            (ToWorker::File { path, is_program }, Some(remote)) => {
                remote.append_to_file(&path, is_program, &payload)?;
            }
            (answer, _) => link.deliver(answer, payload),
        }
    }
    Ok(())
}

/// Writes messages to the lead until the last job has ended. A failed write shuts the worker down.
async fn write_to_lead(
    mut writer: Writer<Stdout>,
    mut outgoing: mpsc::UnboundedReceiver<(ToLead, Bytes)>,
    checkpointer: Option<Arc<Checkpointer>>,
    jobs_ended: CancellationToken,
    shutdown: CancellationToken,
) -> io::Result<()> {
    let _shut_down_on_return = shutdown.drop_guard();
    loop {
        // `biased` sends every queued message before the end is noticed.
        let next = tokio::select! {
            biased;
            next = outgoing.recv() => next,
            () = jobs_ended.cancelled() => None,
        };
        let Some((message, payload)) = next else { return Ok(()) };
        if let Some(checkpointer) = &checkpointer {
            checkpointer.send_files_before(&message, &mut writer).await?;
            if let ToLead::Done(outcome) = &message {
                checkpointer.end_job();
                // With no outcome, the lead blames the machine and not the task.
                if checkpointer.was_interrupted(outcome).await {
                    continue;
                }
            }
        }
        if let Err(error) = writer.send(&message, &payload).await {
            tracing::debug!(%error, "could not write to the lead");
            return Ok(());
        }
    }
}

/// Returns a token that is cancelled when a signal or the pod's supervisor tells the worker to stop.
fn watch_for_shutdown() -> io::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let shutdown = CancellationToken::new();
    let trigger = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hang_up.recv() => {}
            () = remote::wait_for_stop_request() => {}
        }
        trigger.cancel();
    });
    Ok(shutdown)
}

/// Reads a pipe directly where it can: tokio's stdin uses a thread, which delays every model call.
fn stdin() -> Stdin {
    match io::stdin().as_fd().try_clone_to_owned().and_then(pipe::Receiver::from_owned_fd) {
        Ok(pipe) => Box::new(pipe),
        Err(_) => Box::new(tokio::io::stdin()),
    }
}

fn stdout() -> Stdout {
    match io::stdout().as_fd().try_clone_to_owned().and_then(pipe::Sender::from_owned_fd) {
        Ok(pipe) => Box::new(pipe),
        Err(_) => Box::new(tokio::io::stdout()),
    }
}
