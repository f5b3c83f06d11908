//! The worker process: takes jobs from stdin until it closes.

use std::io;

use bytes::Bytes;
use tokio::io::Stdin;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::job;
use crate::link::Link;
use crate::protocol::{Hello, Job, Outcome, Reader, SlotSpec, ToLead, ToWorker, VERSION, Writer};
use crate::slot::Slot;

type Jobs = mpsc::UnboundedSender<(Box<Job>, CancellationToken)>;

/// Serves one slot. When stdin closes or a signal asks, saves the work in hand and returns.
pub fn serve() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(converse());
    // A read of stdin can't be interrupted, so don't wait for it.
    runtime.shutdown_background();
    result
}

async fn converse() -> io::Result<()> {
    let (mut reader, mut writer) =
        (Reader::new(tokio::io::stdin()), Writer::new(tokio::io::stdout()));
    writer.send(&Hello { pleach_protocol: VERSION }, &[]).await?;
    // The lead has our version by now, and reports a mismatch.
    let Some((Hello { pleach_protocol: VERSION }, _)) = reader.receive().await? else {
        return Ok(());
    };
    let Some((ToWorker::Open(spec), _)) = reader.receive().await? else { return Ok(()) };

    let (link, mut outgoing) = Link::new();
    tokio::spawn(async move {
        while let Some((message, payload)) = outgoing.recv().await {
            _ = writer.send(&message, &payload).await;
        }
    });
    let (jobs, mut incoming) = mpsc::unbounded_channel();
    let listening = tokio::spawn(listen(reader, link.clone(), jobs));
    let mut slot = None;
    while let Some((job, cancel)) = incoming.recv().await {
        link.send(ToLead::Done(run(&mut slot, &spec, &job, &link, &cancel).await));
    }
    listening.await?
}

async fn run(
    kept: &mut Option<Slot>,
    spec: &SlotSpec,
    job: &Job,
    link: &Link,
    cancel: &CancellationToken,
) -> Outcome {
    let attempt = async {
        let slot = kept.take().filter(|slot| !slot.has_vanished());
        let slot = slot.map_or_else(|| Slot::open(spec.clone(), &job.commit), Ok)?;
        let outcome = job::run(&slot, job, link, cancel).await?;
        // After an error the slot is opened anew, which saves and mends it.
        *kept = Some(slot);
        Ok::<_, crate::SlotError>(outcome)
    };
    attempt.await.unwrap_or_else(|error| Outcome::Broken(error.to_string()))
}

/// Routes what the lead sends. However this ends, the running job is cancelled.
async fn listen(mut reader: Reader<Stdin>, link: Link, jobs: Jobs) -> io::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut running = CancellationToken::new().drop_guard();
    loop {
        let frame: Option<(ToWorker, Bytes)> = tokio::select! {
            frame = reader.receive() => frame?,
            _ = terminate.recv() => None,
            _ = interrupt.recv() => None,
            _ = hang_up.recv() => None,
        };
        match frame {
            None => return Ok(()),
            Some((ToWorker::Job(job), _)) => {
                // Any that are left were meant for an agent that has ended.
                link.take_notices();
                running = CancellationToken::new().drop_guard();
                _ = jobs.send((job, running.token().clone()));
            }
            Some((ToWorker::Cancel, _)) => running.token().cancel(),
            Some((answer, payload)) => link.deliver(answer, payload),
        }
    }
}
