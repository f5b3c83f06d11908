//! Finds the scripts in a `package.json` that a package manager runs for one script name.

use std::collections::BTreeMap;

use serde_json::Value;

use super::command::{self, PACKAGE_JSON, Reference};

/// The `test` script that `npm init` writes contains this text. It is not a script of the user's.
const PLACEHOLDER: &str = "no test specified";

/// The text, by name, of the scripts that run for `name`, and of those that they run in turn.
/// Build scripts that they run are left out, because ordinary work changes them.
pub(super) fn scripts_run_by(manifest: &str, name: &str) -> BTreeMap<String, String> {
    let scripts = parse_scripts(manifest);
    let mut found = BTreeMap::new();
    let mut pending = vec![name.to_owned()];
    while let Some(requested) = pending.pop() {
        for (name, script) in &scripts {
            if !runs_for(name, &requested)
                || script.contains(PLACEHOLDER)
                || found.contains_key(name)
            {
                continue;
            }
            found.insert(name.clone(), script.clone());
            for reference in command::references(script) {
                if let Reference::NpmScript { file, name } = reference
                    && file == PACKAGE_JSON
                    && !name.starts_with("build")
                {
                    pending.push(name);
                }
            }
        }
    }
    found
}

/// Each script's name and text. A manifest that is missing or invalid has none.
fn parse_scripts(manifest: &str) -> BTreeMap<String, String> {
    let mut scripts = BTreeMap::new();
    // npm accepts a byte order mark, which JSON does not.
    let manifest: Value = match serde_json::from_str(manifest.trim_start_matches('\u{feff}')) {
        Ok(manifest) => manifest,
        Err(error) => {
            tracing::debug!(%error, "found no scripts, as package.json is missing or invalid");
            return scripts;
        }
    };
    if let Some(Value::Object(entries)) = manifest.get("scripts") {
        for (name, script) in entries {
            scripts.insert(name.clone(), script.as_str().unwrap_or_default().to_owned());
        }
    }
    scripts
}

/// Whether the script `name` runs when `requested` is asked for, which may be a pattern such as `e2e:*`.
fn runs_for(name: &str, requested: &str) -> bool {
    match requested.split_once('*') {
        Some((prefix, _)) => name.starts_with(prefix),
        None => matches!(name.strip_suffix(requested), Some("" | "pre" | "post")),
    }
}
