//! The worker process: takes jobs from stdin until it closes.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::link::Link;
use crate::protocol::{Hello, Job, Outcome, Reader, SILENCE, SlotSpec, ToLead, ToWorker, Writer};
use crate::remote::{self, Courier, Outpost};
use crate::slot::{Slot, SlotError};
use crate::{job, sandbox};

/// For the last of a slot's files to go home.
const TIME_TO_FLUSH: Duration = Duration::from_secs(30);

type Stdin = Box<dyn AsyncRead + Send + Unpin>;
type Stdout = Box<dyn AsyncWrite + Send + Unpin>;
type Jobs = mpsc::UnboundedSender<(Box<Job>, CancellationToken)>;

/// Serves one slot. When stdin closes or a signal asks, saves the work in hand and returns.
pub fn serve() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let dismissed = CancellationToken::new();
        watch_for_dismissal(dismissed.clone())?;
        converse(dismissed).await
    });
    // A read of stdin can't be interrupted, so don't wait for it.
    runtime.shutdown_background();
    result
}

async fn converse(dismissed: CancellationToken) -> io::Result<()> {
    let (mut reader, mut writer) = (Reader::new(stdin()), Writer::new(stdout()));
    let opened = dismissed.run_until_cancelled(open(&mut reader, &mut writer)).await;
    let Some((spec, outpost)) = opened.transpose()?.flatten() else { return Ok(()) };
    let courier = outpost.clone().map(|outpost| Arc::new(Courier::new(outpost, dismissed.clone())));

    let ((link, outgoing), (jobs, mut incoming)) = (Link::new(), mpsc::unbounded_channel());
    let has_ended = CancellationToken::new();
    let speaking = tokio::spawn(speak(
        writer,
        outgoing,
        courier.clone(),
        has_ended.clone(),
        dismissed.clone(),
    ));
    let listening = listen(reader, link.clone(), jobs, outpost.clone());
    let listening = tokio::spawn(dismissed.run_until_cancelled_owned(listening));
    let mut slot = None;
    while let Some((mut job, cancel)) = incoming.recv().await {
        let outcome = async {
            if let Some((outpost, courier)) = outpost.as_ref().zip(courier.as_ref()) {
                outpost.adopt(&mut job)?;
                courier.job_starts_from(&job.commit);
            }
            run(&mut slot, &spec, &job, &link, &cancel).await
        };
        link.send(ToLead::Done(
            outcome.await.unwrap_or_else(|error| Outcome::Broken(error.to_string())),
        ));
    }
    has_ended.cancel();
    if let Ok(spoken) = tokio::time::timeout(TIME_TO_FLUSH, speaking).await {
        spoken??;
    }
    listening.await?.unwrap_or(Ok(()))
}

/// Greets the lead, and learns which slot to serve. `None` if there will be none.
async fn open(
    reader: &mut Reader<Stdin>,
    writer: &mut Writer<Stdout>,
) -> io::Result<Option<(SlotSpec, Option<Arc<Outpost>>)>> {
    writer.send(&Hello::ours(), &[]).await?;
    // The lead has our version by now, and reports a mismatch.
    if reader.receive_greeting().await? != Some(Hello::ours()) {
        return Ok(None);
    }
    match reader.receive().await? {
        Some((ToWorker::Open(spec), _)) => Ok(Some((*spec, None))),
        Some((ToWorker::OpenRemote(remote), _)) => {
            let outpost = Outpost::open(*remote);
            let answer = outpost.as_ref().map(|outpost| sandbox::describe(&outpost.spec.policy));
            writer.send(&ToLead::Ready(answer.map_err(String::clone)), &[]).await?;
            Ok(outpost.ok().map(|outpost| (outpost.spec.clone(), Some(Arc::new(outpost)))))
        }
        _ => Ok(None),
    }
}

async fn run(
    kept: &mut Option<Slot>,
    spec: &SlotSpec,
    job: &Job,
    link: &Link,
    cancel: &CancellationToken,
) -> Result<Outcome, SlotError> {
    let slot = kept.take().filter(|slot| !slot.has_vanished());
    let slot = slot.map_or_else(|| Slot::open(spec.clone(), &job.commit), Ok)?;
    let outcome = job::run(&slot, job, link, cancel).await?;
    // After an error the slot is opened anew, which saves and mends it.
    *kept = Some(slot);
    Ok(outcome)
}

/// Routes what the lead sends. However this ends, the running job is cancelled.
async fn listen(
    mut reader: Reader<Stdin>,
    link: Link,
    jobs: Jobs,
    outpost: Option<Arc<Outpost>>,
) -> io::Result<()> {
    let patience = if outpost.is_some() { SILENCE } else { Duration::MAX };
    let mut running = CancellationToken::new().drop_guard();
    while let Some((message, payload)) = tokio::time::timeout(patience, reader.receive()).await?? {
        match (message, &outpost) {
            (ToWorker::Job(job), _) => {
                // Any that are left were meant for an agent that has ended.
                link.take_notices();
                running = CancellationToken::new().drop_guard();
                _ = jobs.send((job, running.token().clone()));
            }
            (ToWorker::Cancel, _) => running.token().cancel(),
            (ToWorker::Pulse, _) => link.send(ToLead::Pulse),
            (
                part @ (ToWorker::Pack | ToWorker::NewFiles | ToWorker::File { .. }),
                Some(outpost),
            ) => outpost.take_in(&part, &payload)?,
            (answer, _) => link.deliver(answer, payload),
        }
    }
    Ok(())
}

/// Writes to the lead until the last job has ended. If it can't, the worker is dismissed.
async fn speak(
    mut writer: Writer<Stdout>,
    mut outgoing: mpsc::UnboundedReceiver<(ToLead, Bytes)>,
    courier: Option<Arc<Courier>>,
    has_ended: CancellationToken,
    dismissed: CancellationToken,
) -> io::Result<()> {
    let _dismissal = dismissed.drop_guard();
    loop {
        let next = tokio::select! {
            biased;
            next = outgoing.recv() => next,
            () = has_ended.cancelled() => None,
        };
        let Some((message, payload)) = next else { return Ok(()) };
        let is_clear = match &courier {
            Some(courier) => courier.clear(&message, &mut writer).await?,
            None => true,
        };
        if is_clear && writer.send(&message, &payload).await.is_err() {
            return Ok(());
        }
    }
}

fn watch_for_dismissal(dismissed: CancellationToken) -> io::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hang_up = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hang_up.recv() => {}
            () = remote::wait_for_dismissal() => {}
        }
        dismissed.cancel();
    });
    Ok(())
}

/// A pipe is read without a thread in between, which would add to every model call.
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
