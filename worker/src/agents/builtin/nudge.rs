//! Telling a final reply from one that only lacks its tool call.

use pleach_prompts::agent::Nudge;

use crate::agents::wire::{Reply, Stop};
use crate::protocol::ToolSpec;

/// How open models begin a call, which shows as text where their server does not parse it.
const CALL_MARKERS: &[&str] = &[
    "<tool_call>",
    "<function=",
    "<function_calls>",
    "<invoke ",
    "[TOOL_CALLS]",
    "<|python_tag|>",
];

pub fn needed_for(reply: &Reply, tools: &[ToolSpec]) -> Option<Nudge> {
    if reply.stop == Stop::CutOff {
        Some(Nudge::CutOff)
    } else {
        holds_a_call(&reply.text, tools).then_some(Nudge::CallAsText)
    }
}

fn holds_a_call(text: &str, tools: &[ToolSpec]) -> bool {
    let is_marked = |line: &str| CALL_MARKERS.iter().any(|m| line.trim_start().starts_with(m));
    let dense: String = text.split_whitespace().collect();
    let names_a_tool =
        tools.iter().any(|tool| dense.contains(&format!(r#""name":"{}""#, tool.name)));
    let has_arguments = [r#""arguments":"#, r#""parameters":"#].iter().any(|f| dense.contains(f));
    text.lines().any(is_marked) || (names_a_tool && has_arguments)
}
