//! One job on one worker: sends it, serves the worker's calls, and returns its outcome.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use pleach_meter::{Provider, Tokens};
use pleach_worker::protocol::{Ending, Entry, Job, Outcome, SlotSpec, ToLead, ToWorker, Usage};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::context::{ClaimRequest, Context, Input, Notice, blocking};
use super::pool::{Process, Slot, TIME_TO_SAVE};
use crate::core::{Event, TaskId};
use crate::text::clip;
use crate::transcript::Transcript;

/// How long an agent that the meter has refused gets to end by itself.
const TIME_AFTER_REFUSAL: Duration = Duration::from_secs(5);

/// Far enough above the workers' numbers that more workers can be added to a run.
const FIRST_GATE_NUMBER: usize = 2000;

const PAYMENT_REQUIRED: u16 = 402;

type Answers = mpsc::Sender<(ToWorker, Bytes)>;

/// The task or planner that a job is for.
pub(super) struct Client<'a> {
    pub id: TaskId,
    /// Only an agent has these.
    pub transcript: Option<Transcript>,
    pub provider: Option<Provider>,
    /// Reported once the job's prompt is in the transcript.
    pub on_prompt: Vec<Event>,
    pub notices: Option<&'a mut mpsc::UnboundedReceiver<Notice>>,
}

impl Client<'_> {
    pub fn of_check(id: TaskId) -> Self {
        Client { id, transcript: None, provider: None, on_prompt: Vec::new(), notices: None }
    }
}

struct Session<'a> {
    context: Arc<Context>,
    client: Option<Client<'a>>,
    /// Sent to the worker, but not yet in the transcript.
    unheard: Vec<Notice>,
    answers: Answers,
    calls: JoinSet<u64>,
    open_calls: HashMap<u64, AbortHandle>,
}

/// Runs a job to its end. An error means that the worker was lost; its files are saved even then.
pub(super) async fn run(
    context: &Arc<Context>,
    slot: Slot,
    job: Job,
    client: Option<Client<'_>>,
    cancel: &CancellationToken,
) -> Result<Outcome, String> {
    let mut process = context.pool.take(slot, || spec(context, slot)).await?;
    let (answers, outgoing) = mpsc::channel(32);
    let mut session = Session {
        context: context.clone(),
        client,
        unheard: Vec::new(),
        answers,
        calls: JoinSet::new(),
        open_calls: HashMap::new(),
    };
    let outcome = session.converse(&mut process, job, outgoing, cancel).await;
    session.calls.shutdown().await;
    let why = match outcome {
        Ok(Outcome::Broken(why)) => {
            context.pool.put_back(slot, process);
            return Err(format!("its slot failed: {why}"));
        }
        Ok(outcome) => {
            context.pool.put_back(slot, process);
            return Ok(outcome);
        }
        Err(error) => process.bury(error).await,
    };
    let rescued = blocking(|| {
        pleach_worker::rescue_slot(context.repo.common_dir(), &context.slots.join(slot.name()))
    });
    Err(rescued
        .err()
        .map_or(why.clone(), |error| format!("{why}, and its files could not be saved: {error}")))
}

fn spec(context: &Context, slot: Slot) -> SlotSpec {
    let (number, keep_only) = match slot {
        Slot::Worker(number) => (number, None),
        Slot::Gate(number) => (FIRST_GATE_NUMBER + number, Some(context.settings.keep())),
    };
    SlotSpec {
        repository: context.repo.common_dir().to_owned(),
        checkout: context.repo.checkout().map(ToOwned::to_owned),
        dir: context.slots.join(slot.name()),
        number,
        keep_only,
        policy: context.policy.clone(),
    }
}

