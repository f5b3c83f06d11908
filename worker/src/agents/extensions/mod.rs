//! Applies the user's skills, MCP servers, hooks and rules during one attempt.

mod call;
mod hooks;
mod mcp;
mod rules;
mod skills;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pleach_prompts::extensions::ExtensionMessage;
use serde::Deserialize;
use serde_json::Value;

use call::ClaudeCall;
use hooks::{HookDecision, HookRunner};
use mcp::McpServers;
use rules::{RuleChecker, RuleDecision};

use crate::link::Link;
use crate::protocol::{Harness, Image, Skill};
use crate::runner::Runner;

/// How many times Stop hooks can send the agent back to work in one attempt.
const MAX_BLOCKED_STOPS: u32 = 8;

/// The running extensions of one attempt. Dropping this value ends the MCP servers.
pub struct ActiveExtensions {
    skills: Vec<Skill>,
    servers: McpServers,
    tools: Vec<ExtraTool>,
    hooks: HookRunner,
    rules: RuleChecker,
    /// The summaries of the calls that a person has approved.
    approved: Vec<String>,
    tree: PathBuf,
    /// Context from PreToolUse hooks, by call id. The model gets it with the call's result.
    pending_context: Mutex<HashMap<String, Vec<String>>>,
    blocked_stops: AtomicU32,
}

/// A tool that an extension adds to the agent's own tools.
#[derive(Clone, Debug, Deserialize)]
pub struct ExtraTool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// What such a tool gives back.
#[derive(Debug, Default, PartialEq)]
pub struct ExtraOutput {
    pub text: String,
    pub images: Vec<Image>,
}

/// Whether a tool call may run.
#[derive(Debug, PartialEq, Eq)]
pub enum Permit {
    Allow,
    /// The call must not run. The text is its error result.
    Deny(String),
    /// `call` is shown to the user, and allowed once it is in [`Harness::approved`].
    Ask {
        call: String,
        result: String,
    },
}

impl ActiveExtensions {
    /// Starts the MCP servers. A server that fails or hangs is left out, and the transcript says so.
    pub async fn start(harness: &Harness, runner: &Runner, link: &Link) -> ActiveExtensions {
        let configured = &harness.kit;
        let servers = McpServers::start(&configured.servers, runner, link).await;
        let mut tools = Vec::new();
        if let Some(skill_tool) = skills::tool(&configured.skills) {
            tools.push(skill_tool);
        }
        tools.extend(servers.tools());
        ActiveExtensions {
            skills: configured.skills.clone(),
            servers,
            tools,
            hooks: HookRunner::new(&configured.hooks, runner, link),
            rules: RuleChecker::new(configured.permissions.clone(), runner.tree()),
            approved: harness.approved.clone(),
            tree: runner.tree().to_owned(),
            pending_context: Mutex::default(),
            blocked_stops: AtomicU32::new(0),
        }
    }

    /// The extensions' part of the system prompt, which is often empty.
    pub fn instructions(&self) -> String {
        let mut sections = Vec::new();
        if let Some(listing) = skills::listing(&self.skills) {
            sections.push(listing);
        }
        sections.extend_from_slice(self.servers.instructions());
        sections.join("\n\n")
    }

    /// The extra tools. Their order is stable, because they are part of the cached prompt prefix.
    pub fn tools(&self) -> &[ExtraTool] {
        &self.tools
    }

    /// Calls one of [`ActiveExtensions::tools`]. Returns `None` for any other tool.
    pub async fn call(&self, name: &str, arguments: &Value) -> Option<Result<ExtraOutput, String>> {
        if name == skills::TOOL_NAME && !self.skills.is_empty() {
            let loaded = skills::load(&self.skills, arguments);
            return Some(loaded.map(|text| ExtraOutput { text, images: Vec::new() }));
        }
        self.servers.call(name, arguments).await
    }

    /// Decides whether a call may run, by the PreToolUse hooks and the rules. Hooks may change
    /// the arguments.
    pub async fn before(&self, id: &str, name: &str, arguments: &mut Value) -> Permit {
        let mut call = self.claude_call(name, arguments);
        // Check the original call too, so that a hook can't rewrite a call to get it past a rule.
        let on_original = self.rules.check(&call);
        let from_hooks = self.hooks.pre_tool_use(id, &mut call, &self.rules).await;
        call.write_back(arguments);
        let from_rules = on_original.max(self.rules.check(&call));

        let permit = match (from_rules, from_hooks.decision) {
            (RuleDecision::Deny { rule }, _) => {
                Permit::Deny(ExtensionMessage::DeniedByRule { rule: &rule }.to_string())
            }
            (_, HookDecision::Block(why)) => {
                Permit::Deny(ExtensionMessage::DeniedByHook { why: &why }.to_string())
            }
            (_, HookDecision::Ask(why)) => self.ask_unless_approved(&call, &why),
            (RuleDecision::Ask { rule }, _) => self.ask_unless_approved(&call, &rule),
            (RuleDecision::Unlisted, HookDecision::Undecided) => {
                self.ask_unless_approved(&call, "")
            }
            (RuleDecision::Unlisted, HookDecision::Allow) | (RuleDecision::Allow, _) => {
                Permit::Allow
            }
        };
        if permit == Permit::Allow && !from_hooks.context.is_empty() {
            self.pending_context().insert(id.to_owned(), from_hooks.context);
        }
        permit
    }

    /// Runs the PostToolUse hooks, which may replace `result`. Returns the text that hooks add to the call's result, if any.
    pub async fn after(
        &self,
        id: &str,
        name: &str,
        arguments: &Value,
        result: &mut String,
    ) -> Option<String> {
        let call = self.claude_call(name, arguments);
        let feedback = self.hooks.post_tool_use(id, &call, result, &self.rules).await;
        let mut lines = self.pending_context().remove(id).unwrap_or_default();
        lines.extend(feedback);
        let text = lines.join("\n");
        if text.is_empty() {
            return None;
        }
        Some(ExtensionMessage::HookFeedback { text: &text }.to_string())
    }

    /// Runs the Stop hooks. Returns a prompt for the agent if a hook wants it to continue.
    pub async fn at_stop(&self) -> Option<String> {
        let blocked_stops = self.blocked_stops.load(Ordering::Relaxed);
        if blocked_stops >= MAX_BLOCKED_STOPS {
            return None;
        }
        let why = self.hooks.stop(blocked_stops > 0).await?;
        self.blocked_stops.fetch_add(1, Ordering::Relaxed);
        Some(ExtensionMessage::NotDone { why: &why }.to_string())
    }

    fn ask_unless_approved(&self, call: &ClaudeCall, why: &str) -> Permit {
        let summary = call.summary();
        if self.approved.contains(&summary) {
            return Permit::Allow;
        }
        Permit::Ask { call: summary, result: ExtensionMessage::NeedsApproval { why }.to_string() }
    }

    fn claude_call(&self, name: &str, arguments: &Value) -> ClaudeCall {
        let name = self.servers.full_name(name).unwrap_or(name);
        ClaudeCall::new(name, arguments, &self.tree)
    }

    fn pending_context(&self) -> MutexGuard<'_, HashMap<String, Vec<String>>> {
        self.pending_context.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Trims the text, and keeps at most its first `max_chars` characters.
fn truncate(text: &str, max_chars: usize) -> String {
    text.trim().chars().take(max_chars).collect()
}
