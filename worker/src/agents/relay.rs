//! A loopback server that poses as the provider to an outside agent, and forwards calls to the meter.

use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use serde_json::json;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::link::{self, Link};
use crate::protocol::{Headers, Model, Wire};
use crate::runner::Runner;

const MAX_BODY_BYTES: usize = 64 << 20;

/// Headers that are not forwarded, because they describe one connection or carry the relay's key.
const LOCAL_HEADERS: &[&str] = &[
    "accept-encoding",
    "authorization",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "transfer-encoding",
    "upgrade",
    "x-api-key",
];

/// A running relay. It serves until it is dropped.
pub struct Relay {
    address: SocketAddr,
    /// The key that the agent must send. It is no provider's key, and works only with this relay.
    key: String,
    model: Model,
    was_called: Arc<AtomicBool>,
    _stop_on_drop: DropGuard,
}

/// What the request handler needs.
#[derive(Clone)]
struct RelayState {
    key: String,
    link: Link,
    was_called: Arc<AtomicBool>,
}

impl Relay {
    pub async fn start(model: &Model, runner: &Runner, link: &Link) -> io::Result<Relay> {
        let listener = runner.listen().await?;
        let address = listener.local_addr()?;
        let key = random_key()?;

        // Streamed events are small, and Nagle's algorithm would delay each of them.
        let listener = listener.tap_io(|socket| {
            if let Err(error) = socket.set_nodelay(true) {
                tracing::debug!(%error, "could not set TCP_NODELAY");
            }
        });
        let was_called = Arc::new(AtomicBool::new(false));
        let state = RelayState {
            key: key.clone(),
            link: link.clone(),
            was_called: Arc::clone(&was_called),
        };
        let router = Router::new().fallback(forward).with_state(state);
        let stop = CancellationToken::new();
        let server =
            axum::serve(listener, router).with_graceful_shutdown(stop.clone().cancelled_owned());
        tokio::spawn(server.into_future());
        Ok(Relay {
            address,
            key,
            model: model.clone(),
            was_called,
            _stop_on_drop: stop.drop_guard(),
        })
    }

    /// Whether the agent has tried to call the model.
    pub fn was_called(&self) -> bool {
        self.was_called.load(Ordering::Relaxed)
    }

    /// The relay's base URL, ending in `/v1`.
    pub fn v1_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The name of the environment variable that holds the relay's key.
    pub fn key_variable(&self) -> &'static str {
        match self.model.wire {
            Wire::Messages => "ANTHROPIC_API_KEY",
            Wire::Responses | Wire::Chat => "OPENAI_API_KEY",
        }
    }

    /// The environment variables that point the provider's own SDK at the relay.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let base_url = match self.model.wire {
            Wire::Messages => ("ANTHROPIC_BASE_URL", format!("http://{}", self.address)),
            Wire::Responses | Wire::Chat => ("OPENAI_BASE_URL", self.v1_url()),
        };
        vec![
            base_url,
            (self.key_variable(), self.key.clone()),
            ("PLEACH_MODEL", self.model.name.clone()),
            ("NO_PROXY", self.no_proxy()),
            ("no_proxy", self.no_proxy()),
        ]
    }

    /// The user's list of hosts that bypass a proxy, with the relay's address added.
    fn no_proxy(&self) -> String {
        match std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY")) {
            // The wildcard works only when it stands alone.
            Ok(hosts) if hosts == "*" => hosts,
            Ok(hosts) if !hosts.is_empty() => format!("{hosts},{}", self.address.ip()),
            _ => self.address.ip().to_string(),
        }
    }
}

/// Makes a key that can't be guessed, because other users of the machine can reach the port.
fn random_key() -> io::Result<String> {
    let mut bytes = [0; 16];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(format!("pleach-{:032x}", u128::from_ne_bytes(bytes)))
}

/// Sends the agent's request to the meter, and streams the response back.
async fn forward(State(state): State<RelayState>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    if !has_key(&head.headers, &state.key) {
        let why = "use the key that pleach put in the agent's environment";
        return error_response(StatusCode::UNAUTHORIZED, "authentication_error", why);
    }
    let Ok(body) = to_bytes(body, MAX_BODY_BYTES).await else {
        let why = format!("the request is cut off or larger than {} MB", MAX_BODY_BYTES >> 20);
        return error_response(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", &why);
    };
    if head.method == Method::POST {
        state.was_called.store(true, Ordering::Relaxed);
    }
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let headers = headers_for_meter(&head.headers);
    match state.link.request(head.method.as_str(), path, headers, body).await {
        Ok(from_meter) => response_for_agent(from_meter),
        Err(error) => error_response(StatusCode::BAD_GATEWAY, "api_error", &error.to_string()),
    }
}

/// Whether the request carries the key, in `x-api-key` or as a bearer token.
fn has_key(headers: &HeaderMap, key: &str) -> bool {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    if header("x-api-key") == Some(key) {
        return true;
    }
    match header("authorization").and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) => scheme.eq_ignore_ascii_case("bearer") && token == key,
        None => false,
    }
}

fn headers_for_meter(headers: &HeaderMap) -> Headers {
    let mut forwarded = Headers::new();
    for (name, value) in headers {
        if !LOCAL_HEADERS.contains(&name.as_str())
            && let Ok(value) = value.to_str()
        {
            forwarded.push((name.to_string(), value.to_owned()));
        }
    }
    forwarded
}

fn response_for_agent(from_meter: link::ModelResponse) -> Response {
    let mut response = Response::new(Body::from_stream(from_meter.body));
    *response.status_mut() =
        StatusCode::from_u16(from_meter.status).unwrap_or(StatusCode::BAD_GATEWAY);
    for (name, value) in from_meter.headers {
        if let Ok(name) = HeaderName::try_from(name)
            && let Ok(value) = HeaderValue::try_from(value)
            && !LOCAL_HEADERS.contains(&name.as_str())
        {
            response.headers_mut().append(name, value);
        }
    }
    response
}

/// An error in a shape that both Anthropic's and OpenAI's SDKs can read.
fn error_response(status: StatusCode, kind: &str, message: &str) -> Response {
    let body = json!({"type": "error", "error": {"type": kind, "message": message}});
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}
