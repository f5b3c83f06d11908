//! Hooks: commands that hear of an event as JSON on stdin, and answer as they would to Claude Code.

use regex::Regex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::call::Call;
use super::clip;
use super::rules::Judge;
use crate::link::Link;
use crate::protocol::{Entry, Exit, Hook, HookEvent};
use crate::runner::{Capture, Command, Runner};

const BLOCKING_EXIT: Exit = Exit::Code(2);
const MAX_WORDS_CHARS: usize = 10_000;
/// Room for an `updatedInput` that holds a whole file.
const MAX_STDOUT_BYTES: usize = 4 << 20;

pub struct Hooks {
    hooks: Vec<(Hook, Option<Regex>)>,
    session: String,
    runner: Runner,
    link: Link,
}

/// From the mildest to the strictest.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    #[default]
    Silent,
    Allow,
    Ask(String),
    Block(String),
}

#[derive(Default)]
pub struct Heard {
    pub decision: Decision,
    pub remarks: Vec<String>,
}

/// What one hook answered.
struct Answer {
    is_blocking: bool,
    /// `Null` unless stdout was JSON.
    json: Value,
    stderr: String,
}

impl Hooks {
    pub fn new(hooks: &[Hook], runner: &Runner, link: &Link) -> Hooks {
        let compile = |hook: &Hook| {
            Some((hook.clone(), hook.matcher.as_deref().map(Regex::new).transpose().ok()?))
        };
        Hooks {
            hooks: hooks.iter().filter_map(compile).collect(),
            session: format!("pleach-{:016x}", fastrand::u64(..)),
            runner: runner.clone(),
            link: link.clone(),
        }
    }

    /// Hooks run one after another, so that each sees the input as the last one left it.
    pub async fn before(&self, id: &str, call: &mut Call, judge: &Judge) -> Heard {
        let mut heard = Heard::default();
        for hook in self.matching(HookEvent::PreToolUse, call, judge) {
            let answer = self.run(hook, tool_event(id, call)).await;
            if let Some(input) = answer.specific("updatedInput").as_object() {
                call.update(input.clone());
            }
            heard.remarks.extend(answer.context());
            heard.decision = heard.decision.max(match answer.decision() {
                _ if answer.halts() => Decision::Block(words(&answer.json["stopReason"])),
                Decision::Allow if !hook.is_users => Decision::Silent,
                decision => decision,
            });
        }
        heard
    }

    /// What hooks want the model to hear. The call has been made, so they can't block it.
    pub async fn after(&self, id: &str, call: &Call, result: &str, judge: &Judge) -> Vec<String> {
        let mut said = Vec::new();
        for hook in self.matching(HookEvent::PostToolUse, call, judge) {
            let mut event = tool_event(id, call);
            event["tool_response"] = response(call, result);
            let answer = self.run(hook, event).await;
            said.extend(answer.objection().into_iter().chain(answer.context()));
        }
        said
    }

    /// Why the agent must go on, if it must.
    pub async fn at_stop(&self, has_been_refused: bool) -> Option<String> {
        let mut answers = Vec::new();
        for (hook, _) in self.hooks.iter().filter(|(hook, _)| hook.event == HookEvent::Stop) {
            answers.push(self.run(hook, json!({"stop_hook_active": has_been_refused})).await);
        }
        let objections: Vec<_> = answers.iter().filter_map(Answer::objection).collect();
        (!objections.is_empty() && !answers.iter().any(Answer::halts))
            .then(|| objections.join("\n"))
    }

    fn matching(&self, event: HookEvent, call: &Call, judge: &Judge) -> Vec<&Hook> {
        let matching = self.hooks.iter().filter(|(hook, matcher)| {
            hook.event == event
                && matcher.as_ref().is_none_or(|matcher| matcher.is_match(&call.tool))
                && (hook.only_if.is_none()
                    || judge.first_match(hook.only_if.as_slice(), call).is_some())
        });
        matching.map(|(hook, _)| hook).collect()
    }

