//! Sends one HTTP request to a provider, and reads until it is clear whether an answer is coming.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Client, redirect};
use serde_json::Value;
use tokio::time::timeout;

use crate::health::Health;
use crate::http::{Refusal, Route};
use crate::provider_error::{ErrorKind, ProviderError, implied_status};
use crate::relay::Answer;
use crate::trouble::Troubles;
use crate::usage::Usage;
use crate::{FactSink, ModelResponse, Provider, Wire};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// Local servers close idle connections after 5 s. A call that is sent on one just then would be
/// lost and charged in full, so the meter closes them sooner.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// An answer that is not streamed sends nothing until it is complete, so its idle timeout is longer.
const UNSTREAMED_TIMEOUT_FACTOR: u32 = 6;
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// The agent's headers that reach the provider. They exclude credentials, and any header that
/// compresses the answer.
const REQUEST_HEADERS: [&str; 14] = [
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "anthropic-workspace-id",
    "http-referer",
    "openai-beta",
    "originator",
    "session-id",
    "session_id",
    "thread-id",
    "user-agent",
    "x-codex-beta-features",
    "x-openai-internal-codex-responses-lite",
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
    pub troubles: Troubles,
    /// The client, which is built on first use, or the reason why it could not be built.
    client: OnceLock<Result<Client, String>>,
}

/// A request as it goes to the provider.
pub(crate) struct Outgoing<'a> {
    pub route: Route,
    pub model: &'a str,
    pub is_streamed: bool,
    /// The agent's query and headers.
    pub query: Option<&'a str>,
    pub headers: &'a [(String, String)],
    pub body: Bytes,
}

/// Why an attempt to send a call brought no answer.
pub(crate) enum SendFailure {
    /// The provider returned an error. `usage` is what it reported before that.
    Rejected { error: ProviderError, response: ModelResponse, usage: Box<Usage> },
    /// The key command failed, so the request was never sent.
    NoKey { reason: String },
    /// The request was never sent.
    NotConnected { reason: String, timed_out: bool },
    /// The request was sent and nothing usable came back, so the provider may have done all the work.
    AnswerLost { reason: String, status: Option<u16> },
}

impl SendFailure {
    pub fn message(&self) -> &str {
        match self {
            Self::Rejected { error, .. } => &error.message,
            Self::NoKey { reason }
            | Self::NotConnected { reason, .. }
            | Self::AnswerLost { reason, .. } => reason,
        }
    }

    /// The HTTP status, if a response came.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Rejected { error, .. } => Some(error.status),
            Self::NoKey { .. } | Self::NotConnected { .. } => None,
            Self::AnswerLost { status, .. } => *status,
        }
    }

    /// The kind of failure, for the log. Unlike the message, it can't quote the request.
    pub fn kind_name(&self) -> &'static str {
        match self {
            Self::Rejected { error, .. } => match error.kind {
                ErrorKind::BadRequest => "BadRequest",
                ErrorKind::Transient { .. } => "Transient",
                ErrorKind::OutputLimitTooHigh => "OutputLimitTooHigh",
                ErrorKind::Policy => "Policy",
                ErrorKind::NoSuchPath => "NoSuchPath",
                ErrorKind::Permanent(_) => "Permanent",
            },
            Self::NoKey { .. } => "NoKey",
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

    /// What the failed call used, as far as that is known.
    pub fn usage(&self) -> Usage {
        match self {
            Self::Rejected { usage, .. } => **usage,
            Self::NoKey { .. } | Self::NotConnected { .. } => nothing_used(),
            Self::AnswerLost { .. } => Usage::default(),
        }
    }

    pub fn is_charged_in_full(&self) -> bool {
        self.usage().output.is_none()
    }

    /// Classifies an error that came in the body of a response with a success status.
    pub fn from_event(
        provider: &Provider,
        headers: &HeaderMap,
        event: &Value,
        usage: Usage,
    ) -> Self {
        let status = implied_status(event);
        let body = provider.redact_error(event.to_string().into_bytes());
        let error = ProviderError::parse(status, headers, &body);
        let headers = vec![("content-type".into(), "application/json".into())];
        let response = ModelResponse::from_bytes(status, headers, body);
        Self::Rejected { error, response, usage: Box::new(usage) }
    }

    /// The response that reports this failure to the agent.
    pub fn into_response(self) -> ModelResponse {
        match self {
            Self::Rejected { response, .. } => response,
            Self::NoKey { reason }
            | Self::NotConnected { reason, .. }
            | Self::AnswerLost { reason, .. } => Refusal::no_answer(&reason).into(),
        }
    }
}

impl Upstream {
    pub fn new(journal: FactSink) -> Self {
        Self {
            health: Health::new(journal),
            troubles: Troubles::default(),
            client: OnceLock::new(),
        }
    }

    /// Returns a streamed answer once the model has begun to write, and any other once it is complete.
    pub async fn send(
        &self,
        provider: &Provider,
        key: Option<&str>,
        request: Outgoing<'_>,
    ) -> Result<Answer, SendFailure> {
        let Outgoing { route, model, is_streamed, query, headers, body } = request;
        let mut idle_timeout = provider.idle_timeout();
        if !is_streamed {
            idle_timeout *= UNSTREAMED_TIMEOUT_FACTOR;
        }
        let post = self
            .client(provider)?
            .post(provider.url(route, model, is_streamed, query))
            .headers(request_headers(provider, key, route.wire, headers))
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

/// The key for the next call, which may take a run of the provider's key command.
pub(crate) async fn key_of(provider: &Provider) -> Result<Option<String>, SendFailure> {
    provider.credentials().key().await.map_err(|reason| SendFailure::NoKey { reason })
}

fn nothing_used() -> Usage {
    Usage::default().with_zero_for_missing_counts()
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
        return Err(SendFailure::Rejected { error, response, usage: Box::new(nothing_used()) });
    }
    if let Err(reason) = started {
        return Err(SendFailure::AnswerLost { reason, status: Some(status) });
    }
    if let Some(event) = answer.rejection() {
        return Err(SendFailure::from_event(provider, &headers, event, answer.usage()));
    }
    Ok(answer)
}

fn is_event_stream(headers: &HeaderMap, asked_to_stream: bool) -> bool {
    let content_type =
        headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    content_type.contains("event-stream") || (asked_to_stream && !content_type.contains("json"))
}

fn build_client(provider: &Provider) -> Result<Client, String> {
    // Installing fails only if the process already has a crypto provider, and any will do.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is far lighter to build than aws-lc"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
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

fn request_headers(
    provider: &Provider,
    key: Option<&str>,
    wire: Wire,
    from_agent: &[(String, String)],
) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, value) in from_agent {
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
    // A provider of another wire takes its key as a bearer token on all of its endpoints.
    let key_wire = if provider.wire() == Wire::Messages { wire } else { provider.wire() };
    provider.credentials().add_to(&mut headers, key, key_wire);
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
