//! Follows the events of one answer: how far it has come, what it has used, and how it went wrong.

use serde_json::{Value, json};

use crate::Wire;
use crate::provider_error::one_line_excerpt;
use crate::usage::Usage;

const MAX_REFUSAL_BYTES: usize = 1000;
/// The reasons with which Chat servers end an answer that they could not finish.
const SERVER_FAILURE_REASONS: [&str; 5] =
    ["abort", "aborted", "error", "insufficient_system_resource", "network_error"];
/// How the reasons begin with which a model refuses, or a filter stops it.
const REFUSAL_REASONS: [&str; 7] = [
    "blocklist",
    "content_filter",
    "prohibited_content",
    "recitation",
    "refusal",
    "safety",
    "spii",
];

/// How far an answer has come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// No event has arrived yet.
    NotStarted,
    /// The provider has accepted the call, and the model has written nothing.
    Opened,
    Running,
    /// The model has stopped. The usage and the last event may still be on their way.
    Closing,
    Done,
}

pub(crate) struct Progress {
    wire: Wire,
    pub stage: Stage,
    /// The event in which the provider reported an error.
    pub error: Option<Value>,
    /// Whether `error` came before the model had written anything.
    pub failed_before_output: bool,
    /// Why the model refused to answer, if it did.
    pub refusal: Option<String>,
    /// What has come so far of a refusal that a Chat stream sends in pieces.
    refusal_pieces: String,
    latest: Usage,
    /// Whether `latest` holds the final counts, and not running totals.
    is_final: bool,
}

impl Progress {
    pub fn new(wire: Wire) -> Self {
        Self {
            wire,
            stage: Stage::NotStarted,
            error: None,
            failed_before_output: false,
            refusal: None,
            refusal_pieces: String::new(),
            latest: Usage::default(),
            is_final: false,
        }
    }

    /// The counts that can no longer change.
    pub fn usage(&self) -> Usage {
        if self.failed_before_output {
            return self.latest.with_zero_for_missing_counts();
        }
        if self.is_final {
            return self.latest;
        }
        match self.wire {
            // The first event, `message_start`, already has the final input counts.
            Wire::Messages => Usage { output: None, ..self.latest },
            Wire::Responses | Wire::Chat => Usage::default(),
        }
    }

    /// Reads an answer that was not streamed. A body that is not JSON reports no usage.
    pub fn read_whole_body(&mut self, body: &[u8]) {
        let answer = serde_json::from_slice(body).unwrap_or(Value::Null);
        self.read_event(&answer, Stage::Done);
    }

    /// Reads one line of a stream of server-sent events.
    pub fn read_line(&mut self, line: &[u8]) {
        if self.stage == Stage::Done {
            return;
        }
        let Some(data) = line.strip_prefix(b"data:") else { return };
        let data = data.trim_ascii();
        if data == b"[DONE]" {
            if self.wire == Wire::Chat {
                self.is_final = true;
            }
            self.stage = Stage::Done;
            return;
        }
        let event = serde_json::from_slice(data).unwrap_or(Value::Null);
        self.read_event(&event, stage_of(&event));
    }

    fn read_event(&mut self, event: &Value, stage: Stage) {
        let payload = payload_of(event);
        let stop_reason = stop_reason(event).to_lowercase();
        self.error = error_in(event, &stop_reason);
        if self.error.is_some() {
            self.failed_before_output = self.stage <= Stage::Opened && !has_chat_output(event);
            self.stage = Stage::Done;
        } else {
            self.stage = self.stage.max(stage);
        }
        if REFUSAL_REASONS.iter().any(|reason| stop_reason.starts_with(reason)) {
            self.refusal = Some(describe_refusal(event, &stop_reason));
        } else if let Some(text) = whole_refusal(event) {
            self.refusal = Some(one_line_excerpt(text));
        } else if let Some(piece) = event["choices"][0]["delta"]["refusal"].as_str() {
            self.refusal_pieces.extend(
                piece.chars().take(MAX_REFUSAL_BYTES.saturating_sub(self.refusal_pieces.len())),
            );
            if !self.refusal_pieces.is_empty() {
                self.refusal = Some(one_line_excerpt(&self.refusal_pieces));
            }
        }

        let has_output_count = self.latest.update(self.wire, payload);
        if has_output_count && self.stage >= Stage::Closing {
            self.is_final = true;
        }
    }
}

