//! The built-in agent's tools. Whatever goes wrong comes back as text that says what to change.

mod answer;
mod arguments;
mod bash;
mod edit;
mod files;
mod jobs;
mod kills;
mod read;
mod search;
mod setup;
#[cfg(test)]
mod tests;
mod text;

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use pleach_prompts::agent::{Note, ToolError, Tools};
use serde::Deserialize;
use serde_json::Value;

pub use answer::{Answer, Effect};
use bash::Shell;
pub use files::Files;
use files::Place;

use super::builtin::explore;
use super::extensions::{Extensions, Permit};
use super::headline;
use crate::link::Link;
use crate::protocol::{Ending, Harness, Holder, Model, ToLead, ToolCall, ToolSpec};
use crate::runner::Runner;

/// A result gets as many bytes as the context window has tokens, about a quarter of it, within these.
const MIN_RESULT_BYTES: usize = 2_000;
const MAX_RESULT_BYTES: usize = 30_000;
const MAX_TODO_BYTES: usize = 3_000;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Bash { command: String, timeout: Option<u64>, background: Option<bool> },
    Read { path: String, offset: Option<usize>, limit: Option<usize> },
    Write { path: String, content: String },
    Edit { path: String, old: String, new: String },
    Grep { pattern: String, path: Option<String>, glob: Option<String> },
    Glob { pattern: String, path: Option<String> },
    Job { id: usize, wait: Option<u64>, stop: Option<bool> },
    Explore { question: String },
    Todo { items: Vec<String> },
    Ask { question: String, assumption: String },
    Setup {},
    Claim { paths: Vec<String> },
}

/// A call that the user's rules and hooks have let through, with any changes that they made.
pub struct Permitted<'c> {
    call: &'c ToolCall,
    arguments: Value,
}

/// The tools of one attempt, and all that they work with.
pub struct Toolbox<'a> {
    pub model: &'a Model,
    pub harness: &'a Harness,
    pub extensions: &'a Extensions,
    pub runner: &'a Runner,
    pub link: &'a Link,
    /// The agent's own, and then those of the extensions.
    specs: Vec<ToolSpec>,
    files: Arc<Files>,
    shell: Shell,
    result_bytes: Cell<usize>,
}

