//! Passes a provider's answer on to the agent, and settles the call before the agent sees its end.

use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use crate::health::Probe;
use crate::http::MAX_BODY_BYTES;
use crate::ledger::Reservation;
use crate::progress::{Progress, Stage};
use crate::retry::{Attempt, Retries};
use crate::upstream::{SendFailure, Upstream, root_cause, timeout_message};
use crate::usage::Usage;
use crate::{Halt, ModelResponse, Provider, Trouble, Wire};

/// How long to wait for the usage and the last event once the model has stopped.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(10);
/// A stream with no content is passed on after this long, before the agent gives up waiting.
const MAX_WAIT_FOR_CONTENT: Duration = Duration::from_secs(30);
/// When this many chunks are waiting for a slow agent, the meter stops reading from the provider.
const MAX_QUEUED_CHUNKS: usize = 64;

type ChunkSender = mpsc::Sender<io::Result<Bytes>>;

/// A call that the provider has accepted, and all that it holds until it is settled.
pub(crate) struct OpenCall {
    pub attempt: Attempt,
    pub reservation: Reservation,
    pub probe: Option<Probe>,
    pub upstream: Arc<Upstream>,
    pub provider: Provider,
}

/// A provider's response while it is being read.
pub(crate) struct Answer {
    pub status: u16,
    headers: Vec<(String, String)>,
    source: reqwest::Response,
    is_stream: bool,
    progress: Progress,
    /// The bytes that have been received and not yet passed on.
    buffer: Vec<u8>,
    /// The length of the start of `buffer` that may be passed on: the whole lines of a stream that
    /// `progress` has read, or all of a body that has ended.
    ready_len: usize,
    body_state: BodyState,
}

#[derive(PartialEq)]
enum BodyState {
    Open,
    Complete,
    Broken {
        reason: String,
    },
    /// The agent hung up or stopped reading.
    Abandoned,
}

impl Answer {
    pub fn new(
        source: reqwest::Response,
        wire: Wire,
        headers: Vec<(String, String)>,
        is_stream: bool,
    ) -> Self {
        Self {
            status: source.status().as_u16(),
            headers,
            source,
            is_stream,
            progress: Progress::new(wire),
            buffer: Vec::new(),
            ready_len: 0,
            body_state: BodyState::Open,
        }
    }

    /// Reads a stream up to its first content or its error, or reads all of any other body. Fails
    /// with the reason if the body breaks off before that.
    pub async fn read_start(&mut self, idle_timeout: Duration) -> Result<(), String> {
        while self.is_open() && self.progress.stage == Stage::NotStarted {
            self.receive_chunk(idle_timeout).await;
        }
        let deadline = Instant::now() + MAX_WAIT_FOR_CONTENT;
        while self.is_open() && self.progress.stage == Stage::Opened {
            if timeout_at(deadline, self.receive_chunk(idle_timeout)).await.is_err() {
                return Ok(());
            }
        }
        // Some servers answer in one piece even when they are asked to stream.
        if self.body_state == BodyState::Complete && self.progress.stage == Stage::NotStarted {
            self.progress.read_whole_body(&self.buffer);
        }
        match self.why_broken() {
            Some(reason) if self.progress.stage <= Stage::Opened => Err(reason),
            _ => Ok(()),
        }
    }

    /// The error that the provider sent in place of an answer, if it did.
    pub fn rejection(&self) -> Option<&Value> {
        if self.progress.failed_before_output { self.progress.error.as_ref() } else { None }
    }

    pub fn usage(&self) -> Usage {
        self.progress.usage()
    }

    /// Why the body ended before the model had stopped, if it did.
    fn why_broken(&self) -> Option<String> {
        match &self.body_state {
            _ if self.progress.stage >= Stage::Closing => None,
            BodyState::Broken { reason } => Some(reason.clone()),
            BodyState::Complete => Some("the stream ended before the answer did".into()),
            BodyState::Open | BodyState::Abandoned => None,
        }
    }

    pub fn received(&self) -> &[u8] {
        &self.buffer
    }

    /// Turns an answer that has been read to its end into the agent's response.
    pub fn into_response(mut self, provider: &Provider) -> ModelResponse {
        let body = self.take_ready(provider);
        ModelResponse::from_bytes(self.status, self.headers, body)
    }

    /// Passes on the answer and settles its call. A stream carries on in a task of its own.
    pub async fn relay(mut self, call: OpenCall) -> ModelResponse {
        if self.body_state == BodyState::Complete && self.progress.stage == Stage::Done {
            let provider = call.provider.clone();
            self.settle(call).await;
            return self.into_response(&provider);
        }
        let (agent, mut chunks) = mpsc::channel(MAX_QUEUED_CHUNKS);
        let response = ModelResponse {
            status: self.status,
            headers: mem::take(&mut self.headers),
            body: stream::poll_fn(move |context| chunks.poll_recv(context)).boxed(),
        };
        tokio::spawn(self.relay_stream(agent, call));
        response
    }

    async fn relay_stream(mut self, agent: ChunkSender, call: OpenCall) {
        let provider = call.provider.clone();
        let idle_timeout = provider.idle_timeout();
        let closing_timeout = idle_timeout.min(CLOSING_TIMEOUT);
        while self.is_open() && self.progress.stage < Stage::Closing {
            self.forward_and_receive(&agent, &provider, idle_timeout).await;
        }
        // Hold back the stop event until the call is settled: an agent that sees it may hang up and
        // make its next call at once.
        while self.is_open() && self.progress.stage < Stage::Done {
            self.receive_chunk(closing_timeout).await;
        }
        self.settle(call).await;
        while self.is_open() {
            self.forward_and_receive(&agent, &provider, closing_timeout).await;
        }
        self.finish_stream(&agent, &provider).await;
    }

