//! One source of settings: the flags, the repository's file or the user's.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use pleach_locks::PathPattern;
use pleach_meter::{Price, ProviderConfig};
use pleach_worker::protocol::Rules;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Kubernetes, RemoteSlots};
use crate::amount::{Count, Dollars, Size, Span};
use crate::plan::AgentKind;
use crate::{Problem, Result, text};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layer {
    pub workers: Option<NonZeroU16>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub agent: Option<AgentKind>,
    pub agent_command: Option<String>,
    pub agent_login: Option<bool>,
    pub allow_red: Option<bool>,
    pub until_green: Option<bool>,
    pub notify: Option<String>,
    pub trust: Option<bool>,
    pub launcher: Option<String>,
    pub remote: Option<RemoteSlots>,
    pub kubernetes: Kubernetes,
    pub caps: Caps,
    pub gate: Gate,
    pub worktree: Worktree,
    pub sandbox: Sandbox,
    pub builtin: Builtin,
    pub commands: Rules,
    pub roles: BTreeMap<String, Role>,
    pub providers: Option<BTreeMap<String, ProviderConfig>>,
    pub prices: Option<BTreeMap<String, Price>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    pub prompt: Option<String>,
    pub agent: Option<AgentKind>,
    pub agent_command: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub worker_tokens: Option<Count>,
    pub worker_usd: Option<Dollars>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxMode {
    Auto,
    Off,
    Bubblewrap,
    Landlock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AtUsageLimit {
    Wait,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    Decide,
    Hold,
}

/// Reads a flag's value as a settings file would spell it.
pub fn parse_choice<T: serde::de::DeserializeOwned>(
    name: &str,
) -> std::result::Result<T, serde::de::value::Error> {
    T::deserialize(serde::de::value::StrDeserializer::new(name))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub mode: Option<SandboxMode>,
    pub network: Option<bool>,
    pub ports: Option<Vec<u16>>,
    pub variables: Option<Vec<String>>,
    pub read: Option<Vec<PathBuf>>,
    pub write: Option<Vec<PathBuf>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Builtin {
    pub steps: Option<NonZeroU32>,
    pub compact_at: Option<Count>,
    pub context_window: Option<Count>,
    pub ask: Option<Ask>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Caps {
    pub worker_tokens: Option<Count>,
    pub run_tokens: Option<Count>,
    pub worker_usd: Option<Dollars>,
    pub run_usd: Option<Dollars>,
    pub cache_read_weight: Option<f64>,
    pub attempts: Option<NonZeroU32>,
    pub attempt_time: Option<Span>,
    pub deadline: Option<Span>,
    pub free_disk: Option<Size>,
    pub rounds_without_gain: Option<NonZeroU32>,
    pub at_usage_limit: Option<AtUsageLimit>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    pub test: Option<String>,
    pub quick: Option<String>,
    pub results: Option<String>,
    pub protect: Option<Vec<PathPattern>>,
    pub held_out: Option<PathBuf>,
    pub slots: Option<NonZeroU16>,
    pub at_once: Option<NonZeroU16>,
    pub reruns: Option<u8>,
    pub timeout: Option<Span>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Worktree {
    pub setup: Option<String>,
    pub keep: Option<Vec<String>>,
}

/// Settings with which a cloned repository could take the user's key, leave the sandbox or misstate the bill.
const USER_ONLY: [&str; 11] = [
    "launcher",
    "remote",
    "kubernetes",
    "base_url",
    "providers",
    "prices",
    "agent_login",
    "notify",
    "trust",
    "sandbox",
    "gate.held_out",
];

impl Layer {
    /// Reads a settings file. One that does not exist sets nothing.
    pub(super) fn read(path: &Path) -> Result<Layer> {
        if !path.exists() {
            return Ok(Layer::default());
        }
        text::parse_toml(&text::read(path)?, &path.display().to_string(), proper_place)
    }

    /// Refuses what only the user may set.
    pub(super) fn require_harmless(&self, path: &Path, user_file: &Path) -> Result<()> {
        let (settings, unset) = (self.to_value(), Layer::default().to_value());
        let find = |key: &str, settings| {
            key.split('.').fold(settings, |table: &Value, name| &table[name]).clone()
        };
        match USER_ONLY.iter().find(|key| find(key, &settings) != find(key, &unset)) {
            Some(key) => Err(Problem::new(
                format!("{} sets `{key}`, which a repository is not trusted with", path.display()),
                format!("If you want it, move it to {}.", user_file.display()),
            )),
            None => Ok(()),
        }
    }

    /// Takes back any cap that this layer has set looser than the user's.
    pub(super) fn tighten_to(&mut self, users: &Layer) {
        fn tighten<T: PartialOrd>(ours: &mut Option<T>, theirs: Option<T>) {
            ours.take_if(|ours| theirs.is_some_and(|theirs| *ours > theirs));
        }
        let (ours, user) = (&mut self.caps, &users.caps);
        for (name, role) in &mut self.roles {
            let theirs = users.roles.get(name);
            tighten(
                &mut role.worker_tokens,
                theirs.and_then(|role| role.worker_tokens).or(user.worker_tokens),
            );
            tighten(
                &mut role.worker_usd,
                theirs.and_then(|role| role.worker_usd).or(user.worker_usd),
            );
        }
        tighten(&mut ours.worker_tokens, user.worker_tokens);
        tighten(&mut ours.run_tokens, user.run_tokens);
        tighten(&mut ours.worker_usd, user.worker_usd);
        tighten(&mut ours.run_usd, user.run_usd);
        tighten(&mut ours.attempts, user.attempts);
        tighten(&mut ours.attempt_time, user.attempt_time);
        tighten(&mut ours.deadline, user.deadline);
        tighten(&mut ours.rounds_without_gain, user.rounds_without_gain);
        ours.free_disk.take_if(|floor| Some(*floor) < user.free_disk);
        // A smaller weight would stretch every token cap.
        if user.cache_read_weight.is_some()
            || user.worker_tokens.is_some()
            || user.run_tokens.is_some()
        {
            ours.cache_read_weight
                .take_if(|weight| *weight < user.cache_read_weight.unwrap_or(1.0));
        }
    }

    /// This layer, with `lower` filling in whatever it does not set.
    pub fn over(&self, lower: &Layer) -> Result<Layer> {
        let mut lower = lower.clone();
        // Each of these pairs is one choice.
        if self.agent.is_some() || self.agent_command.is_some() {
            (lower.agent, lower.agent_command) = (None, None);
        }
        if self.launcher.is_some() || self.kubernetes.image.is_some() {
            (lower.launcher, lower.kubernetes.image) = (None, None);
        }
        let mut settings = self.to_value();
        fill(&mut settings, lower.to_value());
        serde_json::from_value(settings).map_err(Problem::plain)
    }

    fn to_value(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

fn fill(upper: &mut Value, lower: Value) {
    match (upper, lower) {
        (Value::Object(upper), Value::Object(lower)) => {
            lower
                .into_iter()
                .for_each(|(key, value)| fill(upper.entry(key).or_insert(Value::Null), value));
        }
        (upper @ Value::Null, lower) => *upper = lower,
        _ => {}
    }
}

/// Where a real setting belongs, if it turned up under the wrong heading.
fn proper_place(key: &str) -> Option<String> {
    let Value::Object(top) = Layer::default().to_value() else { return None };
    if top.contains_key(key) {
        return Some(format!("Move `{key}` to the top of the file, above every [heading]."));
    }
    let (table, _) = top.iter().find(|(_, table)| table.get(key).is_some())?;
    Some(format!("Move `{key}` under [{table}]."))
}
