//! Reads the user's `[providers.NAME]` tables, each of which is whole or changes a preset.

use std::collections::BTreeMap;

use pleach_meter::ProviderConfig;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use crate::text::suggest;

type Table = Map<String, Value>;

/// A user's key takes the place of the preset's others that do the same job.
const REPLACED_KEYS: [(&str, &[&str]); 2] =
    [("base_url", &["base_url_env"]), ("key_env", &["key_command", "token_env"])];

/// A table that has a `wire` stands alone. One without changes the preset of its name.
pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<BTreeMap<String, ProviderConfig>>, D::Error> {
    let Some(tables) = Option::<BTreeMap<String, Table>>::deserialize(deserializer)? else {
        return Ok(None);
    };
    let presets = pleach_meter::presets();
    let mut providers = BTreeMap::new();
    for (name, table) in tables {
        let whole = match presets.get(&name) {
            Some(preset) if !table.contains_key("wire") => change_preset(preset, table),
            _ => Value::Object(table),
        };
        let config = parse(&name, whole, &presets).map_err(D::Error::custom)?;
        providers.insert(name, config);
    }
    Ok(Some(providers))
}

fn parse(
    name: &str,
    table: Value,
    presets: &BTreeMap<String, ProviderConfig>,
) -> Result<ProviderConfig, String> {
    let heading = format!("[providers.{name}]");
    if table.get("wire").is_none() {
        let presets: Vec<&str> = presets.keys().map(String::as_str).collect();
        return Err(format!(
            "{heading} has no `wire`, and changes no preset. {}",
            suggest(name, &presets)
        ));
    }
    // No message may quote these values, since one of them may be the key itself.
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if table.get("key").is_some() || !table["key_env"].as_str().is_none_or(is_name) {
        return Err(format!(
            "{heading} can't hold the key itself; put it in an environment variable, and give that variable's name as `key_env`"
        ));
    }
    serde_path_to_error::deserialize(table).map_err(|error| {
        format!(
            "{}, for `{}` in {heading}",
            error.inner(),
            error.path().to_string().trim_matches('`')
        )
    })
}

fn change_preset(preset: &ProviderConfig, changes: Table) -> Value {
    let mut config = json!(preset);
    for (key, replaced) in REPLACED_KEYS {
        if changes.contains_key(key) {
            for name in replaced {
                config[name] = Value::Null;
            }
        }
    }
    for (key, value) in changes {
        match (&mut config[&key], value) {
            (Value::Object(headers), Value::Object(more)) => headers.extend(more),
            (setting, value) => *setting = value,
        }
    }
    config
}
