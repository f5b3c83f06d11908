//! Reads the MCP servers in `.mcp.json`, and decides which may run and which variables they get.

use std::collections::{BTreeMap, BTreeSet};

use pleach_worker::protocol::{McpServer, Transport};
use serde::Deserialize;
use serde_json::Value;

use super::Sources;
use super::claude::ClaudeSettings;
use super::files::{CommittedFiles, parse_json};
use crate::text::clip;

const FILE: &str = ".mcp.json";

/// Variables that expand without `--trust`, because every command sees them anyway.
const PUBLIC_VARIABLES: &[&str] = &["HOME", "PATH", "USER"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object with `mcpServers`")]
struct McpJson {
    mcp_servers: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with `command` or `url`")]
struct ServerJson {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

/// The servers that may run. Each server that is left out or restricted gets a note.
pub(super) fn find(
    sources: &Sources,
    committed: &CommittedFiles,
    settings: &[ClaudeSettings],
    notes: &mut Vec<String>,
) -> Vec<McpServer> {
    let parsed = committed.read(FILE).and_then(|text| parse_json(&text.unwrap_or_default(), FILE));
    let file: McpJson = parsed.unwrap_or_else(|problem| {
        notes.push(format!("Left out every MCP server, because of {}.", problem.cause));
        McpJson::default()
    });
    let mut servers = Vec::new();
    for (name, json) in file.mcp_servers {
        if settings.iter().any(|file| file.disabled_servers.contains(&name)) {
            continue;
        }
        let label = format!("MCP server {:?}", clip(&name, 60));
        let environment = |name: &str| std::env::var(name).ok();
        let mut expander =
            VariableExpander::new(sources.is_trusted, sources.key_variables.clone(), environment);
        let transport = match parse_transport(json, &mut expander) {
            Ok(transport) => transport,
            Err(why) => {
                notes.push(format!("Left out the {label}, since {why}."));
                continue;
            }
        };
        if !sources.is_trusted {
            if let Some(why) = why_trust_is_needed(&transport, sources.is_confined) {
                notes.push(format!("Left out the {label}, since {why}. `--trust` allows it."));
                continue;
            }
            notes.push(format!(
                "The {label} runs like any command, with no network or secret of its own. \
                 `--trust` allows those."
            ));
        }
        for variable in &expander.unexpanded {
            notes.push(format!("The {label} lacks {variable}."));
        }
        servers.push(McpServer { name, transport });
    }
    servers
}

/// Why a server can't run without `--trust`. Returns `None` if the sandbox would confine it.
fn why_trust_is_needed(transport: &Transport, is_confined: bool) -> Option<&'static str> {
    match transport {
        Transport::Http { .. } => Some("it would be reached from outside any sandbox"),
        Transport::Stdio { .. } if !is_confined => Some("there is no sandbox"),
        Transport::Stdio { .. } => None,
    }
}

/// An error is a phrase that says why pleach can't use the server.
fn parse_transport(json: Value, expander: &mut VariableExpander) -> Result<Transport, String> {
    let json: ServerJson =
        serde_json::from_value(json).map_err(|error| format!("it has an {error}"))?;
    let missing = |field: &str| format!("it has no `{field}`");
    let transport = match json.kind.as_deref() {
        None if json.url.is_some() => return Err(r#"it has a `url` but no "type": "http""#.into()),
        None | Some("stdio") => Transport::Stdio {
            command: expander.expand(&json.command.ok_or_else(|| missing("command"))?),
            args: json.args.iter().map(|arg| expander.expand(arg)).collect(),
            env: expander.expand_values(json.env),
            has_network: expander.is_trusted,
        },
        Some("http" | "streamable-http") => Transport::Http {
            url: expander.expand(&json.url.ok_or_else(|| missing("url"))?),
            headers: expander.expand_values(json.headers),
        },
        Some(_) => return Err("pleach speaks only `stdio` and `http`".into()),
    };
    Ok(transport)
}

/// Expands the environment variables in one server's settings.
struct VariableExpander {
    is_trusted: bool,
    /// The variables that hold providers' keys, which are never expanded.
    key_variables: Vec<String>,
    environment: fn(&str) -> Option<String>,
    /// A phrase for each variable that was left as it is written: its name, and why.
    unexpanded: BTreeSet<String>,
}

impl VariableExpander {
    fn new(
        is_trusted: bool,
        key_variables: Vec<String>,
        environment: fn(&str) -> Option<String>,
    ) -> VariableExpander {
        VariableExpander { is_trusted, key_variables, environment, unexpanded: BTreeSet::new() }
    }

    /// Expands `${NAME}` and `${NAME:-default}`.
    fn expand(&mut self, text: &str) -> String {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, opened)) = rest.split_once("${")
            && let Some((reference, after)) = opened.split_once('}')
        {
            expanded += before;
            expanded += &self.expand_reference(reference);
            rest = after;
        }
        expanded + rest
    }

    /// Expands the `NAME` or `NAME:-default` between the braces.
    fn expand_reference(&mut self, reference: &str) -> String {
        if let Some((name, default)) = reference.split_once(":-") {
            return match self.value(name) {
                Ok(value) if !value.is_empty() => value,
                _ => default.to_owned(),
            };
        }
        match self.value(reference) {
            Ok(value) => value,
            Err(why) => {
                self.unexpanded.insert(format!("{:?}, {why}", clip(reference, 60)));
                format!("${{{reference}}}")
            }
        }
    }

    fn expand_values(&mut self, map: BTreeMap<String, String>) -> BTreeMap<String, String> {
        map.into_iter().map(|(name, value)| (name, self.expand(&value))).collect()
    }

    /// A variable's value, or a phrase that says why the server does not get it.
    fn value(&self, name: &str) -> Result<String, &'static str> {
        // A server starts in its worktree, and must not be led to the user's checkout.
        if name == "CLAUDE_PROJECT_DIR" || name == "PWD" {
            return Ok(".".into());
        }
        if self.key_variables.iter().any(|key| key == name) {
            return Err("since only the meter gets a provider's key");
        }
        if !self.is_trusted && !PUBLIC_VARIABLES.contains(&name) {
            return Err("which needs `--trust`");
        }
        (self.environment)(name).ok_or("which is not set")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_only_with_trust_and_a_providers_key_never() {
        let keys =
            || pleach_meter::presets().into_values().filter_map(|preset| preset.key_env).collect();
        let environment = |name: &str| (name != "UNSET").then(|| name.to_lowercase());
        for (text, trusted, untrusted) in [
            ("a ${TOKEN} b ${HOME}", "a token b home", "a ${TOKEN} b home"),
            ("${TOKEN:-x}${UNSET:-y}", "tokeny", "xy"),
            ("${UNSET} $TOKEN ${", "${UNSET} $TOKEN ${", "${UNSET} $TOKEN ${"),
            ("${OPENAI_API_KEY:-}${PLEACH_API_KEY}", "${PLEACH_API_KEY}", "${PLEACH_API_KEY}"),
            ("${CLAUDE_PROJECT_DIR}/bin", "./bin", "./bin"),
        ] {
            assert_eq!(VariableExpander::new(true, keys(), environment).expand(text), trusted);
            assert_eq!(VariableExpander::new(false, keys(), environment).expand(text), untrusted);
        }
    }
}