impl<'a> Toolbox<'a> {
    pub fn new(
        model: &'a Model,
        harness: &'a Harness,
        extensions: &'a Extensions,
        runner: &'a Runner,
        link: &'a Link,
    ) -> io::Result<Toolbox<'a>> {
        let mut specs = own_specs()?;
        specs.retain(|spec| spec.name != "setup" || harness.setup.is_some());
        specs.extend(extensions.tools().iter().map(|tool| ToolSpec {
            name: tool.name.clone(),
            description: tool.description.clone(),
            parameters: tool.parameters.clone(),
        }));
        let window = model.context_window.and_then(|tokens| usize::try_from(tokens).ok());
        let result_bytes =
            window.unwrap_or(usize::MAX).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES).into();
        let files = Arc::new(Files::open(runner.tree(), runner.temp_dir())?);
        let shell = Shell::default();
        Ok(Toolbox { model, harness, extensions, runner, link, specs, files, shell, result_bytes })
    }

    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn result_bytes(&self) -> usize {
        self.result_bytes.get()
    }

    pub fn halve_results(&self) {
        self.result_bytes.update(|bytes| (bytes / 2).max(MIN_RESULT_BYTES));
    }

    pub fn shorten(&self, output: &str, effect: Effect) -> Answer {
        Answer::shortened(output, effect, self.result_bytes(), &self.files)
    }

    /// Checks a call's arguments, and puts it to the user's rules and hooks.
    pub async fn permit<'c>(
        &self,
        call: &'c ToolCall,
        offered: &[ToolSpec],
    ) -> Result<Permitted<'c>, Answer> {
        let spec = arguments::spec_of(call, offered)?;
        let mut arguments = arguments::decode(&call.arguments)?;
        if !self.extensions.tools().iter().any(|tool| tool.name == call.name) {
            arguments = arguments::fit(arguments, &spec.parameters)?;
        }
        let mut arguments = Value::Object(arguments);
        match self.extensions.before(&call.id, &call.name, &mut arguments).await {
            Permit::Allow => Ok(Permitted { call, arguments }),
            Permit::Deny(result) => Err(self.shorten(&result, Effect::Failed)),
            Permit::Ask { call, result } => {
                Err(self.shorten(&result, Effect::Failed).ending(Ending::NeedsApproval { call }))
            }
        }
    }

    pub async fn run(&self, Permitted { call, arguments }: Permitted<'_>) -> Answer {
        let ToolCall { id, name, .. } = call;
        self.link.activity(headline(&format!("{name} {}", arguments::subject(&arguments).trim())));
        let mut answer = match self.extensions.call(name, &arguments).await {
            Some(Ok(result)) => self.shorten(&result, Effect::Acted),
            Some(Err(error)) => self.shorten(&error, Effect::Failed),
            None => self.run_own(name, &arguments).await.unwrap_or_else(Answer::from),
        };
        if answer.text.trim().is_empty() {
            answer.note(Note::NoOutput);
        }
        if let Some(feedback) = self.extensions.after(id, name, &arguments, &answer.text).await {
            answer.note(self.shorten(&feedback, answer.effect).text);
        }
        answer
    }

    async fn run_own(&self, name: &str, arguments: &Value) -> Result<Answer, ToolError> {
        match arguments::typed(name, arguments)? {
            Call::Bash { command, .. } if kills::by_name(&command) => Err(ToolError::KillsByName),
            Call::Bash { command, background: Some(true), .. } => {
                Ok(self.shell.start(&command, self).await)
            }
            Call::Bash { command, timeout, .. } => {
                Ok(self.shell.run(&command, timeout, self).await)
            }
            Call::Job { id, wait, stop } => {
                self.shell.job(id, wait, stop == Some(true), self).await
            }
            Call::Read { path, offset, limit } => {
                let place = self.files.locate(&path)?;
                let text = self.files.read(&place)?;
                let answer = read::lines(&text.content, offset, limit, self.result_bytes())?;
                Ok(Answer { touched: place.in_tree(), ..answer })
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
            Call::Grep { pattern, path, glob } => {
                search::run(self, path, glob, Some(pattern)).await
            }
            Call::Glob { pattern, path } => search::run(self, path, Some(pattern), None).await,
            Call::Explore { question } => Ok(Box::pin(explore::run(&question, self)).await),
            // The call stays in the conversation, which is where a compaction finds the list.
            Call::Todo { items } => match items.join("\n").len() {
                ..MAX_TODO_BYTES => Ok(Answer::new(Note::TodoKept, Effect::Looked)),
                _ => Err(ToolError::TodoTooLong { most: MAX_TODO_BYTES }),
            },
            Call::Ask { question, assumption } => Ok(self.ask(question, &assumption)),
            Call::Setup {} => Ok(setup::run(self).await),
            Call::Claim { paths } => self.claim(paths).await,
        }
    }

    async fn changed(&self, place: &Place, note: Note<'_>) -> Answer {
        let mut answer = Answer { touched: place.in_tree(), ..Answer::new(note, Effect::Acted) };
        if let Some(path) = place.in_tree()
            && let Ok(holders) = self.link.who_holds(vec![path]).await
            && !holders.is_empty()
        {
            answer.note(Note::Held { holders: &describe(&holders) });
        }
        answer
    }

    fn ask(&self, question: String, assumption: &str) -> Answer {
        if self.harness.holds_for_answers {
            return Answer::new(Note::QuestionSent, Effect::Looked)
                .ending(Ending::Asked { question });
        }
        self.link.send(ToLead::Assumption(format!("{} {}", question.trim(), assumption.trim())));
        Answer::new(Note::Decide, Effect::Looked)
    }

    async fn claim(&self, paths: Vec<String>) -> Result<Answer, ToolError> {
        let paths = paths.iter().map(|path| self.files.pattern_from_root(path)).collect();
        let holders = self.link.claim(paths).await.map_err(|why| ToolError::ClaimFailed { why })?;
        match holders.as_slice() {
            [] => Ok(Answer::new(Note::Claimed, Effect::Looked)),
            holders => Err(ToolError::Taken { holders: describe(holders) }),
        }
    }
}

pub fn reads_files(tool: &str) -> bool {
    matches!(tool, "read" | "grep" | "glob")
}

/// Whether calls to this tool can run beside each other.
pub fn only_looks(tool: &str) -> bool {
    reads_files(tool) || tool == "explore"
}

/// The list that a call to `todo` sets.
pub fn todo_items(call: &ToolCall) -> Option<Vec<String>> {
    let specs = (call.name == "todo").then(own_specs)?.ok()?;
    match arguments::parse(call, &specs) {
        Ok(Call::Todo { items }) => Some(items),
        _ => None,
    }
}

fn own_specs() -> serde_json::Result<Vec<ToolSpec>> {
    serde_json::from_str(&Tools.to_string())
}

fn describe(holders: &[Holder]) -> Vec<String> {
    holders.iter().map(|holder| format!("{} ({})", holder.name, holder.paths.join(" "))).collect()
}
