//! The built-in agent's tools. Whatever goes wrong comes back as text that says what to change.

mod arguments;
mod bash;
mod edit;
mod files;
mod read;
#[cfg(test)]
mod tests;
mod text;

use std::io;

use pleach_prompts::agent::{Note, ToolError, Tools};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use bash::Shell;
pub use files::Files;
use files::Place;

use super::headline;
use crate::link::Link;
use crate::protocol::{Holder, ToolCall};
use crate::runner::Runner;

/// A result gets as many bytes as the context window has tokens, about a quarter of it, within these.
const MIN_RESULT_BYTES: usize = 2_000;
const MAX_RESULT_BYTES: usize = 30_000;

/// A tool as the model is told of it.
#[derive(Deserialize, Serialize)]
pub struct Spec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Bash { command: String, timeout: Option<u64> },
    Read { path: String, offset: Option<usize>, limit: Option<usize> },
    Write { path: String, content: String },
    Edit { path: String, old: String, new: String },
    Claim { paths: Vec<String> },
}

#[derive(Debug)]
pub struct Answer {
    pub text: String,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It succeeded, and may have changed the tree.
    Acted,
    Looked,
    Failed,
}

pub struct Toolbox<'a> {
    specs: Vec<Spec>,
    files: Files,
    shell: Shell<'a>,
    link: &'a Link,
    result_bytes: usize,
}

impl<'a> Toolbox<'a> {
    pub fn new(
        runner: &'a Runner,
        link: &'a Link,
        context_window: Option<u64>,
    ) -> io::Result<Toolbox<'a>> {
        let window = context_window.and_then(|tokens| usize::try_from(tokens).ok());
        let result_bytes = window.unwrap_or(usize::MAX).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES);
        Ok(Toolbox {
            specs: serde_json::from_str(&Tools.to_string())?,
            files: Files::open(runner.tree(), runner.temp_dir())?,
            shell: Shell::new(runner, result_bytes),
            link,
            result_bytes,
        })
    }

    pub fn specs(&self) -> &[Spec] {
        &self.specs
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub async fn run(&mut self, call: &ToolCall) -> Answer {
        self.try_run(call).await.unwrap_or_else(Answer::from)
    }

    async fn try_run(&mut self, call: &ToolCall) -> Result<Answer, ToolError> {
        let parsed: Call = arguments::parse(call, &self.specs)?;
        self.link.activity(headline(&format!("{} {}", call.name, parsed.subject().trim())));
        match parsed {
            Call::Bash { command, timeout } => {
                Ok(self.shell.run(&command, timeout, &self.files).await)
            }
            Call::Read { path, offset, limit } => {
                let text = self.files.read(&self.files.locate(&path)?)?;
                read::lines(&text.content, offset, limit, self.result_bytes)
            }
            Call::Write { path, content } => {
                let place = self.files.locate(&path)?;
                self.files.write(&place, content.as_bytes())?;
                Ok(self.changed(&place, Note::Wrote { path: &path }).await)
            }
            Call::Edit { path, old, new } => {
                let place = self.files.locate(&path)?;
                let mut text = self.files.read(&place)?;
                let line = edit::replace(&mut text.content, &old, &new)?;
                self.files.write(&place, &text.encode().ok_or(ToolError::Unencodable)?)?;
                Ok(self.changed(&place, Note::Edited { path: &path, line }).await)
            }
            Call::Claim { paths } => self.claim(paths).await,
        }
    }

    async fn changed(&self, place: &Place, note: Note<'_>) -> Answer {
        let mut answer = Answer { text: note.to_string(), effect: Effect::Acted };
        if let Some(path) = place.in_tree()
            && let Ok(holders) = self.link.who_holds(vec![path]).await
            && !holders.is_empty()
        {
            answer.note(Note::Held { holders: &describe(&holders) });
        }
        answer
    }

    async fn claim(&self, paths: Vec<String>) -> Result<Answer, ToolError> {
        let paths = paths.iter().map(|path| self.files.pattern_from_root(path)).collect();
        let holders = self.link.claim(paths).await.map_err(|why| ToolError::ClaimFailed { why })?;
        match holders.as_slice() {
            [] => Ok(Answer { text: Note::Claimed.to_string(), effect: Effect::Looked }),
            holders => Err(ToolError::Taken { holders: describe(holders) }),
        }
    }
}

impl Call {
    fn subject(&self) -> &str {
        match self {
            Call::Bash { command, .. } => command,
            Call::Read { path, .. } | Call::Write { path, .. } | Call::Edit { path, .. } => path,
            Call::Claim { paths } => paths.first().map_or("", String::as_str),
        }
    }
}

impl Answer {
    pub fn is_error(&self) -> bool {
        self.effect == Effect::Failed
    }

    /// Adds a note on a line of its own.
    pub fn note(&mut self, note: Note) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text += &note.to_string();
    }
}

impl From<ToolError> for Answer {
    fn from(error: ToolError) -> Answer {
        Answer { text: error.to_string(), effect: Effect::Failed }
    }
}

fn describe(holders: &[Holder]) -> Vec<String> {
    holders.iter().map(|holder| format!("{} ({})", holder.name, holder.paths.join(" "))).collect()
}