    fn is_open(&self) -> bool {
        self.body_state == BodyState::Open
    }

    /// Sends the agent the last lines, and then an error if the stream broke off before its last event.
    async fn finish_stream(mut self, agent: &ChunkSender, provider: &Provider) {
        let last_lines = self.take_ready(provider);
        // Close the provider's connection first, since a slow agent can hold up the sends below.
        drop(self.source);

        // These sends fail only if the agent has hung up, which it is free to do.
        if !last_lines.is_empty() {
            _ = agent.send(Ok(last_lines.into())).await;
        }
        let reason = match self.body_state {
            BodyState::Broken { reason } => reason,
            BodyState::Abandoned => "the agent stopped reading".into(),
            BodyState::Open | BodyState::Complete => return,
        };
        if self.progress.stage < Stage::Done {
            let error = io::Error::other(format!("the provider's stream broke off: {reason}"));
            _ = agent.send(Err(error)).await;
        }
    }

    /// Sends the agent the lines that are ready, and then waits for the next chunk. The answer ends
    /// if the agent has hung up or stopped reading.
    async fn forward_and_receive(
        &mut self,
        agent: &ChunkSender,
        provider: &Provider,
        time_limit: Duration,
    ) {
        let lines = self.take_ready(provider);
        if !lines.is_empty() {
            let sent = agent.send_timeout(Ok(lines.into()), provider.idle_timeout()).await;
            if sent.is_err() {
                self.abandon();
                return;
            }
        }
        tokio::select! {
            biased;
            () = self.receive_chunk(time_limit) => {}
            () = agent.closed() => self.abandon(),
        }
    }

    fn abandon(&mut self) {
        self.body_state = BodyState::Abandoned;
    }

    /// Receives one chunk of the body, or records how the body ended.
    async fn receive_chunk(&mut self, time_limit: Duration) {
        let chunk = match timeout(time_limit, self.source.chunk()).await {
            Ok(chunk) => chunk.map_err(|error| root_cause(&error)),
            Err(_elapsed) => Err(timeout_message(time_limit)),
        };
        match chunk {
            Ok(Some(chunk)) => self.append(&chunk),
            Ok(None) => {
                self.body_state = BodyState::Complete;
                self.mark_ready(self.buffer.len());
            }
            Err(reason) => self.body_state = BodyState::Broken { reason },
        }
    }

    fn append(&mut self, chunk: &[u8]) {
        let chunk_start = self.buffer.len();
        if chunk_start + chunk.len() > MAX_BODY_BYTES {
            let reason = format!("it sent more than {} MiB in one piece", MAX_BODY_BYTES >> 20);
            self.body_state = BodyState::Broken { reason };
            return;
        }
        self.buffer.extend_from_slice(chunk);
        if self.is_stream
            && let Some(last_line_end) = chunk.iter().rposition(is_line_end)
        {
            self.mark_ready(chunk_start + last_line_end + 1);
        }
    }

    /// Lets the first `len` bytes of the buffer be passed on, and reads the new lines among them.
    fn mark_ready(&mut self, len: usize) {
        if self.is_stream {
            for line in self.buffer[self.ready_len..len].split(is_line_end) {
                self.progress.read_line(line);
            }
        }
        self.ready_len = len;
    }

    /// Takes the ready bytes out of the buffer, with the key redacted. A partial line stays behind,
    /// because a key that is split between two chunks would not be found.
    fn take_ready(&mut self, provider: &Provider) -> Vec<u8> {
        let partial_line = self.buffer.split_off(self.ready_len);
        let ready = mem::replace(&mut self.buffer, partial_line);
        self.ready_len = 0;
        if self.progress.error.is_some() {
            provider.redact_error(ready)
        } else {
            provider.redact_answer(ready)
        }
    }

    async fn settle(&mut self, call: OpenCall) {
        let OpenCall { attempt, mut reservation, probe, upstream, provider } = call;
        // Back off or halt before settling: otherwise a call that waits for the freed budget would be sent.
        if let Some(overspend) = reservation.record_usage(self.usage()) {
            upstream.health.halt(&provider, Halt::Overspent, Some(self.status), &overspend).await;
        } else if let Some(failure) = self.failure(&provider) {
            // The agent has had a part of this answer, so any retry is its own to make.
            Retries::new(&upstream, &provider).handle_failure(failure, &attempt).await;
        } else if self.progress.stage >= Stage::Closing {
            upstream.health.record_success(self.usage().tier.is_named);
            upstream.troubles.record_success(&attempt.account);
            // Some agents fail on a stream that lacks only its last event.
            if let BodyState::Broken { reason } = &self.body_state
                && self.progress.stage < Stage::Done
            {
                upstream.troubles.record(&attempt.account, Trouble::Interrupted(reason.clone()));
            }
        }
        if let Some(why) = &self.progress.refusal {
            let why = pleach_text::from_output(&provider.redact_error(why.clone().into_bytes()));
            let message = format!("the model declined to answer ({why})");
            upstream.troubles.record(&attempt.account, Trouble::Declined(message));
        }
        reservation.settle().await;
        drop(probe);
    }

    /// How the provider failed after the answer had begun, if it did.
    fn failure(&self, provider: &Provider) -> Option<SendFailure> {
        if let Some(event) = &self.progress.error {
            return Some(SendFailure::from_event(provider, &HeaderMap::new(), event, self.usage()));
        }
        Some(SendFailure::AnswerLost { reason: self.why_broken()?, status: Some(self.status) })
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
