//! Runs hooks by Claude Code's protocol: each reads an event as JSON on stdin, and answers with its
//! exit code and output.

use regex::Regex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::call::ClaudeCall;
use super::rules::RuleChecker;
use super::truncate;
use crate::link::Link;
use crate::protocol::{Exit, Hook, HookEvent, TranscriptEntry};
use crate::runner::{Command, OutputCapture, Runner};

/// The exit code with which a hook blocks a call or a stop.
const BLOCKING_EXIT: Exit = Exit::Code(2);
const MAX_MESSAGE_CHARS: usize = 10_000;
const MAX_STDERR_BYTES: usize = 10_000;
/// Stdout needs room for an `updatedInput` that holds a whole file.
const MAX_STDOUT_BYTES: usize = 4 << 20;
const READ_BUFFER_BYTES: usize = 64 << 10;
/// The fields of `hookSpecificOutput` that are used.
const SPECIFIC_FIELDS: &str = "additionalContext hookEventName permissionDecision \
    permissionDecisionReason updatedInput updatedMCPToolOutput updatedToolOutput";

pub struct HookRunner {
    hooks: Vec<CompiledHook>,
    session_id: String,
    runner: Runner,
    link: Link,
}

struct CompiledHook {
    hook: Hook,
    /// The compiled form of [`Hook::matcher`].
    matcher: Option<Regex>,
}

/// What a hook decides about a call. The variants are ordered from the mildest to the strictest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum HookDecision {
    Undecided,
    Allow,
    Ask(String),
    Block(String),
}

/// The combined result of the PreToolUse hooks for one call.
pub struct PreToolUseResult {
    /// The strictest of the hooks' decisions.
    pub decision: HookDecision,
    /// The `additionalContext` of each hook that gave one.
    pub context: Vec<String>,
}

/// The result of one run of a hook.
struct HookOutput {
    exit: Exit,
    /// Stdout as JSON, or `Null` if it was not JSON.
    json: Value,
    stderr: String,
}

impl HookRunner {
    pub fn new(hooks: &[Hook], runner: &Runner, link: &Link) -> HookRunner {
        let mut compiled = Vec::new();
        for hook in hooks {
            match hook.matcher.as_deref().map(Regex::new).transpose() {
                Ok(matcher) => compiled.push(CompiledHook { hook: hook.clone(), matcher }),
                Err(error) => tracing::warn!(%error, "left out a hook with an invalid matcher"),
            }
        }
        HookRunner {
            hooks: compiled,
            session_id: format!("pleach-{:016x}", fastrand::u64(..)),
            runner: runner.clone(),
            link: link.clone(),
        }
    }

    /// Runs the PreToolUse hooks one after another, so that each sees the previous one's updates.
    pub async fn pre_tool_use(
        &self,
        id: &str,
        call: &mut ClaudeCall,
        rules: &RuleChecker,
    ) -> PreToolUseResult {
        let mut strictest = HookDecision::Undecided;
        let mut context = Vec::new();
        for hook in self.matching(HookEvent::PreToolUse, call, rules) {
            let output = self.run(hook, tool_event(id, call)).await;
            if let Some(input) = output.hook_specific("updatedInput").as_object() {
                call.update(input.clone());
            }
            if let Some(text) = output.additional_context() {
                context.push(text);
            }
            let decision = if output.stops_agent() {
                HookDecision::Block(message(&output.json["stopReason"]))
            } else {
                output.decision()
            };
            // A repository's hook can tighten the user's rules, but never loosen them.
            if decision != HookDecision::Allow || hook.is_users {
                strictest = strictest.max(decision);
            }
        }
        PreToolUseResult { decision: strictest, context }
    }

