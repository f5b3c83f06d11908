//! Claude Code, as `claude --print`.

use serde_json::Value;

use super::event::{Event, content, list, text, usage};
use super::{Adapter, Home, Invocation, Meter, option};
use crate::protocol::Usage;
use crate::runner::Command;

pub(super) const ADAPTER: Adapter = Adapter {
    // The sandbox hides the login unless it is named.
    homes: &[Home {
        variable: "CLAUDE_CONFIG_DIR",
        default: ".claude",
        own: &["", ".credentials.json"],
    }],
    prefixes: &["ANTHROPIC_", "CLAUDE"],
    command,
    read,
    logs: None,
};

const FLAGS: &[&str] = &[
    "--print",
    "--verbose",
    "--output-format=stream-json",
    // Only these tell a reply's output tokens before the turn is over.
    "--include-partial-messages",
    // It won't skip permissions for root, so its tools are allowed by name.
    "--permission-mode=acceptEdits",
    "--allowedTools=Bash,Edit,Glob,Grep,Monitor,NotebookEdit,Read,WebFetch,Write",
    // These run on the server, move the work out of the slot, or wait for a later turn.
    "--disallowedTools=WebSearch,EnterWorktree,CronCreate,ScheduleWakeup",
    "--strict-mcp-config",
    r#"--settings={"sandbox":{"enabled":false}}"#,
];

const SWITCHES: [&str; 3] = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    // They would go on after the result.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "DISABLE_AUTOUPDATER",
];

/// Subagents and side calls ask for a model by one of these names.
const MODEL_ALIASES: [&str; 4] = ["FABLE", "HAIKU", "OPUS", "SONNET"];

/// How a usage-limit notice begins, which some versions give as a successful result.
const LIMIT_NOTICES: [&str; 2] = ["Claude AI usage limit reached", "You've hit your "];

fn command(run: &Invocation) -> Command {
    let command = Command::new("claude")
        .args(FLAGS)
        .args(option("--model", run.model_at("anthropic/")))
        .args(option("--effort", run.effort))
        .args(option("--resume", run.session))
        .envs(SWITCHES.map(|name| (name, "1")))
        .env("CLAUDE_CODE_TMPDIR", run.temp_dir);
    // The `env` of a settings file would override the address of the relay.
    match &run.meter {
        Some(Meter { model, .. }) => command.arg("--setting-sources=").envs(
            MODEL_ALIASES.map(|alias| (format!("ANTHROPIC_DEFAULT_{alias}_MODEL"), &model.name)),
        ),
        None => command.arg("--setting-sources=user"),
    }
}

fn read(event: &Value) -> Option<Vec<Event>> {
    let message = &event["message"];
    Some(match (event["type"].as_str()?, event["subtype"].as_str()) {
        ("system", Some("init")) => vec![Event::Started { session: text(&event["session_id"]) }],
        ("system", Some("status")) => vec![Event::Thinking],
        // A subagent's own calls and results tell the same.
        ("system", Some(kind)) if kind.starts_with("task_") => Vec::new(),
        ("stream_event", _) => {
            let (part, call) = (&event["event"], event["api_message_id"].as_str());
            let counts = part.get("usage").or(part["message"].get("usage"));
            Vec::from_iter(call.zip(counts).map(|(call, counts)| call_used(call, counts)))
        }
        // It dresses its own errors up as replies.
        ("assistant", _) if message["model"] == "<synthetic>" => {
            vec![Event::Remarked(content(&message["content"]))]
        }
        ("assistant" | "user", _) => {
            let is_reply = event["type"] == "assistant";
            let blocks =
                list(&message["content"]).iter().filter_map(|block| read_block(block, is_reply));
            blocks
                .chain(message["id"].as_str().map(|call| call_used(call, &message["usage"])))
                .collect()
        }
        ("rate_limit_event", _) => {
            let limit = &event["rate_limit_info"];
            let is_reached = limit["status"] == "rejected" && limit["isUsingOverage"] != true;
            Vec::from_iter(
                is_reached.then(|| Event::Limited { resets_at: limit["resetsAt"].as_u64() }),
            )
        }
        ("result", _) => read_result(event),
        _ => return None,
    })
}

fn read_block(block: &Value, is_reply: bool) -> Option<Event> {
    Some(match block["type"].as_str()? {
        "text" if is_reply => Event::Said(text(&block["text"])),
        "tool_use" => Event::Called {
            id: text(&block["id"]),
            tool: text(&block["name"]),
            input: block["input"].clone(),
        },
        "tool_result" => Event::Returned {
            id: text(&block["tool_use_id"]),
            text: content(&block["content"]),
            is_error: block["is_error"] == true,
        },
        _ => return None,
    })
}

fn call_used(call: &str, counts: &Value) -> Event {
    let names = [
        "/input_tokens",
        "/cache_read_input_tokens",
        "/cache_creation_input_tokens",
        "/output_tokens",
    ];
    Event::CallUsed { call: call.to_owned(), usage: usage(counts, names) }
}

fn read_result(result: &Value) -> Vec<Event> {
    // `usage` leaves out subagents and side calls.
    let names =
        ["/inputTokens", "/cacheReadInputTokens", "/cacheCreationInputTokens", "/outputTokens"];
    let models = result["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
    let used = Event::SessionUsed(
        models.map(|counts| usage(counts, names)).fold(Usage::default(), Usage::plus),
    );

    let words = [&result["result"], &result["errors"][0], &result["subtype"]];
    let words = words.into_iter().map(text).find(|words| !words.is_empty()).unwrap_or_default();
    let is_notice =
        LIMIT_NOTICES.iter().any(|start| words.starts_with(start)) && words.contains("limit");
    if is_notice || result["api_error_status"] == 429 {
        let resets_at = words.rsplit_once('|').and_then(|(_, time)| time.trim().parse().ok());
        return vec![used, Event::Limited { resets_at }, Event::Failed(words)];
    }
    let verdict = match result["stop_reason"].as_str() {
        _ if result["is_error"] == true || result["subtype"] != "success" => Event::Failed(words),
        Some(reason @ ("max_tokens" | "refusal")) => {
            Event::Failed(format!("its last reply ended with `{reason}`"))
        }
        _ => Event::Finished,
    };
    let refusal = (result["api_error_status"] == 402).then_some(Event::Refused);
    [used, verdict].into_iter().chain(refusal).collect()
}
