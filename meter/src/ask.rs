//! What a request asks for: its model and output limit, and the body that holds it to a lower limit.

use std::collections::HashSet;

use bytes::Bytes;
use serde_json::Value;

use crate::http::Refusal;
use crate::json::{self, Object};
use crate::{LimitField, Wire};

/// The output limit of a request that gives none.
const DEFAULT_OUTPUT: u64 = 32_000;
/// An answer with less room than this is not worth its input. It is also the least thinking budget.
const LEAST_OUTPUT: u64 = 1024;

/// Every name under which some server reads an output limit.
pub(crate) const LIMIT_FIELDS: [&str; 4] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"];
/// Thinking budgets, which must stay below the output limit.
const BUDGETS: [(&str, &str); 2] = [("thinking", "budget_tokens"), ("reasoning", "max_tokens")];

/// Fields that bring in input, output or fees that the request's size doesn't show, each with its harmless values.
const UNBOUNDED_FIELDS: [(&str, &[&str]); 18] = [
    ("audio", &[]),
    ("background", &["false"]),
    ("best_of", &["1"]),
    ("container", &[]),
    ("conversation", &[]),
    ("fallbacks", &["[]"]),
    ("inference_geo", &[r#""global""#]),
    ("mcp_servers", &["[]"]),
    ("models", &["[]"]),
    ("n", &["1"]),
    ("n_cmpl", &["1"]),
    ("plugins", &["[]"]),
    ("previous_response_id", &[]),
    ("prompt", &[]),
    ("search_parameters", &[]),
    ("service_tier", &[r#""auto""#, r#""default""#, r#""flex""#, r#""standard_only""#]),
    ("speed", &[r#""standard""#]),
    ("web_search_options", &[]),
];

pub(crate) struct Ask<'a> {
    pub wire: Wire,
    pub model: String,
    pub streamed: bool,
    pub fields: Object<'a>,
    body: &'a Bytes,
    limit: Option<u64>,
}

impl<'a> Ask<'a> {
    pub fn read(wire: Wire, body: &'a Bytes) -> Result<Self, Refusal> {
        let fields: Object = serde_json::from_slice(body)
            .map_err(|error| Refusal::invalid(format!("the body is not a JSON object: {error}")))?;
        // The provider might read another copy of a field than the meter did.
        let mut seen = HashSet::new();
        if let Some((name, _)) = fields.0.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(Refusal::invalid(format!("the body has `{name}` twice: give it once")));
        }
        let model =
            fields.text("model").ok_or_else(|| Refusal::invalid("the body names no `model`"))?;
        refuse_unbounded(&fields, &model)?;
        let streamed = fields.get("stream").and_then(json::parse) == Some(true);
        Ok(Self { wire, model, streamed, limit: output_limit(&fields)?, fields, body })
    }

    /// The lowest output limit worth sending, and the highest.
    pub fn output_range(&self, model_max: Option<u64>) -> (u64, u64) {
        let most = self.limit.unwrap_or(DEFAULT_OUTPUT).min(model_max.unwrap_or(u64::MAX));
        let least = LEAST_OUTPUT + u64::from(self.budgets().next().is_some());
        (least.min(most), most)
    }

    /// The body to send: held to `output` tokens, asking for usage, and otherwise as it came.
    pub fn body(&self, output: u64, chat_field: LimitField) -> Bytes {
        let limit_field = match (self.wire, chat_field) {
            (Wire::Responses, _) => "max_output_tokens",
            (Wire::Chat, LimitField::MaxCompletionTokens) => "max_completion_tokens",
            (Wire::Chat | Wire::Messages, _) => "max_tokens",
        };
        // Only the name that the server reads may stay: some ignore the others, and some refuse two.
        let mut edits = LIMIT_FIELDS
            .map(|name| (name, (name == limit_field).then(|| output.to_string())))
            .to_vec();
        for (name, key, object, budget) in self.budgets() {
            if budget >= output && self.limit != Some(output) {
                edits.push((
                    name,
                    Some(object.edited(&[(key, Some(output.saturating_sub(1).to_string()))])),
                ));
            }
        }
        if self.wire == Wire::Chat && self.streamed {
            let options = self.fields.object("stream_options").unwrap_or_default();
            edits.push((
                "stream_options",
                Some(options.edited(&[("include_usage", Some("true".into()))])),
            ));
        }
        edits
            .retain(|(name, value)| self.fields.get(name).map(|old| old.get()) != value.as_deref());
        if edits.is_empty() { self.body.clone() } else { self.fields.edited(&edits).into() }
    }

    fn budgets(&self) -> impl Iterator<Item = (&'static str, &'static str, Object<'a>, u64)> {
        BUDGETS.into_iter().filter_map(|(name, key)| {
            let object = self.fields.object(name)?;
            let budget = json::parse(object.get(key)?)?;
            Some((name, key, object, budget))
        })
    }
}

/// The lowest limit that the request gives. Zero and less mean "no limit" to some servers, so they count as none.
fn output_limit(fields: &Object) -> Result<Option<u64>, Refusal> {
    let mut limits = Vec::new();
    for name in LIMIT_FIELDS {
        let Some(value) = fields.get(name) else { continue };
        let limit: f64 = json::parse(value)
            .ok_or_else(|| Refusal::invalid(format!("`{name}` must be a number")))?;
        limits.push(limit as u64);
    }
    Ok(limits.into_iter().filter(|&limit| limit > 0).min())
}

fn refuse_unbounded(fields: &Object, model: &str) -> Result<(), Refusal> {
    for (name, harmless) in UNBOUNDED_FIELDS {
        if fields.get(name).is_some_and(|value| !harmless.contains(&value.get())) {
            return Err(Refusal::unbounded(format_args!("this `{name}`")));
        }
    }
    if model.ends_with(":online") {
        return Err(Refusal::unbounded("the web search that `:online` turns on"));
    }
    let management: Value =
        fields.get("context_management").and_then(json::parse).unwrap_or_default();
    let mut edits = management.get("edits").unwrap_or(&management).as_array().into_iter().flatten();
    if edits.any(|edit| edit["type"].as_str().is_some_and(|kind| kind.starts_with("compact"))) {
        return Err(Refusal::unbounded("compaction in `context_management`"));
    }
    Ok(())
}
