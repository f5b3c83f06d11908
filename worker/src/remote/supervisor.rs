//! The first process of a pod, which ends the pod when its worker exits or never starts.
//!
//! The worker itself is started by `kubectl exec`, because a first process's stdout goes to the cluster's logs.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use crate::protocol::MAX_SILENCE;
use crate::runner::oom_kill_count;

/// The environment variable that names the socket on which a worker connects to its supervisor.
pub const SUPERVISOR_SOCKET_VARIABLE: &str = "PLEACH_KEEPER";

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The hidden `pleach keeper` command.
pub fn supervise_pod() -> io::Result<()> {
    let socket = std::env::var_os(SUPERVISOR_SOCKET_VARIABLE)
        .ok_or_else(|| io::Error::other(format!("{SUPERVISOR_SOCKET_VARIABLE} is not set")))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(supervise(Path::new(&socket)))
}

async fn supervise(socket: &Path) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = UnixListener::bind(socket).map_err(|error| {
        io::Error::other(format!("a worker's container needs a writable /tmp: {error}"))
    })?;
    let mut worker = tokio::select! {
        worker = tokio::time::timeout(MAX_SILENCE, listener.accept()) => worker??.0,
        _ = terminate.recv() => return Ok(()),
    };
    drop(listener);
    loop {
        tokio::select! {
            // The worker never writes, so this read returns when it exits.
            _ = worker.read_u8() => return Ok(()),
            // Ask the worker to stop, and keep waiting: it sends its files to the lead first.
            _ = terminate.recv() => worker.shutdown().await?,
            // Failing puts the cause in the pod's status, so that no task is blamed for a killed compiler.
            () = wait_for_oom_kill() => return Err(io::ErrorKind::OutOfMemory.into()),
        }
    }
}

async fn wait_for_oom_kill() {
    loop {
        match oom_kill_count() {
            Some(0) => tokio::time::sleep(POLL_INTERVAL).await,
            Some(_) => return,
            None => std::future::pending().await,
        }
    }
}

/// Returns when this worker's supervisor asks it to stop. Outside a pod it never returns.
pub(crate) async fn wait_for_stop_request() {
    let Some(socket) = std::env::var_os(SUPERVISOR_SOCKET_VARIABLE) else {
        return std::future::pending().await;
    };
    // Retry, because a pod counts as running a moment before its supervisor listens.
    let connection = loop {
        match UnixStream::connect(&socket).await {
            Ok(connection) => break connection,
            Err(_) => tokio::time::sleep(POLL_INTERVAL).await,
        }
    };
    // The connection must stay open until this process exits: closing it ends the pod.
    let connection = Box::leak(Box::new(connection));
    // The supervisor sends no data, and asks by closing its side. So any result means stop.
    _ = connection.read_u8().await;
}
