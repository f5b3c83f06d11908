//! A loopback server that looks like the provider to an outside agent, and leads to the meter.

use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use serde_json::json;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::link::{self, Link};
use crate::protocol::{Headers, Model, Wire};
use crate::runner::Runner;

const MAX_BODY_BYTES: usize = 64 << 20;

/// Headers that are about one connection or carry the relay's key, and so go no further.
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

/// Serves until it is dropped.
pub struct Relay {
    address: SocketAddr,
    key: String,
    model: Model,
    _stop: DropGuard,
}

#[derive(Clone)]
struct Route {
    key: String,
    link: Link,
}

impl Relay {
    pub async fn start(model: &Model, runner: &Runner, link: &Link) -> io::Result<Relay> {
        let listener = runner.listen().await?;
        let (address, key, stop) = (listener.local_addr()?, new_key()?, CancellationToken::new());
        let route = Route { key: key.clone(), link: link.clone() };
        // Events are small, and each would otherwise wait for the last one's acknowledgement.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let server = axum::serve(listener, Router::new().fallback(forward).with_state(route));
        tokio::spawn(server.with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
        Ok(Relay { address, key, model: model.clone(), _stop: stop.drop_guard() })
    }

    /// What leads the provider's own SDK here.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let (url, key, path) = match self.model.wire {
            Wire::Messages => ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", ""),
            Wire::Responses | Wire::Chat => ("OPENAI_BASE_URL", "OPENAI_API_KEY", "/v1"),
        };
        let no_proxy = match std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY")) {
            // The wildcard works only when it stands alone.
            Ok(hosts) if hosts == "*" => hosts,
            Ok(hosts) if !hosts.is_empty() => format!("{hosts},{}", self.address.ip()),
            _ => self.address.ip().to_string(),
        };
        vec![
            (url, format!("http://{}{path}", self.address)),
            (key, self.key.clone()),
            ("PLEACH_MODEL", self.model.name.clone()),
            ("NO_PROXY", no_proxy.clone()),
            ("no_proxy", no_proxy),
        ]
    }
}

/// Other users of the machine can reach the port, so the key must not be guessable.
fn new_key() -> io::Result<String> {
    let mut bytes = [0; 16];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(format!("pleach-{:032x}", u128::from_ne_bytes(bytes)))
}

async fn forward(State(route): State<Route>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    if !presents(&head.headers, &route.key) {
        let why = "use the key that pleach put in the agent's environment";
        return refuse(StatusCode::UNAUTHORIZED, "authentication_error", why);
    }
    let Ok(body) = to_bytes(body, MAX_BODY_BYTES).await else {
        let why = format!("the request is cut off or larger than {} MB", MAX_BODY_BYTES >> 20);
        return refuse(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", &why);
    };
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    match route.link.request(head.method.as_str(), path, outgoing(&head.headers), body).await {
        Ok(answer) => incoming(answer),
        Err(error) => refuse(StatusCode::BAD_GATEWAY, "api_error", &error.to_string()),
    }
}

fn presents(headers: &HeaderMap, key: &str) -> bool {
    let value = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let bearer = value("authorization")
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    value("x-api-key") == Some(key) || bearer.is_some_and(|(_, token)| token == key)
}

fn outgoing(headers: &HeaderMap) -> Headers {
    headers
        .iter()
        .filter(|(name, _)| !LOCAL_HEADERS.contains(&name.as_str()))
        .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())))
        .collect()
}

fn incoming(answer: link::Response) -> Response {
    let mut response = Response::new(Body::from_stream(answer.body));
    *response.status_mut() = StatusCode::from_u16(answer.status).unwrap_or(StatusCode::BAD_GATEWAY);
    for (name, value) in answer.headers {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
            && !LOCAL_HEADERS.contains(&name.as_str())
        {
            response.headers_mut().append(name, value);
        }
    }
    response
}

/// An error in a shape that both makers' SDKs read.
fn refuse(status: StatusCode, kind: &str, message: &str) -> Response {
    let body = json!({"type": "error", "error": {"type": kind, "message": message}});
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}
