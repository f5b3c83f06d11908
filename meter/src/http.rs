//! The HTTP interface that agents see: requests, routes, responses and the meter's own errors.

use std::{fmt, io};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use serde_json::json;

use crate::{Limit, Wire};

/// The size limit of a request, of an answer that is not streamed, and of one event in a stream.
pub(crate) const MAX_BODY_BYTES: usize = 32 << 20;

/// A request as an agent made it.
#[derive(Clone, Debug)]
pub struct ModelRequest {
    pub method: String,
    /// The path with its query, such as `/v1/messages?beta=true`.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

/// The answer for the agent. Header names are in lower case.
pub struct ModelResponse {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// The stream ends in an error if the provider's stream broke off.
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

impl ModelResponse {
    pub(crate) fn from_bytes(status: u16, headers: Vec<(String, String)>, body: Vec<u8>) -> Self {
        Self { status, headers, body: stream::iter([Ok(body.into())]).boxed() }
    }
}

impl fmt::Debug for ModelResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelResponse")
            .field("status", &self.status)
            .field("headers", &self.headers)
            .finish_non_exhaustive()
    }
}

/// An endpoint that the meter serves.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub endpoint: &'static str,
    pub wire: Wire,
    /// Whether the endpoint only counts tokens, which costs nothing.
    pub is_free: bool,
}

const ROUTES: [Route; 5] = [
    Route { endpoint: "messages", wire: Wire::Messages, is_free: false },
    Route { endpoint: "responses", wire: Wire::Responses, is_free: false },
    Route { endpoint: "chat/completions", wire: Wire::Chat, is_free: false },
    Route { endpoint: "messages/count_tokens", wire: Wire::Messages, is_free: true },
    Route { endpoint: "responses/input_tokens", wire: Wire::Responses, is_free: true },
];

impl Route {
    /// The endpoint at which a wire's calls are made.
    pub fn of(wire: Wire) -> Self {
        let [messages, responses, chat, ..] = ROUTES;
        match wire {
            Wire::Messages => messages,
            Wire::Responses => responses,
            Wire::Chat => chat,
        }
    }
}

impl ModelRequest {
    /// Finds the endpoint that the request is for. The `/v1` before it is optional.
    pub(crate) fn route(&self) -> Result<Route, Refusal> {
        let path = self.path.split('?').next().unwrap_or_default();
        let endpoint = path.trim_matches('/');
        let endpoint = endpoint.strip_prefix("v1/").unwrap_or(endpoint);
        let route = ROUTES.into_iter().find(|route| route.endpoint == endpoint);
        let Some(route) = route else { return Err(Refusal::not_served(&self.method, path)) };
        if !self.method.eq_ignore_ascii_case("POST") {
            return Err(Refusal::not_served(&self.method, path));
        }
        if self.body.len() > MAX_BODY_BYTES {
            return Err(Refusal::too_large());
        }
        Ok(route)
    }

    pub(crate) fn query(&self) -> Option<&str> {
        self.path.split_once('?').map(|(_, query)| query)
    }
}

/// An error that the meter itself returns. Clients of every wire format can parse its body.
pub(crate) struct Refusal {
    status: u16,
    code: &'static str,
    message: String,
}

impl Refusal {
    fn new(status: u16, code: &'static str, message: String) -> Self {
        Self { status, code, message }
    }

    /// The message, if the request itself is at fault.
    pub fn fault_of_request(&self) -> Option<&str> {
        if matches!(self.status, 400 | 413) { Some(&self.message) } else { None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "invalid_request_error", message.into())
    }

    pub fn not_served(method: &str, path: &str) -> Self {
        let message = format!(
            "pleach does not serve {method} {path}: POST to /v1/messages, /v1/responses or /v1/chat/completions"
        );
        Self::new(404, "not_found_error", message)
    }

    fn too_large() -> Self {
        let message = format!("the request is larger than {} MiB: send less", MAX_BODY_BYTES >> 20);
        Self::new(413, "request_too_large", message)
    }

    pub fn price_unknown(model: &str) -> Self {
        Self::invalid(format!(
            "a dollar cap is set and `{model}` has no known price: add [prices.\"{model}\"] to \
             ~/.config/pleach/config.toml, or cap tokens instead"
        ))
    }

    pub fn not_journalled() -> Self {
        Self::new(503, "api_error", "pleach could not journal the call, so did not send it".into())
    }

    /// The request uses a feature whose cost has no upper bound that the meter can work out.
    pub fn unbounded(what: impl fmt::Display) -> Self {
        Self::invalid(format!(
            "pleach pays for a call before sending it and can't price {what}: leave that out"
        ))
    }

    pub fn unknown_field(name: &str) -> Self {
        Self::invalid(format!(
            "pleach pays for a call before sending it and can't price the field `{name}`: leave it \
             out or, if it costs nothing, add it to the provider's `allow_fields`"
        ))
    }

    /// The provider has refused this conversation, so its agent gets no more calls.
    pub fn declined(message: String) -> Self {
        Self::new(402, "conversation_refused", message)
    }

    /// The status is 402 because it is the only one after which agents stop instead of retrying.
    pub fn capped(limit: Limit) -> Self {
        let message = format!(
            "this call does not fit under pleach's {} cap: raise it to go on",
            limit.setting_name()
        );
        Self::new(402, "budget_exhausted", message)
    }

    pub fn halted(message: String) -> Self {
        Self::new(402, "provider_halted", message)
    }

    pub fn no_answer(reason: &str) -> Self {
        Self::new(502, "api_error", format!("the provider gave no answer: {reason}"))
    }
}

impl From<Refusal> for ModelResponse {
    fn from(Refusal { status, code, message }: Refusal) -> Self {
        let body =
            json!({"type": "error", "error": {"type": code, "code": code, "message": message}});
        let headers = [("content-type", "application/json"), ("x-should-retry", "false")];
        let headers = headers.map(|(name, value)| (name.into(), value.into()));
        Self::from_bytes(status, headers.into(), body.to_string().into_bytes())
    }
}
