//! Parses a request's body, and rewrites it with the output limit that the caps allow.

use std::collections::HashSet;

use bytes::Bytes;

use crate::http::Refusal;
use crate::json::{self, Edit, Object};
use crate::{LimitField, Provider, Wire, request_fields};

/// The output limit of a request that gives none.
const DEFAULT_OUTPUT_LIMIT: u64 = 32_000;
/// A call with a lower output limit is not worth the cost of its input. This is also the smallest
/// thinking budget that providers accept.
const MIN_OUTPUT_LIMIT: u64 = 1024;

/// Every name under which some server reads an output limit.
pub(crate) const LIMIT_FIELDS: [&str; 4] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"];
/// The places where a request can set a thinking budget: an object, and the field in it.
const THINKING_BUDGET_FIELDS: [(&str, &str); 2] =
    [("thinking", "budget_tokens"), ("reasoning", "max_tokens")];

const VERTEX_VERSION: &str = r#""vertex-2023-10-16""#;

pub(crate) struct RequestBody<'a> {
    pub wire: Wire,
    pub model: String,
    pub is_streamed: bool,
    pub json: Object<'a>,
    original: &'a Bytes,
    /// The output limit that the agent asked for.
    requested_limit: Option<u64>,
}

/// A request's limit on thinking tokens, which must stay below its output limit.
struct ThinkingBudget<'a> {
    object_name: &'static str,
    object: Object<'a>,
    field_name: &'static str,
    tokens: u64,
}

impl<'a> RequestBody<'a> {
    pub fn parse(wire: Wire, original: &'a Bytes, provider: &Provider) -> Result<Self, Refusal> {
        let json: Object = serde_json::from_slice(original)
            .map_err(|error| Refusal::invalid(format!("the body is not a JSON object: {error}")))?;
        refuse_duplicate_fields(&json)?;
        let Some(model) = json.get_string("model") else {
            return Err(Refusal::invalid("the body names no `model`"));
        };
        request_fields::check(&json, wire, &provider.config().allow_fields)?;
        if model.ends_with(":online") {
            return Err(Refusal::unbounded("the web search that `:online` turns on"));
        }
        let is_streamed = json.get("stream").and_then(json::parse) == Some(true);
        let requested_limit = requested_limit(&json)?;
        Ok(Self { wire, model, is_streamed, json, original, requested_limit })
    }

    /// The output limit to send if the caps allow it.
    pub fn max_output(&self, provider: &Provider, model_max: Option<u64>) -> u64 {
        let mut limit =
            self.requested_limit.or(provider.max_output()).unwrap_or(DEFAULT_OUTPUT_LIMIT);
        for ceiling in [provider.max_output(), model_max].into_iter().flatten() {
            limit = limit.min(ceiling);
        }
        limit
    }

    /// The lowest value to which the meter may reduce the output limit.
    pub fn min_output(&self) -> u64 {
        // The output limit must be greater than the smallest thinking budget.
        if self.thinking_budgets().is_empty() { MIN_OUTPUT_LIMIT } else { MIN_OUTPUT_LIMIT + 1 }
    }

    /// The bytes to send. They set `output_limit` and ask for usage, and are otherwise unchanged.
    pub fn to_send(&self, output_limit: u64, provider: &Provider) -> Bytes {
        let mut edits = self.output_limit_edits(output_limit, provider.config().limit_field);
        if provider.is_vertex() {
            edits.push(Edit::remove("model"));
            edits.push(Edit::set("anthropic_version", VERTEX_VERSION.into()));
        }
        if self.requested_limit != Some(output_limit) {
            for budget in self.thinking_budgets() {
                if budget.tokens >= output_limit {
                    edits.push(budget.lowered_to(output_limit.saturating_sub(1)));
                }
            }
        }
        if self.wire == Wire::Chat && self.is_streamed {
            edits.push(self.include_usage_edit());
        }
        edits.retain(|edit| edit.changes(&self.json));
        if edits.is_empty() {
            // Cloning `Bytes` shares the buffer.
            return self.original.clone();
        }
        self.json.to_json_with(&edits).into()
    }

    /// Sets the limit under the name that the server reads, and removes the other names: some
    /// servers ignore those, and some refuse a request that has two.
    fn output_limit_edits(&self, output_limit: u64, chat_field: LimitField) -> Vec<Edit> {
        let limit_field = match (self.wire, chat_field) {
            (Wire::Responses, _) => "max_output_tokens",
            (Wire::Chat, LimitField::MaxCompletionTokens) => "max_completion_tokens",
            (Wire::Chat, LimitField::MaxTokens) | (Wire::Messages, _) => "max_tokens",
        };
        let mut edits = vec![Edit::set(limit_field, output_limit.to_string())];
        for name in LIMIT_FIELDS {
            if name != limit_field {
                edits.push(Edit::remove(name));
            }
        }
        edits
    }

    /// A Chat Completions stream reports its usage only if the request asks for that.
    fn include_usage_edit(&self) -> Edit {
        let options = self.json.get_object("stream_options").unwrap_or_default();
        let options = options.to_json_with(&[Edit::set("include_usage", "true".into())]);
        Edit::set("stream_options", options)
    }

    fn thinking_budgets(&self) -> Vec<ThinkingBudget<'a>> {
        let mut budgets = Vec::new();
        for (object_name, field_name) in THINKING_BUDGET_FIELDS {
            if let Some(object) = self.json.get_object(object_name)
                && let Some(tokens) = object.get(field_name).and_then(json::parse)
            {
                budgets.push(ThinkingBudget { object_name, object, field_name, tokens });
            }
        }
        budgets
    }
}

impl ThinkingBudget<'_> {
    fn lowered_to(&self, tokens: u64) -> Edit {
        let object = self.object.to_json_with(&[Edit::set(self.field_name, tokens.to_string())]);
        Edit::set(self.object_name, object)
    }
}

/// The lowest output limit that the request gives. Zero and less are ignored, because some servers
/// take them to mean "no limit".
fn requested_limit(body: &Object) -> Result<Option<u64>, Refusal> {
    let mut limits = Vec::new();
    for name in LIMIT_FIELDS {
        let Some(value) = body.get(name) else { continue };
        let Some(limit) = json::parse::<f64>(value) else {
            return Err(Refusal::invalid(format!("`{name}` must be a number")));
        };
        if limit >= 1.0 {
            limits.push(limit as u64);
        }
    }
    Ok(limits.into_iter().min())
}

/// Refuses a field that appears twice, since the provider and the meter might read different copies.
fn refuse_duplicate_fields(body: &Object) -> Result<(), Refusal> {
    let mut seen = HashSet::new();
    for (name, _) in &body.fields {
        if !seen.insert(name) {
            return Err(Refusal::invalid(format!("the body has `{name}` twice: give it once")));
        }
    }
    Ok(())
}
