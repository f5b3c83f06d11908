//! The HTTP-shaped face that agents see: requests, routes, responses and the meter's own refusals.

use std::{fmt, io};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use serde_json::json;

use crate::{Limit, Wire};

/// The most bytes of a request, of an answer that is not streamed, and of one event in a stream.
pub(crate) const MAX_BODY: usize = 32 << 20;

/// A request as an agent made it.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With its query, such as `/v1/messages?beta=true`.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

/// The answer for the agent. Header names are in lower case.
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// Ends in an error if the provider's stream broke off.
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

impl Response {
    pub(crate) fn whole(status: u16, headers: Vec<(String, String)>, body: Vec<u8>) -> Self {
        Self { status, headers, body: stream::iter([Ok(body.into())]).boxed() }
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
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
    /// It only counts tokens, which costs nothing.
    pub free: bool,
}

const ROUTES: [Route; 5] = [
    Route { endpoint: "messages", wire: Wire::Messages, free: false },
    Route { endpoint: "responses", wire: Wire::Responses, free: false },
    Route { endpoint: "chat/completions", wire: Wire::Chat, free: false },
    Route { endpoint: "messages/count_tokens", wire: Wire::Messages, free: true },
    Route { endpoint: "responses/input_tokens", wire: Wire::Responses, free: true },
];

impl Request {
    pub(crate) fn route(&self) -> Result<Route, Refusal> {
        let path = self.path.split('?').next().unwrap_or_default();
        let endpoint = path.trim_matches('/');
        let endpoint = endpoint.strip_prefix("v1/").unwrap_or(endpoint);
        let route = ROUTES.into_iter().find(|route| route.endpoint == endpoint);
        let Some(route) = route.filter(|_| self.method.eq_ignore_ascii_case("POST")) else {
            let message = format!(
                "pleach does not serve {} {path}: POST to /v1/messages, /v1/responses or /v1/chat/completions",
                self.method
            );
            return Err(Refusal::new(404, "not_found_error", message));
        };
        if self.body.len() > MAX_BODY {
            let message = format!("the request is larger than {} MiB: send less", MAX_BODY >> 20);
            return Err(Refusal::new(413, "request_too_large", message));
        }
        Ok(route)
    }

    pub(crate) fn query(&self) -> Option<&str> {
        self.path.split_once('?').map(|(_, query)| query)
    }
}

/// An error of the meter's own, in a shape that the clients of every wire read.
pub(crate) struct Refusal {
    status: u16,
    code: &'static str,
    message: String,
}

impl Refusal {
    pub fn new(status: u16, code: &'static str, message: String) -> Self {
        Self { status, code, message }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, "invalid_request_error", message.into())
    }

    pub fn unbounded(what: impl fmt::Display) -> Self {
        Self::invalid(format!(
            "pleach pays for a call before sending it and can't price {what}: leave that out"
        ))
    }

    /// 402 is the one status after which agents stop instead of trying again.
    pub fn capped(limit: Limit) -> Self {
        let message = format!(
            "this call does not fit under pleach's {} cap: raise it to go on",
            limit.setting()
        );
        Self::new(402, "budget_exhausted", message)
    }

    pub fn halted(message: String) -> Self {
        Self::new(402, "provider_halted", message)
    }

    pub fn no_answer(why: &str) -> Self {
        Self::new(502, "api_error", format!("the provider gave no answer: {why}"))
    }
}

impl From<Refusal> for Response {
    fn from(Refusal { status, code, message }: Refusal) -> Self {
        let body =
            json!({"type": "error", "error": {"type": code, "code": code, "message": message}});
        let headers = [("content-type", "application/json"), ("x-should-retry", "false")];
        let headers = headers.map(|(name, value)| (name.into(), value.into()));
        Self::whole(status, headers.into(), body.to_string().into_bytes())
    }
}
