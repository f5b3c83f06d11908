//! Serves a [`Provider`] over HTTP.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use axum::routing::post;
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use tokio::net::TcpListener;
use tokio::task;

use super::provider::{Provider, ProviderResponse};

const MAX_REQUEST_BYTES: usize = 32 << 20;

pub async fn serve(listener: TcpListener, provider: Arc<Provider>) -> io::Result<()> {
    let routes = Router::new()
        .route("/{*path}", post(handle))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(provider);
    // Streamed events are small, and Nagle's algorithm would delay each of them.
    let listener = listener.tap_io(|socket| {
        if let Err(error) = socket.set_nodelay(true) {
            tracing::debug!(%error, "could not set TCP_NODELAY");
        }
    });
    axum::serve(listener, routes).await
}

async fn handle(
    State(provider): State<Arc<Provider>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, StatusCode> {
    let headers = headers
        .iter()
        .map(|(name, value)| (name.to_string(), pleach_text::from_output(value.as_bytes())))
        .collect();
    let response = task::spawn_blocking(move || provider.post(&uri.to_string(), headers, &body))
        .await
        .map_err(internal_error)?;
    http_response(response).map_err(internal_error)
}

fn internal_error(error: impl std::error::Error) -> StatusCode {
    tracing::warn!(%error, "the scripted server could not answer a request");
    StatusCode::INTERNAL_SERVER_ERROR
}

fn http_response(response: ProviderResponse) -> axum::http::Result<Response> {
    let mut builder =
        Response::builder().status(response.status).header("content-type", response.content_type);
    for (name, value) in response.headers {
        builder = builder.header(name, value);
    }
    let mut chunks: Vec<io::Result<Vec<u8>>> = response.chunks.into_iter().map(Ok).collect();
    if response.hangs_up {
        chunks.push(Err(io::ErrorKind::ConnectionAborted.into()));
    }
    // Yield before each chunk, so that each is sent by itself and all are sent before a hang-up.
    let body = stream::iter(chunks).then(async |chunk| {
        task::yield_now().await;
        chunk
    });
    builder.body(Body::from_stream(body))
}
