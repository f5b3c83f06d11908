//! Reads what an answer says that it used, in each wire's format.

use serde_json::Value;

use crate::price::Tier;
use crate::{Tokens, Wire};

/// What the provider has reported. A missing count is charged as it was reserved.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// Uncached input, cache reads and cache writes. Its `output` is always zero.
    pub prompt: Option<Tokens>,
    pub output: Option<u64>,
    /// How many of the cache writes were long-lived.
    pub long_cache_writes: Option<u64>,
    pub tier: Tier,
    /// The provider's own figure for the call, in US dollars.
    pub cost: Option<f64>,
}

impl Usage {
    /// Takes in what an event's payload reports. Returns whether that includes the output.
    pub fn update(&mut self, wire: Wire, payload: &Value) -> bool {
        self.tier.update(payload);
        let usage = &payload["usage"];
        if usage.is_null() {
            return false;
        }
        let reported = match wire {
            Wire::Messages => messages_usage(usage, self.prompt.unwrap_or_default()),
            Wire::Responses => openai_usage(usage, "input_tokens", "output_tokens"),
            Wire::Chat => openai_usage(usage, "prompt_tokens", "completion_tokens"),
        };
        self.long_cache_writes = reported.long_cache_writes.or(self.long_cache_writes);
        self.cost = usage["cost"].as_f64().or(self.cost);
        // Servers that don't count tokens send zeros. No real prompt is empty, so zero output is
        // believed only if it comes with a real input count.
        let has_prompt = reported.prompt.is_some_and(|tokens| tokens.prompt() > 0);
        if has_prompt {
            self.prompt = reported.prompt;
        }
        let has_output = reported.output.is_some_and(|output| output > 0 || has_prompt);
        if has_output {
            self.output = reported.output;
        }
        has_output
    }

    pub fn with_zero_for_missing_counts(self) -> Self {
        let prompt = self.prompt.unwrap_or_default();
        Self { prompt: Some(prompt), output: Some(self.output.unwrap_or(0)), ..self }
    }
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
        ..Usage::default()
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
    Usage { prompt: Some(prompt), output, ..Usage::default() }
}

/// Reads a number that is zero or more. A fraction is rounded up.
fn token_count(value: &Value) -> Option<u64> {
    if let Some(count) = value.as_u64() {
        return Some(count);
    }
    let count = value.as_f64()?;
    if count >= 0.0 { Some(count.ceil() as u64) } else { None }
}
