//! Reads JSON one level at a time, so that values keep their exact bytes and are never copied.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// An object's fields, in their order.
#[derive(Default)]
pub(crate) struct Object<'a> {
    pub fields: Vec<(Cow<'a, str>, &'a RawValue)>,
}

/// A change to one field of an object.
pub(crate) struct Edit {
    name: &'static str,
    /// The field's new value as JSON, or `None` to remove the field.
    json: Option<String>,
}

impl Edit {
    pub fn set(name: &'static str, json: String) -> Self {
        Self { name, json: Some(json) }
    }

    pub fn remove(name: &'static str) -> Self {
        Self { name, json: None }
    }

    /// Whether applying this edit would make a difference to `object`.
    pub fn changes(&self, object: &Object) -> bool {
        object.get(self.name).map(RawValue::get) != self.json.as_deref()
    }
}

impl<'a> Object<'a> {
    /// Reads the fields of `value`, if it is an object.
    pub fn from_value(value: &'a RawValue) -> Option<Self> {
        if value.get().starts_with('{') { parse(value) } else { None }
    }

    /// A field's value. A field that is null counts as absent.
    pub fn get(&self, name: &str) -> Option<&'a RawValue> {
        let &(_, value) = self.fields.iter().find(|(key, _)| key == name)?;
        if is_null(value) { None } else { Some(value) }
    }

    pub fn get_string(&self, name: &str) -> Option<String> {
        parse(self.get(name)?)
    }

    pub fn get_object(&self, name: &str) -> Option<Self> {
        Self::from_value(self.get(name)?)
    }

    /// Writes the object with the edits applied. Its fields keep their order, and new ones come last.
    pub fn to_json_with(&self, edits: &[Edit]) -> String {
        let mut output = String::from("{");
        for (name, value) in &self.fields {
            match edits.iter().find(|edit| edit.name == name) {
                None => push_field(&mut output, name, value.get()),
                Some(Edit { json: Some(json), .. }) => push_field(&mut output, name, json),
                Some(Edit { json: None, .. }) => {}
            }
        }
        for edit in edits {
            let is_new = self.fields.iter().all(|(name, _)| name != edit.name);
            if is_new && let Some(json) = &edit.json {
                push_field(&mut output, edit.name, json);
            }
        }
        output.push('}');
        output
    }
}

/// Appends a field to an object that is being written.
fn push_field(output: &mut String, name: &str, json: &str) {
    if output != "{" {
        output.push(',');
    }
    output.push_str(&Value::from(name).to_string());
    output.push(':');
    output.push_str(json);
}

/// Parses `value`, if it is a `T`.
pub(crate) fn parse<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Option<T> {
    serde_json::from_str(value.get()).ok()
}

pub(crate) fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

/// One element of an array.
pub(crate) enum Element<'a> {
    Object(Object<'a>),
    Other(&'a RawValue),
}

impl<'a> Element<'a> {
    fn from_value(value: &'a RawValue) -> Self {
        match Object::from_value(value) {
            Some(object) => Self::Object(object),
            None => Self::Other(value),
        }
    }

    /// The element's size in bytes, without the white space around an object's fields.
    pub fn size(&self) -> u64 {
        match self {
            Self::Object(object) => {
                // The opening brace takes one byte. The closing one replaces the last comma.
                let mut bytes = 1;
                for (name, value) in &object.fields {
                    bytes += field_overhead(name) + size(value);
                }
                bytes
            }
            Self::Other(value) => size(value),
        }
    }
}

/// The elements of an array. Any other value is treated as an array that holds just that value.
pub(crate) fn elements(value: &RawValue) -> Vec<Element<'_>> {
    if value.get().starts_with('[') {
        // Try objects first: nearly every array holds only those, and then one pass reads both levels.
        if let Some(objects) = parse::<Vec<Object>>(value) {
            return objects.into_iter().map(Element::Object).collect();
        }
        if let Some(values) = parse::<Vec<&RawValue>>(value) {
            return values.into_iter().map(Element::from_value).collect();
        }
    }
    vec![Element::from_value(value)]
}

/// The value's size in bytes.
pub(crate) fn size(value: &RawValue) -> u64 {
    value.get().len() as u64
}

/// The bytes of a field other than its value: the name, two quotes, a colon and a comma.
pub(crate) fn field_overhead(name: &str) -> u64 {
    name.len() as u64 + 4
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// A bare `Cow` would always copy the name. This borrows it unless it has an escape.
        #[derive(serde::Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        struct ObjectVisitor;

        impl<'de> Visitor<'de> for ObjectVisitor {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut fields = Vec::new();
                while let Some((Key(key), value)) = map.next_entry()? {
                    fields.push((key, value));
                }
                Ok(Object { fields })
            }
        }

        deserializer.deserialize_map(ObjectVisitor)
    }
}
