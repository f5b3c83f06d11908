//! The worker's end of the stream: many callers, one lead.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::mpsc;

use crate::protocol::{Entry, Headers, Holder, ToLead, ToWorker};

type Answers = mpsc::UnboundedSender<(ToWorker, Bytes)>;

#[derive(Clone)]
pub struct Link {
    outbox: mpsc::UnboundedSender<(ToLead, Bytes)>,
    open_calls: Arc<Mutex<HashMap<u64, Answers>>>,
    next_call: Arc<AtomicU64>,
    notices: Arc<Mutex<Vec<String>>>,
}

/// The meter's answer to a model call. Dropping the body abandons the call.
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

impl Link {
    /// A link, and the messages that must be written to the lead.
    pub fn new() -> (Link, mpsc::UnboundedReceiver<(ToLead, Bytes)>) {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        (
            Link {
                outbox,
                open_calls: Arc::default(),
                next_call: Arc::default(),
                notices: Arc::default(),
            },
            outgoing,
        )
    }

    pub fn send(&self, message: ToLead) {
        // With the lead gone, the worker is about to save its work and exit.
        _ = self.outbox.send((message, Bytes::new()));
    }

    pub fn activity(&self, text: impl Into<String>) {
        self.send(ToLead::Activity(text.into()));
    }

    pub fn record(&self, entry: Entry) {
        self.send(ToLead::Transcript(entry));
    }

    /// Sends a model call to the meter.
    pub async fn request(
        &self,
        method: &str,
        path: &str,
        headers: Headers,
        body: Bytes,
    ) -> io::Result<Response> {
        let (method, path) = (method.to_owned(), path.to_owned());
        let mut call = self.open(|call| ToLead::Request { call, method, path, headers }, body);
        let Some((ToWorker::Response { status, headers, .. }, _)) = call.answers.recv().await
        else {
            return Err(io::ErrorKind::ConnectionAborted.into());
        };
        let body = futures_util::stream::unfold(Some(call), async |call| {
            let mut call = call?;
            match call.answers.recv().await? {
                (ToWorker::Chunk { .. }, bytes) => Some((Ok(bytes), Some(call))),
                (ToWorker::End { error: Some(error), .. }, _) => {
                    Some((Err(io::Error::other(error)), None))
                }
                _ => None,
            }
        });
        Ok(Response { status, headers, body: body.boxed() })
    }

    /// Adds paths to the task's lock. If any holders come back, nothing was added.
    pub async fn claim(&self, paths: Vec<String>) -> Result<Vec<Holder>, String> {
        self.holders(|call| ToLead::Claim { call, paths }).await
    }

    /// The others who have locked any of these paths.
    pub async fn who_holds(&self, paths: Vec<String>) -> Result<Vec<Holder>, String> {
        self.holders(|call| ToLead::WhoHolds { call, paths }).await
    }

    /// What the lead has had to say to the agent since this was last asked.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Hands an answer from the lead to whoever waits for it.
    pub fn deliver(&self, answer: ToWorker, payload: Bytes) {
        let waiting = match &answer {
            ToWorker::Response { call, .. } | ToWorker::Chunk { call } => {
                self.calls().get(call).cloned()
            }
            ToWorker::End { call, .. } | ToWorker::Holders { call, .. } => {
                self.calls().remove(call)
            }
            ToWorker::Notice(text) => {
                return self
                    .notices
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(text.clone());
            }
            _ => None,
        };
        if let Some(waiting) = waiting {
            _ = waiting.send((answer, payload));
        }
    }

    async fn holders(&self, question: impl FnOnce(u64) -> ToLead) -> Result<Vec<Holder>, String> {
        match self.open(question, Bytes::new()).answers.recv().await {
            Some((ToWorker::Holders { holders, .. }, _)) => holders,
            _ => Err("the lead did not answer".into()),
        }
    }

    fn open(&self, message: impl FnOnce(u64) -> ToLead, payload: Bytes) -> OpenCall {
        let number = self.next_call.fetch_add(1, Ordering::Relaxed);
        let (sender, answers) = mpsc::unbounded_channel();
        self.calls().insert(number, sender);
        _ = self.outbox.send((message(number), payload));
        OpenCall { number, answers, link: self.clone() }
    }

    fn calls(&self) -> MutexGuard<'_, HashMap<u64, Answers>> {
        self.open_calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct OpenCall {
    number: u64,
    answers: mpsc::UnboundedReceiver<(ToWorker, Bytes)>,
    link: Link,
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        if self.link.calls().remove(&self.number).is_some() {
            self.link.send(ToLead::Abandon { call: self.number });
        }
    }
}
