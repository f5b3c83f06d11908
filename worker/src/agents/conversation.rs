//! The history of the built-in agent. It only grows, and each entry is recorded as it is added.

use pleach_prompts::agent::{Guide, System, ToolError};

use super::tools::{Answer, Files};
use crate::link::Link;
use crate::protocol::Entry;

const GUIDE_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_GUIDE_BYTES: usize = 32 << 10;

pub struct Conversation<'a> {
    earlier: &'a [Entry],
    added: Vec<Entry>,
    link: &'a Link,
}

impl<'a> Conversation<'a> {
    /// Goes on from `earlier`, after adding whatever it lacks to be sent to a model.
    pub fn resume(earlier: &'a [Entry], files: &Files, link: &'a Link) -> Conversation<'a> {
        let mut conversation = Conversation { earlier, added: Vec::new(), link };
        if !earlier.iter().any(|entry| matches!(entry, Entry::System { .. })) {
            conversation.add(Entry::System { text: system_prompt(files) });
        }
        for id in unanswered_calls(earlier) {
            conversation.answer(id, ToolError::Interrupted.into());
        }
        conversation
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.earlier.iter().chain(&self.added)
    }

    pub fn has_begun(&self) -> bool {
        self.entries().any(|entry| matches!(entry, Entry::Prompt { .. }))
    }

    /// The model's final reply, if nothing has been said since.
    pub fn last_words(&self) -> Option<&str> {
        match self.entries().next_back()? {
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
        self.link.record(entry.clone());
        self.added.push(entry);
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

fn system_prompt(files: &Files) -> String {
    let found = GUIDE_FILES.into_iter().find_map(|file| {
        let text = files.read(&files.locate(file).ok()?).ok()?.content;
        (!text.trim().is_empty()).then_some((file, text))
    });
    let guide = found.as_ref().map(|(file, text)| {
        let (kept, rest) = text.split_at(text.floor_char_boundary(MAX_GUIDE_BYTES));
        Guide { file, text: kept.trim(), is_cut: !rest.is_empty() }
    });
    System { guide }.to_string()
}
