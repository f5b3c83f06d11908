//! Reading an answer's body, streamed or not. It is read to its end, where the meter finds the usage.

use std::io;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use serde_json::Value;
use sse_stream::SseByteStream;

use super::usage::Usage;
use super::{Format, Reply, string};

/// Far more than any reply, so that only a server that never stops reaches it.
const MAX_BODY_BYTES: usize = 64 << 20;
const MAX_MESSAGE_CHARS: usize = 1000;

type Body = BoxStream<'static, io::Result<Bytes>>;

/// The reply in a body, or why there is none.
pub async fn read_reply<F: Format>(body: Body) -> Result<Reply, String> {
    let mut body = bounded(body);
    let mut start = Vec::new();
    while start.trim_ascii().is_empty()
        && let Some(chunk) = body.next().await
    {
        start.extend(chunk.map_err(|error| error.to_string())?);
    }

    let (mut reply, mut usage) = (F::default(), Usage::default());
    let mut cut_by = None;
    let read = if start.trim_ascii().starts_with(b"{") {
        let answer = parse(&collect(start, &mut body).await);
        answer.inspect(|answer| usage.take(answer)).map(|answer| reply.whole(answer))
    } else {
        let rest = (&mut body).filter_map(|chunk| {
            future::ready(chunk.map_err(|error| cut_by = Some(error.to_string())).ok())
        });
        // Not every server closes its last event with a blank line.
        let chunks = stream::iter([start.into()]).chain(rest).chain(stream::iter(["\n\n".into()]));
        read_events(chunks.boxed(), &mut reply, &mut usage).await
    };
    while body.next().await.is_some() {}

    // What goes wrong after the end of the reply does it no harm.
    reply.finish().map(|reply| Reply { tokens: usage.total(), ..reply }).ok_or_else(|| {
        cut_by.or(read.err()).unwrap_or_else(|| "the answer ended before the reply did".into())
    })
}

/// The message in the body of an HTTP error.
pub async fn read_error(body: Body) -> String {
    let bytes = collect(Vec::new(), &mut bounded(body)).await;
    let message = serde_json::from_slice(&bytes).ok().and_then(|json| error_in(&json));
    message.unwrap_or_else(|| shortened(&String::from_utf8_lossy(&bytes)))
}

async fn read_events(
    chunks: BoxStream<'_, Bytes>,
    reply: &mut impl Format,
    usage: &mut Usage,
) -> Result<(), String> {
    let mut events = SseByteStream::new(chunks.map(io::Result::Ok));
    while let Some(event) = events.next().await {
        match event.map_err(|error| error.to_string())?.data.as_deref().map(str::trim) {
            None | Some("") => {}
            Some("[DONE]") => reply.done(),
            Some(data) => reply.event(parse(data.as_bytes()).inspect(|event| usage.take(event))?),
        }
    }
    Ok(())
}

fn parse(bytes: &[u8]) -> Result<Value, String> {
    let json = serde_json::from_slice(bytes).map_err(|error| format!("invalid JSON: {error}"))?;
    error_in(&json).map_or(Ok(json), Err)
}

fn error_in(json: &Value) -> Option<String> {
    let is_error = json["type"] == "error" || json["choices"][0]["finish_reason"] == "error";
    let error = [&json["error"], &json["response"]["error"], &json[0]["error"]]
        .into_iter()
        .find(|error| error.is_object() || !string(error).is_empty())
        .or(is_error.then_some(json))?;
    let Some(message) = error["message"].as_str().or(error.as_str()) else {
        return Some(shortened(&error.to_string()));
    };
    // The cause may be only in the code, or in what OpenRouter quotes from the provider behind it.
    Some(shortened(&match error["metadata"]["raw"].as_str().or(error["code"].as_str()) {
        Some(cause) => format!("{message} ({cause})"),
        None => message.to_owned(),
    }))
}

fn shortened(message: &str) -> String {
    message.trim().chars().take(MAX_MESSAGE_CHARS).collect()
}

async fn collect(mut bytes: Vec<u8>, body: &mut Body) -> Vec<u8> {
    while let Some(Ok(chunk)) = body.next().await {
        bytes.extend(chunk);
    }
    bytes
}

fn bounded(body: Body) -> Body {
    let mut total = 0;
    let within_bound = move |chunk: &io::Result<Bytes>| {
        total += chunk.as_ref().map_or(0, Bytes::len);
        future::ready(total <= MAX_BODY_BYTES)
    };
    body.take_while(within_bound).fuse().boxed()
}
