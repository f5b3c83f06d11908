//! Classifies a provider's error: whose fault it is, and whether a retry can help.

use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::Halt;

/// The longest usage windows last a week. A reset beyond that is not worth waiting for.
const MAX_RESET_WAIT: Duration = Duration::from_secs(8 * 24 * 3600);
const MAX_QUOTED_CHARS: usize = 299;

const NO_CREDIT_PHRASES: [&str; 12] = [
    "billing_error",
    "budget_exceeded",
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
/// These mark an error that every call of the account would get, whatever it holds.
const ACCOUNT_PHRASES: [&str; 21] = [
    "account_deactivated",
    "anthropic-workspace-id",
    "billing_not_active",
    "billing_not_authorized",
    "billing_required",
    "billing_unavailable",
    "claude_code_version_too_old",
    "cmek_key_disabled",
    "data_residency_mismatch",
    "inference_geo_required",
    "ip_not_in_allowed_range",
    "mismatched_organization",
    "mismatched_project",
    "must be verified",
    "organization has been disabled",
    "organization_not_enrolled",
    "organization_on_hold",
    "organization_type_not_supported",
    "region_not_supported",
    "unsupported_country",
    "user_profile_required",
];
/// These mark a refusal of what one conversation holds. Providers forbid sending that again.
const POLICY_PHRASES: [&str; 7] = [
    "_policy_violation",
    "bio_policy",
    "content_filter",
    "cyber_policy",
    "flagged",
    "invalid_prompt",
    "moderation",
];
/// An error that has a phrase of each list says that the output limit does not fit in the window.
const WINDOW_PHRASES: [&str; 3] = ["context length", "context limit", "max_model_len"];
const OUTPUT_LIMIT_PHRASES: [&str; 4] =
    ["in the completion", "max_completion_tokens", "max_tokens", "output tokens"];
const BAD_KEY_PHRASES: [&str; 4] =
    ["api key not valid", "api_key_invalid", "invalid_api_key", "pass a valid api key"];
const UNKNOWN_MODEL_PHRASES: [&str; 7] = [
    "invalid model name",
    "deploymentnotfound",
    "model not exist",
    "model_not_found",
    "no endpoints found for",
    "not a valid model",
    "unknown model",
];
/// These phrases mark a rate limit that lasts for hours or days.
const LONG_WINDOW_PHRASES: [&str; 8] =
    ["usage limit", "usage_limit", "hour", "per day", "per-day", "daily", "weekly", "monthly"];

/// An error from a provider, with the key already redacted.
pub(crate) struct ProviderError {
    pub status: u16,
    pub kind: ErrorKind,
    /// The status and the start of the provider's message, on one line.
    pub message: String,
}

#[derive(Clone, Copy)]
pub(crate) enum ErrorKind {
    /// Something is wrong with this one request, so its sender gets the error.
    BadRequest,
    /// The prompt and the output limit together are more than the model's window.
    OutputLimitTooHigh,
    /// The provider refuses what this conversation holds.
    Policy,
    /// A retry may succeed, though not before `retry_after`.
    Transient { retry_after: Option<Duration> },
    /// No model API answers at this path.
    NoSuchPath,
    /// Every call will fail until a person fixes the cause.
    Permanent(Halt),
}

impl ProviderError {
    pub fn parse(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let json = serde_json::from_slice(body).unwrap_or(Value::Null);
        let error = unwrap_error(&json);
        let quote = match error.as_str().or(error["message"].as_str()).or(error["detail"].as_str())
        {
            Some(message) => one_line_excerpt(message),
            None => one_line_excerpt(&pleach_text::from_output(body)),
        };

        // Search only the start of the message, because the rest of it may quote the request.
        let searched_text = format!(
            "{} {} {} {quote}",
            error["type"], error["code"], error["details"]["error_code"]
        );
        let kind = classify(status, &searched_text.to_lowercase(), headers, error);
        let message = if quote.is_empty() {
            format!("HTTP {status}")
        } else {
            format!("HTTP {status}: {quote}")
        };
        Self { status, kind, message }
    }
}

/// The start of a message, on one line and without control characters.
pub(crate) fn one_line_excerpt(message: &str) -> String {
    let one_line = message.split_whitespace().collect::<Vec<_>>().join(" ");
    one_line.chars().filter(|c| !c.is_control()).take(MAX_QUOTED_CHARS).collect()
}

/// The HTTP status that fits an error which came in the body of an HTTP 200.
pub(crate) fn implied_status(event: &Value) -> u16 {
    let error = unwrap_error(event);
    if let Some(code @ 400..600) = error["code"].as_u64() {
        return code as u16;
    }
    status_for_name(&error["code"]).or(status_for_name(&error["type"])).unwrap_or(500)
}

fn status_for_name(name: &Value) -> Option<u16> {
    match name.as_str()? {
        "authentication_error" | "invalid_api_key" => Some(401),
        "context_length_exceeded" | "exceed_context_size_error" | "data_residency_mismatch" => {
            Some(400)
        }
        name if name.starts_with("invalid_") || name.contains("image") => Some(400),
        name if contains_any(name, &POLICY_PHRASES) => Some(403),
        name if contains_any(name, &NO_CREDIT_PHRASES) => Some(402),
        "request_too_large" => Some(413),
        "permission_error" => Some(403),
        "not_found_error" | "model_not_found" => Some(404),
        "rate_limit_error" | "rate_limit_exceeded" | "slow_down" => Some(429),
        "usage_limit_reached" | "too_many_requests" | "no_capacity" => Some(429),
        "server_is_overloaded" | "service_unavailable_error" => Some(503),
        "overloaded_error" => Some(529),
        _ => None,
    }
}

/// Finds the error in a body. Servers may wrap it in a list, in an `error` field, or in both.
fn unwrap_error(body: &Value) -> &Value {
    let body = body.get(0).unwrap_or(body);
    body.get("error").unwrap_or(body)
}

/// `text` holds the error's codes and message, in lower case.
fn classify(status: u16, text: &str, headers: &HeaderMap, error: &Value) -> ErrorKind {
    let mentions = |phrases: &[&str]| contains_any(text, phrases);
    match status {
        // OpenRouter holds credit for the calls that are open, and frees it as they end.
        402 if text.contains("in_flight_budget") => {
            ErrorKind::Transient { retry_after: retry_after(headers) }
        }
        402 => ErrorKind::Permanent(Halt::NoCredit),
        400 | 403 | 429 if mentions(&NO_CREDIT_PHRASES) => ErrorKind::Permanent(Halt::NoCredit),
        400 | 401 | 403 if mentions(&ACCOUNT_PHRASES) => ErrorKind::Permanent(Halt::Account),
        400 | 403 if mentions(&POLICY_PHRASES) => ErrorKind::Policy,
        400 if mentions(&WINDOW_PHRASES) && mentions(&OUTPUT_LIMIT_PHRASES) => {
            ErrorKind::OutputLimitTooHigh
        }
        400 | 403 | 404 | 422 if mentions(&UNKNOWN_MODEL_PHRASES) => {
            ErrorKind::Permanent(Halt::UnknownModel)
        }
        // OpenRouter answers 404 when no server of the model takes images.
        404 if mentions(&["image"]) => ErrorKind::BadRequest,
        401 | 403 => ErrorKind::Permanent(Halt::BadKey),
        400 if mentions(&BAD_KEY_PHRASES) => ErrorKind::Permanent(Halt::BadKey),
        404 if mentions(&["model"]) => ErrorKind::Permanent(Halt::UnknownModel),
        300..400 | 404 | 405 | 501 => ErrorKind::NoSuchPath,
        429 => classify_rate_limit(text, headers, error),
        _ => {
            let is_usually_transient = matches!(status, 408 | 409 | 500..);
            if should_retry(headers).unwrap_or(is_usually_transient) {
                let retry_after = retry_after(headers).filter(|&wait| wait <= MAX_RESET_WAIT);
                ErrorKind::Transient { retry_after }
            } else {
                ErrorKind::BadRequest
            }
        }
    }
}

fn classify_rate_limit(text: &str, headers: &HeaderMap, error: &Value) -> ErrorKind {
    // A request that alone exceeds the limit for a minute will never be accepted.
    if text.contains("request too large") {
        return ErrorKind::BadRequest;
    }
    let wait = retry_after(headers).or_else(|| reset_in_body(error)).or(wait_in_message(text));
    let is_too_far = wait.is_some_and(|wait| wait > MAX_RESET_WAIT);
    if contains_any(text, &LONG_WINDOW_PHRASES) || is_too_far {
        return match wait.or_else(|| reset_in_headers(headers)) {
            Some(wait) if wait <= MAX_RESET_WAIT => {
                ErrorKind::Transient { retry_after: Some(wait) }
            }
            _ => ErrorKind::Permanent(Halt::Quota),
        };
    }
    if should_retry(headers) == Some(false) {
        return ErrorKind::BadRequest;
    }
    ErrorKind::Transient { retry_after: wait }
}

fn contains_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn should_retry(headers: &HeaderMap) -> Option<bool> {
    parse_header(headers, "x-should-retry")
}

/// The delay that the headers ask for, in milliseconds, in seconds or as a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    if let Some(millis) = parse_header::<f64>(headers, "retry-after-ms")
        && let Some(wait) = from_seconds(millis / 1000.0)
    {
        return Some(wait);
    }
    if let Some(seconds) = parse_header(headers, "retry-after") {
        return from_seconds(seconds);
    }
    let date: httpdate::HttpDate = parse_header(headers, "retry-after")?;
    Some(SystemTime::from(date).duration_since(SystemTime::now()).unwrap_or(Duration::ZERO))
}

