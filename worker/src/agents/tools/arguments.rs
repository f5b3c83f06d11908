//! From what a model wrote to a typed call. Slips with one possible meaning are mended, no others.

use pleach_prompts::agent::ToolError;
use serde_json::{Map, Value, json};

use super::Call;
use crate::protocol::{ToolCall, ToolSpec};

/// The arguments that tell most about a call, in that order.
const SUBJECTS: [&str; 4] = ["command", "pattern", "path", "question"];

pub fn parse(call: &ToolCall, specs: &[ToolSpec]) -> Result<Call, ToolError> {
    let spec = spec_of(call, specs)?;
    typed(&call.name, &fit(decode(&call.arguments)?, &spec.parameters)?.into())
}

pub fn spec_of<'a>(call: &ToolCall, specs: &'a [ToolSpec]) -> Result<&'a ToolSpec, ToolError> {
    specs.iter().find(|spec| spec.name == call.name).ok_or_else(|| {
        let known = specs.iter().map(|spec| spec.name.clone()).collect();
        ToolError::UnknownTool { name: call.name.clone(), known }
    })
}

pub fn typed(name: &str, arguments: &Value) -> Result<Call, ToolError> {
    serde_json::from_value(json!({name: arguments}))
        .map_err(|error| ToolError::Malformed { why: error.to_string() })
}

/// What a call is about, for the line that says what the agent is doing.
pub fn subject(arguments: &Value) -> &str {
    SUBJECTS.iter().find_map(|name| arguments[name].as_str()).unwrap_or_default()
}

pub fn decode(text: &str) -> Result<Map<String, Value>, ToolError> {
    if text.trim().is_empty() {
        return Ok(Map::new());
    }
    match serde_json::from_str(text) {
        Ok(Value::Object(arguments)) => Ok(arguments),
        Ok(Value::String(inner)) if inner.trim_start().starts_with('{') => decode(&inner),
        Ok(_) => Err(ToolError::NotAnObject),
        Err(error) if error.is_eof() => Err(ToolError::CutOff),
        Err(error) => Err(ToolError::Malformed { why: error.to_string() }),
    }
}

pub fn fit(arguments: Map<String, Value>, schema: &Value) -> Result<Map<String, Value>, ToolError> {
    let properties = &schema["properties"];
    let mut fitted = Map::new();
    for (name, value) in arguments.into_iter().filter(|(_, value)| !value.is_null()) {
        // Ignoring one, such as `append`, could do the opposite of what was meant.
        let Some(wanted) = properties[&name]["type"].as_str() else {
            let known = properties.as_object().into_iter().flat_map(Map::keys).cloned().collect();
            return Err(ToolError::UnknownArgument { name, known });
        };
        let Some(value) = coerce(value, wanted) else {
            return Err(ToolError::WrongType { name, wanted: wanted.to_owned() });
        };
        fitted.insert(name, value);
    }
    let mut required =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    match required.find(|&name| !fitted.contains_key(name)) {
        Some(name) => Err(ToolError::MissingArgument { name: name.to_owned() }),
        None => Ok(fitted),
    }
}

fn coerce(value: Value, wanted: &str) -> Option<Value> {
    match (wanted, value) {
        ("string", text @ Value::String(_)) => Some(text),
        ("integer", Value::Number(number)) => {
            let whole = number.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0);
            whole.map(|number| json!(number as u64))
        }
        ("integer", Value::String(text)) => text.trim().parse::<u64>().ok().map(Value::from),
        ("boolean", flag @ Value::Bool(_)) => Some(flag),
        ("boolean", Value::String(text)) => text.to_lowercase().parse().ok().map(Value::Bool),
        ("array", Value::Array(items)) => {
            items.iter().all(Value::is_string).then_some(Value::Array(items))
        }
        ("array", Value::String(text)) => match serde_json::from_str(&text) {
            Ok(list @ Value::Array(_)) => coerce(list, wanted),
            _ => Some(json!([text])),
        },
        _ => None,
    }
}
