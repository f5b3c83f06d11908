//! The history of the built-in agent. It only grows, until it is replaced as a whole.

use pleach_prompts::agent::{System, SystemForOneFile, ToolError};

use crate::agents::guides;
use crate::agents::tools::{ToolOutput, Toolbox};
use crate::link::Link;
use crate::protocol::{AgentPurpose, Memory, TranscriptEntry};

pub struct Conversation<'a> {
    entries: Vec<TranscriptEntry>,
    /// The link to the lead, which writes each new entry to the transcript. A subagent has none.
    recorder: Option<&'a Link>,
}

impl<'a> Conversation<'a> {
    /// Continues `history`, and adds what a provider requires: a system prompt, and a result for
    /// each call that was interrupted.
    pub fn resume(history: &[TranscriptEntry], tools: &Toolbox<'a>) -> Conversation<'a> {
        let mut conversation =
            Conversation { entries: history.to_vec(), recorder: Some(tools.link) };
        if !history.iter().any(|entry| matches!(entry, TranscriptEntry::System { .. })) {
            conversation.add(system_entry(tools, None));
        }
        for id in calls_without_result(history) {
            conversation.add_result(id, ToolError::Interrupted.into());
        }
        conversation
    }

    /// Starts a subagent's conversation, which is neither recorded nor resumed.
    pub fn unrecorded(system: TranscriptEntry) -> Conversation<'a> {
        Conversation { entries: vec![system], recorder: None }
    }

    /// Replaces the conversation with one that starts from `prompt`.
    ///
    /// The prompt is recorded last. If the worker is killed before that, the lead finds no prompt
    /// and starts again from the task.
    pub fn restart(&mut self, tools: &Toolbox, memory: Memory, prompt: &str) {
        self.add(TranscriptEntry::Restart);
        self.entries.clear();
        self.add(system_entry(tools, Some(memory)));
        self.add_prompt(prompt);
    }

    pub fn entries(&self) -> &[TranscriptEntry] {
        &self.entries
    }

    pub fn has_prompt(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry, TranscriptEntry::Prompt { .. }))
    }

    /// The text of the last entry, if that is a reply without tool calls.
    pub fn final_reply(&self) -> Option<&str> {
        match self.entries.last()? {
            TranscriptEntry::Reply { text, calls, .. } if calls.is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn add_prompt(&mut self, text: &str) {
        self.add(TranscriptEntry::Prompt { text: text.to_owned() });
    }

    pub fn add_result(&mut self, call_id: &str, output: ToolOutput) {
        let is_error = output.is_error();
        self.add(TranscriptEntry::ToolResult {
            id: call_id.to_owned(),
            text: output.text,
            is_error,
            images: output.images,
        });
    }

    /// Whether the next request would hold images that the provider has not seen yet.
    pub fn has_new_images(&self) -> bool {
        for entry in self.entries.iter().rev() {
            match entry {
                TranscriptEntry::ToolResult { images, .. } if !images.is_empty() => return true,
                TranscriptEntry::Reply { .. } | TranscriptEntry::ImagesRejected { .. } => break,
                _ => {}
            }
        }
        false
    }

    pub fn add(&mut self, entry: TranscriptEntry) {
        if let Some(link) = self.recorder {
            link.record(entry.clone());
        }
        self.entries.push(entry);
    }
}

/// The system prompt and the tool list. Providers sign and cache them, so a conversation keeps this
/// entry even if the guide or the tools change later.
fn system_entry(tools: &Toolbox, memory: Option<Memory>) -> TranscriptEntry {
    let extensions = tools.extensions.instructions();
    let guide = guides::at_root(tools.files());
    let (extensions, guide) = (extensions.trim(), guide.as_deref());
    let text = match tools.harness.duty {
        AgentPurpose::Task => System { extensions, guide }.to_string(),
        AgentPurpose::Plan => SystemForOneFile { is_planner: true, extensions, guide }.to_string(),
        AgentPurpose::Review => {
            SystemForOneFile { is_planner: false, extensions, guide }.to_string()
        }
    };
    TranscriptEntry::System { text, tools: tools.specs().to_vec(), memory: memory.map(Box::new) }
}

/// The ids of the last reply's calls that have no result.
fn calls_without_result(entries: &[TranscriptEntry]) -> Vec<&str> {
    let mut pending = Vec::new();
    for entry in entries {
        match entry {
            TranscriptEntry::Reply { calls, .. } => {
                pending = calls.iter().map(|call| call.id.as_str()).collect();
            }
            TranscriptEntry::ToolResult { id, .. } => pending.retain(|pending_id| pending_id != id),
            _ => {}
        }
    }
    pending
}
