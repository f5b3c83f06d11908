//! The built-in agent's tools. An error goes back to the model as text that says what to change.

mod arguments;
mod bash;
mod edit;
mod files;
mod jobs;
mod kill_by_name;
mod output;
mod read;
mod search;
mod setup;
#[cfg(test)]
mod tests;
mod utf16;

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use pleach_prompts::agent::{LockHolder, NotUtf8, Note, ToolError, Tools};
use serde::Deserialize;
use serde_json::Value;

use bash::Shell;
pub use files::Files;
use files::ResolvedPath;
pub use output::{Effect, ToolOutput};

use super::builtin::explore;
use super::extensions::{ActiveExtensions, ExtraOutput, Permit};
use super::headline;
use crate::link::Link;
use crate::protocol::{AgentPurpose, Ending, Harness, Holder, Model, ToLead, ToolCall, ToolSpec};
use crate::runner::Runner;

const MIN_RESULT_BYTES: usize = 2_000;
const MAX_RESULT_BYTES: usize = 30_000;
const MAX_TODO_BYTES: usize = 3_000;

/// A call to one of the agent's own tools, with typed arguments.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum BuiltinCall {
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
    Pull {},
    Claim { paths: Vec<String> },
}

/// A call that the user's rules and hooks allow.
pub struct PermittedCall<'c> {
    call: &'c ToolCall,
    /// The arguments, with any changes that hooks made.
    arguments: Value,
}

/// The tools of one attempt, and all that they work with.
pub struct Toolbox<'a> {
    pub model: &'a Model,
    pub harness: &'a Harness,
    pub extensions: &'a ActiveExtensions,
    pub runner: &'a Runner,
    pub link: &'a Link,
    /// The built-in tools, followed by those of the extensions.
    specs: Vec<ToolSpec>,
    files: Arc<Files>,
    shell: Shell,
    max_result_bytes: Cell<usize>,
}