/// The delay in a message such as "Please try again in 1m4.2s". An error in a stream has no headers.
fn wait_in_message(text: &str) -> Option<Duration> {
    let (_, rest) = text.split_once("try again in ")?;
    let wait = rest.split(". ").next()?.trim_end_matches('.');
    wait.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}

/// The time until a long usage window resets. Providers also send these headers with brief
/// throttling, where they would give far too long a wait.
fn reset_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let names = ["anthropic-ratelimit-unified-reset", "x-ratelimit-reset"];
    names.into_iter().find_map(|name| time_until(parse_header(headers, name)?))
}

/// The time until the reset that the error names, unless that is too far away to wait for.
fn reset_in_body(error: &Value) -> Option<Duration> {
    let wait = match error["resets_in_seconds"].as_f64().and_then(from_seconds) {
        Some(wait) => wait,
        None => time_until(error["resets_at"].as_f64()?)?,
    };
    if wait <= MAX_RESET_WAIT { Some(wait) } else { None }
}

/// The time until a Unix time in seconds or milliseconds, if that is in the future.
fn time_until(unix_time: f64) -> Option<Duration> {
    // Read as seconds, a larger number would lie beyond the year 5000.
    let is_in_millis = unix_time > 1e11;
    let then = from_seconds(if is_in_millis { unix_time / 1000.0 } else { unix_time })?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
    then.checked_sub(now)
}

fn from_seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok()
}

/// A header's value. One that is malformed counts as absent.
fn parse_header<T: FromStr>(headers: &HeaderMap, name: &str) -> Option<T> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}
