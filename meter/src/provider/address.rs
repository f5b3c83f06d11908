//! Works out the URL to which a provider's calls go.

use std::net::IpAddr;

use reqwest::Url;

use super::variables::Variables;
use super::{ProviderConfig, SetupError, Wire};
use crate::http::Route;

const ENDPOINTS: [&str; 3] = ["/chat/completions", "/messages", "/responses"];
const MODEL_PLACEHOLDER: &str = "{model}";
/// A query whose name holds one of these words is refused, because flags are stored in the journal.
const CREDENTIAL_WORDS: [&str; 4] = ["key", "password", "secret", "token"];

/// Vertex names the model in the path, and has a method for streams and one for whole answers.
const VERTEX_STREAM_METHOD: &str = ":streamRawPredict";
const VERTEX_PLAIN_METHOD: &str = ":rawPredict";
const VERTEX_GLOBAL_HOST: &str = "aiplatform.googleapis.com";

#[derive(Clone, Debug)]
pub(super) struct Address {
    /// The base URL, without its query.
    base: Url,
    query: Option<String>,
    /// The endpoint's path under `base`, if it is not the wire's own.
    path: Option<String>,
    /// The variable that the base URL came from, if one did.
    pub variable: Option<String>,
}

impl Address {
    /// `given` overrides the variable, which overrides the config's own base URL.
    pub fn resolve(
        config: &ProviderConfig,
        given: Option<&str>,
        variables: &Variables,
    ) -> Result<Self, SetupError> {
        let name = variables.provider;
        let mut variable = None;
        let text = if let Some(given) = given {
            given.to_owned()
        } else if let Some(value) = variables.get(config.base_url_env.as_deref()) {
            variable = config.base_url_env.clone();
            value
        } else if let Some(configured) = &config.base_url {
            variables.expand(configured)?
        } else {
            return Err(SetupError {
                cause: format!("the provider `{name}` has no base URL"),
                mend: "give one with --base-url, such as http://127.0.0.1:8080/v1".into(),
            });
        };
        let mut base = parse(&text).map_err(|problem| SetupError {
            cause: match &variable {
                Some(variable) => format!("{variable} {problem}"),
                None => format!("the base URL of `{name}` {problem}"),
            },
            mend: "write it like https://example.com/v1 or http://127.0.0.1:8080/v1".into(),
        })?;
        let query = base.query().map(str::to_owned);
        base.set_query(None);

        let path = config.path.as_deref().map(|path| variables.expand(path)).transpose()?;
        // OpenAI's SDK adds no version to the URL in its variable, and Anthropic's does.
        let is_exact = path.is_some() || (variable.is_some() && config.wire != Wire::Messages);
        let base_path = base_path(base.path(), is_exact);
        base.set_path(&base_path);
        if let Some(path) = &path {
            use_regional_vertex_host(&mut base, path);
        }
        Ok(Self { base, query, path, variable })
    }

    pub fn as_str(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    pub fn is_vertex(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.ends_with(VERTEX_STREAM_METHOD))
    }

    /// Whether calls go to a path of the provider's own, beside which nothing counts tokens.
    pub fn has_own_path(&self) -> bool {
        self.path.is_some()
    }

    pub fn url(&self, route: Route, model: &str, is_streamed: bool, query: Option<&str>) -> Url {
        let mut url = self.base.clone();
        let path = self.path.as_deref().unwrap_or(route.endpoint);
        // Add each segment by itself, so that a model's name can't lead to another endpoint.
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty();
            for segment in path.trim_start_matches('/').split('/') {
                let mut segment = segment.replace(MODEL_PLACEHOLDER, model);
                if !is_streamed {
                    segment = segment.replace(VERTEX_STREAM_METHOD, VERTEX_PLAIN_METHOD);
                }
                segments.push(&segment);
            }
        }
        // An agent's query is meant for the wire's own endpoint.
        let agents_query = if self.has_own_path() { None } else { query };
        let queries: Vec<&str> = self.query.as_deref().into_iter().chain(agents_query).collect();
        if !queries.is_empty() {
            url.set_query(Some(&queries.join("&")));
        }
        url
    }

    pub fn uses_tls(&self) -> bool {
        self.base.scheme() == "https"
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.base.host_str().unwrap_or_default();
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
            Err(_) => host == "localhost" || host.ends_with(".localhost"),
        }
    }
}

/// Checks a base URL. The error never repeats the URL, which may hold a password.
fn parse(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).map_err(|error| format!("is not a URL ({error})"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("does not start with http:// or https://".into());
    }
    if !url.username().is_empty() || url.password().is_some() || url.fragment().is_some() {
        return Err("holds a user name, a password or a fragment".into());
    }
    for (name, _) in url.query_pairs() {
        if CREDENTIAL_WORDS.iter().any(|word| name.to_lowercase().contains(word)) {
            return Err("holds a credential in its query".into());
        }
    }
    Ok(url)
}

/// The path to which an endpoint is added. A path that ends in an endpoint is taken as it is. Any
/// other gets `/v1` if it names no version, unless it `is_exact`.
fn base_path(path: &str, is_exact: bool) -> String {
    let path = path.trim_end_matches('/').replace("//", "/");
    if let Some(base) = ENDPOINTS.iter().find_map(|endpoint| path.strip_suffix(endpoint)) {
        return base.to_owned();
    }
    let is_version = |segment: &str| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]);
    if is_exact || path.split('/').any(is_version) { path } else { format!("{path}/v1") }
}

/// Vertex serves each location other than `global` from a host of its own.
fn use_regional_vertex_host(base: &mut Url, path: &str) {
    if base.host_str() != Some(VERTEX_GLOBAL_HOST) {
        return;
    }
    let host = match path.split('/').skip_while(|segment| *segment != "locations").nth(1) {
        None | Some("global") => return,
        Some(area @ ("us" | "eu")) => format!("aiplatform.{area}.rep.googleapis.com"),
        Some(region) => format!("{region}-{VERTEX_GLOBAL_HOST}"),
    };
    if let Err(error) = base.set_host(Some(&host)) {
        tracing::warn!(%error, "the Vertex location is not valid in a host name");
    }
}
