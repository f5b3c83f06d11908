//! One HTTP exchange with a provider, up to the point where it is clear whether an answer is coming.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, redirect};
use tokio::time::timeout;

use crate::health::Health;
use crate::http::Route;
use crate::relay::Answer;
use crate::trouble::{Trouble, status_of};
use crate::{Book, Provider, Request, Response, Wire};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// Local servers close idle connections after 5 s, and a call that races with that would be charged in full.
const POOL_IDLE: Duration = Duration::from_secs(4);
/// An answer that is not streamed is silent until it is complete, so it gets this many idle timeouts.
const UNSTREAMED_IDLES: u32 = 6;
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// Credentials are not among these, nor is anything that picks another account or compresses the answer.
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
const RESPONSE_HEADERS: [&str; 6] = [
    "content-type",
    "request-id",
    "retry-after",
    "retry-after-ms",
    "x-request-id",
    "x-should-retry",
];

/// The way to one provider.
pub(crate) struct Upstream {
    pub health: Health,
    client: OnceLock<Result<Client, String>>,
}

pub(crate) enum Failure {
    /// The provider said no, and did no work.
    Refused(Trouble, Response),
    /// The request never left. `slow` tells a timeout from a quick failure.
    NotConnected { why: String, slow: bool },
    /// The request left and nothing usable came back, so the provider may have done all the work.
    Lost(String),
}

impl Failure {
    pub fn words(&self) -> &str {
        match self {
            Self::Refused(trouble, _) => &trouble.words,
            Self::NotConnected { why, .. } | Self::Lost(why) => why,
        }
    }
}

impl Upstream {
    pub fn new(book: Book) -> Self {
        Self { health: Health::new(book), client: OnceLock::new() }
    }

    /// Returns an answer that has begun, or is complete if it is not streamed.
    pub async fn send(
        &self,
        provider: &Provider,
        route: Route,
        request: &Request,
        body: Bytes,
        streamed: bool,
    ) -> Result<Answer, Failure> {
        let client = match self.client.get_or_init(|| build_client(provider)) {
            Ok(client) => client,
            Err(why) => return Err(Failure::NotConnected { why: why.clone(), slow: false }),
        };
        let idle = provider.idle() * if streamed { 1 } else { UNSTREAMED_IDLES };
        let post = client.post(provider.url(route.endpoint, request.query()));
        let sending =
            post.headers(request_headers(provider, route.wire, request)).body(body).send();
        let response = match timeout(idle, sending).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) if error.is_connect() || error.is_builder() => {
                return Err(Failure::NotConnected {
                    why: root_cause(&error),
                    slow: error.is_timeout(),
                });
            }
            Ok(Err(error)) => return Err(Failure::Lost(root_cause(&error))),
            Err(_) => return Err(Failure::Lost(silence(idle))),
        };
        self.health.note_answer();

        let (status, headers) = (response.status(), response.headers().clone());
        let content_type = headers
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let is_stream =
            content_type.contains("event-stream") || streamed && !content_type.contains("json");
        let mut passed = response_headers(provider, &headers);
        let mut answer =
            Answer::new(response, route.wire, passed.clone(), is_stream && status.is_success());
        let begun = answer.begin(idle).await;

        let (status, body) = match (begun, answer.refusal()) {
            _ if !status.is_success() => (status.as_u16(), provider.scrub_error(answer.received())),
            (Err(why), _) => return Err(Failure::Lost(why)),
            (Ok(()), None) => return Ok(answer),
            (Ok(()), Some(error)) => {
                passed = vec![("content-type".into(), "application/json".into())];
                (status_of(error), provider.scrub_error(error.to_string().as_bytes()))
            }
        };
        let trouble = Trouble::read(status, &headers, &body);
        // A fault that is reported after the call was accepted may have come after any amount of work.
        if answer.status < 300 && status >= 500 && !matches!(status, 503 | 529) {
            return Err(Failure::Lost(trouble.words));
        }
        Err(Failure::Refused(trouble, Response::whole(status, passed, body)))
    }
}

fn build_client(provider: &Provider) -> Result<Client, String> {
    // A redirect could carry the key to another host.
    let mut builder = Client::builder()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(POOL_IDLE)
        .user_agent(concat!("pleach/", env!("CARGO_PKG_VERSION")));
    if provider.is_loopback() {
        builder = builder.no_proxy();
    }
    if !provider.uses_tls() {
        // Loading the system's certificates is slow, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| root_cause(&error))
}

fn request_headers(provider: &Provider, wire: Wire, request: &Request) -> HeaderMap {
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
        let (name, value) = match (wire, provider.wire()) {
            (Wire::Messages, Wire::Messages) => {
                (HeaderName::from_static("x-api-key"), key.to_owned())
            }
            _ => (header::AUTHORIZATION, format!("Bearer {key}")),
        };
        if let Ok(mut value) = HeaderValue::try_from(value) {
            value.set_sensitive(true);
            headers.insert(name, value);
        }
    }
    headers
}

fn response_headers(provider: &Provider, headers: &HeaderMap) -> Vec<(String, String)> {
    let pass = |name: &str| {
        let value = provider.scrub_error(headers.get(name)?.as_bytes());
        Some((name.to_owned(), String::from_utf8(value).ok()?))
    };
    RESPONSE_HEADERS.into_iter().filter_map(pass).collect()
}

/// The innermost error says what happened; the outer ones only say where.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

pub(crate) fn silence(wait: Duration) -> String {
    format!("nothing came for {} s", wait.as_secs())
}
