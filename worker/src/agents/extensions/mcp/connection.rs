//! Connects to one MCP server, which is a process in the slot or an HTTP address.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, Implementation,
    ProtocolVersion, Tool,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use tokio::task::JoinSet;

use crate::agents::extensions::truncate;
use crate::protocol::{Exit, Transport};
use crate::runner::{Command, OutputCapture, Process, Runner, timeout_awake};

const MAX_ERROR_CHARS: usize = 2_000;
const MAX_STDERR_BYTES: usize = 2_000;
/// How long a server whose handshake failed gets to print its error and exit.
const EXIT_GRACE_PERIOD: Duration = Duration::from_secs(1);

/// An open connection. Dropping it ends the server's process.
pub struct Connection {
    client: RunningService<RoleClient, ClientConfig>,
    /// The tools that the server listed when it started.
    pub tools: Vec<Tool>,
    /// The task that owns the process. It reads stderr, so the server never blocks on a full pipe.
    process_task: JoinSet<()>,
}

impl Connection {
    /// Starts or contacts the server. An error is a phrase that says why it can't be used.
    pub async fn open(
        transport: &Transport,
        runner: &Runner,
        time_limit: Duration,
    ) -> Result<Connection, String> {
        match transport {
            Transport::Stdio { command, args, env, has_network } => {
                let mut command = Command::new(command)
                    .args(args)
                    .env("CLAUDE_PROJECT_DIR", runner.tree())
                    .envs(env);
                if *has_network {
                    command = command.with_network();
                }
                Connection::spawn(command, runner, time_limit).await
            }
            Transport::Http { url, headers } => {
                Connection::handshake(http_transport(url, headers)?, time_limit).await
            }
        }
    }

    /// The server's own instructions for using its tools.
    pub fn instructions(&self) -> Option<String> {
        self.client.peer_info()?.instructions.clone()
    }

    pub async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult, String> {
        self.client.call_tool(request).await.map_err(|error| redacted(&error))
    }

    async fn spawn(
        command: Command,
        runner: &Runner,
        time_limit: Duration,
    ) -> Result<Connection, String> {
        let (mut process, stdin, stdout) = runner
            .spawn_piped(command)
            .await
            .map_err(|error| format!("it {}", Exit::NotStarted(error.to_string())))?;
        let mut stderr = OutputCapture::new(MAX_STDERR_BYTES);
        let opened = tokio::select! {
            opened = Connection::handshake((stdout, stdin), time_limit) => opened,
            () = read_stderr(&mut process, |bytes| stderr.push(bytes)) => Err("it ended".to_owned()),
        };
        match opened {
            Ok(mut connection) => {
                let discard_stderr = async move { read_stderr(&mut process, |_| {}).await };
                connection.process_task.spawn(discard_stderr);
                Ok(connection)
            }
            Err(handshake_error) => {
                // A failing exit explains more than the handshake's error does.
                let exit =
                    process.wait_with_output(EXIT_GRACE_PERIOD, |bytes| stderr.push(bytes)).await;
                let why = match exit {
                    Exit::TimedOut | Exit::Code(0) => handshake_error,
                    exit => format!("it {exit}"),
                };
                Err(format!("{why}\n{}", stderr.into_text()))
            }
        }
    }

    /// Agrees on a protocol version with the server, and lists its tools.
    async fn handshake<E: Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        time_limit: Duration,
    ) -> Result<Connection, String> {
        let client_info = Implementation::new("pleach", env!("CARGO_PKG_VERSION"));
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let connect = async {
            let client = ClientConfig::new(ClientCapabilities::default(), client_info)
                .serve_with_lifecycle(transport, lifecycle)
                .await
                .map_err(|error| redacted(&error))?;
            let tools = client.list_all_tools().await.map_err(|error| redacted(&error))?;
            Ok(Connection { client, tools, process_task: JoinSet::new() })
        };
        match timeout_awake(time_limit, Box::pin(connect)).await {
            Some(result) => result,
            None => Err(format!("it gave no answer within {} s", time_limit.as_secs())),
        }
    }
}

/// Reads the server's stderr until the process ends.
async fn read_stderr(process: &mut Process, mut on_output: impl FnMut(&[u8])) {
    while let Some(bytes) = process.read().await {
        on_output(bytes);
    }
}

fn http_transport(
    url: &str,
    headers: &BTreeMap<String, String>,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    #[allow(deprecated, reason = "ring is far lighter to build than aws-lc")]
    if rustls::crypto::ring::default_provider().install_default().is_err() {
        tracing::debug!("a TLS provider is already installed");
    }
    let config =
        StreamableHttpClientTransportConfig::with_uri(url).custom_headers(parse_headers(headers)?);
    // Follow only one redirect, within the same origin: the headers are meant for this host alone.
    let redirects = reqwest::redirect::Policy::custom(|redirect| match redirect.previous() {
        [first] if first.origin() == redirect.url().origin() => redirect.follow(),
        _ => redirect.stop(),
    });
    let client =
        reqwest::Client::builder().redirect(redirects).build().map_err(|error| redacted(&error))?;
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

fn parse_headers(
    headers: &BTreeMap<String, String>,
) -> Result<HashMap<HeaderName, HeaderValue>, String> {
    let mut parsed = HashMap::new();
    for (name, value) in headers {
        match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            (Ok(name), Ok(value)) => parsed.insert(name, value),
            _ => return Err(format!("its header `{name}` is not valid")),
        };
    }
    Ok(parsed)
}

/// An error's message without its URLs, which can hold a token.
fn redacted(error: &dyn Error) -> String {
    let text = error.to_string();
    let words: Vec<&str> =
        text.split(' ').map(|word| if word.contains("://") { "…" } else { word }).collect();
    truncate(&words.join(" "), MAX_ERROR_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::fixtures::slot_and_lead;

    #[tokio::test]
    async fn a_server_that_hangs_is_given_up() {
        let (slot, _lead) = slot_and_lead([]);
        let opened =
            Connection::spawn(Command::sh("sleep 600"), &slot.runner, Duration::ZERO).await;
        assert_eq!(opened.err().unwrap().trim(), "it gave no answer within 0 s");
    }
}
