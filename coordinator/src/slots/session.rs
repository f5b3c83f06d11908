//! One job on one worker: sends it, serves the worker's messages, and returns its outcome.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use pleach_meter::{Provider, Tokens};
use pleach_worker::protocol::{Ending, Job, Outcome, ToLead, ToWorker, TranscriptEntry, Usage};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::calls::Calls;
use super::process::{TIME_TO_SAVE, WorkerProcess};
use super::{Client, Slots};
use crate::core::Event;
use crate::journal::LockAction;
use crate::plan::TaskId;
use crate::text::clip;
use crate::transcript::Transcript;

/// How long an agent gets to end by itself once the meter has refused it.
const TIME_AFTER_REFUSAL: Duration = Duration::from_secs(5);

/// The HTTP status with which the meter refuses a call.
const PAYMENT_REQUIRED: u16 = 402;

/// What a session needs in order to serve an agent.
pub(crate) struct AgentLink<'a> {
    /// The task or planner, which also pays for the calls.
    pub id: TaskId,
    pub transcript: Transcript,
    /// `None` if the agent's calls do not go through the meter.
    pub provider: Option<Provider>,
    /// The events to report once the job's prompt is in the transcript.
    pub on_prompt: Vec<Event>,
    pub notices: &'a mut mpsc::UnboundedReceiver<Notice>,
}

/// A message for a running agent.
pub(crate) enum Notice {
    /// `on_heard` is the event to report once the text is in the agent's transcript.
    Text { text: String, on_heard: Option<Box<Event>> },
    /// A landing has changed these files. The agent is told of those that it has seen.
    Landed { files: Vec<String> },
}

pub(super) struct Session<'a, 'client> {
    slots: &'a Slots,
    process: &'a mut WorkerProcess,
    client: Client<'client>,
    cancel: &'a CancellationToken,
    calls: Calls,
    /// Notices that were sent to the worker, and are not yet in the transcript.
    unheard: Vec<(String, Event)>,
    /// When the meter first refused one of the agent's calls.
    refused_at: Option<Instant>,
    /// When the worker was told to cancel the job.
    cancelled_at: Option<Instant>,
}

impl<'a, 'client> Session<'a, 'client> {
    /// An error means that the stream to the worker can't be used any more.
    pub async fn run(
        slots: &'a Slots,
        process: &'a mut WorkerProcess,
        job: Job,
        client: Client<'client>,
        cancel: &'a CancellationToken,
    ) -> io::Result<Outcome> {
        let mut session = Session {
            slots,
            process,
            client,
            cancel,
            calls: Calls::new(),
            unheard: Vec::new(),
            refused_at: None,
            cancelled_at: None,
        };
        session.send_job(job).await?;
        let outcome = session.serve_until_done().await;
        session.calls.shut_down().await;
        outcome
    }

    async fn send_job(&mut self, mut job: Job) -> io::Result<()> {
        if let Some(remote) = &mut self.process.remote {
            let sending = remote.send_inputs(&mut job, &self.slots.repo, &self.process.stream);
            match self.cancel.run_until_cancelled(sending).await {
                Some(sent) => sent?,
                None => return Err(io::ErrorKind::Interrupted.into()),
            }
        }
        self.process.stream.send(&ToWorker::Job(Box::new(job)), &[]).await
    }

    async fn serve_until_done(&mut self) -> io::Result<Outcome> {
        loop {
            let refusal_deadline = self.refused_at.map(|at| at + TIME_AFTER_REFUSAL);
            let exit_deadline = self.cancelled_at.map(|at| at + TIME_TO_SAVE);
            let is_cancelled = self.cancelled_at.is_some();
            tokio::select! {
                frame = self.process.stream.receive() => match frame? {
                    (ToLead::Done(outcome), _) => return self.finish(outcome),
                    (message, payload) => self.serve(message, payload).await?,
                },
                Some((answer, payload)) = self.calls.next_answer() => {
                    self.send_answer(&answer, &payload).await?;
                }
                Some(notice) = next_notice(&mut self.client) => self.send_notice(notice).await?,
                () = self.cancel.cancelled(), if !is_cancelled => self.cancel_job().await?,
                () = reach(refusal_deadline), if !is_cancelled => self.cancel_job().await?,
                () = reach(exit_deadline) => return Err(io::ErrorKind::TimedOut.into()),
            }
        }
    }

