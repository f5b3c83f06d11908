//! One model call: the history goes out in a provider's format, and one whole reply comes back.

mod body;
mod chat;
mod messages;
mod overflow;
mod reply;
mod request;
mod responses;
#[cfg(test)]
mod tests;
mod usage;

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use serde_json::Value;

pub use reply::{Reply, Stop};
pub use request::Request;
pub use usage::{estimated_tokens, tokens};

use crate::link::Link;
use crate::protocol::{Ending, Wire};

const TRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const PAYMENT_REQUIRED: u16 = 402;
const BAD_GATEWAY: u16 = 502;
/// The wall clock runs on while a machine sleeps, and the steady one does not.
const SHORTEST_SLEEP: Duration = Duration::from_secs(5);

/// A provider's format. A value of it is a reply that is being put together.
trait Format: Default {
    const PATH: &str;
    const HEADERS: &[(&str, &str)] = &[];

    fn body(request: &Request) -> Value;

    /// Takes in one event of a stream.
    fn event(&mut self, event: Value);

    /// Takes in the answer of a server that did not stream.
    fn whole(&mut self, answer: Value);

    /// Takes in `[DONE]`.
    fn done(&mut self) {}

    /// `None` if the reply never reached its end.
    fn finish(self) -> Option<Reply>;
}

#[derive(Debug, PartialEq, Eq)]
pub enum NoReply {
    /// The conversation does not fit the model's context window.
    Overflow(String),
    /// The meter said no.
    Refused,
    Failed(String),
}

enum Failure {
    /// The stream was cut or carried an error, so another try may work.
    Broken(String),
    Http {
        status: u16,
        message: String,
    },
}

/// The model's next reply. Throttling is the meter's business.
pub async fn ask(request: &Request<'_>, link: &Link) -> Result<Reply, NoReply> {
    match request.model.wire {
        Wire::Messages => ask_in::<messages::Messages>(request, link).await,
        Wire::Responses => ask_in::<responses::Responses>(request, link).await,
        Wire::Chat => ask_in::<chat::Chat>(request, link).await,
    }
}

async fn ask_in<F: Format>(request: &Request<'_>, link: &Link) -> Result<Reply, NoReply> {
    let body = Bytes::from(F::body(request).to_string());
    let mut breaks = 0;
    loop {
        let (steady, wall) = (Instant::now(), SystemTime::now());
        let failure = match try_once::<F>(body.clone(), link).await {
            Ok(reply) => return Ok(reply),
            Err(failure) => failure,
        };
        let has_slept = wall.elapsed().unwrap_or_default() > steady.elapsed() + SHORTEST_SLEEP;
        failure.count(&mut breaks, has_slept)?;
        tokio::time::sleep(FIRST_PAUSE * breaks * breaks).await;
    }
}

impl Failure {
    /// `Ok` if another try is due. A connection that was lost to sleep says nothing of the next one.
    fn count(self, breaks: &mut u32, has_slept: bool) -> Result<(), NoReply> {
        match self {
            Failure::Http { status: PAYMENT_REQUIRED, .. } => Err(NoReply::Refused),
            Failure::Http { status, message } if overflow::is_meant(status, &message) => {
                Err(NoReply::Overflow(message))
            }
            Failure::Broken(why) if overflow::is_named_in(&why) => Err(NoReply::Overflow(why)),
            Failure::Broken(_) | Failure::Http { status: BAD_GATEWAY, .. } if has_slept => Ok(()),
            Failure::Http { status, message } => {
                Err(NoReply::Failed(format!("the model call failed (HTTP {status}): {message}")))
            }
            Failure::Broken(why) if *breaks + 1 == TRIES => Err(NoReply::Failed(format!(
                "the model's reply broke off {TRIES} times in a row: {why}"
            ))),
            Failure::Broken(_) => {
                *breaks += 1;
                Ok(())
            }
        }
    }
}

impl From<NoReply> for Ending {
    fn from(no_reply: NoReply) -> Ending {
        match no_reply {
            NoReply::Refused => Ending::Refused,
            NoReply::Failed(why) => Ending::GaveUp { why },
            NoReply::Overflow(words) => {
                Ending::GaveUp { why: format!("the model's context window is too small: {words}") }
            }
        }
    }
}

async fn try_once<F: Format>(body: Bytes, link: &Link) -> Result<Reply, Failure> {
    let headers = [("content-type", "application/json")].iter().chain(F::HEADERS);
    let headers = headers.map(|&(name, value)| (name.into(), value.into())).collect();
    let response = link.request("POST", F::PATH, headers, body).await;
    let response = response.map_err(|error| Failure::Broken(error.to_string()))?;
    match response.status {
        200..300 => body::read_reply::<F>(response.body).await.map_err(Failure::Broken),
        status => Err(Failure::Http { status, message: body::read_error(response.body).await }),
    }
}

// Servers leave out or mistype any field, so whatever is not there reads as empty.

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds a piece of streamed text to a field of an object.
fn append(object: &mut Value, field: &str, piece: &str) {
    let Some(object) = object.as_object_mut() else { return };
    match object.entry(field).or_insert(Value::Null) {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}
