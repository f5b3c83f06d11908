//! Extracts from a conversation what must survive a compaction word for word.

use pleach_prompts::agent::Nudge;
use pleach_prompts::lead::{CapIsNear, Message};

use crate::agents::tools::todo_items;
use crate::protocol::{Memory, ToolCall, TranscriptEntry};

pub fn from_entries(entries: &[TranscriptEntry]) -> Memory {
    let mut memory = Memory::default();
    let mut is_first_prompt = true;
    let mut follows_final_reply = false;
    let mut latest_calls: &[ToolCall] = &[];
    for entry in entries {
        match entry {
            TranscriptEntry::System { memory: Some(earlier), .. } => {
                memory = Memory::clone(earlier)
            }
            TranscriptEntry::Prompt { text } if is_first_prompt => {
                is_first_prompt = false;
                // After a compaction the task is known, and the first prompt only restates it.
                if memory.task.is_empty() {
                    memory.task.clone_from(text);
                }
            }
            TranscriptEntry::Prompt { text } => {
                remember_prompt(&mut memory, text, follows_final_reply);
                follows_final_reply = false;
            }
            TranscriptEntry::Reply { calls, .. } => {
                latest_calls = calls;
                follows_final_reply = calls.is_empty();
            }
            TranscriptEntry::ToolResult { id, is_error: false, .. } => {
                if let Some(call) = latest_calls.iter().find(|call| call.id == *id)
                    && let Some(items) = todo_items(call)
                {
                    memory.todo = items;
                }
            }
            _ => {}
        }
    }
    memory
}

/// A prompt that follows a final reply says why the work was rejected, and replaces the previous
/// such failure. Every other prompt is a message, and all messages are kept.
fn remember_prompt(memory: &mut Memory, prompt: &str, follows_final_reply: bool) {
    if is_nudge(prompt) {
        return;
    }
    let (failure, message) = if follows_final_reply && prompt != CapIsNear.to_string() {
        split_before_user_messages(prompt)
    } else {
        ("", prompt)
    };
    if !failure.is_empty() {
        memory.failure = Some(failure.trim_end().to_owned());
    }
    if !message.is_empty() {
        memory.messages.retain(|earlier| earlier != message);
        memory.messages.push(message.to_owned());
    }
}

fn is_nudge(prompt: &str) -> bool {
    [Nudge::CutOff, Nudge::CallAsText, Nudge::Unfinished]
        .iter()
        .any(|nudge| prompt == nudge.to_string())
}

/// Separates a failure from the user's messages, which the lead appends to the same prompt.
fn split_before_user_messages(prompt: &str) -> (&str, &str) {
    let heading = Message { text: "" }.to_string();
    let start = prompt.find(heading.trim()).unwrap_or(prompt.len());
    prompt.split_at(start)
}
