//! Offers the tools of MCP servers to the model, with names and schemas that every provider accepts.

mod connection;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use pleach_prompts::extensions::{ExtensionMessage, Instructions};
use rmcp::model::{CallToolRequestParams, CallToolResult, Tool};
use serde_json::{Map, Value, json};

use connection::Connection;

use super::{ExtraOutput, ExtraTool, truncate};
use crate::agents::image;
use crate::link::Link;
use crate::protocol::{McpServer, TranscriptEntry};
use crate::runner::{Runner, timeout_awake};

/// This limit leaves time for `npx` to download a server first.
const START_TIME_LIMIT: Duration = Duration::from_secs(60);
const CALL_TIME_LIMIT: Duration = Duration::from_secs(600);

/// OpenAI accepts 128 tools, and the agent's own tools need some of those places.
const MAX_TOOLS: usize = 110;
/// OpenAI accepts no longer tool name.
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 2_000;

/// Keywords that some provider rejects at the top level of a tool's schema.
const UNSUPPORTED_KEYWORDS: &[&str] = &["$schema", "allOf", "anyOf", "enum", "not", "oneOf"];

/// How far a schema's alternatives and references are followed.
const MAX_SCHEMA_DEPTH: usize = 3;

/// The MCP servers that are running.
#[derive(Default)]
pub struct McpServers {
    /// Every server's tools, by the name that the model sees.
    tools: BTreeMap<String, McpTool>,
    instructions: Vec<String>,
}

struct McpTool {
    /// The name that rules and hooks use. It is never shortened, unlike the name that the model sees.
    full_name: String,
    definition: Tool,
    connection: Arc<Connection>,
}

impl McpServers {
    /// Starts all servers at the same time, and records in the transcript any that is left out.
    pub async fn start(configured: &[McpServer], runner: &Runner, link: &Link) -> McpServers {
        let mut opening = Vec::new();
        for server in configured {
            link.report_activity(format!("starting the MCP server {}", server.name));
            opening.push(Connection::open(&server.transport, runner, START_TIME_LIMIT));
        }
        let connections = join_all(opening).await;

        let mut servers = McpServers::default();
        for (McpServer { name, .. }, connection) in configured.iter().zip(connections) {
            let added = connection.and_then(|connection| servers.add(name, connection));
            if let Err(why) = added {
                let text = format!("The MCP server `{name}` was left out: {}\n", why.trim_end());
                link.record(TranscriptEntry::Output { text });
            }
        }
        servers
    }

    fn add(&mut self, server_name: &str, mut connection: Connection) -> Result<(), String> {
        let tools = std::mem::take(&mut connection.tools);
        if self.tools.len() + tools.len() > MAX_TOOLS {
            return Err(format!("its {} tools would make more than {MAX_TOOLS}", tools.len()));
        }
        if let Some(text) = connection.instructions() {
            let text = truncate(&text, MAX_DESCRIPTION_CHARS);
            let section = Instructions::Server { name: server_name, text: &text };
            self.instructions.push(section.to_string());
        }
        let connection = Arc::new(connection);
        for definition in tools {
            let raw_name = format!("mcp__{server_name}__{}", definition.name);
            let name = name_for_model(&raw_name, |name| self.tools.contains_key(name));
            let tool = McpTool {
                full_name: sanitize(&raw_name),
                definition,
                connection: Arc::clone(&connection),
            };
            self.tools.insert(name, tool);
        }
        Ok(())
    }

    pub fn tools(&self) -> impl Iterator<Item = ExtraTool> {
        self.tools.iter().map(|(name, McpTool { definition, .. })| {
            let description = definition.description.as_deref().unwrap_or(&definition.name);
            ExtraTool {
                name: name.clone(),
                description: truncate(description, MAX_DESCRIPTION_CHARS),
                parameters: portable_schema(&definition.input_schema),
            }
        })
    }

    /// A section of the system prompt for each server that gave instructions.
    pub fn instructions(&self) -> &[String] {
        &self.instructions
    }

    /// The name that rules and hooks use for the tool that the model calls `name`.
    pub fn full_name(&self, name: &str) -> Option<&str> {
        Some(&self.tools.get(name)?.full_name)
    }

    /// Calls a tool. Returns `None` if no server has it.
    pub async fn call(&self, name: &str, arguments: &Value) -> Option<Result<ExtraOutput, String>> {
        let tool = self.tools.get(name)?;
        Some(tool.call(arguments).await)
    }
}

impl McpTool {
    async fn call(&self, arguments: &Value) -> Result<ExtraOutput, String> {
        let request = CallToolRequestParams::new(self.definition.name.clone())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        match timeout_awake(CALL_TIME_LIMIT, Box::pin(self.connection.call(request))).await {
            Some(Ok(result)) if result.is_error == Some(true) => Err(output_of(&result).text),
            Some(Ok(result)) => Ok(output_of(&result)),
            Some(Err(why)) => Err(ExtensionMessage::ServerFailed { why: &why }.to_string()),
            None => {
                let seconds = CALL_TIME_LIMIT.as_secs();
                Err(ExtensionMessage::ServerTimedOut { seconds }.to_string())
            }
        }
    }
}

