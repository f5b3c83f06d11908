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

/// One element of a list.
pub(crate) enum Item<'a> {
    Object(Object<'a>),
    Other(&'a RawValue),
}

impl<'a> Item<'a> {
    fn of(value: &'a RawValue) -> Self {
        Object::of(value).map_or(Item::Other(value), Item::Object)
    }

    /// Its bytes, but for the white space around an object's fields.
    pub fn size(&self) -> u64 {
        match self {
            Item::Object(Object(fields)) => {
                let field = |(name, value): &(Cow<str>, &RawValue)| field_size(name) + size(value);
                1 + fields.iter().map(field).sum::<u64>()
            }
            Item::Other(value) => size(value),
        }
    }
}

/// The elements of an array. Anything else is a list of one.
pub(crate) fn list(value: &RawValue) -> Vec<Item<'_>> {
    if !value.get().starts_with('[') {
        return vec![Item::of(value)];
    }
    // Nearly every list holds only objects, and then one pass reads both levels.
    match parse::<Vec<Object>>(value) {
        Some(objects) => objects.into_iter().map(Item::Object).collect(),
        None => parse(value).unwrap_or_else(|| vec![value]).into_iter().map(Item::of).collect(),
    }
}

pub(crate) fn size(value: &RawValue) -> u64 {
    value.get().len() as u64
}

/// The bytes of a field, less its value.
pub(crate) fn field_size(name: &str) -> u64 {
    (name.len() + r#""":,"#.len()) as u64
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
