//! Sends one HTTP request to a provider, and reads until it is clear whether an answer is coming.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, redirect};
use serde_json::Value;
use tokio::time::timeout;

use crate::health::Health;
use crate::http::{Refusal, Route};
use crate::provider_error::{ErrorKind, ProviderError, implied_status};
use crate::relay::Answer;
use crate::{FactSink, ModelRequest, ModelResponse, Provider, Wire};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// Local servers close idle connections after 5 s. A call that is sent on one just then would be
/// lost and charged in full, so the meter closes them sooner.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// An answer that is not streamed sends nothing until it is complete, so its idle timeout is longer.
const UNSTREAMED_TIMEOUT_FACTOR: u32 = 6;
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// The agent's headers that reach the provider. They exclude credentials, and any header that picks
/// another account or compresses the answer.
const REQUEST_HEADERS: [&str; 8] = [
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "http-referer",
    "openai-beta",
    "session_id",
    "user-agent",
    "x-title",
];
/// The provider's headers that reach the agent.
const RESPONSE_HEADERS: [&str; 6] = [
    "content-type",
    "request-id",
    "retry-after",
    "retry-after-ms",
    "x-request-id",
    "x-should-retry",
];

/// The HTTP client and the health of one provider.
pub(crate) struct Upstream {
    pub health: Health,
    /// The client, which is built on first use, or the reason why it could not be built.
    client: OnceLock<Result<Client, String>>,
}

/// Why an attempt to send a call brought no answer.
pub(crate) enum SendFailure {
    /// The provider returned an error, and did no work.
    Rejected { error: ProviderError, response: ModelResponse },
    /// The request was never sent.
    NotConnected { reason: String, timed_out: bool },
    /// The request was sent and nothing usable came back, so the provider may have done all the work.
    AnswerLost { reason: String, status: Option<u16> },
}

impl SendFailure {
    pub fn message(&self) -> &str {
        match self {
            Self::Rejected { error, .. } => &error.message,
            Self::NotConnected { reason, .. } | Self::AnswerLost { reason, .. } => reason,
        }
    }

    /// The HTTP status, if a response came.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Rejected { error, .. } => Some(error.status),
            Self::NotConnected { .. } => None,
            Self::AnswerLost { status, .. } => *status,
        }
    }

    /// The kind of failure, for the log. Unlike the message, it can't quote the request.
    pub fn kind_name(&self) -> &'static str {
        match self {
            Self::Rejected { error, .. } => match error.kind {
                ErrorKind::BadRequest => "BadRequest",
                ErrorKind::Transient { .. } => "Transient",
                ErrorKind::NoSuchPath => "NoSuchPath",
                ErrorKind::Permanent(_) => "Permanent",
            },
            Self::NotConnected { .. } => "NotConnected",
            Self::AnswerLost { .. } => "AnswerLost",
        }
    }

    /// The delay that the provider asked for, if it named one.
    pub fn retry_after(&self) -> Option<Duration> {
        let Self::Rejected { error, .. } = self else { return None };
        let ErrorKind::Transient { retry_after } = error.kind else { return None };
        retry_after
    }

    pub fn may_be_billed(&self) -> bool {
        matches!(self, Self::AnswerLost { .. })
    }

    /// The response that reports this failure to the agent.
    pub fn into_response(self) -> ModelResponse {
        match self {
            Self::Rejected { response, .. } => response,
            Self::NotConnected { reason, .. } | Self::AnswerLost { reason, .. } => {
                Refusal::no_answer(&reason).into()
            }
        }
    }
}

impl Upstream {
    pub fn new(journal: FactSink) -> Self {
        Self { health: Health::new(journal), client: OnceLock::new() }
    }

    /// Sends `body` with the query and the allowed headers of `request`. Returns a streamed answer
    /// once it has begun, and any other once it is complete.
    pub async fn send(
        &self,
        provider: &Provider,
        route: Route,
        request: &ModelRequest,
        body: Bytes,
        is_streamed: bool,
    ) -> Result<Answer, SendFailure> {
        let mut idle_timeout = provider.idle_timeout();
        if !is_streamed {
            idle_timeout *= UNSTREAMED_TIMEOUT_FACTOR;
        }
        let post = self
            .client(provider)?
            .post(provider.url(route.endpoint, request.query()))
            .headers(request_headers(provider, route.wire, request))
            .body(body);
        let response = send_with_timeout(post, idle_timeout).await?;
        self.health.record_response();
        start_answer(response, provider, route.wire, is_streamed, idle_timeout).await
    }

    fn client(&self, provider: &Provider) -> Result<&Client, SendFailure> {
        match self.client.get_or_init(|| build_client(provider)) {
            Ok(client) => Ok(client),
            Err(reason) => {
                Err(SendFailure::NotConnected { reason: reason.clone(), timed_out: false })
            }
        }
    }
}

