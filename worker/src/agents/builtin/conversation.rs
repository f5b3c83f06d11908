//! The history of the built-in agent. It only grows, until it is replaced as a whole.

use pleach_prompts::agent::{System, ToolError};

use crate::agents::guides;
use crate::agents::tools::{Answer, Toolbox};
use crate::link::Link;
use crate::protocol::{Entry, Memory};

pub struct Conversation<'a> {
    entries: Vec<Entry>,
    /// Where each entry is recorded as it is added.
    transcript: Option<&'a Link>,
}

impl<'a> Conversation<'a> {
    /// Goes on from `earlier`, after adding whatever it lacks to be sent to a model.
    pub fn resume(earlier: &[Entry], tools: &Toolbox<'a>) -> Conversation<'a> {
        let mut conversation =
            Conversation { entries: earlier.to_vec(), transcript: Some(tools.link) };
        if !earlier.iter().any(|entry| matches!(entry, Entry::System { .. })) {
            conversation.add(prefix(tools, None));
        }
        for id in unanswered_calls(earlier) {
            conversation.answer(id, ToolError::Interrupted.into());
        }
        conversation
    }

    /// A subagent's conversation, which is never resumed.
    pub fn off_the_record(prefix: Entry) -> Conversation<'a> {
        Conversation { entries: vec![prefix], transcript: None }
    }

    /// Starts afresh. The prompt is recorded last: a lead that finds none starts from the task.
    pub fn restart(&mut self, tools: &Toolbox, memory: Memory, prompt: &str) {
        self.add(Entry::Restart);
        self.entries.clear();
        self.add(prefix(tools, Some(memory)));
        self.say(prompt);
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn has_begun(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry, Entry::Prompt { .. }))
    }

    /// The model's final reply, if nothing has been said since.
    pub fn last_words(&self) -> Option<&str> {
        match self.entries.last()? {
            Entry::Reply { text, calls, .. } if calls.is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn say(&mut self, text: &str) {
        self.add(Entry::Prompt { text: text.to_owned() });
    }

    pub fn answer(&mut self, id: &str, answer: Answer) {
        let is_error = answer.is_error();
        self.add(Entry::ToolResult { id: id.to_owned(), text: answer.text, is_error });
    }

    pub fn add(&mut self, entry: Entry) {
        self.transcript.inspect(|link| link.record(entry.clone()));
        self.entries.push(entry);
    }
}

/// Providers sign and cache this, so a conversation keeps it even if the guide or the tools change.
fn prefix(tools: &Toolbox, memory: Option<Memory>) -> Entry {
    let (extensions, guide) = (tools.extensions.instructions(), guides::at_root(tools.files()));
    Entry::System {
        text: System { extensions: extensions.trim(), guide: guide.as_deref() }.to_string(),
        tools: tools.specs().to_vec(),
        memory: memory.map(Box::new),
    }
}

fn unanswered_calls(entries: &[Entry]) -> Vec<&str> {
    let mut open = Vec::new();
    for entry in entries {
        match entry {
            Entry::Reply { calls, .. } => open = calls.iter().map(|call| &*call.id).collect(),
            Entry::ToolResult { id, .. } => open.retain(|open| open != id),
            _ => {}
        }
    }
    open
}
