//! Puts a [`Provider`] on a socket.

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

use super::provider::{Outgoing, Provider};

const MAX_REQUEST_BYTES: usize = 32 << 20;

pub async fn serve(listener: TcpListener, provider: Arc<Provider>) -> io::Result<()> {
    let routes = Router::new()
        .route("/{*path}", post(handle))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(provider);
    // Events are small, and each would otherwise wait for the last one's acknowledgement.
    axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), routes).await
}

async fn handle(
    State(provider): State<Arc<Provider>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, StatusCode> {
    let headers = (headers.iter())
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect();
    let outgoing = task::spawn_blocking(move || provider.post(uri.path(), headers, &body)).await;
    outgoing.ok().and_then(response).ok_or(StatusCode::INTERNAL_SERVER_ERROR)
}

fn response(outgoing: Outgoing) -> Option<Response> {
    let mut response =
        Response::builder().status(outgoing.status).header("content-type", outgoing.content_type);
    for (name, value) in outgoing.headers {
        response = response.header(name, value);
    }
    let hang_up = outgoing.hangs_up.then(|| Err(io::Error::from(io::ErrorKind::ConnectionAborted)));
    // Yielding sends each chunk by itself, and all of them before a hang-up.
    let chunks =
        stream::iter(outgoing.chunks.into_iter().map(Ok).chain(hang_up)).then(async |chunk| {
            task::yield_now().await;
            chunk
        });
    response.body(Body::from_stream(chunks)).ok()
}