    async fn run(&self, hook: &Hook, mut event: Value) -> Answer {
        event["hook_event_name"] = json!(hook.event);
        event["session_id"] = json!(self.session);
        event["cwd"] = json!(self.runner.tree().to_string_lossy());
        event["permission_mode"] = json!("default");
        // The transcript is the lead's, and not in the form that a hook would expect.
        event["transcript_path"] = json!("/dev/null");

        let (mut stdout, mut stderr) =
            (Capture::new(MAX_STDOUT_BYTES), Capture::new(MAX_WORDS_CHARS));
        let exit = self.converse(hook, format!("{event}\n"), &mut stdout, &mut stderr).await;
        let stderr = stderr.into_text().trim().to_owned();
        if !exit.is_success() && exit != BLOCKING_EXIT {
            let text = format!("The {:?} hook `{}` {exit}. {stderr}", hook.event, hook.command);
            self.link.record(Entry::Output { text: format!("{}\n", text.trim_end()) });
        }
        let json = serde_json::from_str(&stdout.into_text()).unwrap_or_default();
        Answer { is_blocking: exit == BLOCKING_EXIT, json, stderr }
    }

    async fn converse(
        &self,
        hook: &Hook,
        input: String,
        stdout: &mut Capture,
        stderr: &mut Capture,
    ) -> Exit {
        let command = Command::sh(&hook.command).env("CLAUDE_PROJECT_DIR", self.runner.tree());
        let (process, mut to, mut from) = match self.runner.spawn_piped(command).await {
            Ok(started) => started,
            Err(error) => return Exit::NotStarted(error.to_string()),
        };
        let mut buffer = vec![0; 64 << 10];
        // A hook need not read its input, and what it leaves in the background may hold its pipes.
        let talk = async {
            let write = async move { _ = to.write_all(input.as_bytes()).await };
            let read = async {
                while let Ok(count @ 1..) = from.read(&mut buffer).await {
                    stdout.push(&buffer[..count]);
                }
            };
            tokio::join!(write, read);
            std::future::pending().await
        };
        let exit = tokio::select! {
            exit = process.follow(hook.time_limit, |bytes| stderr.push(bytes)) => exit,
            exit = talk => exit,
        };
        // Its last words may have come after tokio last looked.
        if let Ok(count) = rustix::io::read(&from, &mut buffer) {
            stdout.push(&buffer[..count]);
        }
        exit
    }
}

impl Answer {
    fn decision(&self) -> Decision {
        let (word, reason) = match self.specific("permissionDecision").as_str() {
            Some(word) => (Some(word), words(self.specific("permissionDecisionReason"))),
            None => (self.json["decision"].as_str(), words(&self.json["reason"])),
        };
        match word {
            Some("deny" | "block") if !reason.is_empty() => Decision::Block(reason),
            Some("deny" | "block") => Decision::Block(self.stderr.clone()),
            _ if self.is_blocking => Decision::Block(self.stderr.clone()),
            Some("ask" | "defer") => Decision::Ask(reason),
            Some("allow" | "approve") => Decision::Allow,
            _ => Decision::Silent,
        }
    }

    fn objection(&self) -> Option<String> {
        if let Decision::Block(why) = self.decision() { Some(why) } else { None }
    }

    fn halts(&self) -> bool {
        self.json["continue"] == false
    }

    fn context(&self) -> Option<String> {
        Some(words(self.specific("additionalContext"))).filter(|text| !text.is_empty())
    }

    fn specific(&self, field: &str) -> &Value {
        &self.json["hookSpecificOutput"][field]
    }
}

fn words(text: &Value) -> String {
    clip(text.as_str().unwrap_or_default(), MAX_WORDS_CHARS)
}

fn tool_event(id: &str, call: &Call) -> Value {
    json!({"tool_name": call.tool, "tool_input": call.input, "tool_use_id": id})
}

fn response(call: &Call, result: &str) -> Value {
    match (call.command(), call.text("file_path")) {
        (Some(_), _) => json!({"stdout": result, "stderr": "", "interrupted": false}),
        (_, Some(path)) => json!({"filePath": path, "content": result}),
        _ => json!([{"type": "text", "text": result}]),
    }
}
