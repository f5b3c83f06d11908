//! Lenient access to a server's JSON. Servers omit or mistype any field, which then reads as empty.

use serde_json::Value;

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Appends the text in each of a streamed delta's `fields` to the same field of `target`.
pub fn append_fields(target: &mut Value, delta: &Value, fields: &[&str]) {
    let Some(target) = target.as_object_mut() else { return };
    for &field in fields {
        let Some(addition) = delta[field].as_str() else { continue };
        match target.entry(field).or_insert(Value::Null) {
            Value::String(text) => text.push_str(addition),
            other => *other = addition.into(),
        }
    }
}
