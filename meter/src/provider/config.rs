//! A provider's settings, as a preset or the user's file gives them.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use serde::{Deserialize, Serialize};

/// The format of requests and answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wire {
    Messages,
    Responses,
    Chat,
}

/// The field from which a Chat Completions server reads the output limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitField {
    #[default]
    MaxTokens,
    MaxCompletionTokens,
}

/// A preset, or a `[providers.NAME]` table of the user's.
///
/// `${NAME}` and `${NAME:-DEFAULT}` stand for environment variables in the URL, the path and the headers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    pub wire: Wire,
    pub base_url: Option<String>,
    /// The variable that replaces `base_url`, as it does in the provider's own SDK.
    pub base_url_env: Option<String>,
    /// The endpoint's path under the base URL, if it is not the wire's own. It may hold `{model}`.
    pub path: Option<String>,
    /// The environment variable that holds the key.
    pub key_env: Option<String>,
    /// The variable that holds a bearer token, which is used if there is no key.
    pub token_env: Option<String>,
    /// A shell command that prints the key. It is run again when the provider refuses that key.
    pub key_command: Option<String>,
    /// The header that carries the key, if it is not the wire's own.
    pub key_header: Option<String>,
    /// Whether calls are sent without a key if that variable is not set.
    #[serde(default)]
    pub key_optional: bool,
    /// More headers for every call. One whose value is empty is left out.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// The variable that holds still more headers, one `Name: value` on each line.
    pub headers_env: Option<String>,
    #[serde(default)]
    pub limit_field: LimitField,
    /// The highest output limit of any call. The built-in agent asks for this much.
    pub max_output: Option<NonZeroU64>,
    /// The tokens to reserve for reasoning, where the output limit does not cover it.
    pub reasoning_allowance: Option<u64>,
    /// Request fields that the meter does not know, and that the user says add no cost.
    #[serde(default)]
    pub allow_fields: Vec<String>,
    /// How long a stream may stay silent.
    pub idle_seconds: Option<NonZeroU32>,
    /// How long to keep trying a provider that answered before and now fails.
    pub retry_seconds: Option<u32>,
}

impl ProviderConfig {
    /// The environment variables that may hold a credential for this provider.
    pub fn secret_variables(&self) -> Vec<String> {
        let mut names = Vec::new();
        for name in [&self.key_env, &self.token_env, &self.headers_env] {
            names.extend(name.clone());
        }
        for value in self.headers.values() {
            shellexpand::env_with_context_no_errors(value, |name| {
                names.push(name.to_owned());
                Some("")
            });
        }
        names
    }
}

/// The providers that need no set-up, by name.
pub fn presets() -> BTreeMap<String, ProviderConfig> {
    toml::from_str(include_str!("../../data/providers.toml"))
        .expect("the built-in providers are valid")
}