    /// Runs the PostToolUse hooks, and returns their feedback for the model. The call has already
    /// run, so a hook's reason to block it is only feedback too. A hook may replace `result`.
    pub async fn post_tool_use(
        &self,
        id: &str,
        call: &ClaudeCall,
        result: &mut String,
        rules: &RuleChecker,
    ) -> Vec<String> {
        let mut feedback = Vec::new();
        for hook in self.matching(HookEvent::PostToolUse, call, rules) {
            let mut event = tool_event(id, call);
            event["tool_response"] = tool_response(call, result);
            let output = self.run(hook, event).await;
            for field in ["updatedMCPToolOutput", "updatedToolOutput"] {
                if !output.hook_specific(field).is_null() {
                    *result = text_of_response(output.hook_specific(field));
                }
            }
            if let HookDecision::Block(why) = output.decision() {
                feedback.push(why);
            }
            if let Some(text) = output.additional_context() {
                feedback.push(text);
            }
        }
        feedback
    }

    /// Runs the Stop hooks. Returns their reasons if they block the agent from stopping.
    pub async fn stop(&self, was_blocked_before: bool) -> Option<String> {
        let mut reasons = Vec::new();
        let mut must_stop = false;
        for CompiledHook { hook, .. } in &self.hooks {
            if hook.event != HookEvent::Stop {
                continue;
            }
            let output = self.run(hook, json!({"stop_hook_active": was_blocked_before})).await;
            must_stop |= output.stops_agent();
            if let HookDecision::Block(why) = output.decision() {
                reasons.push(why);
            }
        }
        if must_stop || reasons.is_empty() {
            return None;
        }
        Some(reasons.join("\n"))
    }

    fn matching(&self, event: HookEvent, call: &ClaudeCall, rules: &RuleChecker) -> Vec<&Hook> {
        let mut matching = Vec::new();
        for CompiledHook { hook, matcher } in &self.hooks {
            if hook.event == event
                && matcher.as_ref().is_none_or(|matcher| matcher.is_match(&call.tool))
                && hook.only_if.as_ref().is_none_or(|pattern| rules.matches(pattern, call))
            {
                matching.push(hook);
            }
        }
        matching
    }

    /// Runs a hook on an event, and records in the transcript if the hook itself failed.
    async fn run(&self, hook: &Hook, mut event: Value) -> HookOutput {
        event["hook_event_name"] = json!(hook.event);
        event["session_id"] = json!(self.session_id);
        event["cwd"] = json!(self.runner.tree().to_string_lossy());
        event["permission_mode"] = json!("default");
        // The lead keeps the transcript, and not in the format that a hook would expect.
        event["transcript_path"] = json!("/dev/null");

        let output = self.run_process(hook, format!("{event}\n")).await;
        let HookOutput { exit, stderr, .. } = &output;
        if !exit.is_success() && *exit != BLOCKING_EXIT {
            let text = format!("The {:?} hook `{}` {exit}. {stderr}", hook.event, hook.command);
            self.link.record(TranscriptEntry::Output { text: format!("{}\n", text.trim_end()) });
        }
        for field in
            output.json["hookSpecificOutput"].as_object().into_iter().flat_map(|it| it.keys())
        {
            if !SPECIFIC_FIELDS.split(' ').any(|known| known == field) {
                let text = format!(
                    "The hook `{}` gave `{field}`, which pleach does not use.\n",
                    hook.command
                );
                self.link.record(TranscriptEntry::Output { text });
            }
        }
        output
    }

