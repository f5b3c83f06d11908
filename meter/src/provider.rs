//! Where calls go, and the key that they carry.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use reqwest::Url;
use serde::{Deserialize, Serialize};

const DEFAULT_IDLE_SECONDS: u32 = 300;
const DEFAULT_RETRY_SECONDS: u32 = 1800;
/// Local servers take stand-in keys such as `x` or `not-needed`. Striking those out would garble honest text.
const SHORTEST_KEY_IN_ERRORS: usize = 6;
const SHORTEST_KEY_IN_ANSWERS: usize = 20;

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
    /// Go without a key if that variable is not set.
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

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}: {mend}")]
pub struct SetupError {
    pub cause: String,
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

#[derive(Clone)]
struct Key(String);

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[key]")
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
        let base_url = parse_base_url(base_url).map_err(|flaw| SetupError {
            cause: format!("the base URL of `{name}` {flaw}"),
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

    /// With its version, such as `/v1`, and no slash at the end.
    pub fn base_url(&self) -> &str {
        self.base_url.as_str()
    }

    /// The variable that the key came from, if a key is in use.
    pub fn key_env(&self) -> Option<&str> {
        self.key.as_ref().and(self.config.key_env.as_deref())
    }

    pub(crate) fn config(&self) -> &ProviderConfig {
        &self.config
    }

    pub(crate) fn key(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.0.as_str())
    }

    pub(crate) fn idle(&self) -> Duration {
        Duration::from_secs(
            self.config.idle_seconds.map_or(DEFAULT_IDLE_SECONDS, NonZeroU32::get).into(),
        )
    }

    pub(crate) fn patience(&self) -> Duration {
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

    /// Strikes the key out of an error, where providers like to echo it.
    pub(crate) fn scrub_error(&self, text: &[u8]) -> Vec<u8> {
        self.scrub(text.to_vec(), SHORTEST_KEY_IN_ERRORS)
    }

    /// Strikes the key out of a model's answer, which otherwise passes unchanged.
    pub(crate) fn scrub_answer(&self, text: Vec<u8>) -> Vec<u8> {
        self.scrub(text, SHORTEST_KEY_IN_ANSWERS)
    }

    fn scrub(&self, mut text: Vec<u8>, shortest: usize) -> Vec<u8> {
        let Some(key) = self.key().filter(|key| key.len() >= shortest) else { return text };
        // Some JSON writers escape slashes.
        for spelling in [key, &key.replace('/', "\\/")] {
            let readable = String::from_utf8_lossy(&text);
            if readable.contains(spelling) {
                text = readable.replace(spelling, "[key]").into_bytes();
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
    match env(variable).unwrap_or_default().trim() {
        "" if config.key_optional => Ok(None),
        "" => Err(SetupError {
            cause: format!("the provider `{name}` needs a key, and {variable} is not set"),
            mend: format!("export {variable}, or choose another provider with --model"),
        }),
        key if key.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte)) => {
            Ok(Some(Key(key.into())))
        }
        _ => Err(SetupError {
            cause: format!(
                "{variable} holds a space, a quote or another character that no key has"
            ),
            mend: format!("set {variable} to the key alone"),
        }),
    }
}

/// The error never repeats the URL, which may hold a password.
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
    let path = url.path().trim_end_matches('/');
    let endpoints = ["/chat/completions", "/messages", "/responses"];
    let path = endpoints.iter().find_map(|endpoint| path.strip_suffix(endpoint)).unwrap_or(path);
    let is_version = |part: &str| matches!(part.as_bytes(), [b'v', b'0'..=b'9', ..]);
    let path = if path.split('/').any(is_version) { path.to_owned() } else { format!("{path}/v1") };
    url.set_path(&path);
    Ok(url)
}
