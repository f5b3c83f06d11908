//! The way to one MCP server: a process in the slot, or an address.

use std::collections::BTreeMap;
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

use crate::agents::extensions::clip;
use crate::protocol::{Exit, Transport};
use crate::runner::{Capture, Command, Process, Runner, within};

const MAX_ERROR_CHARS: usize = 2_000;
/// How long a server that has failed gets to say why.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Dropping it ends the server's process.
pub struct Connection {
    client: RunningService<RoleClient, ClientConfig>,
    /// Owns the process, and reads its stderr so that it never waits on a full pipe.
    keeper: JoinSet<()>,
}

type Opened = Result<(Connection, Vec<Tool>), String>;

impl Connection {
    pub async fn open(transport: &Transport, runner: &Runner, time_limit: Duration) -> Opened {
        match transport {
            Transport::Stdio { command, args, env, has_network } => {
                let command = Command::new(command).env("CLAUDE_PROJECT_DIR", runner.tree());
                let command = args.iter().fold(command, Command::arg);
                let command = env.iter().fold(command, |it, (name, value)| it.env(name, value));
                let command = if *has_network { command.network() } else { command };
                Connection::spawn(command, runner, time_limit).await
            }
            Transport::Http { url, headers } => {
                Connection::greet(http(url, headers)?, time_limit).await
            }
        }
    }

    pub fn instructions(&self) -> Option<String> {
        self.client.peer_info()?.instructions.clone()
    }

    pub async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult, String> {
        self.client.call_tool(request).await.map_err(|error| explain(&error))
    }

    async fn spawn(command: Command, runner: &Runner, time_limit: Duration) -> Opened {
        let (mut process, to, from) = runner
            .spawn_piped(command)
            .await
            .map_err(|error| format!("it {}", Exit::NotStarted(error.to_string())))?;
        let mut stderr = Capture::new(MAX_ERROR_CHARS);
        let opened = tokio::select! {
            opened = Connection::greet((from, to), time_limit) => opened,
            () = drain(&mut process, |bytes| stderr.push(bytes)) => Err("it ended".to_owned()),
        };
        match opened {
            Ok((mut connection, tools)) => {
                connection.keeper.spawn(async move { drain(&mut process, |_| {}).await });
                Ok((connection, tools))
            }
            Err(why) => {
                let why = match process.follow(LAST_WORDS, |bytes| stderr.push(bytes)).await {
                    Exit::TimedOut | Exit::Code(0) => why,
                    exit => format!("it {exit}"),
                };
                Err(format!("{why}\n{}", stderr.into_text()))
            }
        }
    }

    async fn greet<E: Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        time_limit: Duration,
    ) -> Opened {
        let us = Implementation::new("pleach", env!("CARGO_PKG_VERSION"));
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let greeting = async {
            let client = ClientConfig::new(ClientCapabilities::default(), us)
                .serve_with_lifecycle(transport, lifecycle)
                .await
                .map_err(|error| explain(&error))?;
            let tools = client.list_all_tools().await.map_err(|error| explain(&error))?;
            Ok((Connection { client, keeper: JoinSet::new() }, tools))
        };
        let late = || Err(format!("it gave no answer within {} s", time_limit.as_secs()));
        within(time_limit, Box::pin(greeting)).await.unwrap_or_else(late)
    }
}

async fn drain(process: &mut Process, mut on_output: impl FnMut(&[u8])) {
    while let Some(bytes) = process.read().await {
        on_output(bytes);
    }
}

fn http(
    url: &str,
    headers: &BTreeMap<String, String>,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, String> {
    #[allow(deprecated, reason = "ring is far lighter to build than aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let headers = headers.iter().map(|(name, value)| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        header.ok_or_else(|| format!("its header `{name}` is not valid"))
    });
    let config = StreamableHttpClientTransportConfig::with_uri(url)
        .custom_headers(headers.collect::<Result<_, _>>()?);
    // The headers are meant for this host alone.
    let redirects = reqwest::redirect::Policy::custom(|hop| match hop.previous() {
        [first] if first.origin() == hop.url().origin() => hop.follow(),
        _ => hop.stop(),
    });
    let client = reqwest::Client::builder().redirect(redirects).build();
    Ok(StreamableHttpClientTransport::with_client(client.map_err(|error| explain(&error))?, config))
}

/// Leaves out addresses, which can hold a token.
fn explain(error: &dyn Error) -> String {
    let text = error.to_string();
    let words: Vec<_> =
        text.split(' ').map(|it| if it.contains("://") { "…" } else { it }).collect();
    clip(&words.join(" "), MAX_ERROR_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::rig::rig;

    #[tokio::test]
    async fn a_server_that_hangs_is_given_up() {
        let (slot, _lead) = rig([]);
        let opened =
            Connection::spawn(Command::sh("sleep 600"), &slot.runner, Duration::ZERO).await;
        assert_eq!(opened.err().unwrap().trim(), "it gave no answer within 0 s");
    }
}
