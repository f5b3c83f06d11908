//! The calls that a working agent makes to the lead: to the model, and about locks.

use std::collections::HashMap;

use bytes::Bytes;
use futures_util::StreamExt;
use pleach_meter::{Meter, Provider};
use pleach_worker::protocol::ToWorker;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use crate::journal::{Inbox, Input, LockAction, LockRequest};
use crate::plan::TaskId;

/// A model's stream is held up once this many of its chunks wait for the worker.
const MAX_ANSWERS_QUEUED: usize = 32;

/// A message for the worker, and its payload.
type Answer = (ToWorker, Bytes);

/// The session has ended, so nobody wants the answer.
type SessionEnded = mpsc::error::SendError<Answer>;

/// The calls of one job that are being answered. Each runs as a tokio task.
pub(super) struct Calls {
    sender: mpsc::Sender<Answer>,
    answers: mpsc::Receiver<Answer>,
    /// Each task returns the number of its call.
    tasks: JoinSet<u64>,
    open: HashMap<u64, AbortHandle>,
}

impl Calls {
    pub fn new() -> Calls {
        let (sender, answers) = mpsc::channel(MAX_ANSWERS_QUEUED);
        Calls { sender, answers, tasks: JoinSet::new(), open: HashMap::new() }
    }

    /// Waits for the next part of any call's answer. This is cancel safe.
    pub async fn next_answer(&mut self) -> Option<Answer> {
        while let Some(finished) = self.tasks.try_join_next() {
            if let Ok(call) = finished {
                self.open.remove(&call);
            }
        }
        self.answers.recv().await
    }

    /// Sends a request through the meter, and passes the response on as it arrives.
    pub fn call_model(
        &mut self,
        call: u64,
        meter: Meter,
        account: TaskId,
        provider: Option<Provider>,
        request: pleach_meter::ModelRequest,
    ) {
        let sender = self.sender.clone();
        self.start(call, async move {
            let error = match provider {
                Some(provider) => {
                    let response = meter.call(&account, &provider, request).await;
                    forward_response(call, response, &sender).await?
                }
                None => Some("no model is set for this run".to_owned()),
            };
            sender.send((ToWorker::End { call, error }, Bytes::new())).await
        });
    }

    pub fn ask_locks(
        &mut self,
        call: u64,
        inbox: &Inbox,
        task: TaskId,
        paths: Vec<String>,
        action: LockAction,
    ) {
        let (answer, holders) = oneshot::channel();
        inbox.send(Input::Locks(LockRequest { task, paths, action, answer }));
        let sender = self.sender.clone();
        self.start(call, async move {
            // No answer comes if the lead is exiting.
            let Ok(holders) = holders.await else { return Ok(()) };
            sender.send((ToWorker::Holders { call, holders }, Bytes::new())).await
        });
    }

    pub fn abandon(&mut self, call: u64) {
        if let Some(task) = self.open.remove(&call) {
            task.abort();
        }
    }

    /// Ends every open call, and waits until they have ended.
    pub async fn shut_down(&mut self) {
        self.tasks.shutdown().await;
    }

    fn start(
        &mut self,
        call: u64,
        answering: impl Future<Output = Result<(), SessionEnded>> + Send + 'static,
    ) {
        let task = self.tasks.spawn(async move {
            if answering.await.is_err() {
                tracing::debug!(call, "a job ended before its call was answered");
            }
            call
        });
        self.open.insert(call, task);
    }
}

/// Returns the error with which the response's body broke off, if it did.
async fn forward_response(
    call: u64,
    response: pleach_meter::ModelResponse,
    sender: &mpsc::Sender<Answer>,
) -> Result<Option<String>, SessionEnded> {
    let pleach_meter::ModelResponse { status, headers, mut body } = response;
    sender.send((ToWorker::Response { call, status, headers }, Bytes::new())).await?;
    while let Some(chunk) = body.next().await {
        match chunk {
            Ok(chunk) => sender.send((ToWorker::Chunk { call }, chunk)).await?,
            Err(error) => return Ok(Some(error.to_string())),
        }
    }
    Ok(None)
}
