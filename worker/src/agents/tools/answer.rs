//! A tool's result, and what the loop must know beside it.

use std::fmt::Display;

use pleach_prompts::agent::{Note, ToolError};

use super::Files;
use crate::protocol::Ending;
use crate::runner::Capture;

#[derive(Debug)]
pub struct Answer {
    pub text: String,
    pub effect: Effect,
    /// The file in the tree that was read or changed.
    pub touched: Option<String>,
    /// The attempt ends once the reply's calls have their results.
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It succeeded, and may have changed the tree.
    Acted,
    Looked,
    Failed,
}

impl Answer {
    pub fn new(text: impl Display, effect: Effect) -> Answer {
        Answer { text: text.to_string(), effect, touched: None, ending: None }
    }

    /// Cuts long output in the middle, and keeps the whole in a temporary file.
    pub(super) fn shortened(
        output: &str,
        effect: Effect,
        max_bytes: usize,
        files: &Files,
    ) -> Answer {
        let mut shown = Capture::new(max_bytes);
        shown.push(output.as_bytes());
        let is_cut = shown.is_cut();
        let mut answer = Answer::new(shown.into_text(), effect);
        let path = format!("$TMPDIR/output-{}.txt", fastrand::u32(..));
        if is_cut && files.locate(&path).and_then(|to| files.write(&to, output.as_bytes())).is_ok()
        {
            answer.note(Note::WholeOutput { path: &path });
        }
        answer
    }

    pub fn ending(self, ending: Ending) -> Answer {
        Answer { ending: Some(ending), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.effect == Effect::Failed
    }

    /// Adds a note on a line of its own.
    pub fn note(&mut self, note: impl Display) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text += &note.to_string();
    }
}

impl From<ToolError> for Answer {
    fn from(error: ToolError) -> Answer {
        Answer::new(error, Effect::Failed)
    }
}
