//! The adapter for opencode, which runs as `opencode run`.

use serde_json::{Value, json};

use super::event::{AgentEvent, count, string};
use super::{Adapter, AgentHome, Invocation, ModelAccess, optional_flag};
use crate::agents::relay::Relay;
use crate::protocol::{Model, Usage, Wire};
use crate::runner::Command;

pub(super) const ADAPTER: Adapter = Adapter {
    homes: &[
        AgentHome {
            variable: "XDG_DATA_HOME",
            default: ".local/share",
            agent_paths: &["opencode"],
        },
        AgentHome { variable: "XDG_CONFIG_HOME", default: ".config", agent_paths: &["opencode"] },
    ],
    env_prefixes: &["OPENCODE_"],
    command,
    parse_line,
    usage_log_folder: None,
};

/// The flags include a title, because opencode would otherwise ask a model for one.
const FLAGS: [&str; 4] = ["run", "--format=json", "--auto", "--title=pleach"];
/// Environment variables that are set to 1.
const ENV_SWITCHES: [&str; 2] =
    ["OPENCODE_DISABLE_LSP_DOWNLOAD", "OPENCODE_DISABLE_PROJECT_CONFIG"];
/// A metered run also turns off plugins and the list of models, which only logins need.
const METERED_ENV_SWITCHES: [&str; 3] =
    ["OPENCODE_DISABLE_DEFAULT_PLUGINS", "OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_PURE"];

fn command(run: &Invocation) -> Command {
    let mut config = json!({
        "autoupdate": false,
        "share": "disabled",
        "snapshot": false,
        "permission": {"websearch": "deny", "codesearch": "deny"},
    });
    let command = Command::new("opencode")
        .args(FLAGS)
        .args(optional_flag("--session", run.session))
        .envs(ENV_SWITCHES.map(|name| (name, "1")));
    let command = match run.access {
        ModelAccess::Metered { model, relay } => {
            let model_id = format!("pleach/{}", model.name);
            config["enabled_providers"] = json!(["pleach"]);
            config["provider"] = json!({"pleach": provider_config(model, relay, run.effort)});
            config["small_model"] = json!(model_id);
            command.args(["--model", &model_id]).envs(METERED_ENV_SWITCHES.map(|name| (name, "1")))
        }
        ModelAccess::Login { model } => command
            .args(optional_flag("--model", *model))
            .args(optional_flag("--variant", run.effort)),
    };
    command.env("OPENCODE_CONFIG_CONTENT", config.to_string())
}

/// Describes the relay as a provider with one model.
fn provider_config(model: &Model, relay: &Relay, effort: Option<&str>) -> Value {
    let (package, effort_option) = match model.wire {
        Wire::Messages => ("@ai-sdk/anthropic", "effort"),
        Wire::Responses => ("@ai-sdk/openai", "reasoningEffort"),
        Wire::Chat => ("@ai-sdk/openai-compatible", "reasoningEffort"),
    };
    // opencode reads zero as an unknown limit.
    let limit = json!({
        "context": model.context_window.unwrap_or(0),
        "output": model.max_output.unwrap_or(0),
    });
    let options = match effort {
        Some(effort) => json!({effort_option: effort}),
        None => json!({}),
    };
    let api_key = format!("{{env:{}}}", relay.key_variable());
    json!({
        "npm": package,
        "options": {"baseURL": relay.v1_url(), "apiKey": api_key},
        "models": {&model.name: {"limit": limit, "options": options}},
    })
}

fn parse_line(line: &Value) -> Option<Vec<AgentEvent>> {
    let part = &line["part"];
    let events = match line["type"].as_str()? {
        "step_start" => vec![AgentEvent::Started { session: string(&line["sessionID"]) }],
        "text" => vec![AgentEvent::Text(string(&part["text"]))],
        "tool_use" => parse_tool_use(part),
        "step_finish" => parse_step_finish(part),
        "error" => parse_error(&line["error"]),
        _ => return None,
    };
    Some(events)
}

/// opencode reports a tool call only once it has returned, together with its result.
fn parse_tool_use(part: &Value) -> Vec<AgentEvent> {
    let id = string(&part["callID"]);
    let state = &part["state"];
    let is_error = state["status"] == "error";
    let output = if is_error { &state["error"] } else { &state["output"] };
    vec![
        AgentEvent::ToolCall {
            id: id.clone(),
            tool: string(&part["tool"]),
            input: state["input"].clone(),
        },
        AgentEvent::ToolResult { id, text: string(output), is_error },
    ]
}

fn parse_step_finish(part: &Value) -> Vec<AgentEvent> {
    let tokens = &part["tokens"];
    let usage = Usage {
        input: count(&tokens["input"]),
        cache_read: count(&tokens["cache"]["read"]),
        cache_write: count(&tokens["cache"]["write"]),
        output: count(&tokens["output"]).saturating_add(count(&tokens["reasoning"])),
    };
    let mut events = vec![AgentEvent::CallUsage { call: string(&part["id"]), usage }];
    match part["reason"].as_str() {
        Some("stop") => events.push(AgentEvent::Finished),
        // These reasons are failures, although opencode exits with 0 after them.
        Some(reason @ ("length" | "content-filter" | "error")) => {
            events.push(AgentEvent::reply_cut_off(reason));
        }
        _ => {}
    }
    events
}

fn parse_error(error: &Value) -> Vec<AgentEvent> {
    let details = &error["data"];
    let why = string(details.get("message").unwrap_or(&error["name"]));
    let mut events = Vec::new();
    if details["statusCode"] == 429 || why.contains("usage limit") {
        events.push(AgentEvent::UsageLimit { resets_at: None });
    }
    if details["statusCode"] == 402 {
        events.push(AgentEvent::PaymentRefused);
    }
    events.push(AgentEvent::Failed(why));
    events
}
