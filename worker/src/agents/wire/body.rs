//! Reads the body of a provider's response, whether it is a stream of events or one JSON object.

use std::io;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use pleach_prompts::agent::GiveUpReason;
use serde_json::Value;
use sse_stream::SseByteStream;

use super::json::string;
use super::usage::TokenCounts;
use super::{Reply, WireFormat};

/// This is far more than any reply, so that only a server that never stops reaches it.
const MAX_BODY_BYTES: usize = 64 << 20;
const MAX_MESSAGE_CHARS: usize = 1000;

type Body = BoxStream<'static, io::Result<Bytes>>;

/// Gives the reply in a body, or the reason why there is none.
pub async fn read_reply<F: WireFormat>(body: Body) -> Result<Reply, String> {
    let mut body = limit_size(body);
    let start = read_start(&mut body).await.map_err(|error| error.to_string())?;

    let mut reader = ReplyReader { format: F::default(), counts: TokenCounts::default() };
    let outcome = if start.trim_ascii().starts_with(b"{") {
        reader.read_object(start, &mut body).await
    } else {
        reader.read_stream(start, &mut body).await
    };
    // Always read to the end of the body, because the meter finds the usage there.
    while body.next().await.is_some() {}

    // An error after the end of the reply does it no harm.
    if let Some(reply) = reader.format.into_reply() {
        return Ok(Reply { tokens: reader.counts.total(), ..reply });
    }
    outcome?;
    Err(GiveUpReason::IncompleteReply.to_string())
}

/// Gives the message in the body of an HTTP error.
pub async fn read_error(body: Body) -> String {
    let mut bytes = Vec::new();
    read_to_end(&mut limit_size(body), &mut bytes).await;
    if let Ok(json) = serde_json::from_slice(&bytes)
        && let Some(message) = error_message(&json)
    {
        return message;
    }
    truncate(&pleach_text::from_output(&bytes))
}

struct ReplyReader<F> {
    format: F,
    counts: TokenCounts,
}

impl<F: WireFormat> ReplyReader<F> {
    async fn read_object(&mut self, mut bytes: Vec<u8>, rest: &mut Body) -> Result<(), String> {
        read_to_end(rest, &mut bytes).await;
        let response = parse_json(&bytes)?;
        self.counts.update(&response);
        self.format.on_whole_response(response);
        Ok(())
    }

    async fn read_stream(&mut self, start: Vec<u8>, rest: &mut Body) -> Result<(), String> {
        // Hold back a connection error, so that the events before it are still parsed.
        let mut connection_error = None;
        let rest = rest.filter_map(|chunk| match chunk {
            Ok(bytes) => future::ready(Some(bytes)),
            Err(error) => {
                connection_error = Some(error.to_string());
                future::ready(None)
            }
        });
        // Add a blank line, because not every server closes its last event with one.
        let blank_line = stream::iter([Bytes::from("\n\n")]);
        let chunks = stream::iter([Bytes::from(start)]).chain(rest).chain(blank_line);
        let outcome = self.read_events(chunks.boxed()).await;
        match connection_error {
            Some(error) => Err(error),
            None => outcome,
        }
    }

    async fn read_events(&mut self, chunks: BoxStream<'_, Bytes>) -> Result<(), String> {
        let mut events = SseByteStream::new(chunks.map(io::Result::Ok));
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| error.to_string())?;
            match event.data.as_deref().map(str::trim) {
                None | Some("") => {}
                Some("[DONE]") => self.format.on_done(),
                Some(data) => {
                    let event = parse_json(data.as_bytes())?;
                    self.counts.update(&event);
                    self.format.on_event(event);
                }
            }
        }
        Ok(())
    }
}

/// Parses an event or a whole response. JSON that reports an error is an `Err` too.
fn parse_json(bytes: &[u8]) -> Result<Value, String> {
    let json = serde_json::from_slice(bytes)
        .map_err(|error| GiveUpReason::InvalidJson { error: &error.to_string() }.to_string())?;
    match error_message(&json) {
        Some(message) => Err(message),
        None => Ok(json),
    }
}

fn error_message(json: &Value) -> Option<String> {
    let error = find_error(json)?;
    let Some(message) = error["message"].as_str().or(error.as_str()) else {
        return Some(truncate(&error.to_string()));
    };
    // The cause may be only in the code, or in what OpenRouter quotes from the provider behind it.
    match error["metadata"]["raw"].as_str().or(error["code"].as_str()) {
        Some(cause) => Some(truncate(&format!("{message} ({cause})"))),
        None => Some(truncate(message)),
    }
}

/// Finds the part of the JSON that describes an error. Each server puts it in a different place.
fn find_error(json: &Value) -> Option<&Value> {
    for error in [&json["error"], &json["response"]["error"], &json[0]["error"]] {
        if error.is_object() || !string(error).is_empty() {
            return Some(error);
        }
    }
    if json["type"] == "error" || json["choices"][0]["finish_reason"] == "error" {
        return Some(json);
    }
    None
}

fn truncate(message: &str) -> String {
    message.trim().chars().take(MAX_MESSAGE_CHARS).collect()
}

/// Reads up to the first chunk that is not blank, which shows whether the body is a stream.
async fn read_start(body: &mut Body) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    while start.trim_ascii().is_empty()
        && let Some(chunk) = body.next().await
    {
        start.extend(chunk?);
    }
    Ok(start)
}

/// Appends the rest of the body to `bytes`, or as much of it as arrives before an error.
async fn read_to_end(body: &mut Body, bytes: &mut Vec<u8>) {
    while let Some(chunk) = body.next().await {
        match chunk {
            Ok(chunk) => bytes.extend(chunk),
            Err(error) => {
                tracing::debug!(%error, "the body of a model's response was cut short");
                return;
            }
        }
    }
}

fn limit_size(body: Body) -> Body {
    let mut total = 0;
    let is_within_limit = move |chunk: &io::Result<Bytes>| {
        total += chunk.as_ref().map_or(0, Bytes::len);
        future::ready(total <= MAX_BODY_BYTES)
    };
    body.take_while(is_within_limit).fuse().boxed()
}