/// Replaces each character that providers reject in a tool's name with `_`.
fn sanitize(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// A valid and unique name for a tool. A name that is too long or taken gets a hash as its suffix.
fn name_for_model(raw_name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let name = sanitize(raw_name);
    if name.len() <= MAX_NAME_CHARS && !is_taken(&name) {
        return name;
    }
    let mut hasher = DefaultHasher::new();
    raw_name.hash(&mut hasher);
    let suffix = format!("_{:08x}", hasher.finish() >> 32);
    truncate(&name, MAX_NAME_CHARS - suffix.len()) + &suffix
}

/// Makes the top level of a schema a plain object, as providers require. The server still enforces
/// the constraints that are dropped here.
fn portable_schema(schema: &Map<String, Value>) -> Value {
    let mut properties = Map::new();
    collect_properties(schema, schema, &mut properties, MAX_SCHEMA_DEPTH);
    let mut schema = schema.clone();
    schema.retain(|keyword, _| !UNSUPPORTED_KEYWORDS.contains(&keyword.as_str()));
    schema.insert("type".into(), json!("object"));
    schema.insert("properties".into(), Value::Object(properties));
    Value::Object(schema)
}

/// Gathers the arguments of a schema and of all its alternatives.
fn collect_properties(
    top: &Map<String, Value>,
    schema: &Map<String, Value>,
    found: &mut Map<String, Value>,
    depth: usize,
) {
    let field = |name: &str| schema.get(name).unwrap_or(&Value::Null);
    for (name, property) in field("properties").as_object().into_iter().flatten() {
        match found.get_mut(name) {
            Some(earlier) if earlier != property => {
                *earlier = json!({"anyOf": [earlier, property]})
            }
            Some(_) => {}
            None => {
                found.insert(name.clone(), property.clone());
            }
        }
    }
    let mut parts: Vec<&Value> = Vec::new();
    for keyword in ["allOf", "anyOf", "oneOf"] {
        parts.extend(field(keyword).as_array().into_iter().flatten());
    }
    if let Some((section, name)) =
        field("$ref").as_str().and_then(|path| path.strip_prefix("#/")?.split_once('/'))
    {
        parts.extend(top.get(section).map(|definitions| &definitions[name]));
    }
    for part in parts.into_iter().filter_map(Value::as_object).filter(|_| depth > 0) {
        collect_properties(top, part, found, depth - 1);
    }
}

fn output_of(result: &CallToolResult) -> ExtraOutput {
    if result.content.is_empty()
        && let Some(structured) = &result.structured_content
    {
        return ExtraOutput { text: structured.to_string(), images: Vec::new() };
    }
    let mut lines = Vec::new();
    let mut images = Vec::new();
    for block in &result.content {
        let block = json!(block);
        let data = block["data"].as_str().or(block["resource"]["blob"].as_str());
        match data.and_then(image::check_base64) {
            Some(Ok(checked)) => {
                lines.push(checked.caption);
                images.push(checked.image);
            }
            Some(Err(note)) => lines.push(note),
            None => lines.push(block_text(&block)),
        }
    }
    ExtraOutput { text: lines.join("\n"), images }
}

/// The text of a text block or an embedded resource, or the URI of a link to a resource.
fn block_text(block: &Value) -> String {
    let candidates = [&block["text"], &block["resource"]["text"], &block["uri"]];
    match candidates.into_iter().find_map(Value::as_str) {
        Some(text) => text.to_owned(),
        None => ExtensionMessage::NotText.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_made_valid_and_stay_distinct() {
        assert_eq!(name_for_model("mcp__my.db__run query", |_| false), "mcp__my_db__run_query");
        assert_ne!(name_for_model("mcp__a__b.c", |name| name == "mcp__a__b_c"), "mcp__a__b_c");
        let long = ["1", "2"].map(|end| name_for_model(&("é".repeat(80) + end), |_| false));
        assert!(long[0] != long[1] && long.iter().all(|name| name.len() == MAX_NAME_CHARS));
    }

    #[test]
    fn the_arguments_of_a_schemas_alternatives_are_merged() {
        let by_name =
            json!({"properties": {"kind": {"const": "name"}, "name": {"type": "string"}}});
        let by_id = json!({"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}});
        let schema =
            json!({"anyOf": [by_name, {"$ref": "#/$defs/ById"}], "$defs": {"ById": by_id}});
        let merged = json!({"kind": {"anyOf": [{"const": "name"}, {"const": "id"}]},
            "name": {"type": "string"}, "id": {"type": "integer"}});
        assert_eq!(portable_schema(schema.as_object().unwrap())["properties"], merged);
    }

    #[test]
    fn a_schema_is_a_plain_object_at_the_top() {
        let schema = json!({"$schema": "x", "anyOf": [{"required": ["a"]}]});
        let expected = json!({"type": "object", "properties": {}});
        assert_eq!(portable_schema(schema.as_object().unwrap()), expected);
    }
}
