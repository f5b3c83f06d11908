//! A reply as the provider generates it: cut to the output limit, given ids, and billed.

use super::reply::{Call, Mishap, Reply};
use super::request::Request;
use super::seal::{self, THOUGHT};
use super::usage::{BYTES_PER_TOKEN, Usage, tokens_in};

pub struct Answer {
    /// Each wire puts its own prefix before this and the calls' ids.
    pub id: String,
    /// The hash of the prompt, if the answer starts with reasoning that is bound to it.
    pub thinks_after: Option<u64>,
    pub text: String,
    pub calls: Vec<(String, Call)>,
    /// Whether the finish reason is the output limit.
    pub hit_limit: bool,
    pub billed: Usage,
    pub reported: Option<Usage>,
    /// The share of the output that the client can't see.
    pub reasoning_tokens: u64,
}

impl Answer {
    /// `input` is what the prompt cost, and `serial` tells apart the answers to equal prompts.
    pub fn new(request: &Request, reply: &Reply, prompt: u64, input: Usage, serial: usize) -> Self {
        let (mut text, mut calls) = (reply.text.clone(), reply.calls.clone());
        let mut hit_limit = false;
        if let (Some(Mishap::CutCall { admitted }), Some(call)) = (reply.mishap, calls.last_mut()) {
            call.arguments.truncate(middle_of_longest_string(&call.arguments));
            hit_limit = admitted;
        }

        let limit = request.max_output.unwrap_or(u64::MAX);
        let thought = if reply.thinks { tokens_in(THOUGHT.len()) } else { 0 };
        let visible = text.len() + calls.iter().map(size).sum::<usize>();
        let natural = (thought + tokens_in(visible)).max(1);
        if natural > limit {
            hit_limit = true;
            shorten(
                &mut text,
                &mut calls,
                limit.saturating_sub(thought) as usize * BYTES_PER_TOKEN,
            );
        }

        let output = reply.output_tokens.unwrap_or(natural).min(limit);
        let billed = reply.usage.unwrap_or(Usage { output, ..input });
        let id = format!("{prompt:016x}{serial:04}");
        let ids = (0..).map(|index| seal::call_id(&id, index, reply.thinks));
        Self {
            calls: ids.zip(calls).collect(),
            id,
            thinks_after: reply.thinks.then_some(prompt),
            text,
            hit_limit,
            billed,
            reported: (!reply.hides_usage).then_some(billed),
            reasoning_tokens: billed.output.saturating_sub(tokens_in(visible)),
        }
    }
}

fn size(call: &Call) -> usize {
    call.name.len() + call.arguments.len()
}

/// Keeps what the model would have written in its first `room` bytes.
fn shorten(text: &mut String, calls: &mut Vec<Call>, mut room: usize) {
    let wanted = text.len();
    text.truncate(text.floor_char_boundary(room));
    room = room.saturating_sub(wanted);
    calls.retain_mut(|call| {
        let for_arguments = room.checked_sub(call.name.len());
        room = room.saturating_sub(size(call));
        let Some(bytes) = for_arguments else { return false };
        call.arguments.truncate(call.arguments.floor_char_boundary(bytes));
        true
    });
}

/// A place inside the longest run of `json` that holds no quote, which is in a string wherever
/// the arguments are mostly text.
fn middle_of_longest_string(json: &str) -> usize {
    let (mut start, mut longest) = (0, 0..0);
    for run in json.split('"') {
        if run.len() >= longest.len() {
            longest = start..start + run.len();
        }
        start += run.len() + 1;
    }
    json.floor_char_boundary(longest.start.midpoint(longest.end))
}
