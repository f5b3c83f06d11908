//! Lets any part of a worker send messages to the lead, and matches answers to their calls.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use pleach_prompts::sandbox::WorkerError;
use tokio::sync::mpsc;

use crate::protocol::{Headers, Holder, ToLead, ToWorker, TranscriptEntry};

type AnswerSender = mpsc::UnboundedSender<(ToWorker, Bytes)>;

#[derive(Clone)]
pub struct Link {
    outbox: mpsc::UnboundedSender<(ToLead, Bytes)>,
    /// Where to deliver the answers to each call that has not ended, by its number.
    open_calls: Arc<Mutex<HashMap<u64, AnswerSender>>>,
    next_call: Arc<AtomicU64>,
    notices: Arc<Mutex<Vec<String>>>,
    landed_files: Arc<Mutex<BTreeSet<String>>>,
}

/// The meter's answer to a model call. Dropping the body abandons the call.
pub struct ModelResponse {
    pub status: u16,
    pub headers: Headers,
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

/// A way to send model calls to the meter.
pub trait ToMeter: Copy {
    fn post(
        self,
        path: &str,
        headers: Headers,
        body: Bytes,
    ) -> impl Future<Output = io::Result<ModelResponse>>;
}

impl ToMeter for &Link {
    async fn post(self, path: &str, headers: Headers, body: Bytes) -> io::Result<ModelResponse> {
        self.request("POST", path, headers, body).await
    }
}

impl Link {
    /// Returns a link, and the queue of messages that must be written to the lead.
    pub fn new() -> (Link, mpsc::UnboundedReceiver<(ToLead, Bytes)>) {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let link = Link {
            outbox,
            open_calls: Arc::default(),
            next_call: Arc::default(),
            notices: Arc::default(),
            landed_files: Arc::default(),
        };
        (link, outgoing)
    }

    pub fn send(&self, message: ToLead) {
        self.send_with_payload(message, Bytes::new());
    }

    /// Tells the lead what the worker is doing now.
    pub fn report_activity(&self, text: impl Into<String>) {
        self.send(ToLead::Activity(text.into()));
    }

    /// Adds an entry to the task's transcript.
    pub fn record(&self, entry: TranscriptEntry) {
        self.send(ToLead::Transcript(entry));
    }

    /// Sends a model call to the meter.
    pub async fn request(
        &self,
        method: &str,
        path: &str,
        headers: Headers,
        body: Bytes,
    ) -> io::Result<ModelResponse> {
        let request = |call| ToLead::Request {
            call,
            method: method.to_owned(),
            path: path.to_owned(),
            headers,
        };
        let mut call = self.start_call(request, body);
        let Some((ToWorker::Response { status, headers, .. }, _)) = call.answers.recv().await
        else {
            return Err(io::ErrorKind::ConnectionAborted.into());
        };
        Ok(ModelResponse { status, headers, body: call.into_body() })
    }

    /// Adds paths to the task's lock. If any holders come back, nothing was added.
    pub async fn claim(&self, paths: Vec<String>) -> Result<Vec<Holder>, String> {
        self.ask_for_holders(|call| ToLead::Claim { call, paths }).await
    }

    /// The other tasks and programs that have locked any of these paths.
    pub async fn who_holds(&self, paths: Vec<String>) -> Result<Vec<Holder>, String> {
        self.ask_for_holders(|call| ToLead::WhoHolds { call, paths }).await
    }

    /// Removes and returns the lead's notices for the agent.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices())
    }

    /// Removes and returns the files that landings have changed since the last call.
    pub fn take_landed_files(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.landed_files.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Passes a message from the lead to the call that waits for it, or stores it if it is a notice.
    pub fn deliver(&self, answer: ToWorker, payload: Bytes) {
        let caller = match &answer {
            ToWorker::Response { call, .. } | ToWorker::Chunk { call } => {
                self.calls().get(call).cloned()
            }
            ToWorker::End { call, .. } | ToWorker::Holders { call, .. } => {
                self.calls().remove(call)
            }
            ToWorker::Notice(text) => {
                self.notices().push(text.clone());
                return;
            }
            ToWorker::Landed { files } => {
                self.landed_files
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .extend(files.iter().cloned());
                return;
            }
            _ => return,
        };
        if let Some(caller) = caller {
            // The send fails only if the caller has just abandoned the call.
            _ = caller.send((answer, payload));
        }
    }

    async fn ask_for_holders(
        &self,
        question: impl FnOnce(u64) -> ToLead,
    ) -> Result<Vec<Holder>, String> {
        let mut call = self.start_call(question, Bytes::new());
        match call.answers.recv().await {
            Some((ToWorker::Holders { holders, .. }, _)) => holders,
            _ => Err(WorkerError::LeadDidNotAnswer.to_string()),
        }
    }

    /// Sends the message that `message` builds from a new call number.
    fn start_call(&self, message: impl FnOnce(u64) -> ToLead, payload: Bytes) -> OpenCall {
        let number = self.next_call.fetch_add(1, Ordering::Relaxed);
        let (sender, answers) = mpsc::unbounded_channel();
        self.calls().insert(number, sender);
        self.send_with_payload(message(number), payload);
        OpenCall { number, answers, link: self.clone() }
    }

    fn send_with_payload(&self, message: ToLead, payload: Bytes) {
        // The send fails only if the lead is gone, and the worker is then about to save and exit.
        _ = self.outbox.send((message, payload));
    }

    fn notices(&self) -> MutexGuard<'_, Vec<String>> {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn calls(&self) -> MutexGuard<'_, HashMap<u64, AnswerSender>> {
        self.open_calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A call that waits for answers. Dropping it before its end tells the lead to abandon it.
struct OpenCall {
    number: u64,
    answers: mpsc::UnboundedReceiver<(ToWorker, Bytes)>,
    link: Link,
}

impl OpenCall {
    /// The body of a response, chunk by chunk. An error is its last item.
    fn into_body(self) -> BoxStream<'static, io::Result<Bytes>> {
        let chunks = futures_util::stream::unfold(Some(self), async |call| {
            let mut call = call?;
            match call.answers.recv().await? {
                (ToWorker::Chunk { .. }, bytes) => Some((Ok(bytes), Some(call))),
                (ToWorker::End { error: Some(error), .. }, _) => {
                    Some((Err(io::Error::other(error)), None))
                }
                _ => None,
            }
        });
        chunks.boxed()
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        if self.link.calls().remove(&self.number).is_some() {
            self.link.send(ToLead::Abandon { call: self.number });
        }
    }
}
