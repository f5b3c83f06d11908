//! One model call: the history goes out in a provider's format, and one whole reply comes back.

mod body;
mod chat;
mod messages;
mod reply;
mod request;
mod responses;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

pub use reply::{Reply, Stop};
pub use request::Request;

use crate::link::Link;
use crate::protocol::{Ending, Wire};

const TRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const PAYMENT_REQUIRED: u16 = 402;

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

enum Failure {
    /// The stream was cut or carried an error, so another try may work.
    Broken(String),
    Final(Ending),
}

/// The model's next reply, or why the attempt ends here. Throttling is the meter's business.
pub async fn ask(request: &Request<'_>, link: &Link) -> Result<Reply, Ending> {
    match request.model.wire {
        Wire::Messages => ask_in::<messages::Messages>(request, link).await,
        Wire::Responses => ask_in::<responses::Responses>(request, link).await,
        Wire::Chat => ask_in::<chat::Chat>(request, link).await,
    }
}

async fn ask_in<F: Format>(request: &Request<'_>, link: &Link) -> Result<Reply, Ending> {
    let body = Bytes::from(F::body(request).to_string());
    let mut tries = 0;
    loop {
        tries += 1;
        match try_once::<F>(body.clone(), link).await {
            Ok(reply) => return Ok(reply),
            Err(Failure::Final(ending)) => return Err(ending),
            Err(Failure::Broken(why)) if tries == TRIES => {
                let why = format!("the model's reply broke off {TRIES} times in a row: {why}");
                return Err(Ending::GaveUp { why });
            }
            Err(Failure::Broken(_)) => tokio::time::sleep(FIRST_PAUSE * tries * tries).await,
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
        status => {
            let message = body::read_error(response.body).await;
            Err(Failure::Final(match status {
                PAYMENT_REQUIRED => Ending::Refused,
                _ => Ending::GaveUp {
                    why: format!("the model call failed (HTTP {status}): {message}"),
                },
            }))
        }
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
