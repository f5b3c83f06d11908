//! A provider that is ready to be called: its settings, its address and its credentials.

mod address;
mod config;
mod credentials;
mod variables;

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use reqwest::Url;

pub use config::{LimitField, ProviderConfig, Wire, presets};

use self::address::Address;
use self::credentials::Credentials;
use self::variables::Variables;
use crate::http::Route;

const DEFAULT_IDLE_SECONDS: u32 = 300;
const DEFAULT_RETRY_SECONDS: u32 = 1800;
/// xAI's output limit leaves out reasoning, so this much more is reserved for its models.
const GROK_REASONING_ALLOWANCE: u64 = 128_000;

/// A setting that can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}: {mend}")]
pub struct SetupError {
    pub cause: String,
    /// How to fix it.
    pub mend: String,
}

#[derive(Clone)]
pub struct Provider {
    name: String,
    config: ProviderConfig,
    address: Address,
    credentials: Credentials,
}

/// The config is left out, since its headers may hold a credential.
impl std::fmt::Debug for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Provider")
            .field("name", &self.name)
            .field("address", &self.address)
            .finish_non_exhaustive()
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
        let variables = Variables { provider: name, look_up: env };
        Ok(Self {
            name: name.into(),
            config: config.clone(),
            address: Address::resolve(config, base_url, &variables)?,
            credentials: Credentials::resolve(config, &variables)?,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn wire(&self) -> Wire {
        self.config.wire
    }

    /// The URL to which endpoints are added. It has no query, and no slash at its end.
    pub fn base_url(&self) -> &str {
        self.address.as_str()
    }

    /// The variable that the base URL came from, if one did.
    pub fn base_url_env(&self) -> Option<&str> {
        self.address.variable.as_deref()
    }

    /// The variable that the key came from, if one did.
    pub fn key_env(&self) -> Option<&str> {
        self.credentials.variable()
    }

    pub fn has_key_command(&self) -> bool {
        self.credentials.has_command()
    }

    /// The output limit that the user has set for this provider.
    pub fn max_output(&self) -> Option<u64> {
        self.config.max_output.map(NonZeroU64::get)
    }

    pub(crate) fn config(&self) -> &ProviderConfig {
        &self.config
    }

    pub(crate) fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// The tokens that the model may spend on reasoning beyond its output limit.
    pub fn reasoning_allowance(&self, model: &str) -> u64 {
        let default = if model.contains("grok") { GROK_REASONING_ALLOWANCE } else { 0 };
        self.config.reasoning_allowance.unwrap_or(default)
    }

    pub(crate) fn idle_timeout(&self) -> Duration {
        let seconds = self.config.idle_seconds.map_or(DEFAULT_IDLE_SECONDS, NonZeroU32::get);
        Duration::from_secs(seconds.into())
    }

    pub(crate) fn retry_time_limit(&self) -> Duration {
        Duration::from_secs(self.config.retry_seconds.unwrap_or(DEFAULT_RETRY_SECONDS).into())
    }

    pub(crate) fn url(
        &self,
        route: Route,
        model: &str,
        is_streamed: bool,
        query: Option<&str>,
    ) -> Url {
        self.address.url(route, model, is_streamed, query)
    }

    pub(crate) fn serves(&self, route: Route) -> bool {
        !self.address.has_own_path() || (route.wire == self.wire() && !route.is_free)
    }

    pub(crate) fn is_vertex(&self) -> bool {
        self.address.is_vertex()
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.address.uses_tls()
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.address.is_loopback()
    }

    pub(crate) fn redact_error(&self, text: Vec<u8>) -> Vec<u8> {
        self.credentials.redact_error(text)
    }

    pub(crate) fn redact_answer(&self, text: Vec<u8>) -> Vec<u8> {
        self.credentials.redact_answer(text)
    }
}
