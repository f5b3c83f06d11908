//! The user's skills, MCP servers, hooks and rules, at work in one attempt.

mod call;
mod hooks;
mod mcp;
mod rules;
mod skills;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pleach_prompts::extensions::Said;
use serde::Deserialize;
use serde_json::Value;

use call::Call;
use hooks::{Decision, Hooks};
use mcp::Servers;
use rules::{Judge, Ruling};

use crate::link::Link;
use crate::protocol::{Harness, Skill};
use crate::runner::Runner;

/// How often hooks can send the agent back to work in one attempt.
const MAX_REFUSED_STOPS: u32 = 8;

/// Dropping this ends the servers.
pub struct Extensions {
    skills: Vec<Skill>,
    servers: Servers,
    tools: Vec<ExtraTool>,
    hooks: Hooks,
    judge: Judge,
    approved: Vec<String>,
    tree: PathBuf,
    /// What hooks said before a call, by its id. The model hears it with the result.
    remarks: Mutex<HashMap<String, Vec<String>>>,
    refused_stops: AtomicU32,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ExtraTool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Permit {
    Allow,
    /// The call's error result.
    Deny(String),
    /// `call` is shown to the user, and allowed once it is in [`Harness::approved`].
    Ask {
        call: String,
        result: String,
    },
}

impl Extensions {
    /// A server that fails or hangs is left out, and the transcript says so.
    pub async fn start(harness: &Harness, runner: &Runner, link: &Link) -> Extensions {
        let kit = &harness.kit;
        let servers = Servers::start(&kit.servers, runner, link).await;
        Extensions {
            skills: kit.skills.clone(),
            tools: skills::tool(&kit.skills).into_iter().chain(servers.tools()).collect(),
            servers,
            hooks: Hooks::new(&kit.hooks, runner, link),
            judge: Judge::new(kit.permissions.clone(), runner.tree()),
            approved: harness.approved.clone(),
            tree: runner.tree().to_owned(),
            remarks: Mutex::default(),
            refused_stops: AtomicU32::new(0),
        }
    }

    /// For the system prompt. Often empty.
    pub fn instructions(&self) -> String {
        let parts = skills::listing(&self.skills).into_iter().chain(self.servers.instructions());
        parts.collect::<Vec<_>>().join("\n\n")
    }

    /// In a stable order, since they are part of the cached prefix.
    pub fn tools(&self) -> &[ExtraTool] {
        &self.tools
    }

    /// `None` if the tool is not one of [`Extensions::tools`].
    pub async fn call(&self, name: &str, arguments: &Value) -> Option<Result<String, String>> {
        if name == skills::TOOL && !self.skills.is_empty() {
            return Some(skills::load(&self.skills, arguments));
        }
        self.servers.call(name, arguments).await
    }

    /// Asks the hooks, which may change the arguments, and then the rules.
    pub async fn before(&self, id: &str, name: &str, arguments: &mut Value) -> Permit {
        let mut call = self.describe(name, arguments);
        // Judged as it was made too, so that no hook can reword a call to get it past a rule.
        let as_made = self.judge.rule_on(&call);
        let heard = self.hooks.before(id, &mut call, &self.judge).await;
        call.write_back(arguments);

        let reason_to_ask = match (as_made.max(self.judge.rule_on(&call)), heard.decision) {
            (Ruling::Deny { rule }, _) => {
                return Permit::Deny(Said::DeniedByRule { rule: &rule }.to_string());
            }
            (_, Decision::Block(why)) => {
                return Permit::Deny(Said::DeniedByHook { why: &why }.to_string());
            }
            (_, Decision::Ask(why)) | (Ruling::Ask { rule: why }, _) => Some(why),
            (Ruling::Unlisted, Decision::Silent) => Some(String::new()),
            (Ruling::Unlisted, Decision::Allow) | (Ruling::Runs, _) => None,
        };
        if let Some(why) = reason_to_ask
            && !self.approved.contains(&call.summary())
        {
            let result = Said::NeedsApproval { why: &why }.to_string();
            return Permit::Ask { call: call.summary(), result };
        }
        if !heard.remarks.is_empty() {
            self.remarks().insert(id.to_owned(), heard.remarks);
        }
        Permit::Allow
    }

    /// What hooks have to add to a call's result.
    pub async fn after(
        &self,
        id: &str,
        name: &str,
        arguments: &Value,
        result: &str,
    ) -> Option<String> {
        let said = self.hooks.after(id, &self.describe(name, arguments), result, &self.judge).await;
        let earlier = self.remarks().remove(id).unwrap_or_default();
        let text = [earlier, said].concat().join("\n");
        (!text.is_empty()).then(|| Said::HookFeedback { text: &text }.to_string())
    }

    /// What the agent is told, if a hook wants it to go on.
    pub async fn at_stop(&self) -> Option<String> {
        let refused = self.refused_stops.load(Ordering::Relaxed);
        if refused >= MAX_REFUSED_STOPS {
            return None;
        }
        let why = self.hooks.at_stop(refused > 0).await?;
        self.refused_stops.fetch_add(1, Ordering::Relaxed);
        Some(Said::NotDone { why: &why }.to_string())
    }

    fn describe(&self, name: &str, arguments: &Value) -> Call {
        Call::new(self.servers.full_name(name).unwrap_or(name), arguments, &self.tree)
    }

    fn remarks(&self) -> MutexGuard<'_, HashMap<String, Vec<String>>> {
        self.remarks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn clip(text: &str, most_characters: usize) -> String {
    text.trim().chars().take(most_characters).collect()
}
