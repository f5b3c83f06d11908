//! One source of settings: the flags, the repository's file or the user's.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use pleach_locks::PathPattern;
use pleach_meter::{Price, ProviderConfig};
use pleach_worker::protocol::Rules;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::forge::Forge;
use super::{Kubernetes, Measure, PullMode, RemoteSlots, ScoreSettings, TestEdits, providers};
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_open: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pr: Option<PullMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issues: Option<String>,
    pub notify: Option<String>,
    pub trust: Option<bool>,
    pub launcher: Option<String>,
    pub remote: Option<RemoteSlots>,
    pub kubernetes: Kubernetes,
    pub forge: Forge,
    pub caps: Caps,
    pub gate: Gate,
    pub score: ScoreSettings,
    pub worktree: Worktree,
    pub sandbox: Sandbox,
    pub builtin: Builtin,
    pub commands: Rules,
    pub roles: BTreeMap<String, Role>,
    #[serde(deserialize_with = "providers::deserialize")]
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<NonZeroU16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settle_conflicts: Option<bool>,
    pub results: Option<String>,
    pub protect: Option<Vec<PathPattern>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_edits: Option<TestEdits>,
    pub held_out: Option<PathBuf>,
    pub slots: Option<NonZeroU16>,
    pub at_once: Option<NonZeroU16>,
    pub reruns: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_checks: Option<u16>,
    pub timeout: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<Vec<Measure>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Worktree {
    pub setup: Option<String>,
    pub keep: Option<Vec<String>>,
}

/// Settings with which a cloned repository could take the user's key, leave the sandbox, push, or
/// misstate the bill.
const USER_ONLY: [&str; 15] = [
    "pr",
    "issues",
    "forge",
    "keep_open",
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

    /// Refuses the keys that only the user may set. `path` is the file that this layer came from.
    pub(super) fn refuse_user_only_keys(&self, path: &Path, user_file: &Path) -> Result<()> {
        let settings = self.to_value();
        let unset = Layer::default().to_value();
        for key in USER_ONLY {
            let pointer = format!("/{}", key.replace('.', "/"));
            if settings.pointer(&pointer) != unset.pointer(&pointer) {
                return Err(Problem::new(
                    format!(
                        "{} sets `{key}`, which a repository is not trusted with",
                        path.display()
                    ),
                    format!("If you want it, move it to {}.", user_file.display()),
                ));
            }
        }
        Ok(())
    }

    /// Unsets every cap and rule that is looser here than in the user's layer, so that the user's applies.
    pub(super) fn drop_caps_looser_than(&mut self, users: &Layer) {
        unset_if_above(&mut self.gate.test_edits, Some(users.gate.test_edits.unwrap_or_default()));
        let ours = &mut self.caps;
        let theirs = &users.caps;
        for (name, role) in &mut self.roles {
            let their_role = users.roles.get(name).cloned().unwrap_or_default();
            unset_if_above(
                &mut role.worker_tokens,
                their_role.worker_tokens.or(theirs.worker_tokens),
            );
            unset_if_above(&mut role.worker_usd, their_role.worker_usd.or(theirs.worker_usd));
        }
        unset_if_above(&mut ours.worker_tokens, theirs.worker_tokens);
        unset_if_above(&mut ours.run_tokens, theirs.run_tokens);
        unset_if_above(&mut ours.worker_usd, theirs.worker_usd);
        unset_if_above(&mut ours.run_usd, theirs.run_usd);
        unset_if_above(&mut ours.attempts, theirs.attempts);
        unset_if_above(&mut ours.attempt_time, theirs.attempt_time);
        unset_if_above(&mut ours.deadline, theirs.deadline);
        unset_if_above(&mut ours.rounds_without_gain, theirs.rounds_without_gain);
        unset_if_below(&mut ours.free_disk, theirs.free_disk);
        // A lower weight for cache reads would stretch every token cap that the user has set.
        let has_token_cap = theirs.worker_tokens.is_some() || theirs.run_tokens.is_some();
        if has_token_cap || theirs.cache_read_weight.is_some() {
            unset_if_below(&mut ours.cache_read_weight, theirs.cache_read_weight.or(Some(1.0)));
        }
    }

    /// Whether both layers set the same values.
    pub(crate) fn is_same_as(&self, other: &Layer) -> bool {
        self.to_value() == other.to_value()
    }

    /// This layer, with `lower` filling in whatever it does not set.
    pub fn over(&self, lower: &Layer) -> Result<Layer> {
        let mut lower = lower.clone();
        // Each of these pairs of keys is one choice, so setting either key overrides both.
        if self.agent.is_some() || self.agent_command.is_some() {
            lower.agent = None;
            lower.agent_command = None;
        }
        if self.launcher.is_some() || self.kubernetes.image.is_some() {
            lower.launcher = None;
            lower.kubernetes.image = None;
        }
        if self.score.minimize.is_some() || self.score.maximize.is_some() {
            lower.score.minimize = None;
            lower.score.maximize = None;
        }
        let mut settings = self.to_value();
        fill(&mut settings, lower.to_value());
        serde_json::from_value(settings).map_err(Problem::plain)
    }

    fn to_value(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

fn unset_if_above<T: PartialOrd>(value: &mut Option<T>, limit: Option<T>) {
    if limit.is_some() && *value > limit {
        *value = None;
    }
}

fn unset_if_below<T: PartialOrd>(value: &mut Option<T>, limit: Option<T>) {
    if *value < limit {
        *value = None;
    }
}

/// Fills every unset value of `upper` from `lower`, table by table.
fn fill(upper: &mut Value, lower: Value) {
    match (upper, lower) {
        (Value::Object(upper), Value::Object(lower)) => {
            for (key, value) in lower {
                fill(upper.entry(key).or_insert(Value::Null), value);
            }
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
