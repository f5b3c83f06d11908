//! Plays the provider: admits a request, asks the script, and keeps the books.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use super::answer::Answer;
use super::cache::Cache;
use super::reply::{Mishap, Reply};
use super::request::{Request, Wire};
use super::usage::Usage;
use super::wire::{Failure, Reading};
use super::{Exchange, Options};

pub struct Provider {
    options: Options,
    script: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    books: Mutex<Books>,
}

#[derive(Default)]
pub struct Books {
    pub exchanges: Vec<Exchange>,
    pub refusals: Vec<String>,
    cache: Cache,
}

/// An HTTP response, ready to send.
pub struct Outgoing {
    pub status: u16,
    pub content_type: &'static str,
    pub headers: Vec<(String, String)>,
    pub chunks: Vec<Vec<u8>>,
    /// Whether the connection drops after the last chunk.
    pub hangs_up: bool,
}

impl Outgoing {
    fn json((status, body): (u16, Value)) -> Self {
        let chunks = vec![body.to_string().into_bytes()];
        Self { status, content_type: "application/json", headers: vec![], chunks, hangs_up: false }
    }
}

impl Provider {
    pub fn new(
        options: Options,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self { options, script: Box::new(script), books: Mutex::default() }
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers one POST. Blocks for as long as the script does.
    pub fn post(&self, path: &str, headers: Vec<(String, String)>, body: &[u8]) -> Outgoing {
        let read = |wire| Reading::new(wire, headers, body);
        match path {
            "/v1/messages" => self.complete(read(Wire::Messages)),
            "/v1/responses" => self.complete(read(Wire::Responses)),
            "/v1/chat/completions" => self.complete(read(Wire::Chat)),
            "/v1/messages/count_tokens" => self.count(&read(Wire::Messages)),
            "/v1/responses/input_tokens" => self.count(&read(Wire::Responses)),
            _ => {
                let unknown = Failure::Invalid(format!("There is no endpoint at {path}"));
                Outgoing { status: 404, ..self.refuse(Wire::Chat, &unknown) }
            }
        }
    }

    fn count(&self, reading: &Reading) -> Outgoing {
        match self.check_key(&reading.request) {
            Ok(()) => Outgoing::json((200, json!({"input_tokens": reading.prompt.tokens()}))),
            Err(failure) => self.refuse(reading.request.wire, &failure),
        }
    }

    fn complete(&self, reading: Reading) -> Outgoing {
        let (outgoing, usage) = match self.admit(&reading).and_then(|()| self.ask(&reading.request))
        {
            Ok(reply) => {
                let (outgoing, usage) = self.perform(&reading, &reply);
                (Outgoing { headers: reply.headers, ..outgoing }, usage)
            }
            Err(failure) => (self.refuse(reading.request.wire, &failure), Usage::default()),
        };
        let exchange = Exchange { request: reading.request, status: outgoing.status, usage };
        self.books().exchanges.push(exchange);
        outgoing
    }

    fn admit(&self, Reading { request, prompt, fault }: &Reading) -> Result<(), Failure> {
        self.check_key(request)?;
        if let Some(fault) = fault.as_deref().or(request.wire.format().check(request).err()) {
            return Err(Failure::Invalid(fault.to_owned()));
        }
        match (prompt.tokens(), self.options.context_window) {
            (tokens, Some(window)) if tokens > window => Err(Failure::TooLong { tokens, window }),
            _ => Ok(()),
        }
    }

    fn check_key(&self, request: &Request) -> Result<(), Failure> {
        let bearer =
            request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let api_key = request.header("x-api-key").filter(|_| request.wire == Wire::Messages);
        match self.options.key.as_deref() {
            Some(key) if ![bearer, api_key].contains(&Some(key)) => Err(Failure::BadKey),
            _ => Ok(()),
        }
    }

    /// A failed assertion in a script becomes an error that no client retries.
    fn ask(&self, request: &Request) -> Result<Reply, Failure> {
        catch_unwind(AssertUnwindSafe(|| (self.script)(request)))
            .map_err(|_| Failure::Invalid("The script panicked".into()))
    }

    fn refuse(&self, wire: Wire, failure: &Failure) -> Outgoing {
        let (status, body) = wire.format().error(failure);
        self.books().refusals.extend(body["error"]["message"].as_str().map(str::to_owned));
        Outgoing::json((status, body))
    }

    /// The response that carries out a reply, and what it costs.
    fn perform(
        &self,
        Reading { request, prompt, .. }: &Reading,
        reply: &Reply,
    ) -> (Outgoing, Usage) {
        let format = request.wire.format();
        let overloaded = reply.mishap == Some(Mishap::StreamError) && !request.is_streamed();
        let overloaded = overloaded.then(|| format.error(&Failure::Overloaded));
        if let Some(error) = reply.error.clone().or(overloaded) {
            return (Outgoing::json(error), Usage::default());
        }

        let answer = {
            let mut books = self.books();
            let input = books.cache.charge(request, prompt);
            Answer::new(request, reply, prompt.hash(), input, books.exchanges.len())
        };
        let (content_type, mut chunks): (_, Vec<Vec<u8>>) = if request.is_streamed() {
            let events = format.stream(request, &answer);
            ("text/event-stream", events.into_iter().map(String::into_bytes).collect())
        } else {
            let body = format.whole(request, &answer).to_string().into_bytes();
            ("application/json", body.chunks(body.len().div_ceil(2)).map(Vec::from).collect())
        };
        if matches!(reply.mishap, Some(Mishap::CutStream | Mishap::StreamError)) {
            chunks.truncate(chunks.len() / 2);
        }
        if reply.mishap == Some(Mishap::StreamError) {
            chunks.push(format.stream_error(chunks.len()).into_bytes());
        }
        let hangs_up = reply.mishap == Some(Mishap::CutStream);
        (Outgoing { status: 200, content_type, headers: vec![], chunks, hangs_up }, answer.billed)
    }
}
