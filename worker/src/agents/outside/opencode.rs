//! opencode, as `opencode run`.

use serde_json::{Value, json};

use super::event::{Event, text, usage};
use super::{Adapter, Home, Invocation, Meter, option};
use crate::protocol::Wire;
use crate::runner::Command;

pub(super) const ADAPTER: Adapter = Adapter {
    homes: &[
        Home { variable: "XDG_DATA_HOME", default: ".local/share", own: &["opencode"] },
        Home { variable: "XDG_CONFIG_HOME", default: ".config", own: &["opencode"] },
    ],
    prefixes: &["OPENCODE_"],
    command,
    read,
    logs: None,
};

/// Without a title, it would ask a model for one.
const FLAGS: [&str; 4] = ["run", "--format=json", "--auto", "--title=pleach"];
const SWITCHES: [&str; 2] = ["OPENCODE_DISABLE_LSP_DOWNLOAD", "OPENCODE_DISABLE_PROJECT_CONFIG"];
/// Plugins and the list of models serve logins.
const METERED_SWITCHES: [&str; 3] =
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
        .args(option("--session", run.session))
        .envs(SWITCHES.map(|name| (name, "1")));
    let command = match &run.meter {
        Some(meter) => {
            let name = format!("pleach/{}", meter.model.name);
            config["enabled_providers"] = json!(["pleach"]);
            config["provider"] = json!({"pleach": provider(meter, run.effort)});
            config["small_model"] = json!(name);
            command.args(["--model", &name]).envs(METERED_SWITCHES.map(|name| (name, "1")))
        }
        None => {
            command.args(option("--model", run.login_model)).args(option("--variant", run.effort))
        }
    };
    command.env("OPENCODE_CONFIG_CONTENT", config.to_string())
}

fn provider(Meter { model, url, key_variable }: &Meter, effort: Option<&str>) -> Value {
    let (package, effort_option) = match model.wire {
        Wire::Messages => ("@ai-sdk/anthropic", "effort"),
        Wire::Responses => ("@ai-sdk/openai", "reasoningEffort"),
        Wire::Chat => ("@ai-sdk/openai-compatible", "reasoningEffort"),
    };
    // Zero stands for a limit that is not known.
    let limit = json!({"context": model.context_window.unwrap_or(0), "output": model.max_output.unwrap_or(0)});
    let options = effort.map_or(json!({}), |effort| json!({effort_option: effort}));
    json!({
        "npm": package,
        "options": {"baseURL": url, "apiKey": format!("{{env:{key_variable}}}")},
        "models": {&model.name: {"limit": limit, "options": options}},
    })
}

fn read(event: &Value) -> Option<Vec<Event>> {
    let part = &event["part"];
    Some(match event["type"].as_str()? {
        "step_start" => vec![Event::Started { session: text(&event["sessionID"]) }],
        "text" => vec![Event::Said(text(&part["text"]))],
        // A call is told only once it has returned.
        "tool_use" => {
            let (id, state) = (text(&part["callID"]), &part["state"]);
            let is_error = state["status"] == "error";
            vec![
                Event::Called {
                    id: id.clone(),
                    tool: text(&part["tool"]),
                    input: state["input"].clone(),
                },
                Event::Returned {
                    id,
                    text: text(&state[if is_error { "error" } else { "output" }]),
                    is_error,
                },
            ]
        }
        "step_finish" => {
            let mut used =
                usage(&part["tokens"], ["/input", "/cache/read", "/cache/write", "/output"]);
            used.output =
                used.output.saturating_add(part["tokens"]["reasoning"].as_u64().unwrap_or(0));
            let verdict = match part["reason"].as_str() {
                Some("stop") => Some(Event::Finished),
                // It exits 0 after these.
                Some(reason @ ("length" | "content-filter" | "error")) => {
                    Some(Event::Failed(format!("its last reply ended with `{reason}`")))
                }
                _ => None,
            };
            [Event::CallUsed { call: text(&part["id"]), usage: used }]
                .into_iter()
                .chain(verdict)
                .collect()
        }
        "error" => {
            let (error, details) = (&event["error"], &event["error"]["data"]);
            let why = text(details.get("message").unwrap_or(&error["name"]));
            let is_limit = details["statusCode"] == 429 || why.contains("usage limit");
            let limit = is_limit.then_some(Event::Limited { resets_at: None });
            let refusal = (details["statusCode"] == 402).then_some(Event::Refused);
            limit.into_iter().chain(refusal).chain([Event::Failed(why)]).collect()
        }
        _ => return None,
    })
}