impl<'a> Toolbox<'a> {
    pub fn new(
        model: &'a Model,
        harness: &'a Harness,
        extensions: &'a ActiveExtensions,
        runner: &'a Runner,
        link: &'a Link,
    ) -> io::Result<Toolbox<'a>> {
        let mut specs = builtin_specs()?;
        if harness.setup.is_none() {
            specs.retain(|spec| spec.name != "setup");
        }
        if harness.duty != AgentPurpose::Task {
            specs.retain(|spec| spec.name != "claim" && spec.name != "pull");
        }
        specs.extend(extensions.tools().iter().map(|tool| ToolSpec {
            name: tool.name.clone(),
            description: tool.description.clone(),
            parameters: tool.parameters.clone(),
        }));
        Ok(Toolbox {
            model,
            harness,
            extensions,
            runner,
            link,
            specs,
            files: Arc::new(Files::open(runner.tree(), runner.temp_dir())?),
            shell: Shell::default(),
            max_result_bytes: Cell::new(max_result_bytes_for(model)),
        })
    }

    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn max_result_bytes(&self) -> usize {
        self.max_result_bytes.get()
    }

    pub fn halve_max_result_bytes(&self) {
        self.max_result_bytes.update(|bytes| (bytes / 2).max(MIN_RESULT_BYTES));
    }

    /// Makes an output from text of any length. See [`ToolOutput::truncated`].
    pub fn truncated_output(&self, text: &str, effect: Effect) -> ToolOutput {
        ToolOutput::truncated(text, effect, self.max_result_bytes(), &self.files)
    }

    /// Checks a call's arguments, and then asks the user's hooks and rules whether it may run.
    pub async fn permit<'c>(
        &self,
        call: &'c ToolCall,
        offered: &[ToolSpec],
    ) -> Result<PermittedCall<'c>, ToolOutput> {
        let spec = arguments::find_spec(call, offered)?;
        let mut arguments = arguments::parse_object(&call.arguments)?;
        // An extension's tool validates its own arguments.
        let is_extension = self.extensions.tools().iter().any(|tool| tool.name == call.name);
        if !is_extension {
            arguments = arguments::conform_to_schema(arguments, &spec.parameters)?;
        }
        let mut arguments = Value::Object(arguments);
        match self.extensions.before(&call.id, &call.name, &mut arguments).await {
            Permit::Allow => Ok(PermittedCall { call, arguments }),
            Permit::Deny(result) => Err(self.truncated_output(&result, Effect::Failed)),
            Permit::Ask { call, result } => {
                let refusal = self.truncated_output(&result, Effect::Failed);
                Err(refusal.with_ending(Ending::NeedsApproval { call }))
            }
        }
    }

    pub async fn run(&self, permitted: PermittedCall<'_>) -> ToolOutput {
        let ToolCall { id, name, .. } = permitted.call;
        let arguments = &permitted.arguments;
        let subject = arguments::subject(arguments).trim();
        self.link.report_activity(headline(&format!("{name} {subject}")));

        let mut output = match self.extensions.call(name, arguments).await {
            Some(Ok(ExtraOutput { text, images })) => {
                ToolOutput { images, ..self.truncated_output(&text, Effect::MayHaveChanged) }
            }
            Some(Err(error)) => self.truncated_output(&error, Effect::Failed),
            None => self.run_builtin(name, arguments).await.unwrap_or_else(ToolOutput::from),
        };
        if output.text.trim().is_empty() {
            output.add_line(Note::NoOutput);
        }
        let mut text = output.text.clone();
        let feedback = self.extensions.after(id, name, arguments, &mut text).await;
        if text != output.text {
            output.text = self.truncated_output(&text, output.effect).text;
            output.images.clear();
        }
        if let Some(feedback) = feedback {
            let feedback = self.truncated_output(&feedback, output.effect);
            output.add_line(feedback.text);
        }
        output
    }

    async fn run_builtin(&self, name: &str, arguments: &Value) -> Result<ToolOutput, ToolError> {
        match arguments::to_builtin_call(name, arguments)? {
            BuiltinCall::Bash { command, timeout, background } => {
                if kill_by_name::is_in(&command) {
                    Err(ToolError::KillsByName)
                } else if background == Some(true) {
                    Ok(self.shell.start_job(&command, self).await)
                } else {
                    Ok(self.shell.run(&command, timeout, self).await)
                }
            }
            BuiltinCall::Job { id, wait, stop } => {
                self.shell.check_job(id, wait, stop == Some(true), self).await
            }
            BuiltinCall::Read { path, offset, limit } => read::run(self, &path, offset, limit),
            BuiltinCall::Write { path, content } => self.write(&path, &content).await,
            BuiltinCall::Edit { path, old, new } => self.edit(&path, &old, &new).await,
            BuiltinCall::Grep { pattern, path, glob } => {
                search::run(self, path, glob, Some(pattern)).await
            }
            BuiltinCall::Glob { pattern, path } => {
                search::run(self, path, Some(pattern), None).await
            }
            // The future is boxed because it is recursive: the subagent runs tools too.
            BuiltinCall::Explore { question } => Ok(Box::pin(explore::run(&question, self)).await),
            BuiltinCall::Todo { items } => accept_todo_list(&items),
            BuiltinCall::Ask { question, assumption } => Ok(self.ask(question, &assumption)),
            BuiltinCall::Setup {} => Ok(setup::run(self).await),
            BuiltinCall::Pull {} => {
                Ok(ToolOutput::new(Note::Pulling, Effect::MayHaveChanged)
                    .with_ending(Ending::Pulls))
            }
            BuiltinCall::Claim { paths } => self.claim(&paths).await,
        }
    }

    async fn write(&self, path: &str, content: &str) -> Result<ToolOutput, ToolError> {
        let file = self.files.resolve(path)?;
        // `read` shows U+FFFD for bytes that are not UTF-8. Writing that back would destroy them.
        if content.contains(char::REPLACEMENT_CHARACTER)
            && let Ok(existing) = self.files.read_bytes(&file)
            && files::has_unknown_encoding(&existing)
        {
            return Ok(ToolOutput::new(NotUtf8::WriteRefused, Effect::Failed));
        }
        self.files.write(&file, content.as_bytes())?;
        Ok(self.report_change(&file, Note::Wrote { path }).await)
    }

    async fn edit(&self, path: &str, old: &str, new: &str) -> Result<ToolOutput, ToolError> {
        let file = self.files.resolve(path)?;
        let line = edit::run(&self.files, &file, old, new)?;
        Ok(self.report_change(&file, Note::Edited { path, line }).await)
    }

    /// Makes the output for a changed file, with a warning if another task holds the file's lock.
    async fn report_change(&self, file: &ResolvedPath, note: Note<'_>) -> ToolOutput {
        let mut output = ToolOutput::new(note, Effect::MayHaveChanged);
        let Some(path) = file.path_in_tree() else { return output };
        match self.link.who_holds(vec![path.clone()]).await {
            Ok(holders) if holders.is_empty() => {}
            Ok(holders) => output.add_line(Note::Held { holders: &describe_holders(&holders) }),
            Err(error) => tracing::warn!(path, %error, "could not find out who holds a file"),
        }
        output.touched_file = Some(path);
        output
    }

    fn ask(&self, question: String, assumption: &str) -> ToolOutput {
        if self.harness.holds_for_answers {
            let output = ToolOutput::new(Note::QuestionSent, Effect::Unchanged);
            return output.with_ending(Ending::Asked { question });
        }
        self.link.send(ToLead::Assumption(format!("{} {}", question.trim(), assumption.trim())));
        ToolOutput::new(Note::Decide, Effect::Unchanged)
    }

    async fn claim(&self, paths: &[String]) -> Result<ToolOutput, ToolError> {
        let paths = paths.iter().map(|path| self.files.relative_glob(path)).collect();
        let holders = self.link.claim(paths).await.map_err(|why| ToolError::ClaimFailed { why })?;
        if !holders.is_empty() {
            return Err(ToolError::Taken { holders: describe_holders(&holders) });
        }
        Ok(ToolOutput::new(Note::Claimed, Effect::Unchanged))
    }
}

