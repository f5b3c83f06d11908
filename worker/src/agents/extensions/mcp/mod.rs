//! The tools of MCP servers, under names and with schemas that every provider takes.

mod connection;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use pleach_prompts::extensions::{Instructions, Said};
use rmcp::model::{CallToolRequestParams, CallToolResult, Tool};
use serde_json::{Map, Value, json};

use connection::Connection;

use super::{ExtraTool, clip};
use crate::link::Link;
use crate::protocol::{Entry, McpServer};
use crate::runner::{Runner, within};

/// Long enough for `npx` to fetch a server first.
const START_TIME_LIMIT: Duration = Duration::from_secs(60);
const CALL_TIME_LIMIT: Duration = Duration::from_secs(600);

/// OpenAI takes 128 tools, each with a name of up to 64 characters.
const MAX_TOOLS: usize = 110;
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 2_000;

#[derive(Default)]
pub struct Servers {
    /// By the name that the model is given.
    tools: BTreeMap<String, Offer>,
    instructions: Vec<String>,
}

struct Offer {
    /// As rules and hooks name it, however long that is.
    full_name: String,
    tool: Tool,
    connection: Arc<Connection>,
}

impl Servers {
    pub async fn start(configured: &[McpServer], runner: &Runner, link: &Link) -> Servers {
        let opening = configured.iter().map(|server| {
            link.activity(format!("starting the MCP server {}", server.name));
            Connection::open(&server.transport, runner, START_TIME_LIMIT)
        });
        let mut servers = Servers::default();
        for (McpServer { name, .. }, opened) in configured.iter().zip(join_all(opening).await) {
            if let Err(why) =
                opened.and_then(|(connection, tools)| servers.add(name, connection, tools))
            {
                let text = format!("The MCP server `{name}` was left out: {}\n", why.trim_end());
                link.record(Entry::Output { text });
            }
        }
        servers
    }

    fn add(&mut self, name: &str, connection: Connection, tools: Vec<Tool>) -> Result<(), String> {
        if self.tools.len() + tools.len() > MAX_TOOLS {
            return Err(format!("its {} tools would make more than {MAX_TOOLS}", tools.len()));
        }
        if let Some(text) = connection.instructions() {
            let text = clip(&text, MAX_DESCRIPTION_CHARS);
            self.instructions.push(Instructions::Server { name, text: &text }.to_string());
        }
        let connection = Arc::new(connection);
        for tool in tools {
            let wanted = format!("mcp__{name}__{}", tool.name);
            let offered = offered_name(&wanted, |name| self.tools.contains_key(name));
            let (full_name, connection) = (plain(&wanted), Arc::clone(&connection));
            self.tools.insert(offered, Offer { full_name, tool, connection });
        }
        Ok(())
    }

    pub fn tools(&self) -> impl Iterator<Item = ExtraTool> {
        self.tools.iter().map(|(name, Offer { tool, .. })| ExtraTool {
            name: name.clone(),
            description: clip(
                tool.description.as_deref().unwrap_or(&tool.name),
                MAX_DESCRIPTION_CHARS,
            ),
            parameters: parameters(&tool.input_schema),
        })
    }

    pub fn instructions(&self) -> impl Iterator<Item = String> {
        self.instructions.iter().cloned()
    }

    pub fn full_name(&self, name: &str) -> Option<&str> {
        Some(&self.tools.get(name)?.full_name)
    }

    pub async fn call(&self, name: &str, arguments: &Value) -> Option<Result<String, String>> {
        let Offer { tool, connection, .. } = self.tools.get(name)?;
        let request = CallToolRequestParams::new(tool.name.clone())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        Some(match within(CALL_TIME_LIMIT, Box::pin(connection.call(request))).await {
            Some(Ok(result)) if result.is_error == Some(true) => Err(text_of(&result)),
            Some(Ok(result)) => Ok(text_of(&result)),
            Some(Err(why)) => Err(Said::ServerFailed { why: &why }.to_string()),
            None => Err(Said::ServerTimedOut { seconds: CALL_TIME_LIMIT.as_secs() }.to_string()),
        })
    }
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn offered_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let name = plain(wanted);
    if name.len() <= MAX_NAME_CHARS && !is_taken(&name) {
        return name;
    }
    let mut hasher = DefaultHasher::new();
    wanted.hash(&mut hasher);
    let ending = format!("_{:08x}", hasher.finish() >> 32);
    clip(&name, MAX_NAME_CHARS - ending.len()) + &ending
}

/// Providers want a plain object at the top. The server still checks what is dropped here.
fn parameters(schema: &Map<String, Value>) -> Value {
    let mut schema = schema.clone();
    schema.retain(|key, _| {
        !["$schema", "allOf", "anyOf", "enum", "not", "oneOf"].contains(&key.as_str())
    });
    schema.insert("type".into(), json!("object"));
    schema.entry("properties").or_insert_with(|| json!({}));
    Value::Object(schema)
}

fn text_of(result: &CallToolResult) -> String {
    let parts = result.content.iter().map(|block| {
        let block = json!(block);
        let text = [&block["text"], &block["resource"]["text"], &block["uri"]];
        let text = text.into_iter().find_map(Value::as_str);
        text.map_or_else(|| Said::NotText.to_string(), str::to_owned)
    });
    match &result.structured_content {
        Some(structured) if result.content.is_empty() => structured.to_string(),
        _ => parts.collect::<Vec<_>>().join("\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_made_valid_and_stay_distinct() {
        assert_eq!(offered_name("mcp__my.db__run query", |_| false), "mcp__my_db__run_query");
        assert_ne!(offered_name("mcp__a__b.c", |name| name == "mcp__a__b_c"), "mcp__a__b_c");
        let long = ["1", "2"].map(|end| offered_name(&("é".repeat(80) + end), |_| false));
        assert!(long[0] != long[1] && long.iter().all(|name| name.len() == MAX_NAME_CHARS));
    }

    #[test]
    fn a_schema_is_a_plain_object_at_the_top() {
        let schema = json!({"$schema": "x", "anyOf": [{"required": ["a"]}]});
        let expected = json!({"type": "object", "properties": {}});
        assert_eq!(parameters(schema.as_object().unwrap()), expected);
    }
}
