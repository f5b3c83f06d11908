//! Reads what an answer cost, and how far it has come, from the events of each wire.

use serde_json::Value;

use crate::{Tokens, Wire};

/// The counts that are certain. The rest stays charged as reserved.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// The three input buckets.
    pub prompt: Option<Tokens>,
    pub output: Option<u64>,
    /// How many of the cache writes were long-lived.
    pub long_writes: Option<u64>,
}

impl Usage {
    fn is_missing(&self) -> bool {
        self.prompt.is_none() && self.output.is_none()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// No event yet.
    Silent,
    Running,
    /// The model has stopped. Usage and the last event may still be on their way.
    Closing,
    Done,
}

/// Listens to one answer.
pub(crate) struct Tap {
    wire: Wire,
    pub stage: Stage,
    /// The event in which the provider reported an error.
    pub error: Option<Value>,
    /// That error came in place of an answer.
    pub refused: bool,
    latest: Usage,
    /// The latest counts are the last ones, not a running total.
    complete: bool,
}

impl Tap {
    pub fn new(wire: Wire) -> Self {
        Self {
            wire,
            stage: Stage::Silent,
            error: None,
            refused: false,
            latest: Usage::default(),
            complete: false,
        }
    }

    pub fn usage(&self) -> Usage {
        match self.wire {
            _ if self.complete => self.latest,
            // `message_start` has the whole input.
            Wire::Messages => Usage { output: None, ..self.latest },
            Wire::Responses | Wire::Chat => Usage::default(),
        }
    }

    /// Takes an answer that was not streamed.
    pub fn read_whole(&mut self, body: &[u8]) {
        let answer = serde_json::from_slice(body).unwrap_or_default();
        self.read_event(&answer, Stage::Done);
    }

    /// Takes one line of a stream of server-sent events.
    pub fn read_line(&mut self, line: &[u8]) {
        let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) else { return };
        if self.stage == Stage::Done {
            return;
        }
        if data == b"[DONE]" {
            self.complete |= self.wire == Wire::Chat;
            self.stage = Stage::Done;
            return;
        }
        let event: Value = serde_json::from_slice(data).unwrap_or_default();
        let is_set = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
        let stage = match event["type"].as_str().unwrap_or_default() {
            "message_stop" | "response.completed" | "response.incomplete" | "response.failed" => {
                Stage::Done
            }
            "message_delta" if is_set(&event["delta"]["stop_reason"]) => Stage::Closing,
            _ if is_set(&event["choices"][0]["finish_reason"]) => Stage::Closing,
            _ => Stage::Running,
        };
        self.read_event(&event, stage);
    }

    fn read_event(&mut self, event: &Value, stage: Stage) {
        let subject =
            ["message", "response"].iter().map(|name| &event[name]).find(|inner| inner.is_object());
        let subject = subject.unwrap_or(event);
        let is_first = self.stage == Stage::Silent;
        let failed = subject["error"].is_object()
            || subject["error"].is_string()
            || event["type"] == "error";
        self.stage = self.stage.max(if failed { Stage::Done } else { stage });

        let reported = match self.wire {
            Wire::Messages => self.messages_usage(&subject["usage"]),
            Wire::Responses => openai_usage(&subject["usage"], "input_tokens", "output_tokens"),
            Wire::Chat => openai_usage(&subject["usage"], "prompt_tokens", "completion_tokens"),
        };
        // Servers that don't count send zeros, and no real prompt is empty.
        let prompt = reported.prompt.filter(|tokens| tokens.prompt() > 0);
        let output = reported.output.filter(|&output| output > 0 || prompt.is_some());
        self.latest = Usage {
            prompt: prompt.or(self.latest.prompt),
            output: output.or(self.latest.output),
            long_writes: reported.long_writes.or(self.latest.long_writes),
        };
        self.complete |= output.is_some() && self.stage >= Stage::Closing;

        if failed {
            self.refused = is_first && self.latest.is_missing();
            self.error = Some(subject.clone());
        }
    }

    /// Cached tokens lie outside `input_tokens`. Counts are running totals, and one that is left out keeps its value.
    fn messages_usage(&self, usage: &Value) -> Usage {
        let before = self.latest.prompt.unwrap_or_default();
        let counts = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]
            .map(|name| count(&usage[name]));
        let [input, cache_read, cache_write] = counts;
        let prompt = counts.iter().flatten().any(|&count| count > 0).then(|| Tokens {
            input: input.unwrap_or(before.input),
            cache_read: cache_read.unwrap_or(before.cache_read),
            cache_write: cache_write.unwrap_or(before.cache_write),
            output: 0,
        });
        let long_writes = count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]);
        Usage { prompt, output: count(&usage["output_tokens"]), long_writes }
    }
}

/// Cached tokens lie inside the prompt's count.
fn openai_usage(usage: &Value, prompt_field: &str, output_field: &str) -> Usage {
    if !usage.is_object() {
        return Usage::default();
    }
    let whole = count(&usage[prompt_field]);
    let details = &usage[format!("{prompt_field}_details")];
    let prompt = whole.map(|whole| {
        let cached = count(&details["cached_tokens"]).or(count(&usage["prompt_cache_hit_tokens"]));
        let cache_read = cached.unwrap_or(0).min(whole);
        let cache_write =
            count(&details["cache_write_tokens"]).unwrap_or(0).min(whole - cache_read);
        Tokens { input: whole - cache_read - cache_write, cache_read, cache_write, output: 0 }
    });
    // Some servers show reasoning in the total alone.
    let rest = count(&usage["total_tokens"])
        .zip(whole)
        .and_then(|(total, whole)| total.checked_sub(whole));
    Usage { prompt, output: count(&usage[output_field]).max(rest), long_writes: None }
}

fn count(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .or_else(|| value.as_f64().filter(|&count| count >= 0.0).map(|count| count.ceil() as u64))
}
