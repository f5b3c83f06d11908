//! Tells from a provider's error whose fault it is and what can mend it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::Halt;

/// The longest usage windows last a week. A reset beyond that is not worth waiting for.
const FARTHEST_RESET: Duration = Duration::from_secs(8 * 24 * 3600);
const MOST_QUOTED_CHARS: usize = 300;

const NO_CREDIT: [&str; 11] = [
    "billing_error",
    "credit balance",
    "credit_balance",
    "insufficient balance",
    "insufficient credits",
    "insufficient_quota",
    "organization_usage_limit",
    "specified api usage limit",
    "specified workspace api usage limit",
    "spend limit",
    "spend_limit",
];
const BAD_KEY: [&str; 4] =
    ["api key not valid", "api_key_invalid", "invalid_api_key", "pass a valid api key"];
const NO_SUCH_MODEL: [&str; 6] = [
    "invalid model name",
    "model not exist",
    "model_not_found",
    "no endpoints found for",
    "not a valid model",
    "unknown model",
];
const LONG_WINDOW: [&str; 8] =
    ["usage limit", "usage_limit", "hour", "per day", "per-day", "daily", "weekly", "monthly"];

/// An error from a provider, with the key already struck out.
pub(crate) struct Trouble {
    pub status: u16,
    pub kind: Kind,
    /// The status and the provider's words, on one line.
    pub words: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// Something is wrong with this request, which its sender must hear.
    Request,
    /// It may pass, at the earliest after this wait.
    Passing(Option<Duration>),
    /// No model API answers at this path.
    NoSuchPath,
    Lasting(Halt),
}

impl Trouble {
    pub fn read(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let error = error_in(&json);
        let raw = String::from_utf8_lossy(body);
        let message = error
            .as_str()
            .or(error["message"].as_str())
            .or(error["detail"].as_str())
            .unwrap_or(&raw);
        let words: String =
            message.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).collect();
        let words: String =
            words.chars().filter(|c| !c.is_control()).take(MOST_QUOTED_CHARS).collect();

        // Only the opening words are searched, since the rest of an error may quote the request.
        let clues = format!(
            "{} {} {} {words}",
            error["type"], error["code"], error["details"]["error_code"]
        );
        let kind = kind(status, &clues.to_lowercase(), headers, error);
        let colon = if words.is_empty() { "" } else { ":" };
        Self { status, kind, words: format!("HTTP {status}{colon}{words}") }
    }
}

/// The status that fits an error which came inside an HTTP 200.
pub(crate) fn status_of(event: &Value) -> u16 {
    let error = error_in(event);
    let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
    let by_name = |name: &Value| match name.as_str()? {
        "invalid_request_error"
        | "context_length_exceeded"
        | "exceed_context_size_error"
        | "invalid_prompt" => Some(400),
        "authentication_error" | "invalid_api_key" => Some(401),
        "billing_error" | "insufficient_quota" => Some(402),
        "permission_error" => Some(403),
        "not_found_error" | "model_not_found" => Some(404),
        "rate_limit_error" | "rate_limit_exceeded" | "slow_down" => Some(429),
        "overloaded_error" => Some(529),
        _ => None,
    };
    code.filter(|code| (400..600).contains(code))
        .or(by_name(&error["code"]))
        .or(by_name(&error["type"]))
        .unwrap_or(500)
}

/// Servers wrap an error in a list, in an `error` field, in both or in nothing.
fn error_in(body: &Value) -> &Value {
    let body = body.get(0).unwrap_or(body);
    body.get("error").unwrap_or(body)
}

fn kind(status: u16, clues: &str, headers: &HeaderMap, error: &Value) -> Kind {
    let says = |signs: &[&str]| signs.iter().any(|sign| clues.contains(sign));
    let should_retry =
        header(headers, "x-should-retry").and_then(|value| value.parse::<bool>().ok());
    let wait = retry_after(headers);
    match status {
        402 => Kind::Lasting(Halt::NoCredit),
        400 | 403 | 429 if says(&NO_CREDIT) => Kind::Lasting(Halt::NoCredit),
        400 | 403 | 404 | 422 if says(&NO_SUCH_MODEL) => Kind::Lasting(Halt::UnknownModel),
        403 if says(&["moderation", "flagged"]) => Kind::Request,
        401 | 403 => Kind::Lasting(Halt::BadKey),
        400 if says(&BAD_KEY) => Kind::Lasting(Halt::BadKey),
        404 if says(&["model"]) => Kind::Lasting(Halt::UnknownModel),
        300..400 | 404 | 405 | 501 => Kind::NoSuchPath,
        // One request that is larger than a minute's allowance will never pass.
        429 if says(&["request too large"]) => Kind::Request,
        429 if says(&LONG_WINDOW) || wait > Some(FARTHEST_RESET) => {
            match wait.or_else(|| reset(headers, error)) {
                Some(wait) if wait <= FARTHEST_RESET => Kind::Passing(Some(wait)),
                _ => Kind::Lasting(Halt::Quota),
            }
        }
        429 if should_retry != Some(false) => Kind::Passing(wait.or_else(|| reset_in_body(error))),
        _ if should_retry.unwrap_or(matches!(status, 408 | 409 | 500..)) => {
            Kind::Passing(wait.filter(|&wait| wait <= FARTHEST_RESET))
        }
        _ => Kind::Request,
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let date = || httpdate::parse_http_date(header(headers, "retry-after")?).ok();
    number(headers, "retry-after-ms")
        .and_then(|millis| seconds(millis / 1000.0))
        .or_else(|| seconds(number(headers, "retry-after")?))
        .or_else(|| Some(date()?.duration_since(SystemTime::now()).unwrap_or_default()))
}

/// The time until a long window opens again. These headers come with brief throttling too, where they mislead.
fn reset(headers: &HeaderMap, error: &Value) -> Option<Duration> {
    let mut times = ["anthropic-ratelimit-unified-reset", "x-ratelimit-reset"].into_iter();
    reset_in_body(error).or_else(|| times.find_map(|name| until(number(headers, name)?)))
}

fn reset_in_body(error: &Value) -> Option<Duration> {
    let wait = error["resets_in_seconds"]
        .as_f64()
        .and_then(seconds)
        .or_else(|| until(error["resets_at"].as_f64()?));
    wait.filter(|&wait| wait <= FARTHEST_RESET)
}

/// The time until a Unix time in seconds or milliseconds, if that is still to come.
fn until(time: f64) -> Option<Duration> {
    let time = seconds(if time > 1e11 { time / 1000.0 } else { time })?;
    time.checked_sub(SystemTime::now().duration_since(UNIX_EPOCH).ok()?)
}

fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok()
}

fn number(headers: &HeaderMap, name: &str) -> Option<f64> {
    header(headers, name)?.parse().ok()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
