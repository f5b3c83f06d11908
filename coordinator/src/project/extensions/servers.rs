//! The MCP servers in `.mcp.json`, and how much of the user's world each one gets.

use std::collections::{BTreeMap, BTreeSet};

use pleach_worker::protocol::{McpServer, Transport};
use serde::Deserialize;

use super::Sources;
use super::claude::Settings;
use super::files::{Committed, parse_json};
use crate::text::clip;
use crate::{Problem, Result};

const FILE: &str = ".mcp.json";

/// Every command sees these anyway.
const HARMLESS: &[&str] = &["HOME", "PATH", "USER"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object with `mcpServers`")]
struct File {
    mcp_servers: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with `command` or `url`")]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

pub(super) fn find(
    sources: &Sources,
    committed: &Committed,
    settings: &[Settings],
    notes: &mut Vec<String>,
) -> Result<Vec<McpServer>> {
    let file: File = parse_json(&committed.read(FILE)?.unwrap_or_default(), FILE)?;
    let mut servers = Vec::new();
    for (name, entry) in file.mcp_servers {
        if settings.iter().any(|file| file.disabled_servers.contains(&name)) {
            continue;
        }
        let server = format!("MCP server {:?}", clip(&name, 60));
        let mut variables =
            Variables::new(sources.is_trusted, sources.key_variables.clone(), |name| {
                std::env::var(name).ok()
            });
        let why_not = match transport(&server, entry, &mut variables)? {
            None => "pleach speaks only `stdio` and `http`.",
            Some(Transport::Http { .. }) if !sources.is_trusted => {
                "it would be reached from outside any sandbox. `--trust` allows it."
            }
            Some(_) if !sources.is_trusted && !sources.is_confined => {
                "there is no sandbox. `--trust` allows it."
            }
            Some(transport) => {
                if !sources.is_trusted {
                    notes.push(format!(
                        "The {server} runs like any command, with no network or secret of its own. \
                         `--trust` allows those."
                    ));
                }
                notes
                    .extend(variables.missing.iter().map(|it| format!("The {server} lacks {it}.")));
                servers.push(McpServer { name, transport });
                continue;
            }
        };
        notes.push(format!("Left out the {server}, since {why_not}"));
    }
    Ok(servers)
}

/// `None` for a kind of server that pleach can't speak to.
fn transport(server: &str, entry: Entry, variables: &mut Variables) -> Result<Option<Transport>> {
    let incomplete = |what: &str| {
        Problem::new(
            format!("{FILE}: the {server} has no `{what}`"),
            r#"Give it a "command", or else "type": "http" and a "url", and commit the file."#,
        )
    };
    Ok(Some(match entry.kind.as_deref() {
        None if entry.url.is_some() => return Err(incomplete("type")),
        None | Some("stdio") => Transport::Stdio {
            command: variables.expand(&entry.command.ok_or_else(|| incomplete("command"))?),
            args: entry.args.iter().map(|arg| variables.expand(arg)).collect(),
            env: variables.expand_values(entry.env),
            has_network: variables.is_trusted,
        },
        Some("http" | "streamable-http") => Transport::Http {
            url: variables.expand(&entry.url.ok_or_else(|| incomplete("url"))?),
            headers: variables.expand_values(entry.headers),
        },
        Some(_) => return Ok(None),
    }))
}

struct Variables {
    is_trusted: bool,
    /// The variables that hold providers' keys.
    keys: Vec<String>,
    environment: fn(&str) -> Option<String>,
    /// Each variable that was left as it is written, and why.
    missing: BTreeSet<String>,
}

impl Variables {
    fn new(
        is_trusted: bool,
        keys: Vec<String>,
        environment: fn(&str) -> Option<String>,
    ) -> Variables {
        Variables { is_trusted, keys, environment, missing: BTreeSet::new() }
    }

    /// Expands `${NAME}` and `${NAME:-default}`.
    fn expand(&mut self, mut text: &str) -> String {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((inside, after)) = rest.split_once('}')
        {
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |it| (it.0, Some(it.1)));
            expanded += before;
            expanded += &match (self.value(name), default) {
                (Ok(value), default) if !value.is_empty() || default.is_none() => value,
                (Err(why), None) => {
                    self.missing.insert(format!("{:?}, {why}", clip(name, 60)));
                    format!("${{{inside}}}")
                }
                (_, default) => default.unwrap_or_default().to_owned(),
            };
            text = after;
        }
        expanded + text
    }

    fn expand_values(&mut self, map: BTreeMap<String, String>) -> BTreeMap<String, String> {
        map.into_iter().map(|(name, value)| (name, self.expand(&value))).collect()
    }

    fn value(&self, name: &str) -> std::result::Result<String, &'static str> {
        match name {
            // A server starts in its worktree, and must not be led to the user's checkout.
            "CLAUDE_PROJECT_DIR" | "PWD" => Ok(".".into()),
            _ if self.keys.iter().any(|key| key == name) => {
                Err("since only the meter gets a provider's key")
            }
            _ if !self.is_trusted && !HARMLESS.contains(&name) => Err("which needs `--trust`"),
            _ => (self.environment)(name).ok_or("which is not set"),
        }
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
            assert_eq!(Variables::new(true, keys(), environment).expand(text), trusted);
            assert_eq!(Variables::new(false, keys(), environment).expand(text), untrusted);
        }
    }
}
