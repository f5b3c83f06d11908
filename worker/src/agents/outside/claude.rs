//! The adapter for Claude Code, which runs as `claude --print`.

use serde_json::Value;

use super::event::{AgentEvent, array, content_text, count, string};
use super::{Adapter, AgentHome, Invocation, ModelAccess, optional_flag};
use crate::protocol::Usage;
use crate::runner::Command;

pub(super) const ADAPTER: Adapter = Adapter {
    homes: &[AgentHome {
        variable: "CLAUDE_CONFIG_DIR",
        default: ".claude",
        // The sandbox hides the login file unless the policy names it.
        agent_paths: &["", ".credentials.json"],
    }],
    env_prefixes: &["ANTHROPIC_", "CLAUDE"],
    command,
    parse_line,
    usage_log_folder: None,
};

const FLAGS: &[&str] = &[
    "--print",
    "--verbose",
    "--output-format=stream-json",
    // Only partial messages report a reply's output tokens before the turn is over.
    "--include-partial-messages",
    // Claude Code refuses to skip permissions for root, so its tools are allowed by name.
    "--permission-mode=acceptEdits",
    "--allowedTools=Bash,Edit,Glob,Grep,Monitor,NotebookEdit,Read,WebFetch,Write",
    // These tools run on the server, move the work out of the slot, or wait for a later turn.
    "--disallowedTools=WebSearch,EnterWorktree,CronCreate,ScheduleWakeup",
    "--strict-mcp-config",
    r#"--settings={"sandbox":{"enabled":false}}"#,
];

/// Environment variables that are set to 1.
const ENV_SWITCHES: [&str; 3] = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    // Background tasks would keep running after the result.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "DISABLE_AUTOUPDATER",
];

/// Subagents and side calls ask for a model by one of these names.
const MODEL_ALIASES: [&str; 4] = ["FABLE", "HAIKU", "OPUS", "SONNET"];

/// How a usage-limit notice begins. Some versions report such a notice as a successful result.
const LIMIT_NOTICE_PREFIXES: [&str; 2] = ["Claude AI usage limit reached", "You've hit your "];

fn command(run: &Invocation) -> Command {
    let command = Command::new("claude")
        .args(FLAGS)
        .args(optional_flag("--model", run.model_without_prefix("anthropic/")))
        .args(optional_flag("--effort", run.effort))
        .args(optional_flag("--resume", run.session))
        .envs(ENV_SWITCHES.map(|name| (name, "1")))
        .env("CLAUDE_CODE_TMPDIR", run.temp_dir);
    match run.access {
        ModelAccess::Metered { model, .. } => {
            let aliases = MODEL_ALIASES
                .map(|alias| (format!("ANTHROPIC_DEFAULT_{alias}_MODEL"), &model.name));
            // Load no settings file, because its `env` would override the relay's address.
            command.arg("--setting-sources=").envs(aliases)
        }
        ModelAccess::Login { .. } => command.arg("--setting-sources=user"),
    }
}

fn parse_line(line: &Value) -> Option<Vec<AgentEvent>> {
    let message = &line["message"];
    let events = match (line["type"].as_str()?, line["subtype"].as_str()) {
        ("system", Some("init")) => {
            vec![AgentEvent::Started { session: string(&line["session_id"]) }]
        }
        ("system", Some("status")) => vec![AgentEvent::Thinking],
        // Skip a subagent's progress reports, which repeat its own calls and results.
        ("system", Some(subtype)) if subtype.starts_with("task_") => Vec::new(),
        ("stream_event", _) => parse_stream_event(line),
        // Claude Code reports its own errors as replies from a model with this name.
        ("assistant", _) if message["model"] == "<synthetic>" => {
            vec![AgentEvent::Diagnostic(content_text(&message["content"]))]
        }
        (role @ ("assistant" | "user"), _) => parse_message(role, message),
        ("rate_limit_event", _) => parse_rate_limit(&line["rate_limit_info"]),
        ("result", _) => parse_result(line),
        _ => return None,
    };
    Some(events)
}