impl Session<'_> {
    async fn converse(
        &mut self,
        process: &mut Process,
        job: Job,
        mut outgoing: mpsc::Receiver<(ToWorker, Bytes)>,
        cancel: &CancellationToken,
    ) -> io::Result<Outcome> {
        process.writer.send(&ToWorker::Job(Box::new(job)), &[]).await?;
        let mut notices = self.client.as_mut().and_then(|client| client.notices.take());
        let (mut refused_at, mut cancelled_at) = (None::<Instant>, None::<Instant>);
        loop {
            let must_end = async {
                match refused_at {
                    Some(at) => {
                        _ = cancel.run_until_cancelled(sleep_until(at + TIME_AFTER_REFUSAL)).await
                    }
                    None => cancel.cancelled().await,
                }
            };
            let is_overdue = sleep_until(cancelled_at.unwrap_or_else(Instant::now) + TIME_TO_SAVE);
            tokio::select! {
                frame = process.reader.receive() => match frame?.ok_or(io::ErrorKind::UnexpectedEof)? {
                    // Whatever an agent says after the meter has refused it, it has not finished.
                    (ToLead::Done(Outcome::Worked { commit, .. }), _) if refused_at.is_some() => {
                        return Ok(Outcome::Worked { commit, ending: Ending::Refused });
                    }
                    (ToLead::Done(outcome), _) => return Ok(outcome),
                    // Nothing refuses an agent on its own login, so at its cap it is ended at once.
                    (ToLead::Used(usage), _) => if !self.charge(usage).await {
                        cancel.cancel();
                    },
                    (message, payload) => self.serve(message, payload)?,
                },
                Some((answer, payload)) = outgoing.recv() => {
                    if matches!(answer, ToWorker::Response { status: PAYMENT_REQUIRED, .. }) {
                        refused_at.get_or_insert_with(Instant::now);
                    }
                    process.writer.send(&answer, &payload).await?;
                }
                Some(notice) = async { notices.as_mut()?.recv().await } => {
                    process.writer.send(&ToWorker::Notice(notice.text.clone()), &[]).await?;
                    self.unheard.push(notice);
                }
                Some(Ok(call)) = self.calls.join_next() => drop(self.open_calls.remove(&call)),
                () = must_end, if cancelled_at.is_none() => {
                    cancelled_at = Some(Instant::now());
                    process.writer.send(&ToWorker::Cancel, &[]).await?;
                }
                () = is_overdue, if cancelled_at.is_some() => return Err(io::ErrorKind::TimedOut.into()),
            }
        }
    }

    async fn charge(&mut self, Usage { input, cache_read, cache_write, output }: Usage) -> bool {
        let Some(client) = &self.client else { return true };
        self.context
            .meter
            .charge_reported(&client.id, Tokens { input, cache_read, cache_write, output })
            .await
    }

    fn serve(&mut self, message: ToLead, payload: Bytes) -> io::Result<()> {
        let Some(client) = &mut self.client else { return Ok(()) };
        let (context, id, answers) =
            (self.context.clone(), client.id.clone(), self.answers.clone());
        match (message, &mut client.transcript) {
            (ToLead::Activity(text), _) => {
                context.inbox.report(Event::Active { worker: id, activity: clip(&text, 200) })
            }
            (ToLead::Transcript(entry), Some(transcript)) => {
                transcript.append(&entry)?;
                if let Entry::Prompt { text } = &entry {
                    let heard = self
                        .unheard
                        .extract_if(.., |notice| notice.text == *text)
                        .filter_map(|notice| notice.heard);
                    client
                        .on_prompt
                        .drain(..)
                        .chain(heard)
                        .for_each(|event| context.inbox.report(event));
                }
            }
            (ToLead::Assumption(text), _) => {
                context.inbox.report(Event::Assumed { task: id, text: clip(&text, 500) })
            }
            (ToLead::Request { call, method, path, headers }, Some(_)) => {
                let provider = client.provider.clone();
                let request = pleach_meter::Request { method, path, headers, body: payload };
                self.start(call, async move {
                    call_model(&context, &id, provider, call, request, answers).await
                });
            }
            (ToLead::Claim { call, paths }, _) => {
                self.start(call, ask_locks(context, id, call, paths, true, answers))
            }
            (ToLead::WhoHolds { call, paths }, _) => {
                self.start(call, ask_locks(context, id, call, paths, false, answers))
            }
            (ToLead::Abandon { call }, _) => {
                self.open_calls.remove(&call).iter().for_each(AbortHandle::abort)
            }
            _ => {}
        }
        Ok(())
    }

    fn start(&mut self, call: u64, answering: impl Future<Output = Option<()>> + Send + 'static) {
        let task = self.calls.spawn(async move {
            answering.await;
            call
        });
        self.open_calls.insert(call, task);
    }
}

/// Passes the meter's answer on as it arrives.
async fn call_model(
    context: &Context,
    account: &str,
    provider: Option<Provider>,
    call: u64,
    request: pleach_meter::Request,
    answers: Answers,
) -> Option<()> {
    let mut error = Some("no model is set for this run".to_owned());
    if let Some(provider) = provider {
        let pleach_meter::Response { status, headers, mut body } =
            context.meter.call(account, &provider, request).await;
        answers.send((ToWorker::Response { call, status, headers }, Bytes::new())).await.ok()?;
        error = loop {
            match body.next().await {
                Some(Ok(chunk)) => answers.send((ToWorker::Chunk { call }, chunk)).await.ok()?,
                Some(Err(error)) => break Some(error.to_string()),
                None => break None,
            }
        };
    }
    answers.send((ToWorker::End { call, error }, Bytes::new())).await.ok()
}

async fn ask_locks(
    context: Arc<Context>,
    task: TaskId,
    call: u64,
    paths: Vec<String>,
    take: bool,
    answers: Answers,
) -> Option<()> {
    let (answer, holders) = oneshot::channel();
    context.inbox.send(Input::Claim(ClaimRequest { task, paths, take, answer }));
    answers
        .send((ToWorker::Holders { call, holders: holders.await.ok()? }, Bytes::new()))
        .await
        .ok()
}
