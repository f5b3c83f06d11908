//! JSON read one level at a time, so that values keep their bytes and large ones are never copied.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// An object's fields, in their order.
#[derive(Default)]
pub(crate) struct Object<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Object<'a> {
    pub fn of(value: &'a RawValue) -> Option<Self> {
        value.get().starts_with('{').then(|| parse(value))?
    }

    /// A field that is null counts as absent.
    pub fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.0
            .iter()
            .find(|(key, _)| key == name)
            .map(|&(_, value)| value)
            .filter(|value| value.get() != "null")
    }

    pub fn text(&self, name: &str) -> Option<String> {
        parse(self.get(name)?)
    }

    pub fn object(&self, name: &str) -> Option<Self> {
        Self::of(self.get(name)?)
    }

    /// Writes the object with some fields set to the given JSON, or removed for `None`.
    pub fn edited(&self, edits: &[(&str, Option<String>)]) -> String {
        let edit_of = |name: &str| {
            edits.iter().find(|(key, _)| *key == name).map(|(_, value)| value.as_deref())
        };
        let kept = self
            .0
            .iter()
            .map(|(key, value)| (key.as_ref(), edit_of(key).unwrap_or(Some(value.get()))));
        let added = edits.iter().filter(|(name, _)| self.0.iter().all(|(key, _)| key != name));
        let mut json = String::from("{");
        for (key, value) in kept.chain(added.map(|(key, value)| (*key, value.as_deref()))) {
            let Some(value) = value else { continue };
            let comma = if json.len() > 1 { "," } else { "" };
            json.extend([comma, &Value::from(key).to_string(), ":", value]);
        }
        json + "}"
    }
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Option<T> {
    serde_json::from_str(value.get()).ok()
}

/// The elements of an array. Anything else is a list of one.
pub(crate) fn list(value: &RawValue) -> Vec<&RawValue> {
    value.get().starts_with('[').then(|| parse(value)).flatten().unwrap_or_else(|| vec![value])
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Fields;

        impl<'de> Visitor<'de> for Fields {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut fields = Vec::new();
                while let Some((Key(key), value)) = map.next_entry()? {
                    fields.push((key, value));
                }
                Ok(Object(fields))
            }
        }

        deserializer.deserialize_map(Fields)
    }
}
