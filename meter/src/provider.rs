//! A provider's settings, base URL and key.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use memchr::memmem;
use reqwest::Url;
use serde::{Deserialize, Serialize};

const DEFAULT_IDLE_SECONDS: u32 = 300;
const DEFAULT_RETRY_SECONDS: u32 = 1800;

// A shorter key is not redacted. Local servers take placeholder keys such as `x` or `not-needed`,
// and redacting those would garble ordinary text.
const MIN_REDACTED_KEY_LEN_IN_ERRORS: usize = 6;
const MIN_REDACTED_KEY_LEN_IN_ANSWERS: usize = 20;
const REDACTED_KEY: &str = "[key]";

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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    pub wire: Wire,
    pub base_url: Option<String>,
    /// The environment variable that holds the key.
    pub key_env: Option<String>,
    /// Whether calls are sent without a key if that variable is not set.
    #[serde(default)]
    pub key_optional: bool,
    #[serde(default)]
    pub limit_field: LimitField,
    /// How long a stream may stay silent.
    pub idle_seconds: Option<NonZeroU32>,
    /// How long to keep trying a provider that answered before and now fails.
    pub retry_seconds: Option<u32>,
}

/// The providers that need no set-up, by name.
pub fn presets() -> BTreeMap<String, ProviderConfig> {
    toml::from_str(include_str!("../data/providers.toml"))
        .expect("the built-in providers are valid")
}

/// A setting that can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}: {mend}")]
pub struct SetupError {
    pub cause: String,
    /// How to fix it.
    pub mend: String,
}

/// A provider that is ready to be called.
#[derive(Clone, Debug)]
pub struct Provider {
    name: String,
    config: ProviderConfig,
    base_url: Url,
    key: Option<Key>,
}

/// An API key, which debug output never shows.
#[derive(Clone)]
struct Key(String);

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED_KEY)
    }
}

impl Provider {
    /// `base_url` overrides the config's, and `env` looks up an environment variable.
    pub fn resolve(
        name: &str,
        config: &ProviderConfig,
        base_url: Option<&str>,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, SetupError> {
        let base_url = base_url.or(config.base_url.as_deref()).ok_or_else(|| SetupError {
            cause: format!("the provider `{name}` has no base URL"),
            mend: "give one with --base-url, such as http://127.0.0.1:8080/v1".into(),
        })?;
        let base_url = parse_base_url(base_url).map_err(|problem| SetupError {
            cause: format!("the base URL of `{name}` {problem}"),
            mend: "write it like https://example.com/v1 or http://127.0.0.1:8080/v1".into(),
        })?;
        Ok(Self {
            name: name.into(),
            config: config.clone(),
            base_url,
            key: read_key(name, config, env)?,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn wire(&self) -> Wire {
        self.config.wire
    }

    /// The base URL, which includes a version such as `/v1` and has no slash at its end.
    pub fn base_url(&self) -> &str {
        self.base_url.as_str()
    }

    /// The variable that the key came from, if a key is in use.
    pub fn key_env(&self) -> Option<&str> {
        if self.key.is_some() { self.config.key_env.as_deref() } else { None }
    }

    pub(crate) fn config(&self) -> &ProviderConfig {
        &self.config
    }

    pub(crate) fn key(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.0.as_str())
    }

    pub(crate) fn idle_timeout(&self) -> Duration {
        let seconds = self.config.idle_seconds.map_or(DEFAULT_IDLE_SECONDS, NonZeroU32::get);
        Duration::from_secs(seconds.into())
    }

    pub(crate) fn retry_time_limit(&self) -> Duration {
        Duration::from_secs(self.config.retry_seconds.unwrap_or(DEFAULT_RETRY_SECONDS).into())
    }

    pub(crate) fn url(&self, endpoint: &str, query: Option<&str>) -> Url {
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}/{endpoint}", self.base_url.path()));
        url.set_query(query);
        url
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.base_url.scheme() == "https"
    }

    pub(crate) fn is_loopback(&self) -> bool {
        let host = self.base_url.host_str().unwrap_or_default();
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
            Err(_) => host == "localhost" || host.ends_with(".localhost"),
        }
    }

    /// Redacts the key in an error, where providers often repeat it.
    pub(crate) fn redact_error(&self, text: Vec<u8>) -> Vec<u8> {
        self.redact(text, MIN_REDACTED_KEY_LEN_IN_ERRORS)
    }

    /// Redacts the key in a model's answer, which otherwise passes unchanged.
    pub(crate) fn redact_answer(&self, text: Vec<u8>) -> Vec<u8> {
        self.redact(text, MIN_REDACTED_KEY_LEN_IN_ANSWERS)
    }

    fn redact(&self, mut text: Vec<u8>, min_key_len: usize) -> Vec<u8> {
        let Some(key) = self.key() else { return text };
        if key.len() < min_key_len {
            return text;
        }
        // Some JSON writers escape slashes.
        let escaped_key = key.replace('/', "\\/");
        for spelling in [key, &escaped_key] {
            // Search the bytes first, so that text without the key is never decoded or copied.
            if memmem::find(&text, spelling.as_bytes()).is_some() {
                text = pleach_text::from_output(&text).replace(spelling, REDACTED_KEY).into_bytes();
            }
        }
        text
    }
}

fn read_key(
    name: &str,
    config: &ProviderConfig,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<Option<Key>, SetupError> {
    let Some(variable) = &config.key_env else { return Ok(None) };
    let value = env(variable).unwrap_or_default();
    let key = value.trim();
    if key.is_empty() {
        if config.key_optional {
            return Ok(None);
        }
        return Err(SetupError {
            cause: format!("the provider `{name}` needs a key, and {variable} is not set"),
            mend: format!("export {variable}, or choose another provider with --model"),
        });
    }
    let is_key_byte = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\';
    if !key.bytes().all(is_key_byte) {
        return Err(SetupError {
            cause: format!(
                "{variable} holds a space, a quote or another character that no key has"
            ),
            mend: format!("set {variable} to the key alone"),
        });
    }
    Ok(Some(Key(key.into())))
}

/// Checks and normalises a base URL. The error never repeats the URL, which may hold a password.
fn parse_base_url(text: &str) -> Result<Url, String> {
    let mut url = Url::parse(text.trim()).map_err(|error| format!("is not a URL ({error})"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("does not start with http:// or https://".into());
    }
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return Err("holds a user name, a password, a query or a fragment".into());
    }
    let path = normalise_base_path(url.path());
    url.set_path(&path);
    Ok(url)
}

/// Removes an endpoint from the end of the path, and adds `/v1` if the path names no version.
fn normalise_base_path(path: &str) -> String {
    let path = path.trim_end_matches('/');
    let endpoints = ["/chat/completions", "/messages", "/responses"];
    let path = endpoints.iter().find_map(|endpoint| path.strip_suffix(endpoint)).unwrap_or(path);
    let is_version = |segment: &str| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]);
    if path.split('/').any(is_version) { path.to_owned() } else { format!("{path}/v1") }
}
