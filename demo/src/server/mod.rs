//! A model provider on loopback, whose replies come from a script: a Rust function.

mod cache;
mod completion;
mod http;
mod prompt;
mod provider;
mod reply;
mod request;
mod signature;
mod usage;
mod wire;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

use provider::Provider;
pub use reply::Reply;
pub use request::{Request, ToolCall, Turn, Wire};
pub use usage::Usage;

/// What the server demands of its clients.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Requests without this key get a 401.
    pub key: Option<String>,
    /// Prompts of more tokens than this get the wire's overflow error.
    pub context_window: Option<u64>,
    /// The output limit must fit in the window too, as on vLLM.
    pub window_includes_output: bool,
    /// Requests without this header get a 400 that names it.
    pub required_header: Option<String>,
    /// Encrypted reasoning comes only if it is asked for, and only in the last event, as on Azure.
    pub has_late_reasoning: bool,
    /// Requests with an image get a 400.
    pub rejects_images: bool,
}

/// A request for a completion, whether it succeeded or not. Calls to count tokens are not kept.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    pub status: u16,
    /// What the call was billed, whatever the client was told.
    pub usage: Usage,
}

/// Speaks Messages, Responses and Chat Completions until it is dropped.
///
/// Apart from its scripted replies, it behaves as a provider does: it counts tokens (four bytes each), caches
/// prompts, holds replies to the output limit and refuses malformed conversations.
pub struct Server {
    address: SocketAddr,
    provider: Arc<Provider>,
    /// This is `None` only while the server is being dropped.
    thread: Option<ServerThread>,
}

struct ServerThread {
    /// Dropping this sender stops the thread.
    stop: oneshot::Sender<()>,
    handle: JoinHandle<()>,
}

impl Server {
    /// Starts a server on a free port. Each call of `script` has its own thread, and may block.
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> io::Result<Self> {
        Self::start_with(Options::default(), script)
    }

    /// Like [`Server::start`], with demands on the client.
    pub fn start_with(
        options: Options,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let provider = Arc::new(Provider::new(options, script));

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _context = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        runtime.spawn(http::serve(listener, Arc::clone(&provider)));
        let (stop, stopped) = oneshot::channel();
        let handle = thread::Builder::new().name("scripted-model".into()).spawn(move || {
            // Nothing is ever sent, so this serves until the sender is dropped.
            let _sender_dropped = runtime.block_on(stopped);
            // Close every socket without waiting for scripts that are still blocked.
            runtime.shutdown_background();
        })?;
        Ok(Self { address, provider, thread: Some(ServerThread { stop, handle }) })
    }

    /// The base URL, without `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every call so far. A call is listed as soon as its script returns, before its response is sent.
    pub fn exchanges(&self) -> Vec<Exchange> {
        self.provider.records().exchanges.clone()
    }

    /// All that the server has billed.
    pub fn usage(&self) -> Usage {
        self.billed(|_| true)
    }

    /// What the server has billed for one task's conversations.
    pub fn usage_of(&self, task: &str) -> Usage {
        self.billed(|request| request.task() == Some(task))
    }

    /// Why the server refused requests as a provider would have: a bad key, an overflow, a malformed
    /// conversation. Errors that the script asked for are not among them.
    pub fn refusals(&self) -> Vec<String> {
        self.provider.records().refusals.clone()
    }

    fn billed(&self, is_included: impl Fn(&Request) -> bool) -> Usage {
        let records = self.provider.records();
        records
            .exchanges
            .iter()
            .filter(|call| is_included(&call.request))
            .map(|call| call.usage)
            .sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let Some(ServerThread { stop, handle }) = self.thread.take() else { return };
        drop(stop);
        if handle.join().is_err() {
            tracing::warn!("the scripted server's thread panicked");
        }
    }
}
