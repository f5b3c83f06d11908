//! A provider's key and headers, and how they are kept out of what it sends back.

use std::fmt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use memchr::memmem;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::variables::Variables;
use super::{ProviderConfig, SetupError, Wire};
use crate::lock;
use crate::provider_error::one_line_excerpt;

const KEY_COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

// A shorter key is not redacted. Local servers take placeholder keys such as `x` or `not-needed`,
// and redacting those would garble ordinary text.
const MIN_REDACTED_LEN_IN_ERRORS: usize = 6;
const MIN_REDACTED_LEN_IN_ANSWERS: usize = 20;
/// A shorter value of a header is more likely a plain word, such as the name of a team.
const MIN_REDACTED_HEADER_LEN: usize = 12;
const MAX_EXPIRED_KEYS: usize = 4;
const REDACTED_KEY: &str = "[key]";

#[derive(Clone)]
pub(crate) struct Credentials {
    source: KeySource,
    /// The key in use. It is `None` until a key command has run.
    key: Arc<Mutex<Option<String>>>,
    /// The newest keys that have expired. Calls that were sent with one may still repeat it.
    expired: Arc<Mutex<Vec<String>>>,
    /// Held while the key command runs, so that calls which need a new key share one run of it.
    command_lock: Arc<tokio::sync::Mutex<()>>,
    /// The header for the key, if it is not the wire's own.
    key_header: Option<HeaderName>,
    headers: HeaderMap,
}

#[derive(Clone)]
enum KeySource {
    None,
    Variable(String),
    Command(String),
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED_KEY)
    }
}

impl Credentials {
    pub(super) fn resolve(
        config: &ProviderConfig,
        variables: &Variables,
    ) -> Result<Self, SetupError> {
        let mut key_header = None;
        if let Some(name) = &config.key_header {
            key_header = Some(header(name, "", "key_header")?.0);
        }
        let mut source = KeySource::None;
        let mut key = None;
        if let Some(command) = &config.key_command {
            source = KeySource::Command(command.clone());
        } else if let Some((variable, value)) = read_key(config, variables)? {
            if config.token_env.as_ref() == Some(&variable) {
                key_header = Some(AUTHORIZATION);
            }
            source = KeySource::Variable(variable);
            key = Some(value);
        }
        Ok(Self {
            source,
            key: Arc::new(Mutex::new(key)),
            expired: Arc::default(),
            command_lock: Arc::default(),
            key_header,
            headers: read_headers(config, variables)?,
        })
    }

    pub fn variable(&self) -> Option<&str> {
        match &self.source {
            KeySource::Variable(name) => Some(name),
            KeySource::None | KeySource::Command(_) => None,
        }
    }

    pub fn has_command(&self) -> bool {
        matches!(self.source, KeySource::Command(_))
    }

    /// The key to send. The error says why the key command gave none.
    pub async fn key(&self) -> Result<Option<String>, String> {
        if let KeySource::Command(command) = &self.source {
            let _running = self.command_lock.lock().await;
            if lock(&self.key).is_none() {
                let key = run_key_command(command).await?;
                *lock(&self.key) = Some(key);
            }
        }
        Ok(lock(&self.key).clone())
    }

    /// Has the key command run again for the next call, unless it has run since `refused` was sent.
    pub fn expire(&self, refused: Option<&str>) {
        let mut key = lock(&self.key);
        if self.has_command() && key.as_deref() == refused {
            let mut expired = lock(&self.expired);
            expired.extend(key.take());
            let excess = expired.len().saturating_sub(MAX_EXPIRED_KEYS);
            expired.drain(..excess);
        }
    }

    /// Adds the provider's own headers, and the key. `wire` is that of the key's usual header.
    pub fn add_to(&self, headers: &mut HeaderMap, key: Option<&str>, wire: Wire) {
        headers.extend(self.headers.clone());
        let Some(key) = key else { return };
        let name = match (&self.key_header, wire) {
            (Some(name), _) => name.clone(),
            (None, Wire::Messages) => HeaderName::from_static("x-api-key"),
            (None, Wire::Responses | Wire::Chat) => AUTHORIZATION,
        };
        let value = if name == AUTHORIZATION { format!("Bearer {key}") } else { key.to_owned() };
        // A gateway may want its own token in that header, and the user's setting says so.
        if !self.headers.contains_key(&name)
            && let Ok(mut value) = HeaderValue::try_from(value)
        {
            value.set_sensitive(true);
            headers.insert(name, value);
        }
    }

