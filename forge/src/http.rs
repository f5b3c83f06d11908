//! Requests to a forge: pages, conditional requests, rate limits, and what a failure means.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::time::{Duration, SystemTime};

use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Kind, Result};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const GITHUB_API_VERSION: &str = "2022-11-28";
/// GitHub asks for this wait after a rate limit that names none.
const DEFAULT_RATE_LIMIT_WAIT: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(3600);
const MAX_BODY_BYTES: u64 = 64 << 20;
const MAX_CACHED_REPLIES: usize = 2000;
const MAX_MESSAGE_CHARACTERS: usize = 300;

pub(crate) type Query<'a> = [(&'a str, &'a str)];

pub(crate) struct Client {
    kind: Kind,
    http: reqwest::blocking::Client,
    /// The URL of the repository in the API.
    root: Url,
    headers: HeaderMap,
    /// The last reply from each URL. GitHub does not count a request that finds it unchanged.
    cache: RefCell<HashMap<Url, Reply>>,
}

#[derive(Clone)]
pub(crate) struct Reply {
    body: Vec<u8>,
    tag: Option<HeaderValue>,
    pub has_next_page: bool,
}

impl Reply {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        // A proxy's maintenance page can come with any status.
        serde_json::from_slice(&self.body)
            .map_err(|error| temporary(format!("the forge's answer can't be read: {error}")))
    }
}

impl Client {
    pub fn new(kind: Kind, root: &str, token: &str) -> Result<Client> {
        let invalid = |cause: &str| Error::Setup {
            cause: cause.to_owned(),
            fix: "Check the remote's URL and the token.".into(),
        };
        let root = Url::parse(root).map_err(|_| invalid("the forge's address is not a URL"))?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| invalid("the forge's token has a character that no token has"))?;
        authorization.set_sensitive(true);
        let mut headers = HeaderMap::new();
        headers.insert(header::AUTHORIZATION, authorization);
        if kind == Kind::GitHub {
            headers.insert(header::ACCEPT, HeaderValue::from_static("application/vnd.github+json"));
            headers.insert("x-github-api-version", HeaderValue::from_static(GITHUB_API_VERSION));
        }
        Ok(Client {
            kind,
            http: client_for(root.as_str())?,
            root,
            headers,
            cache: RefCell::default(),
        })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &Query) -> Result<T> {
        self.get_reply(path, query)?.parse()
    }

    pub fn get_text(&self, path: &str) -> Result<String> {
        let request = self.http.get(self.url(path, &[]));
        Ok(pleach_text::from_output(&read_body(self.send(request, path)?)?))
    }

    /// Every entry of a list, from all of its pages.
    pub fn list<T: DeserializeOwned>(&self, path: &str, query: &Query) -> Result<Vec<T>> {
        let mut entries = Vec::new();
        for page in self.pages(path, query) {
            entries.extend(page?.parse::<Option<Vec<T>>>()?.unwrap_or_default());
        }
        Ok(entries)
    }

    /// Reads each page when it is asked for. Pages are counted here, since a link could lead to another host.
    pub fn pages(&self, path: &str, query: &Query) -> impl Iterator<Item = Result<Reply>> {
        let size = match self.kind {
            Kind::GitHub => ("per_page", "100"),
            Kind::Gitea => ("limit", "50"),
        };
        let mut has_more = true;
        (1_u32..).map_while(move |number| {
            if !has_more {
                return None;
            }
            let page =
                self.get_reply(path, &[query, &[size, ("page", &number.to_string())]].concat());
            has_more = page.as_ref().is_ok_and(|page| page.has_next_page);
            Some(page)
        })
    }

    pub fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<T> {
        let request = self.http.request(method, self.url(path, &[]));
        let request =
            request.header(header::CONTENT_TYPE, "application/json").body(body.to_string());
        read_reply(self.send(request, path)?)?.parse()
    }

    fn get_reply(&self, path: &str, query: &Query) -> Result<Reply> {
        let url = self.url(path, query);
        let mut request = self.http.get(url.clone());
        let mut cache = self.cache.borrow_mut();
        if let Some(tag) = cache.get(&url).and_then(|reply| reply.tag.clone()) {
            request = request.header(header::IF_NONE_MATCH, tag);
        }
        let response = self.send(request, path)?;
        if response.status() == StatusCode::NOT_MODIFIED
            && let Some(reply) = cache.get_mut(&url)
        {
            // A full page stays the same when the list grows past it, so only its links change.
            reply.has_next_page |= has_next_page(response.headers());
            return Ok(reply.clone());
        }
        let reply = read_reply(response)?;
        if cache.len() >= MAX_CACHED_REPLIES {
            cache.clear();
        }
        if reply.tag.is_some() {
            cache.insert(url, reply.clone());
        }
        Ok(reply)
    }

    fn url(&self, path: &str, query: &Query) -> Url {
        let mut url = self.root.clone();
        url.set_path(&format!("{}{path}", self.root.path()));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    fn send(&self, request: RequestBuilder, path: &str) -> Result<Response> {
        let response = request.headers(self.headers.clone()).send().map_err(unreachable)?;
        let status = response.status();
        if status.is_success() || status == StatusCode::NOT_MODIFIED {
            return Ok(response);
        }
        let wait = wait_asked_for(response.headers());
        let body: Value = serde_json::from_slice(&read_body(response)?).unwrap_or_default();
        let messages = [&body["message"], &body["errors"][0]["message"]].map(Value::as_str);
        let message = messages.into_iter().flatten().collect::<Vec<_>>().join(": ");
        let message: String = message.chars().take(MAX_MESSAGE_CHARACTERS).collect();
        let cause =
            format!("{}{path} answered {status}. {message}", self.root).trim_end().to_owned();

        let is_rate_limit = status == StatusCode::TOO_MANY_REQUESTS
            || (status == StatusCode::FORBIDDEN
                && (wait.is_some() || message.contains("rate limit")));
        if is_rate_limit {
            Err(Error::Temporary { cause, wait: wait.or(Some(DEFAULT_RATE_LIMIT_WAIT)) })
        } else if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT {
            Err(Error::Temporary { cause, wait })
        } else {
            Err(Error::Refused { cause, status: status.as_u16() })
        }
    }
}

