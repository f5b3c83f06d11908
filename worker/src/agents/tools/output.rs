//! The output of a tool call: the text for the model, and what the agent's loop needs to know.

use std::fmt::Display;

use pleach_prompts::agent::{Note, ToolError};

use super::Files;
use crate::protocol::{Ending, Image};
use crate::runner::OutputCapture;

#[derive(Debug)]
pub struct ToolOutput {
    pub text: String,
    pub images: Vec<Image>,
    pub effect: Effect,
    /// The file in the worktree that the call read or changed.
    pub touched_file: Option<String>,
    /// If set, the attempt ends in this way once all of the reply's calls have a result.
    pub ending: Option<Ending>,
}

/// What a call did to the worktree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The call succeeded, and may have changed files.
    MayHaveChanged,
    /// The call succeeded, and changed no file.
    Unchanged,
    Failed,
}

impl ToolOutput {
    pub fn new(text: impl Display, effect: Effect) -> ToolOutput {
        ToolOutput {
            text: text.to_string(),
            images: Vec::new(),
            effect,
            touched_file: None,
            ending: None,
        }
    }

    /// Cuts the middle out of a long text, and saves the whole in a temporary file for the model.
    pub(super) fn truncated(
        text: &str,
        effect: Effect,
        max_bytes: usize,
        files: &Files,
    ) -> ToolOutput {
        let mut capture = OutputCapture::new(max_bytes);
        capture.push(text.as_bytes());
        let is_cut = capture.is_truncated();
        let mut output = ToolOutput::new(capture.into_text(), effect);
        if is_cut {
            let path = format!("$TMPDIR/output-{}.txt", fastrand::u32(..));
            match files.resolve(&path).and_then(|file| files.write(&file, text.as_bytes())) {
                Ok(()) => output.add_line(Note::WholeOutput { path: &path }),
                Err(error) => tracing::warn!(%error, "could not save a tool's whole output"),
            }
        }
        output
    }

    pub fn with_ending(self, ending: Ending) -> ToolOutput {
        ToolOutput { ending: Some(ending), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.effect == Effect::Failed
    }

    /// Appends text, starting on a new line.
    pub fn add_line(&mut self, line: impl Display) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text += &line.to_string();
    }
}

impl From<ToolError> for ToolOutput {
    fn from(error: ToolError) -> ToolOutput {
        ToolOutput::new(error, Effect::Failed)
    }
}
