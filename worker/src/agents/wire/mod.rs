//! Makes one model call: sends the history in a provider's format, and returns one whole reply.

mod body;
mod chat;
mod json;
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
use pleach_prompts::agent::GiveUpReason;
use serde_json::Value;

pub use reply::{Reply, StopReason};
pub use request::ModelRequest;
pub use usage::{conversation_tokens, estimated_tokens};

use super::give_up;
use crate::link::ToMeter;
use crate::protocol::{Ending, Wire};

const MAX_TRIES: u32 = 4;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
const PAYMENT_REQUIRED: u16 = 402;
/// The machine is taken to have slept if the wall clock gained this much on the monotonic clock.
const MIN_SLEEP: Duration = Duration::from_secs(5);

/// A provider's format. A value of the type collects one reply as it arrives.
trait WireFormat: Default {
    const PATH: &str;
    const HEADERS: &[(&str, &str)] = &[];

    fn request_body(request: &ModelRequest) -> Value;

    /// Handles one event of a stream.
    fn on_event(&mut self, event: Value);

    /// Handles the response of a server that did not stream.
    fn on_whole_response(&mut self, response: Value);

    /// Handles the `[DONE]` marker at the end of a stream.
    fn on_done(&mut self) {}

    /// Gives `None` if the reply never reached its end.
    fn into_reply(self) -> Option<Reply>;
}

/// Why a model call gave no reply, after any retries.
#[derive(Debug, PartialEq, Eq)]
pub enum ModelError {
    /// The conversation does not fit the model's context window. This holds the provider's message.
    Overflow(String),
    /// The meter refused the call.
    Refused,
    /// The meter gave an HTTP error for this one request.
    Rejected(String),
    /// Stream after stream broke off.
    Failed(String),
}

/// Why a single try gave no reply.
enum TryError {
    /// The stream was cut or carried an error, so another try may work.
    BrokenStream(String),
    Http {
        status: u16,
        message: String,
    },
}

/// What to do after a try has failed.
#[derive(Debug, PartialEq, Eq)]
enum RetryDecision {
    Retry,
    /// Retry without counting the failure: a connection that was lost while the machine slept says
    /// nothing about the next one.
    RetryUncounted,
    Fail(ModelError),
}

/// Gets the model's next reply. Broken streams are retried here, and rate limits by the meter.
pub async fn call_model(
    request: &ModelRequest<'_>,
    meter: impl ToMeter,
) -> Result<Reply, ModelError> {
    match request.model.wire {
        Wire::Messages => call_with_retries::<messages::Messages>(request, meter).await,
        Wire::Responses => call_with_retries::<responses::Responses>(request, meter).await,
        Wire::Chat => call_with_retries::<chat::Chat>(request, meter).await,
    }
}

async fn call_with_retries<F: WireFormat>(
    request: &ModelRequest<'_>,
    meter: impl ToMeter,
) -> Result<Reply, ModelError> {
    let body = Bytes::from(F::request_body(request).to_string());
    let mut failures = 0;
    loop {
        let monotonic_start = Instant::now();
        let wall_start = SystemTime::now();
        let error = match try_once::<F>(body.clone(), meter).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        let wall_time = wall_start.elapsed().unwrap_or_default();
        let has_slept = wall_time > monotonic_start.elapsed() + MIN_SLEEP;
        match decide_retry(error, failures, has_slept) {
            RetryDecision::Retry => failures += 1,
            RetryDecision::RetryUncounted => {}
            RetryDecision::Fail(error) => return Err(error),
        }
        tracing::debug!(failures, has_slept, "retrying a model call");
        tokio::time::sleep(FIRST_RETRY_DELAY * failures * failures).await;
    }
}

async fn try_once<F: WireFormat>(body: Bytes, meter: impl ToMeter) -> Result<Reply, TryError> {
    let mut headers = vec![("content-type".into(), "application/json".into())];
    for &(name, value) in F::HEADERS {
        headers.push((name.into(), value.into()));
    }
    let response = meter.post(F::PATH, headers, body).await;
    let response = response.map_err(|error| TryError::BrokenStream(error.to_string()))?;
    match response.status {
        200..300 => body::read_reply::<F>(response.body).await.map_err(TryError::BrokenStream),
        status => Err(TryError::Http { status, message: body::read_error(response.body).await }),
    }
}

fn decide_retry(error: TryError, earlier_failures: u32, has_slept: bool) -> RetryDecision {
    use RetryDecision::{Fail, Retry, RetryUncounted};

    match error {
        TryError::Http { status, message } => {
            if status == PAYMENT_REQUIRED {
                Fail(ModelError::Refused)
            } else if overflow::is_in_response(status, &message) {
                Fail(ModelError::Overflow(message))
            } else {
                let reason = GiveUpReason::HttpError { status, message: &message };
                Fail(ModelError::Rejected(reason.to_string()))
            }
        }
        TryError::BrokenStream(cause) => {
            if overflow::is_in_message(&cause) {
                Fail(ModelError::Overflow(cause))
            } else if has_slept {
                RetryUncounted
            } else if earlier_failures + 1 < MAX_TRIES {
                Retry
            } else {
                let reason = GiveUpReason::BrokenStreams { tries: MAX_TRIES, cause: &cause };
                Fail(ModelError::Failed(reason.to_string()))
            }
        }
    }
}

impl From<ModelError> for Ending {
    fn from(error: ModelError) -> Ending {
        match error {
            ModelError::Refused => Ending::Refused,
            ModelError::Rejected(why) | ModelError::Failed(why) => Ending::GaveUp { why },
            ModelError::Overflow(message) => {
                give_up(GiveUpReason::WindowTooSmall { message: &message })
            }
        }
    }
}