pub fn only_reads_files(tool: &str) -> bool {
    matches!(tool, "read" | "grep" | "glob")
}

pub fn can_run_concurrently(tool: &str) -> bool {
    only_reads_files(tool) || tool == "explore"
}

/// The list that a call sets, if it is a valid call to `todo`.
pub fn todo_items(call: &ToolCall) -> Option<Vec<String>> {
    if call.name != "todo" {
        return None;
    }
    let specs = builtin_specs().ok()?;
    match arguments::parse(call, &specs) {
        Ok(BuiltinCall::Todo { items }) => Some(items),
        _ => None,
    }
}

/// Only checks the list's size. Nothing is stored: a compaction finds the list in the conversation.
fn accept_todo_list(items: &[String]) -> Result<ToolOutput, ToolError> {
    if items.join("\n").len() >= MAX_TODO_BYTES {
        return Err(ToolError::TodoTooLong { most: MAX_TODO_BYTES });
    }
    Ok(ToolOutput::new(Note::TodoKept, Effect::Unchanged))
}

/// A result may have one byte for each token of the context window, which fills about a quarter.
fn max_result_bytes_for(model: &Model) -> usize {
    let Some(window) = model.context_window else { return MAX_RESULT_BYTES };
    usize::try_from(window).unwrap_or(usize::MAX).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES)
}

pub fn builtin_specs() -> serde_json::Result<Vec<ToolSpec>> {
    serde_json::from_str(&Tools.to_string())
}

fn describe_holders(holders: &[Holder]) -> Vec<String> {
    holders
        .iter()
        .map(|holder| LockHolder { name: &holder.name, paths: &holder.paths }.to_string())
        .collect()
}
