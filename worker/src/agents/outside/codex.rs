//! The adapter for Codex, which runs as `codex exec`.

use jiff::ZonedDateTime;
use jiff::fmt::strtime;
use serde_json::{Value, json};

use super::event::{AgentEvent, content_text, count, string};
use super::{Adapter, AgentHome, Invocation, ModelAccess, optional_flag};
use crate::agents::relay::Relay;
use crate::protocol::Usage;
use crate::runner::Command;

pub(super) const ADAPTER: Adapter = Adapter {
    homes: &[AgentHome {
        variable: "CODEX_HOME",
        default: ".codex",
        // The sandbox hides the login file unless the policy names it.
        agent_paths: &["", "auth.json"],
    }],
    env_prefixes: &["CODEX_", "OPENAI_"],
    command,
    parse_line,
    usage_log_folder: Some("sessions"),
};

const FLAGS: &[&str] = &[
    "exec",
    "--json",
    "--skip-git-repo-check",
    // Codex's own sandbox can't be nested in pleach's, and nobody is there to approve a command.
    "--dangerously-bypass-approvals-and-sandbox",
];

const FIXED_SETTINGS: &[&str] = &[
    // A login shell would reset the PATH.
    "allow_login_shell=false",
    "analytics.enabled=false",
    "check_for_update_on_startup=false",
    "features.apps=false",
    "features.daemon_auto_start=false",
    "features.image_generation=false",
    "features.plugins=false",
    "features.unbounded_connection_retries=false",
    "project_doc_max_bytes=0",
    "web_search=disabled",
];

fn command(run: &Invocation) -> Command {
    let mut command = Command::new("codex").args(FLAGS);
    if let ModelAccess::Metered { .. } = run.access {
        command = command.arg("--ignore-user-config");
    }
    for setting in settings(run) {
        command = command.arg("--config").arg(setting);
    }
    command
        .args(optional_flag("--model", run.model_without_prefix("openai/")))
        .args(optional_flag("resume", run.session))
        .arg("-")
}

/// The `KEY=VALUE` settings for `--config`. Values are TOML, in which a JSON string is valid too.
fn settings(run: &Invocation) -> Vec<String> {
    let mut settings: Vec<String> = FIXED_SETTINGS.iter().map(ToString::to_string).collect();
    let tree = json!(run.tree.to_string_lossy());
    settings.push(format!("projects={{{tree}={{trust_level='untrusted'}}}}"));
    if let Some(effort) = run.effort {
        settings.push(format!("model_reasoning_effort={}", json!(effort)));
    }
    if let ModelAccess::Metered { model, relay } = run.access {
        settings.push(format!("model_providers.pleach={}", provider_table(relay)));
        settings.push("model_provider=pleach".into());
        if let Some(tokens) = model.context_window {
            settings.push(format!("model_context_window={tokens}"));
        }
    }
    settings
}

/// Describes the relay as a provider, in an inline TOML table.
fn provider_table(relay: &Relay) -> String {
    // The meter retries a failed request by itself, but not a stream that broke off.
    let retries = "request_max_retries=0,stream_max_retries=2";
    let url = relay.v1_url();
    let key = relay.key_variable();
    format!("{{name='pleach',wire_api='responses',{retries},base_url='{url}',env_key='{key}'}}")
}

fn parse_line(line: &Value) -> Option<Vec<AgentEvent>> {
    let item = &line["item"];
    let events = match (line["type"].as_str()?, item["type"].as_str()) {
        ("thread.started", _) => vec![AgentEvent::Started { session: string(&line["thread_id"]) }],
        ("turn.started", _) | (_, Some("reasoning")) => vec![AgentEvent::Thinking],
        ("item.completed", Some("agent_message")) => vec![AgentEvent::Text(string(&item["text"]))],
        ("item.completed", Some("error")) => vec![AgentEvent::Diagnostic(string(&item["message"]))],
        ("item.started", _) => vec![tool_call(item)?],
        ("item.completed", _) if tool_call(item).is_some() => {
            vec![tool_result(item), AgentEvent::Thinking]
        }
        // An error does not end the turn, because Codex may still retry.
        ("error", _) => vec![AgentEvent::Diagnostic(string(&line["message"]))],
        ("turn.completed", _) => vec![session_usage(&line["usage"]), AgentEvent::Finished],
        // Only Codex's log has these lines, one for each model call.
        ("event_msg", _) => vec![session_usage(line.pointer("/payload/info/total_token_usage")?)],
        ("turn.failed", _) => parse_failure(&line["error"]),
        _ => return None,
    };
    Some(events)
}

