//! Turns a script's reply into what a provider would generate: cut to the output limit, given ids,
//! and billed.

use serde_json::Value;

use super::reply::{Fault, Reply, ScriptedCall};
use super::request::Request;
use super::signature::{self, REASONING_TEXT};
use super::usage::{BYTES_PER_TOKEN, Usage, tokens_in};

pub struct Completion {
    /// Each wire puts its own prefix before this id, and before the calls' ids.
    pub id: String,
    /// If the completion starts with reasoning: the hash of the prompt, which the reasoning signs.
    pub reasoning_prompt_hash: Option<u64>,
    pub text: String,
    /// Each tool call with its id.
    pub calls: Vec<(String, ScriptedCall)>,
    /// Whether the finish reason is the output limit.
    pub hit_limit: bool,
    pub billed: Usage,
    /// The usage that the client is told, if any.
    pub reported: Option<Usage>,
    /// The share of the output that the client can't see.
    pub reasoning_tokens: u64,
    /// The script's own reason for the end of the reply.
    pub stop_reason: Option<String>,
    /// It is null unless the model refuses.
    pub stop_details: Value,
    pub tier: Option<String>,
    /// Whether encrypted reasoning comes only in a stream's last event.
    pub has_late_reasoning: bool,
}

impl Completion {
    /// `prompt_usage` is what the prompt cost. `serial` gives equal prompts different ids.
    pub fn new(
        request: &Request,
        reply: &Reply,
        prompt_hash: u64,
        prompt_usage: Usage,
        serial: usize,
    ) -> Self {
        let mut text = reply.text.clone();
        let mut calls = reply.calls.clone();
        let mut hit_limit = false;
        if let Some(Fault::CutCall { reports_limit }) = reply.fault
            && let Some(call) = calls.last_mut()
        {
            call.arguments.truncate(middle_of_longest_string(&call.arguments));
            hit_limit = reports_limit;
        }

        let limit = request.max_output.unwrap_or(u64::MAX);
        let thinking_tokens = if reply.thinks { tokens_in(REASONING_TEXT.len()) } else { 0 };
        let visible_tokens = tokens_in(text.len() + calls.iter().map(call_bytes).sum::<usize>());
        let uncut_tokens = (thinking_tokens + visible_tokens).max(1);
        if uncut_tokens > limit {
            hit_limit = true;
            let max_bytes = limit.saturating_sub(thinking_tokens) as usize * BYTES_PER_TOKEN;
            truncate_output(&mut text, &mut calls, max_bytes);
        }

        let output =
            reply.output_tokens.unwrap_or(uncut_tokens).min(limit) + reply.unlimited_reasoning;
        let billed = reply.usage.unwrap_or(Usage { output, ..prompt_usage });
        let id = format!("{prompt_hash:016x}{serial:04}");
        let mut calls_with_ids = Vec::new();
        for (index, call) in calls.into_iter().enumerate() {
            calls_with_ids.push((signature::call_id(&id, index, reply.thinks), call));
        }
        Self {
            id,
            reasoning_prompt_hash: reply.thinks.then_some(prompt_hash),
            text,
            calls: calls_with_ids,
            hit_limit,
            billed,
            reported: if reply.hides_usage { None } else { Some(billed) },
            reasoning_tokens: billed.output.saturating_sub(visible_tokens),
            stop_reason: reply.stop_reason.clone(),
            stop_details: reply.stop_details.clone(),
            tier: reply.tier.clone(),
            has_late_reasoning: false,
        }
    }
}

fn call_bytes(call: &ScriptedCall) -> usize {
    call.name.len() + call.arguments.len()
}

/// Keeps only what the model would have written in its first `max_bytes` bytes.
fn truncate_output(text: &mut String, calls: &mut Vec<ScriptedCall>, max_bytes: usize) {
    let mut bytes_left = max_bytes.saturating_sub(text.len());
    text.truncate(text.floor_char_boundary(max_bytes));
    for mut call in std::mem::take(calls) {
        let Some(argument_bytes) = bytes_left.checked_sub(call.name.len()) else { break };
        bytes_left = bytes_left.saturating_sub(call_bytes(&call));
        call.arguments.truncate(call.arguments.floor_char_boundary(argument_bytes));
        calls.push(call);
    }
}

/// The offset of the middle of the longest stretch of `json` without a quote. That is inside a
/// string whenever the arguments are mostly text.
fn middle_of_longest_string(json: &str) -> usize {
    let mut longest = 0..0;
    let mut start = 0;
    for stretch in json.split('"') {
        if stretch.len() >= longest.len() {
            longest = start..start + stretch.len();
        }
        start += stretch.len() + 1;
    }
    json.floor_char_boundary(longest.start.midpoint(longest.end))
}