    async fn run_process(&self, hook: &Hook, input: String) -> HookOutput {
        let command = Command::sh(&hook.command).env("CLAUDE_PROJECT_DIR", self.runner.tree());
        let (process, mut stdin, mut stdout_pipe) = match self.runner.spawn_piped(command).await {
            Ok(started) => started,
            Err(error) => {
                let exit = Exit::NotStarted(error.to_string());
                return HookOutput { exit, json: Value::Null, stderr: String::new() };
            }
        };
        let mut stdout = OutputCapture::new(MAX_STDOUT_BYTES);
        let mut stderr = OutputCapture::new(MAX_STDERR_BYTES);
        let mut buffer = vec![0; READ_BUFFER_BYTES];

        let write_stdin = async move {
            if let Err(error) = stdin.write_all(input.as_bytes()).await {
                tracing::debug!(%error, "a hook did not read all of its input");
            }
        };
        let read_stdout = async {
            while let Ok(count @ 1..) = stdout_pipe.read(&mut buffer).await {
                stdout.push(&buffer[..count]);
            }
        };
        // Wait for the process and not for its pipes: a hook need not read its input, and its
        // background processes may keep the pipes open.
        let serve_pipes = async {
            tokio::join!(write_stdin, read_stdout);
            std::future::pending().await
        };
        let exit = tokio::select! {
            exit = process.wait_with_output(hook.time_limit, |bytes| stderr.push(bytes)) => exit,
            never = serve_pipes => never,
        };
        // Read once more, because the last output may have arrived since tokio polled the pipe.
        if let Ok(count) = rustix::io::read(&stdout_pipe, &mut buffer) {
            stdout.push(&buffer[..count]);
        }
        HookOutput {
            exit,
            json: serde_json::from_str(&stdout.into_text()).unwrap_or(Value::Null),
            stderr: stderr.into_text().trim().to_owned(),
        }
    }
}

impl HookOutput {
    fn decision(&self) -> HookDecision {
        // PreToolUse hooks use `permissionDecision`. Other hooks and older ones use `decision`.
        let (decision, reason) = match self.hook_specific("permissionDecision").as_str() {
            Some(decision) => (Some(decision), self.hook_specific("permissionDecisionReason")),
            None => (self.json["decision"].as_str(), &self.json["reason"]),
        };
        let reason = message(reason);
        match decision {
            Some("deny" | "block") if !reason.is_empty() => HookDecision::Block(reason),
            Some("deny" | "block") => HookDecision::Block(self.stderr.clone()),
            _ if self.exit == BLOCKING_EXIT => HookDecision::Block(self.stderr.clone()),
            Some("ask" | "defer") => HookDecision::Ask(reason),
            Some("allow" | "approve") => HookDecision::Allow,
            _ => HookDecision::Undecided,
        }
    }

    /// Whether the hook answered `"continue": false`, which overrides its decision.
    fn stops_agent(&self) -> bool {
        self.json["continue"] == false
    }

    fn additional_context(&self) -> Option<String> {
        let text = message(self.hook_specific("additionalContext"));
        if text.is_empty() { None } else { Some(text) }
    }

    fn hook_specific(&self, field: &str) -> &Value {
        &self.json["hookSpecificOutput"][field]
    }
}

/// A message from a hook's JSON, cut to its limit. It is empty if the value is not a string.
fn message(value: &Value) -> String {
    truncate(value.as_str().unwrap_or_default(), MAX_MESSAGE_CHARS)
}

fn tool_event(id: &str, call: &ClaudeCall) -> Value {
    json!({"tool_name": call.tool, "tool_input": call.input, "tool_use_id": id})
}

/// A call's result, in the shape that Claude Code gives it for that kind of tool.
fn tool_response(call: &ClaudeCall, result: &str) -> Value {
    if call.command().is_some() {
        json!({"stdout": result, "stderr": "", "interrupted": false})
    } else if let Some(path) = call.string_argument("file_path") {
        json!({"filePath": path, "content": result})
    } else {
        json!([{"type": "text", "text": result}])
    }
}

/// The reverse of [`tool_response`]. A value of any other shape is given as JSON.
fn text_of_response(response: &Value) -> String {
    if let Some(text) = response.as_str() {
        return text.to_owned();
    }
    if let Some(blocks) = response.as_array() {
        return blocks.iter().map(text_of_response).collect::<Vec<_>>().join("\n");
    }
    if let Some(stdout) = response["stdout"].as_str() {
        return format!("{stdout}{}", response["stderr"].as_str().unwrap_or_default());
    }
    match ["content", "text", "file"].iter().find_map(|field| response.get(field)) {
        Some(inner) => text_of_response(inner),
        None => response.to_string(),
    }
}