    async fn send_answer(&mut self, answer: &ToWorker, payload: &[u8]) -> io::Result<()> {
        let is_refusal = matches!(answer, ToWorker::Response { status: PAYMENT_REQUIRED, .. });
        if is_refusal && self.refused_at.is_none() {
            self.refused_at = Some(Instant::now());
        }
        self.process.stream.send(answer, payload).await
    }

    async fn send_notice(&mut self, notice: Notice) -> io::Result<()> {
        let message = match notice {
            Notice::Text { text, on_heard } => {
                self.unheard.extend(on_heard.map(|event| (text.clone(), *event)));
                ToWorker::Notice(text)
            }
            Notice::Landed { files } => ToWorker::Landed { files },
        };
        self.process.stream.send(&message, &[]).await
    }

    async fn cancel_job(&mut self) -> io::Result<()> {
        self.cancelled_at = Some(Instant::now());
        self.process.stream.send(&ToWorker::Cancel, &[]).await
    }

    fn finish(&mut self, mut outcome: Outcome) -> io::Result<Outcome> {
        // Whatever an agent says after the meter has refused it, it has not finished.
        if self.refused_at.is_some()
            && let Outcome::Worked { ending, .. } = &mut outcome
        {
            *ending = Ending::Refused;
        }
        match &mut self.process.remote {
            Some(remote) => remote.finish_job(outcome, &self.slots.repo),
            None => Ok(outcome),
        }
    }

    async fn serve(&mut self, message: ToLead, payload: Bytes) -> io::Result<()> {
        match (message, &mut self.process.remote) {
            (ToLead::Pack, Some(remote)) => remote.receive_pack_part(&payload),
            (ToLead::Files { tree }, Some(remote)) => remote.save_tree(tree, &self.slots.repo),
            (ToLead::Activity(text), _) => {
                if let Some(worker) = self.client.id().cloned() {
                    self.slots.inbox.report(Event::Active { worker, activity: clip(&text, 200) });
                }
                Ok(())
            }
            (message, _) => self.serve_agent(message, payload).await,
        }
    }

    /// Serves the messages that only an agent may send.
    async fn serve_agent(&mut self, message: ToLead, payload: Bytes) -> io::Result<()> {
        let Client::Agent(agent) = &mut self.client else { return Ok(()) };
        let Slots { inbox, meter, .. } = self.slots;
        let id = agent.id.clone();
        match message {
            ToLead::Transcript(entry) => {
                agent.transcript.append(&entry)?;
                if let TranscriptEntry::Prompt { text } = &entry {
                    for event in agent.on_prompt.drain(..) {
                        inbox.report(event);
                    }
                    for (_, event) in self.unheard.extract_if(.., |(notice, _)| notice == text) {
                        inbox.report(event);
                    }
                }
            }
            ToLead::Assumption(text) => {
                inbox.report(Event::Assumed { task: id, text: clip(&text, 500) });
            }
            ToLead::Request { call, method, path, headers } => {
                let request = pleach_meter::ModelRequest { method, path, headers, body: payload };
                self.calls.call_model(call, meter.clone(), id, agent.provider.clone(), request);
            }
            ToLead::Used(Usage { input, cache_read, cache_write, output }) => {
                // The meter can't refuse an agent that uses its own login, so its cap cancels it.
                let tokens = Tokens { input, cache_read, cache_write, output };
                let is_under_cap = meter.charge_reported(&id, tokens).await;
                if !is_under_cap {
                    self.cancel.cancel();
                }
            }
            ToLead::Claim { call, paths } => {
                self.calls.ask_locks(call, inbox, id, paths, LockAction::Take);
            }
            ToLead::WhoHolds { call, paths } => {
                self.calls.ask_locks(call, inbox, id, paths, LockAction::ListHolders);
            }
            ToLead::Abandon { call } => self.calls.abandon(call),
            _ => {}
        }
        Ok(())
    }
}

async fn next_notice(client: &mut Client<'_>) -> Option<Notice> {
    match client {
        Client::Agent(agent) => agent.notices.recv().await,
        Client::Queue | Client::Check(_) => None,
    }
}

/// Waits until the deadline, or for ever if there is none.
async fn reach(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
