//! Detects a reply that has no tool call by accident, and so does not mean that the work is done.

use pleach_prompts::agent::Nudge;

use crate::agents::wire::{Reply, StopReason};
use crate::protocol::ToolSpec;

/// The markers with which open models begin a call. They show as text if the server does not parse
/// them.
const CALL_MARKERS: &[&str] = &[
    "<tool_call>",
    "<function=",
    "<function_calls>",
    "<invoke ",
    "[TOOL_CALLS]",
    "<|python_tag|>",
];

pub fn needed_for(reply: &Reply, tools: &[ToolSpec]) -> Option<Nudge> {
    if reply.stop_reason == StopReason::CutOff {
        return Some(Nudge::CutOff);
    }
    if reply.stop_reason == StopReason::Unfinished {
        return Some(Nudge::Unfinished);
    }
    if reply.text.lines().any(starts_with_call_marker) || has_json_call(&reply.text, tools) {
        return Some(Nudge::CallAsText);
    }
    None
}

fn starts_with_call_marker(line: &str) -> bool {
    CALL_MARKERS.iter().any(|marker| line.trim_start().starts_with(marker))
}

/// Whether the text has JSON such as `{"name": "bash", "arguments": ...}`.
fn has_json_call(text: &str, tools: &[ToolSpec]) -> bool {
    let compact: String = text.split_whitespace().collect();
    let names_a_tool =
        tools.iter().any(|tool| compact.contains(&format!(r#""name":"{}""#, tool.name)));
    let has_arguments = compact.contains(r#""arguments":"#) || compact.contains(r#""parameters":"#);
    names_a_tool && has_arguments
}
