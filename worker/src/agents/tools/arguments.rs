//! Parses the arguments that a model wrote. A mistake is corrected only if it has a single meaning.

use pleach_prompts::agent::ToolError;
use serde_json::{Map, Value, json};

use super::BuiltinCall;
use crate::protocol::{ToolCall, ToolSpec};

/// The arguments that best describe a call, best first.
const SUBJECT_ARGUMENTS: [&str; 4] = ["command", "pattern", "path", "question"];

pub fn parse(call: &ToolCall, specs: &[ToolSpec]) -> Result<BuiltinCall, ToolError> {
    let spec = find_spec(call, specs)?;
    let arguments = parse_object(&call.arguments)?;
    let arguments = conform_to_schema(arguments, &spec.parameters)?;
    to_builtin_call(&call.name, &Value::Object(arguments))
}

pub fn find_spec<'a>(call: &ToolCall, specs: &'a [ToolSpec]) -> Result<&'a ToolSpec, ToolError> {
    specs.iter().find(|spec| spec.name == call.name).ok_or_else(|| {
        let known = specs.iter().map(|spec| spec.name.clone()).collect();
        ToolError::UnknownTool { name: call.name.clone(), known }
    })
}

pub fn to_builtin_call(name: &str, arguments: &Value) -> Result<BuiltinCall, ToolError> {
    serde_json::from_value(json!({name: arguments}))
        .map_err(|error| ToolError::Malformed { why: error.to_string() })
}

/// The argument to show after the tool's name in the agent's activity line.
pub fn subject(arguments: &Value) -> &str {
    SUBJECT_ARGUMENTS.iter().find_map(|name| arguments[name].as_str()).unwrap_or_default()
}

pub fn parse_object(text: &str) -> Result<Map<String, Value>, ToolError> {
    if text.trim().is_empty() {
        return Ok(Map::new());
    }
    match serde_json::from_str(text) {
        Ok(Value::Object(arguments)) => Ok(arguments),
        // Some models encode the object twice.
        Ok(Value::String(inner)) if inner.trim_start().starts_with('{') => parse_object(&inner),
        Ok(_) => Err(ToolError::NotAnObject),
        Err(error) if error.is_eof() => Err(ToolError::CutOff),
        Err(error) => Err(ToolError::Malformed { why: error.to_string() }),
    }
}

/// Checks the arguments against a tool's JSON schema, and converts each to the type it should have.
pub fn conform_to_schema(
    arguments: Map<String, Value>,
    schema: &Value,
) -> Result<Map<String, Value>, ToolError> {
    let mut converted = Map::new();
    for (name, value) in arguments {
        if value.is_null() {
            continue;
        }
        // Refuse an unknown argument: ignoring `append`, say, would do the opposite of what was meant.
        let Some(wanted) = schema["properties"][&name]["type"].as_str() else {
            return Err(ToolError::UnknownArgument { name, known: argument_names(schema) });
        };
        let Some(value) = convert(value, wanted) else {
            return Err(ToolError::WrongType { name, wanted: wanted.to_owned() });
        };
        converted.insert(name, value);
    }
    if let Some(required) = schema["required"].as_array() {
        for name in required.iter().filter_map(Value::as_str) {
            if !converted.contains_key(name) {
                return Err(ToolError::MissingArgument { name: name.to_owned() });
            }
        }
    }
    Ok(converted)
}

fn argument_names(schema: &Value) -> Vec<String> {
    match schema["properties"].as_object() {
        Some(properties) => properties.keys().cloned().collect(),
        None => Vec::new(),
    }
}

/// Converts a value to the `wanted` type of JSON Schema, if it has a clear meaning in that type.
fn convert(value: Value, wanted: &str) -> Option<Value> {
    match wanted {
        "string" if value.is_string() => Some(value),
        "integer" => to_whole_number(&value).map(Value::from),
        "boolean" => to_boolean(&value).map(Value::from),
        "array" => to_string_list(value).map(Value::from),
        _ => None,
    }
}

/// Accepts `5`, `5.0` and `"5"`.
fn to_whole_number(value: &Value) -> Option<u64> {
    if let Some(text) = value.as_str() {
        return text.trim().parse().ok();
    }
    let number = value.as_f64()?;
    if number < 0.0 || number.fract() != 0.0 {
        return None;
    }
    Some(number as u64)
}

/// Accepts `true`, `"true"` and `"True"`.
fn to_boolean(value: &Value) -> Option<bool> {
    match value {
        Value::String(text) => text.to_lowercase().parse().ok(),
        other => other.as_bool(),
    }
}

/// Accepts a list of strings, such a list encoded as a string, and a single string.
fn to_string_list(value: Value) -> Option<Vec<String>> {
    let list = match value {
        Value::String(text) => match serde_json::from_str(&text) {
            Ok(Value::Array(items)) => Value::Array(items),
            _ => return Some(vec![text]),
        },
        other => other,
    };
    serde_json::from_value(list).ok()
}