/// The stage that an answer has reached when this event arrives.
fn stage_of(event: &Value) -> Stage {
    match event["type"].as_str().unwrap_or_default() {
        "message_stop" | "response.completed" | "response.incomplete" | "response.failed" => {
            Stage::Done
        }
        _ if !stop_reason(event).is_empty() => Stage::Closing,
        "message_start" | "ping" | "keepalive" => Stage::Opened,
        "response.created" | "response.queued" | "response.in_progress" => Stage::Opened,
        "" if event["choices"].is_array() && !has_chat_output(event) => Stage::Opened,
        _ => Stage::Running,
    }
}

/// Whether a Chat event holds anything that the model wrote. A stream's first holds only the role.
fn has_chat_output(event: &Value) -> bool {
    let choice = &event["choices"][0];
    let Some(fields) = choice["delta"].as_object().or(choice["message"].as_object()) else {
        return false;
    };
    fields.iter().any(|(name, value)| name != "role" && !value.is_null() && value != "")
}

/// Why the model stopped. It is empty in an event that does not say.
fn stop_reason(event: &Value) -> &str {
    let payload = payload_of(event);
    let places = [
        &event["delta"]["stop_reason"],
        &event["choices"][0]["finish_reason"],
        &payload["stop_reason"],
        &payload["incomplete_details"]["reason"],
    ];
    places.into_iter().find_map(Value::as_str).unwrap_or_default()
}

/// The error that an event reports, in the form of an error response's body.
fn error_in(event: &Value, stop_reason: &str) -> Option<Value> {
    for holder in [payload_of(event), &event["choices"][0]] {
        if holder["error"].is_object() || holder["error"].is_string() {
            return Some(json!({"type": "error", "error": holder["error"]}));
        }
    }
    if event["type"] == "error" {
        return Some(json!({"type": "error", "error": event}));
    }
    if event["type"] == "response.failed" || SERVER_FAILURE_REASONS.contains(&stop_reason) {
        let message = format!("the server could not finish its answer {stop_reason}");
        return Some(json!({"type": "error", "error": {"message": message.trim_end()}}));
    }
    None
}

/// The text of a refusal that one event holds in full.
fn whole_refusal(event: &Value) -> Option<&str> {
    let mut holders = vec![event, &event["choices"][0]["message"]];
    for item in payload_of(event)["output"].as_array().into_iter().flatten() {
        holders.extend(item["content"].as_array().into_iter().flatten());
    }
    holders
        .into_iter()
        .filter_map(|holder| holder["refusal"].as_str())
        .find(|text| !text.is_empty())
}

fn describe_refusal(event: &Value, stop_reason: &str) -> String {
    let details = &event.get("delta").unwrap_or(event)["stop_details"];
    let category = details["category"].as_str().unwrap_or(stop_reason);
    match details["explanation"].as_str() {
        Some(explanation) => one_line_excerpt(&format!("{category}: {explanation}")),
        None => one_line_excerpt(category),
    }
}

/// The object that holds an event's `usage` and `error`. Some events nest it.
fn payload_of(event: &Value) -> &Value {
    for name in ["message", "response"] {
        if event[name].is_object() {
            return &event[name];
        }
    }
    event
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_found_without_a_stop_reason() {
        let mut chat = Progress::new(Wire::Chat);
        chat.read_line(br#"data: {"choices": [{"delta": {"refusal": ""}}]}"#);
        assert_eq!(chat.refusal, None);
        chat.read_line(br#"data: {"choices": [{"delta": {"refusal": "I can "}}]}"#);
        chat.read_line(br#"data: {"choices": [{"delta": {"refusal": "not."}}]}"#);
        assert_eq!(chat.refusal.as_deref(), Some("I can not."));

        let mut responses = Progress::new(Wire::Responses);
        responses.read_whole_body(br#"{"output": [{"content": [{"refusal": "No."}]}]}"#);
        assert_eq!(responses.refusal.as_deref(), Some("No."));
    }
}
