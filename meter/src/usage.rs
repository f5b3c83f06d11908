//! Reads an answer's token counts and its progress from the events of each wire format.

use serde_json::Value;

use crate::{Tokens, Wire};

/// The token counts that the provider has reported. A missing count is charged as it was reserved.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// Uncached input, cache reads and cache writes. Its `output` is always zero.
    pub prompt: Option<Tokens>,
    pub output: Option<u64>,
    /// How many of the cache writes were long-lived.
    pub long_cache_writes: Option<u64>,
}

/// How far an answer has come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// No event has arrived yet.
    NotStarted,
    Running,
    /// The model has stopped. The usage and the last event may still be on their way.
    Closing,
    Done,
}

/// Follows the events of one answer.
pub(crate) struct UsageReader {
    wire: Wire,
    pub stage: Stage,
    /// The event in which the provider reported an error.
    pub error: Option<Value>,
    /// Whether `error` came in place of an answer: as the first event, and with no usage.
    pub is_rejected: bool,
    latest: Usage,
    /// Whether `latest` holds the final counts, and not running totals.
    is_final: bool,
}

impl UsageReader {
    pub fn new(wire: Wire) -> Self {
        Self {
            wire,
            stage: Stage::NotStarted,
            error: None,
            is_rejected: false,
            latest: Usage::default(),
            is_final: false,
        }
    }

    /// The counts that can no longer change.
    pub fn usage(&self) -> Usage {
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
        let is_first = self.stage == Stage::NotStarted;
        let is_error = payload["error"].is_object()
            || payload["error"].is_string()
            || event["type"] == "error";
        self.stage = if is_error { Stage::Done } else { self.stage.max(stage) };

        self.update_counts(&payload["usage"]);

        if is_error {
            let has_usage = self.latest.prompt.is_some() || self.latest.output.is_some();
            self.is_rejected = is_first && !has_usage;
            self.error = Some(payload.clone());
        }
    }

    fn update_counts(&mut self, usage: &Value) {
        let reported = match self.wire {
            Wire::Messages => messages_usage(usage, self.latest.prompt.unwrap_or_default()),
            Wire::Responses => openai_usage(usage, "input_tokens", "output_tokens"),
            Wire::Chat => openai_usage(usage, "prompt_tokens", "completion_tokens"),
        };
        // Servers that don't count tokens send zeros. No real prompt is empty, so zero output is
        // believed only if it comes with a real input count.
        let has_prompt = reported.prompt.is_some_and(|tokens| tokens.prompt() > 0);
        if has_prompt {
            self.latest.prompt = reported.prompt;
        }
        if let Some(output) = reported.output
            && (output > 0 || has_prompt)
        {
            self.latest.output = Some(output);
            if self.stage >= Stage::Closing {
                self.is_final = true;
            }
        }
        if reported.long_cache_writes.is_some() {
            self.latest.long_cache_writes = reported.long_cache_writes;
        }
    }
}

/// The stage that an answer has reached when this event arrives.
fn stage_of(event: &Value) -> Stage {
    let is_set = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
    match event["type"].as_str().unwrap_or_default() {
        "message_stop" | "response.completed" | "response.incomplete" | "response.failed" => {
            Stage::Done
        }
        "message_delta" if is_set(&event["delta"]["stop_reason"]) => Stage::Closing,
        _ if is_set(&event["choices"][0]["finish_reason"]) => Stage::Closing,
        _ => Stage::Running,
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

/// Reads usage in the Messages format, where `input_tokens` excludes cached tokens. The counts are
/// running totals, so one that is left out keeps its `previous` value.
fn messages_usage(usage: &Value, previous: Tokens) -> Usage {
    let input = token_count(&usage["input_tokens"]);
    let cache_read = token_count(&usage["cache_read_input_tokens"]);
    let cache_write = token_count(&usage["cache_creation_input_tokens"]);
    let mut prompt = None;
    if [input, cache_read, cache_write].iter().any(|count| count.unwrap_or(0) > 0) {
        prompt = Some(Tokens {
            input: input.unwrap_or(previous.input),
            cache_read: cache_read.unwrap_or(previous.cache_read),
            cache_write: cache_write.unwrap_or(previous.cache_write),
            output: 0,
        });
    }
    Usage {
        prompt,
        output: token_count(&usage["output_tokens"]),
        long_cache_writes: token_count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]),
    }
}

/// Reads usage in the Responses or Chat format, where the prompt's count includes cached tokens.
fn openai_usage(usage: &Value, prompt_field: &str, output_field: &str) -> Usage {
    let mut output = token_count(&usage[output_field]);
    let Some(prompt_total) = token_count(&usage[prompt_field]) else {
        return Usage { output, ..Usage::default() };
    };

    let details = &usage[format!("{prompt_field}_details")];
    let cached = token_count(&details["cached_tokens"])
        .or(token_count(&usage["prompt_cache_hit_tokens"]))
        .unwrap_or(0);
    let cache_read = cached.min(prompt_total);
    let uncached = prompt_total - cache_read;
    let cache_write = token_count(&details["cache_write_tokens"]).unwrap_or(0).min(uncached);
    let prompt = Tokens { input: uncached - cache_write, cache_read, cache_write, output: 0 };

    // Some servers count reasoning tokens only in the total.
    if let Some(total) = token_count(&usage["total_tokens"])
        && let Some(beyond_prompt) = total.checked_sub(prompt_total)
    {
        output = Some(output.unwrap_or(0).max(beyond_prompt));
    }
    Usage { prompt: Some(prompt), output, long_cache_writes: None }
}

/// Reads a number that is zero or more. A fraction is rounded up.
fn token_count(value: &Value) -> Option<u64> {
    if let Some(count) = value.as_u64() {
        return Some(count);
    }
    let count = value.as_f64()?;
    if count >= 0.0 { Some(count.ceil() as u64) } else { None }
}
