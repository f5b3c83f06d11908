//! Carries an answer to the agent, and settles its call before the agent can see it end.

use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::http::MAX_BODY;
use crate::ledger::Reservation;
use crate::trouble::{Kind, Trouble, status_of};
use crate::upstream::{Upstream, root_cause, silence};
use crate::usage::{Stage, Tap};
use crate::{Halt, Provider, Response, Wire};

/// How long usage and the last event may lag behind the model's last word.
const CLOSING_WAIT: Duration = Duration::from_secs(10);
/// Chunks that may wait for a slow agent before the provider is slowed down too.
const BACKLOG: usize = 64;

/// A provider's response while it is being read.
pub(crate) struct Answer {
    pub status: u16,
    headers: Vec<(String, String)>,
    source: reqwest::Response,
    is_stream: bool,
    tap: Tap,
    /// Received and not yet passed on. The tap has read the first `tapped` bytes, which are whole lines.
    buffer: Vec<u8>,
    tapped: usize,
    /// How the body ended, once it has.
    end: Option<Result<(), String>>,
}

impl Answer {
    pub fn new(
        source: reqwest::Response,
        wire: Wire,
        headers: Vec<(String, String)>,
        is_stream: bool,
    ) -> Self {
        let (status, tap) = (source.status().as_u16(), Tap::new(wire));
        Self { status, headers, source, is_stream, tap, buffer: Vec::new(), tapped: 0, end: None }
    }

    /// Reads a stream's first event, which may be an error in spite of the status, or all of any other body.
    pub async fn begin(&mut self, idle: Duration) -> Result<(), String> {
        while self.end.is_none() && self.tap.stage == Stage::Silent {
            self.read(idle).await;
        }
        match self.end.clone() {
            Some(Ok(())) if self.tap.stage == Stage::Silent => {
                // Some servers answer in one piece even when asked to stream.
                self.tap.read_whole(&self.buffer);
                Ok(())
            }
            Some(Err(why)) if self.tap.stage == Stage::Silent => Err(why),
            _ => Ok(()),
        }
    }

    /// The error that came in place of an answer.
    pub fn refusal(&self) -> Option<&Value> {
        self.tap.error.as_ref().filter(|_| self.tap.refused)
    }

    pub fn received(&self) -> &[u8] {
        &self.buffer
    }

    /// Passes on the answer to a call that costs nothing.
    pub fn pass(mut self, provider: &Provider) -> Response {
        let body = self.take(provider);
        Response::whole(self.status, self.headers, body)
    }

    /// Passes on the answer and settles its call.
    pub async fn relay(
        mut self,
        reservation: Reservation,
        upstream: Arc<Upstream>,
        provider: &Provider,
    ) -> Response {
        if self.end == Some(Ok(())) && self.tap.stage == Stage::Done {
            self.settle(reservation, &upstream, provider).await;
            return self.pass(provider);
        }
        let (agent, mut chunks) = mpsc::channel(BACKLOG);
        let body = stream::poll_fn(move |context| chunks.poll_recv(context)).boxed();
        let response =
            Response { status: self.status, headers: mem::take(&mut self.headers), body };
        tokio::spawn(self.pump(agent, reservation, upstream, provider.clone()));
        response
    }

    async fn pump(
        mut self,
        agent: Agent,
        reservation: Reservation,
        upstream: Arc<Upstream>,
        provider: Provider,
    ) {
        let (idle, closing_wait) = (provider.idle(), provider.idle().min(CLOSING_WAIT));
        while self.end.is_none() && self.tap.stage < Stage::Closing {
            self.forward(&agent, &provider, idle).await;
        }
        // Agents hang up and call again as soon as they see the model stop, so that is held back until it is paid for.
        while self.end.is_none() && self.tap.stage < Stage::Done {
            self.read(closing_wait).await;
        }
        self.settle(reservation, &upstream, &provider).await;
        while self.end.is_none() {
            self.forward(&agent, &provider, closing_wait).await;
        }

        let rest = self.take(&provider);
        let broken = self.end.and_then(Result::err).filter(|_| self.tap.stage < Stage::Done);
        drop(self.source);
        if !rest.is_empty() {
            _ = agent.send(Ok(rest.into())).await;
        }
        if let Some(why) = broken {
            _ = agent
                .send(Err(io::Error::other(format!("the provider's stream broke off: {why}"))))
                .await;
        }
    }

    /// Passes on what is ready, then waits for more. An agent that has left or stopped reading ends the answer.
    async fn forward(&mut self, agent: &Agent, provider: &Provider, wait: Duration) {
        let lines = self.take(provider);
        let delivered =
            lines.is_empty() || agent.send_timeout(Ok(lines.into()), provider.idle()).await.is_ok();
        if delivered {
            tokio::select! {
                biased;
                () = self.read(wait) => return,
                () = agent.closed() => {}
            }
        }
        self.end = Some(Err("the agent stopped reading".into()));
    }

    /// Receives one chunk, and shows the tap each line that it completes.
    async fn read(&mut self, wait: Duration) {
        let mut complete = self.buffer.len();
        match timeout(wait, self.source.chunk()).await {
            Ok(Ok(Some(chunk))) if self.buffer.len() + chunk.len() <= MAX_BODY => {
                self.buffer.extend_from_slice(&chunk);
                match chunk.iter().rposition(is_line_end).filter(|_| self.is_stream) {
                    Some(last) => complete += last + 1,
                    None => return,
                }
            }
            Ok(Ok(None)) => self.end = Some(Ok(())),
            broken => {
                self.end = Some(Err(match broken {
                    Ok(Ok(_)) => format!("it sent more than {} MiB in one piece", MAX_BODY >> 20),
                    Ok(Err(error)) => root_cause(&error),
                    Err(_) => silence(wait),
                }));
                return;
            }
        }
        if self.is_stream {
            self.buffer[self.tapped..complete]
                .split(is_line_end)
                .for_each(|line| self.tap.read_line(line));
        }
        self.tapped = complete;
    }

    /// Only whole lines leave, so that the key can't slip through in two halves.
    fn take(&mut self, provider: &Provider) -> Vec<u8> {
        let rest = self.buffer.split_off(mem::take(&mut self.tapped));
        let lines = mem::replace(&mut self.buffer, rest);
        if self.tap.error.is_some() {
            provider.scrub_error(&lines)
        } else {
            provider.scrub_answer(lines)
        }
    }

    async fn settle(
        &mut self,
        mut reservation: Reservation,
        upstream: &Upstream,
        provider: &Provider,
    ) {
        let excess =
            reservation.mark_used(self.tap.usage()).map(|excess| (Halt::Overspent, excess));
        let lasting = self.tap.error.as_ref().and_then(|error| {
            let body = provider.scrub_error(error.to_string().as_bytes());
            match Trouble::read(status_of(error), &HeaderMap::new(), &body) {
                Trouble { kind: Kind::Lasting(halt), words, .. } => Some((halt, words)),
                _ => None,
            }
        });
        // The halt comes first, so that no call which waits for this room is sent.
        if let Some((halt, words)) = excess.or(lasting) {
            upstream.health.halt(provider, halt, &words).await;
        }
        reservation.settle().await;
    }
}

type Agent = mpsc::Sender<io::Result<Bytes>>;

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
