//! The first process of a pod, which ends it when its worker has gone or has never come.
//!
//! The worker itself arrives by `kubectl exec`, since a first process's stdout goes to the cluster's logs.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use crate::protocol::SILENCE;
use crate::runner::kills_for_memory;

/// The variable that names the socket at which a worker reports to its keeper.
pub const KEEPER_SOCKET: &str = "PLEACH_KEEPER";

const POLL: Duration = Duration::from_millis(100);

/// The hidden `pleach keeper` command.
pub fn keep() -> io::Result<()> {
    let socket = std::env::var_os(KEEPER_SOCKET)
        .ok_or_else(|| io::Error::other(format!("{KEEPER_SOCKET} is not set")))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(watch(Path::new(&socket)))
}

async fn watch(socket: &Path) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = UnixListener::bind(socket).map_err(|error| {
        io::Error::other(format!("a worker's container needs a writable /tmp: {error}"))
    })?;
    let mut worker = tokio::select! {
        worker = tokio::time::timeout(SILENCE, listener.accept()) => worker??.0,
        _ = terminate.recv() => return Ok(()),
    };
    drop(listener);
    loop {
        tokio::select! {
            _ = worker.read_u8() => return Ok(()),
            // It sends its files home before it goes.
            _ = terminate.recv() => worker.shutdown().await?,
            // The pod's status then says so, and no task is blamed for a killed compiler.
            () = out_of_memory() => return Err(io::ErrorKind::OutOfMemory.into()),
        }
    }
}

async fn out_of_memory() {
    loop {
        match kills_for_memory() {
            Some(0) => tokio::time::sleep(POLL).await,
            Some(_) => return,
            None => std::future::pending().await,
        }
    }
}

/// Returns when this worker's keeper wants it gone. The keeper waits until the process has ended.
pub(crate) async fn wait_for_dismissal() {
    let Some(socket) = std::env::var_os(KEEPER_SOCKET) else { return std::future::pending().await };
    // A pod counts as running a moment before its keeper listens.
    let keeper = loop {
        match UnixStream::connect(&socket).await {
            Ok(keeper) => break Box::leak(Box::new(keeper)),
            Err(_) => tokio::time::sleep(POLL).await,
        }
    };
    _ = keeper.read_u8().await;
}