pub(crate) fn get_without_token(url: &str) -> Result<Response> {
    client_for(url)?.get(url).send().map_err(unreachable)
}

fn client_for(url: &str) -> Result<reqwest::blocking::Client> {
    // Installing fails only if the process already has a crypto provider, and any will do.
    #[allow(deprecated, reason = "ring is far lighter to build than aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = reqwest::blocking::Client::builder()
        .timeout(TIME_LIMIT)
        .user_agent(concat!("pleach/", env!("CARGO_PKG_VERSION")));
    if url.starts_with("http://") {
        // Loading the system's certificates fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(unreachable)
}

fn read_reply(response: Response) -> Result<Reply> {
    let tag = response.headers().get(header::ETAG).cloned();
    let has_next_page = has_next_page(response.headers());
    Ok(Reply { body: read_body(response)?, tag, has_next_page })
}

fn read_body(response: Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    match response.take(MAX_BODY_BYTES).read_to_end(&mut body) {
        Ok(_) => Ok(body),
        Err(error) => Err(temporary(format!("the forge's answer broke off: {error}"))),
    }
}

fn has_next_page(headers: &HeaderMap) -> bool {
    headers
        .get(header::LINK)
        .and_then(|links| links.to_str().ok())
        .is_some_and(|links| links.contains("rel=\"next\""))
}

fn wait_asked_for(headers: &HeaderMap) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let mut seconds = number("retry-after");
    if seconds.is_none() && number("x-ratelimit-remaining") == Some(0) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        seconds = Some(number("x-ratelimit-reset")?.saturating_sub(now).max(1));
    }
    Some(Duration::from_secs(seconds?).min(MAX_WAIT))
}

fn unreachable(error: reqwest::Error) -> Error {
    let mut cause: &dyn std::error::Error = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    let host = error.url().map_or("the forge", Url::authority);
    temporary(format!("{host} can't be reached: {cause}"))
}

fn temporary(cause: String) -> Error {
    Error::Temporary { cause, wait: None }
}
