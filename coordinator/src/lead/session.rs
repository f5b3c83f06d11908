//! One job on one worker: sends it, serves the worker's calls, and returns its outcome.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use pleach_meter::{Provider, Tokens};
use pleach_worker::protocol::{Ending, Entry, Job, Outcome, ToLead, ToWorker, Usage};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::context::{ClaimRequest, Context, Input, Notice, blocking};
use super::launch::Launch;
use super::pool::Slot;
use super::process::{Process, TIME_TO_SAVE};
use crate::core::{Event, LaunchNews, TaskId};
use crate::text::clip;
use crate::transcript::Transcript;

/// How long an agent that the meter has refused gets to end by itself.
const TIME_AFTER_REFUSAL: Duration = Duration::from_secs(5);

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
    let launch = Launch {
        context,
        slot,
        client: client.as_ref().map(|client| client.id.clone()),
        cancel,
        began: Instant::now(),
    };
    let process = match context.pool.take(slot) {
        None => launch.run().await?,
        running => running,
    };
    let Some(mut process) = process else { return Ok(Outcome::Cancelled) };
    let at_work_elsewhere = process.freight.is_some().then(|| context.pool.busy.join());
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
            return Err(format!("its slot failed: {}", clip(&why, 1000)));
        }
        Ok(outcome) => {
            context.pool.put_back(slot, process);
            return Ok(outcome);
        }
        Err(error) => clip(&process.bury(error).await, 1000),
    };
    if at_work_elsewhere.is_some() {
        context
            .inbox
            .report(Event::Launch { slot: slot.name(), news: LaunchNews::Lost(why.clone()) });
        return Err(why);
    }
    let rescued = blocking(|| {
        pleach_worker::rescue_slot(context.repo.common_dir(), &context.slots.join(slot.name()))
    });
    Err(rescued
        .err()
        .map_or(why.clone(), |error| format!("{why}, and its files could not be saved: {error}")))
}

impl Session<'_> {
    async fn converse(
        &mut self,
        process: &mut Process,
        mut job: Job,
        mut outgoing: mpsc::Receiver<(ToWorker, Bytes)>,
        cancel: &CancellationToken,
    ) -> io::Result<Outcome> {
        let (Process { stream, freight, .. }, context) = (process, self.context.clone());
        if let Some(freight) = freight {
            let sending = freight.send_ahead(&mut job, &context.repo, stream);
            cancel.run_until_cancelled(sending).await.ok_or(io::ErrorKind::Interrupted)??;
        }
        stream.send(&ToWorker::Job(Box::new(job)), &[]).await?;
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
                frame = stream.receive() => match (frame?, &mut *freight) {
                    ((ToLead::Done(mut outcome), _), freight) => {
                        // Whatever an agent says after the meter has refused it, it has not finished.
                        if let (Outcome::Worked { ending, .. }, Some(_)) = (&mut outcome, refused_at) {
                            *ending = Ending::Refused;
                        }
                        return match freight {
                            Some(freight) => freight.settle(outcome, &context.repo),
                            None => Ok(outcome),
                        };
                    }
                    ((ToLead::Pack, part), Some(freight)) => freight.take_part(&part)?,
                    ((ToLead::Files { tree }, _), Some(freight)) => freight.take_files(tree, &context.repo)?,
                    // Nothing refuses an agent on its own login, so at its cap it is ended at once.
                    ((ToLead::Used(usage), _), _) => if !self.charge(usage).await {
                        cancel.cancel();
                    },
                    ((message, payload), _) => self.serve(message, payload)?,
                },
                Some((answer, payload)) = outgoing.recv() => {
                    if matches!(answer, ToWorker::Response { status: PAYMENT_REQUIRED, .. }) {
                        refused_at.get_or_insert_with(Instant::now);
                    }
                    stream.send(&answer, &payload).await?;
                }
                Some(notice) = async { notices.as_mut()?.recv().await } => {
                    stream.send(&ToWorker::Notice(notice.text.clone()), &[]).await?;
                    self.unheard.push(notice);
                }
                Some(Ok(call)) = self.calls.join_next() => drop(self.open_calls.remove(&call)),
                () = must_end, if cancelled_at.is_none() => {
                    cancelled_at = Some(Instant::now());
                    stream.send(&ToWorker::Cancel, &[]).await?;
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