/// Takes only the usage from a partial message, since the whole message follows.
fn parse_stream_event(line: &Value) -> Vec<AgentEvent> {
    let event = &line["event"];
    let counts = event.get("usage").or(event["message"].get("usage"));
    match (line["api_message_id"].as_str(), counts) {
        (Some(call), Some(counts)) => vec![call_usage(call, counts)],
        _ => Vec::new(),
    }
}

fn parse_message(role: &str, message: &Value) -> Vec<AgentEvent> {
    let mut events = Vec::new();
    for block in array(&message["content"]) {
        match block["type"].as_str() {
            Some("text") if role == "assistant" => {
                events.push(AgentEvent::Text(string(&block["text"])));
            }
            Some("tool_use") => events.push(AgentEvent::ToolCall {
                id: string(&block["id"]),
                tool: string(&block["name"]),
                input: block["input"].clone(),
            }),
            Some("tool_result") => events.push(AgentEvent::ToolResult {
                id: string(&block["tool_use_id"]),
                text: content_text(&block["content"]),
                is_error: block["is_error"] == true,
            }),
            _ => {}
        }
    }
    if let Some(call) = message["id"].as_str() {
        events.push(call_usage(call, &message["usage"]));
    }
    events
}

fn parse_rate_limit(info: &Value) -> Vec<AgentEvent> {
    if info["status"] == "rejected" && info["isUsingOverage"] != true {
        vec![AgentEvent::UsageLimit { resets_at: info["resetsAt"].as_u64() }]
    } else {
        Vec::new()
    }
}

/// Parses the line that ends a turn.
fn parse_result(result: &Value) -> Vec<AgentEvent> {
    let mut events = vec![AgentEvent::SessionUsage(session_usage(result))];
    let message = result_message(result);
    if is_limit_notice(&message) || result["api_error_status"] == 429 {
        // A notice may end with `|` and the time of the reset.
        let resets_at = message.rsplit_once('|').and_then(|(_, time)| time.trim().parse().ok());
        events.push(AgentEvent::UsageLimit { resets_at });
        events.push(AgentEvent::Failed(message));
        return events;
    }
    if result["is_error"] == true || result["subtype"] != "success" {
        events.push(AgentEvent::Failed(message));
    } else if let Some(reason @ ("max_tokens" | "refusal")) = result["stop_reason"].as_str() {
        events.push(AgentEvent::reply_cut_off(reason));
    } else {
        events.push(AgentEvent::Finished);
    }
    if result["api_error_status"] == 402 {
        events.push(AgentEvent::PaymentRefused);
    }
    events
}

/// The most informative text that a result has.
fn result_message(result: &Value) -> String {
    let candidates = [&result["result"], &result["errors"][0], &result["subtype"]];
    candidates.into_iter().map(string).find(|text| !text.is_empty()).unwrap_or_default()
}

fn is_limit_notice(message: &str) -> bool {
    LIMIT_NOTICE_PREFIXES.iter().any(|prefix| message.starts_with(prefix))
        && message.contains("limit")
}

fn call_usage(call: &str, counts: &Value) -> AgentEvent {
    let usage = Usage {
        input: count(&counts["input_tokens"]),
        cache_read: count(&counts["cache_read_input_tokens"]),
        cache_write: count(&counts["cache_creation_input_tokens"]),
        output: count(&counts["output_tokens"]),
    };
    AgentEvent::CallUsage { call: call.to_owned(), usage }
}

/// Adds up a result's `modelUsage`, because its `usage` leaves out subagents and side calls.
fn session_usage(result: &Value) -> Usage {
    let mut total = Usage::default();
    let Some(by_model) = result["modelUsage"].as_object() else { return total };
    for counts in by_model.values() {
        total = total.plus(Usage {
            input: count(&counts["inputTokens"]),
            cache_read: count(&counts["cacheReadInputTokens"]),
            cache_write: count(&counts["cacheCreationInputTokens"]),
            output: count(&counts["outputTokens"]),
        });
    }
    total
}