async fn send_with_timeout(
    request: reqwest::RequestBuilder,
    time_limit: Duration,
) -> Result<reqwest::Response, SendFailure> {
    let Ok(sent) = timeout(time_limit, request.send()).await else {
        return Err(SendFailure::AnswerLost { reason: timeout_message(time_limit), status: None });
    };
    sent.map_err(|error| {
        let reason = root_cause(&error);
        if error.is_connect() || error.is_builder() {
            SendFailure::NotConnected { reason, timed_out: error.is_timeout() }
        } else {
            SendFailure::AnswerLost { reason, status: None }
        }
    })
}

/// Reads enough of a response to tell an answer from an error.
async fn start_answer(
    response: reqwest::Response,
    provider: &Provider,
    wire: Wire,
    asked_to_stream: bool,
    idle_timeout: Duration,
) -> Result<Answer, SendFailure> {
    let is_success = response.status().is_success();
    let headers = response.headers().clone();
    let is_stream = is_success && is_event_stream(&headers, asked_to_stream);
    let mut answer = Answer::new(response, wire, response_headers(provider, &headers), is_stream);
    let status = answer.status;
    let started = answer.read_start(idle_timeout).await;

    // An error status is a rejection even if its body broke off.
    if !is_success {
        let body = provider.redact_error(answer.received().to_vec());
        let error = ProviderError::parse(status, &headers, &body);
        let response =
            ModelResponse::from_bytes(status, response_headers(provider, &headers), body);
        return Err(SendFailure::Rejected { error, response });
    }
    if let Err(reason) = started {
        return Err(SendFailure::AnswerLost { reason, status: Some(status) });
    }
    if let Some(event) = answer.rejection() {
        return Err(failure_from_event(provider, &headers, event));
    }
    Ok(answer)
}

fn is_event_stream(headers: &HeaderMap, asked_to_stream: bool) -> bool {
    let content_type =
        headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    content_type.contains("event-stream") || (asked_to_stream && !content_type.contains("json"))
}

/// Classifies an error that came in the body of a response with a success status.
fn failure_from_event(provider: &Provider, headers: &HeaderMap, event: &Value) -> SendFailure {
    let status = implied_status(event);
    let body = provider.redact_error(event.to_string().into_bytes());
    let error = ProviderError::parse(status, headers, &body);
    // The provider had accepted the call, so a server error may have come after any amount of work.
    // An overloaded server has done none.
    let is_overloaded = matches!(status, 503 | 529);
    if status >= 500 && !is_overloaded {
        return SendFailure::AnswerLost { reason: error.message, status: Some(status) };
    }
    let headers = vec![("content-type".into(), "application/json".into())];
    SendFailure::Rejected { error, response: ModelResponse::from_bytes(status, headers, body) }
}

fn build_client(provider: &Provider) -> Result<Client, String> {
    // Follow no redirects: one could carry the key to another host.
    let mut builder = Client::builder()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(POOL_IDLE_TIMEOUT)
        .user_agent(concat!("pleach/", env!("CARGO_PKG_VERSION")));
    if provider.is_loopback() {
        builder = builder.no_proxy();
    }
    if !provider.uses_tls() {
        // Skip the system's certificates: loading them is slow, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| root_cause(&error))
}

fn request_headers(provider: &Provider, wire: Wire, request: &ModelRequest) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, value) in &request.headers {
        let allowed =
            REQUEST_HEADERS.into_iter().find(|allowed| allowed.eq_ignore_ascii_case(name));
        if let (Some(name), Ok(value)) = (allowed, HeaderValue::from_str(value)) {
            headers.append(name, value);
        }
    }
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if wire == Wire::Messages {
        headers.entry("anthropic-version").or_insert(HeaderValue::from_static(ANTHROPIC_VERSION));
    }
    if let Some(key) = provider.key() {
        let (name, value) = if wire == Wire::Messages && provider.wire() == Wire::Messages {
            (HeaderName::from_static("x-api-key"), key.to_owned())
        } else {
            (header::AUTHORIZATION, format!("Bearer {key}"))
        };
        if let Ok(mut value) = HeaderValue::try_from(value) {
            value.set_sensitive(true);
            headers.insert(name, value);
        }
    }
    headers
}

fn response_headers(provider: &Provider, headers: &HeaderMap) -> Vec<(String, String)> {
    let mut passed = Vec::new();
    for name in RESPONSE_HEADERS {
        let Some(value) = headers.get(name) else { continue };
        if let Ok(value) = String::from_utf8(provider.redact_error(value.as_bytes().to_vec())) {
            passed.push((name.to_owned(), value));
        }
    }
    passed
}

/// The message of the innermost error, which says what happened. The outer ones only say where.
pub(crate) fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

pub(crate) fn timeout_message(time_limit: Duration) -> String {
    format!("nothing came for {} s", time_limit.as_secs())
}
