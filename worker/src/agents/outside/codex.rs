//! Codex, as `codex exec`.

use jiff::ZonedDateTime;
use jiff::fmt::strtime;
use serde_json::{Value, json};

use super::event::{Event, content, text, usage};
use super::{Adapter, Home, Invocation, Meter, option};
use crate::runner::Command;

pub(super) const ADAPTER: Adapter = Adapter {
    // The sandbox hides the login unless it is named.
    homes: &[Home { variable: "CODEX_HOME", default: ".codex", own: &["", "auth.json"] }],
    prefixes: &["CODEX_", "OPENAI_"],
    command,
    read,
    logs: Some("sessions"),
};

/// Its own sandbox can't be nested in pleach's, and nobody is there to approve.
const FLAGS: [&str; 4] =
    ["exec", "--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"];

const SETTINGS: &[&str] = &[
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
    // Values are TOML, whose strings are written as JSON's are.
    let mut settings = vec![format!(
        "projects={{{}={{trust_level='untrusted'}}}}",
        json!(run.tree.to_string_lossy())
    )];
    settings.extend(run.effort.map(|effort| format!("model_reasoning_effort={}", json!(effort))));
    let mut command = Command::new("codex").args(FLAGS);
    if let Some(Meter { model, url, key_variable }) = &run.meter {
        // The meter retries a request by itself, but not a stream that broke off.
        let provider =
            "name='pleach',wire_api='responses',request_max_retries=0,stream_max_retries=2";
        settings.push(format!(
            "model_providers.pleach={{{provider},base_url='{url}',env_key='{key_variable}'}}"
        ));
        settings.push("model_provider=pleach".into());
        settings
            .extend(model.context_window.map(|tokens| format!("model_context_window={tokens}")));
        command = command.arg("--ignore-user-config");
    }
    let settings = SETTINGS.iter().copied().chain(settings.iter().map(String::as_str));
    command
        .args(settings.flat_map(|setting| ["--config", setting]))
        .args(option("--model", run.model_at("openai/")))
        .args(option("resume", run.session))
        .arg("-")
}

fn read(event: &Value) -> Option<Vec<Event>> {
    let item = &event["item"];
    Some(match (event["type"].as_str()?, item["type"].as_str()) {
        ("thread.started", _) => vec![Event::Started { session: text(&event["thread_id"]) }],
        ("turn.started", _) | (_, Some("reasoning")) => vec![Event::Thinking],
        ("item.completed", Some("agent_message")) => vec![Event::Said(text(&item["text"]))],
        ("item.completed", Some("error")) => vec![Event::Remarked(text(&item["message"]))],
        ("item.started", _) => vec![call(item)?],
        ("item.completed", _) => call(item).map(|_| vec![result(item), Event::Thinking])?,
        // It may still retry.
        ("error", _) => vec![Event::Remarked(text(&event["message"]))],
        ("turn.completed", _) => vec![session_used(&event["usage"]), Event::Finished],
        // Only its log has these, one for each call.
        ("event_msg", _) => vec![session_used(event.pointer("/payload/info/total_token_usage")?)],
        ("turn.failed", _) => {
            let why = text(&event["error"]["message"]);
            // It gives some of the provider's errors as their whole body.
            let body = serde_json::from_str::<Value>(&why).unwrap_or_default();
            let why = body["error"]["message"].as_str().map_or(why, str::to_owned);
            let limit = why
                .contains("usage limit")
                .then(|| Event::Limited { resets_at: reset_time(&why, &ZonedDateTime::now()) });
            let refusal = why.contains("status 402").then_some(Event::Refused);
            limit.into_iter().chain(refusal).chain([Event::Failed(why)]).collect()
        }
        _ => return None,
    })
}

fn session_used(counts: &Value) -> Event {
    let names =
        ["/input_tokens", "/cached_input_tokens", "/cache_write_input_tokens", "/output_tokens"];
    let mut used = usage(counts, names);
    used.input = used.input.saturating_sub(used.cache_read).saturating_sub(used.cache_write);
    Event::SessionUsed(used)
}

fn call(item: &Value) -> Option<Event> {
    let (tool, input) = match item["type"].as_str()? {
        "command_execution" => ("shell".into(), json!({"command": item["command"]})),
        "file_change" => {
            ("edit".into(), json!({"path": item["changes"][0]["path"], "changes": item["changes"]}))
        }
        "mcp_tool_call" => (text(&item["tool"]), item["arguments"].clone()),
        _ => return None,
    };
    Some(Event::Called { id: text(&item["id"]), tool, input })
}

fn result(item: &Value) -> Event {
    let output = content(item.get("aggregated_output").unwrap_or(&item["result"]["content"]));
    Event::Returned { id: text(&item["id"]), text: output, is_error: item["status"] != "completed" }
}

/// Reads "try again at May 18th, 2033 3:33 AM.", which is local time, and has no date if it is today.
fn reset_time(notice: &str, now: &ZonedDateTime) -> Option<u64> {
    let when = notice.split_once("ry again at ")?.1.trim_end_matches('.');
    let when = match when.split_once(',') {
        Some((day, rest)) => format!("{}{rest}", day.trim_end_matches(char::is_alphabetic)),
        None => format!("{} {when}", now.strftime("%b %d %Y")),
    };
    let local = strtime::parse("%b %d %Y %I:%M %p", when).ok()?.to_datetime().ok()?;
    let minute = local.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp().as_second();
    // The seconds are left out.
    u64::try_from(minute + 60).ok()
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