fn parse_failure(error: &Value) -> Vec<AgentEvent> {
    let mut why = string(&error["message"]);
    // For some of the provider's errors, the message is the whole JSON body of the response.
    if let Ok(body) = serde_json::from_str::<Value>(&why)
        && let Some(message) = body["error"]["message"].as_str()
    {
        why = message.to_owned();
    }
    let mut events = Vec::new();
    if why.contains("usage limit") {
        events.push(AgentEvent::UsageLimit { resets_at: reset_time(&why, &ZonedDateTime::now()) });
    }
    if why.contains("status 402") {
        events.push(AgentEvent::PaymentRefused);
    }
    events.push(AgentEvent::Failed(why));
    events
}

fn session_usage(counts: &Value) -> AgentEvent {
    let cache_read = count(&counts["cached_input_tokens"]);
    let cache_write = count(&counts["cache_write_input_tokens"]);
    // Codex counts cached tokens as part of the input.
    let input =
        count(&counts["input_tokens"]).saturating_sub(cache_read).saturating_sub(cache_write);
    let output = count(&counts["output_tokens"]);
    AgentEvent::SessionUsage(Usage { input, cache_read, cache_write, output })
}

/// Returns `None` for an item that is not a tool call.
fn tool_call(item: &Value) -> Option<AgentEvent> {
    let (tool, input) = match item["type"].as_str()? {
        "command_execution" => ("shell".into(), json!({"command": item["command"]})),
        "file_change" => {
            ("edit".into(), json!({"path": item["changes"][0]["path"], "changes": item["changes"]}))
        }
        "mcp_tool_call" => (string(&item["tool"]), item["arguments"].clone()),
        _ => return None,
    };
    Some(AgentEvent::ToolCall { id: string(&item["id"]), tool, input })
}

fn tool_result(item: &Value) -> AgentEvent {
    let output = item.get("aggregated_output").unwrap_or(&item["result"]["content"]);
    AgentEvent::ToolResult {
        id: string(&item["id"]),
        text: content_text(output),
        is_error: item["status"] != "completed",
    }
}

/// Reads the time in a notice such as "Try again at May 18th, 2033 3:33 AM.", as seconds since 1970.
/// The time is local, and has no date if it is today.
fn reset_time(notice: &str, now: &ZonedDateTime) -> Option<u64> {
    // The notice has either "Try" or "try".
    let (_, written) = notice.split_once("ry again at ")?;
    let written = written.trim_end_matches('.');
    let date_and_time = match written.split_once(',') {
        // Drop the "th" of "May 18th".
        Some((day, rest)) => format!("{}{rest}", day.trim_end_matches(char::is_alphabetic)),
        None => format!("{} {written}", now.strftime("%b %d %Y")),
    };
    let local = strtime::parse("%b %d %Y %I:%M %p", date_and_time).ok()?.to_datetime().ok()?;
    let zoned = local.to_zoned_datetime(now.time_zone().clone()).ok()?;
    // The notice leaves out the seconds, so wait until the end of its minute.
    u64::try_from(zoned.timestamp().as_second() + 60).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_is_read_in_local_time_with_or_without_its_date() {
        let now = "2033-05-18T01:00+02:00[+02:00]".parse().unwrap();
        let reset = |notice| reset_time(notice, &now);
        assert_eq!(
            reset("You’ve hit your usage limit. Try again at May 18th, 2033 5:33 AM."),
            Some(2_000_000_040)
        );
        assert_eq!(reset("Upgrade to Plus, or try again at 5:33 AM."), Some(2_000_000_040));
        assert_eq!(reset("Try again at noon."), None);
    }
}
