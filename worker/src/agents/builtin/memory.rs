//! What must outlast a compaction word for word, read off the conversation itself.

use pleach_prompts::agent::Nudge;
use pleach_prompts::lead::{CapIsNear, Message};

use crate::agents::tools::todo_items;
use crate::protocol::{Entry, Memory, ToolCall};

pub fn of(entries: &[Entry]) -> Memory {
    let mut memory = Memory::default();
    let mut has_begun = false;
    let mut calls: &[ToolCall] = &[];
    let mut has_finished = false;
    for entry in entries {
        match entry {
            Entry::System { memory: Some(earlier), .. } => memory = Memory::clone(earlier),
            // After a compaction the first prompt only restates the memory, so nothing ever nests.
            Entry::Prompt { text } if !has_begun => {
                has_begun = true;
                if memory.task.is_empty() {
                    memory.task.clone_from(text);
                }
            }
            Entry::Prompt { text } => hear(&mut memory, text, std::mem::take(&mut has_finished)),
            Entry::Reply { calls: made, .. } => (calls, has_finished) = (made, made.is_empty()),
            Entry::ToolResult { id, is_error: false, .. } => {
                if let Some(items) = calls.iter().find(|call| call.id == *id).and_then(todo_items) {
                    memory.todo = items;
                }
            }
            _ => {}
        }
    }
    memory
}

/// The answer to a final reply is a failure, which the next one makes stale. Nothing else goes stale.
fn hear(memory: &mut Memory, prompt: &str, answers_final_reply: bool) {
    if [Nudge::CutOff, Nudge::CallAsText].iter().any(|nudge| nudge.to_string() == prompt) {
        return;
    }
    // The user's messages may follow a failure in the same prompt.
    let users_part = prompt.find(Message { text: "" }.to_string().trim()).unwrap_or(prompt.len());
    let has_failure = answers_final_reply && prompt != CapIsNear.to_string();
    let (failure, message) = prompt.split_at(if has_failure { users_part } else { 0 });
    if !failure.is_empty() {
        memory.failure = Some(failure.trim_end().to_owned());
    }
    if !message.is_empty() {
        memory.messages.retain(|earlier| earlier != message);
        memory.messages.push(message.to_owned());
    }
}