    /// Redacts the credentials in an error, where providers often repeat them.
    pub fn redact_error(&self, text: Vec<u8>) -> Vec<u8> {
        let mut text = self.redact_key(text, MIN_REDACTED_LEN_IN_ERRORS);
        for value in self.headers.values() {
            let value = value.to_str().unwrap_or_default().trim_start_matches("Bearer ");
            text = redact(text, value, MIN_REDACTED_HEADER_LEN);
        }
        text
    }

    /// Redacts the key in a model's answer, which otherwise passes unchanged.
    pub fn redact_answer(&self, text: Vec<u8>) -> Vec<u8> {
        self.redact_key(text, MIN_REDACTED_LEN_IN_ANSWERS)
    }

    fn redact_key(&self, mut text: Vec<u8>, min_len: usize) -> Vec<u8> {
        let current = lock(&self.key);
        for key in current.iter().chain(lock(&self.expired).iter()) {
            text = redact(text, key, min_len);
        }
        text
    }
}

fn redact(mut text: Vec<u8>, secret: &str, min_len: usize) -> Vec<u8> {
    if secret.len() < min_len {
        return text;
    }
    // Some JSON writers escape slashes.
    let escaped = secret.replace('/', "\\/");
    for spelling in [secret, &escaped] {
        // Search the bytes first, so that text without the secret is never decoded or copied.
        if memmem::find(&text, spelling.as_bytes()).is_some() {
            text = pleach_text::from_output(&text).replace(spelling, REDACTED_KEY).into_bytes();
        }
    }
    text
}

/// The variable that holds the key, and its value.
fn read_key(
    config: &ProviderConfig,
    variables: &Variables,
) -> Result<Option<(String, String)>, SetupError> {
    for variable in config.key_env.iter().chain(&config.token_env) {
        let Some(key) = variables.get(Some(variable)) else { continue };
        if !is_key(&key) {
            return Err(SetupError {
                cause: format!(
                    "{variable} holds a space, a quote or another character that no key has"
                ),
                mend: format!("set {variable} to the key alone"),
            });
        }
        return Ok(Some((variable.clone(), key)));
    }
    match config.key_env.as_ref().or(config.token_env.as_ref()) {
        Some(variable) if !config.key_optional => Err(SetupError {
            cause: format!(
                "the provider `{}` needs a key, and {variable} is not set",
                variables.provider
            ),
            mend: format!("export {variable}, or choose another provider with --model"),
        }),
        _ => Ok(None),
    }
}

fn is_key(text: &str) -> bool {
    let is_key_byte = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\';
    !text.is_empty() && text.bytes().all(is_key_byte)
}

async fn run_key_command(command: &str) -> Result<String, String> {
    let mut shell = tokio::process::Command::new("sh");
    // Run it outside the repository, where landed work could change what a relative path runs.
    shell.args(["-c", command]).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
    let Ok(ended) = tokio::time::timeout(KEY_COMMAND_TIMEOUT, shell.output()).await else {
        return Err(format!("it took more than {} s", KEY_COMMAND_TIMEOUT.as_secs()));
    };
    let output = ended.map_err(|error| error.to_string())?;
    if !output.status.success() {
        let stderr = one_line_excerpt(&pleach_text::from_output(&output.stderr));
        return Err(format!("{} {stderr}", output.status).trim_end().to_owned());
    }
    let key = pleach_text::from_output(&output.stdout).trim().to_owned();
    if is_key(&key) { Ok(key) } else { Err("it did not print a key alone".into()) }
}

fn read_headers(config: &ProviderConfig, variables: &Variables) -> Result<HeaderMap, SetupError> {
    let mut headers = HeaderMap::new();
    if let Some(variable) = &config.headers_env {
        let lines = variables.get(Some(variable)).unwrap_or_default();
        for line in lines.lines().filter(|line| !line.trim().is_empty()) {
            let (name, value) = line.split_once(':').unwrap_or_default();
            let (name, value) = header(name, value, variable)?;
            headers.insert(name, value);
        }
    }
    for (name, value) in &config.headers {
        let (name, value) = header(name, &variables.expand(value)?, "headers")?;
        if !value.is_empty() {
            headers.insert(name, value);
        }
    }
    Ok(headers)
}

/// Checks a header from this `setting`. The error never repeats it, since it may be a credential.
fn header(name: &str, value: &str, setting: &str) -> Result<(HeaderName, HeaderValue), SetupError> {
    let (Ok(name), Ok(mut value)) =
        (HeaderName::try_from(name.trim()), HeaderValue::try_from(value.trim()))
    else {
        return Err(SetupError {
            cause: format!("{setting} holds something that is not an HTTP header"),
            mend: "give each header a name without spaces, and a value on one line".into(),
        });
    };
    value.set_sensitive(true);
    Ok((name, value))
}
