//! Translates a tool call into Claude Code's names, for which hooks and rules are written.

use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value};

/// Each argument of a tool, as a pair of pleach's name and Claude Code's name.
type FieldNames = &'static [(&'static str, &'static str)];

const FILE: (&str, &str) = ("path", "file_path");

/// Each built-in tool, as pleach's name, Claude Code's name and the names of its arguments.
const BUILTIN_TOOLS: &[(&str, &str, FieldNames)] = &[
    ("bash", "Bash", &[("command", "command")]),
    ("read", "Read", &[FILE, ("offset", "offset"), ("limit", "limit")]),
    ("write", "Write", &[FILE, ("content", "content")]),
    ("edit", "Edit", &[FILE, ("old", "old_string"), ("new", "new_string")]),
    ("grep", "Grep", &[("pattern", "pattern"), ("path", "path"), ("glob", "glob")]),
    ("glob", "Glob", &[("pattern", "pattern"), ("path", "path")]),
    ("skill", "Skill", &[("name", "skill")]),
];

/// A tool call as Claude Code would describe it.
pub struct ClaudeCall {
    pub tool: String,
    pub input: Map<String, Value>,
    /// How the arguments were renamed. `None` for a tool whose arguments pass through unchanged.
    field_names: Option<FieldNames>,
    /// Whether a hook has changed `input`.
    is_updated: bool,
    tree: PathBuf,
}

impl ClaudeCall {
    pub fn new(name: &str, arguments: &Value, tree: &Path) -> ClaudeCall {
        let builtin = BUILTIN_TOOLS.iter().find(|(our_name, ..)| *our_name == name);
        let (tool, field_names) = match builtin {
            Some(&(_, claude_name, field_names)) => (claude_name, Some(field_names)),
            None => (name, None),
        };
        let input = match field_names {
            Some(field_names) => translate_arguments(arguments, field_names, tree),
            None => arguments.as_object().cloned().unwrap_or_default(),
        };
        ClaudeCall {
            tool: tool.to_owned(),
            input,
            field_names,
            is_updated: false,
            tree: tree.to_owned(),
        }
    }

    /// Applies a hook's `updatedInput`. Arguments that a built-in tool lacks are ignored.
    pub fn update(&mut self, updated_input: Map<String, Value>) {
        self.is_updated = true;
        let Some(field_names) = self.field_names else {
            self.input = updated_input;
            return;
        };
        for (name, value) in updated_input {
            if field_names.iter().any(|(_, claude_name)| *claude_name == name) {
                self.input.insert(name, value);
            }
        }
    }

    /// Copies the hooks' updates into the tool's own arguments.
    pub fn write_back(&self, arguments: &mut Value) {
        if !self.is_updated {
            return;
        }
        let Some(field_names) = self.field_names else {
            *arguments = Value::Object(self.input.clone());
            return;
        };
        let Some(arguments) = arguments.as_object_mut() else { return };
        for &(our_name, claude_name) in field_names {
            if let Some(value) = self.input.get(claude_name) {
                arguments.insert(our_name.to_owned(), value.clone());
            }
        }
    }

    /// The argument with this name, if it is a string.
    pub fn string_argument(&self, name: &str) -> Option<&str> {
        self.input.get(name)?.as_str()
    }

    /// The script of a `Bash` call.
    pub fn command(&self) -> Option<&str> {
        if self.tool == "Bash" { self.string_argument("command") } else { None }
    }

    /// The file or folder on which a built-in tool is to work.
    pub fn path(&self) -> Option<PathBuf> {
        let is_builtin = self.field_names.is_some();
        if !is_builtin {
            return None;
        }
        let path = self.string_argument("file_path").or_else(|| self.string_argument("path"))?;
        Some(absolute(&self.tree, path))
    }

    /// The text that a person approves. Paths are relative, so an approval holds in any slot.
    pub fn summary(&self) -> String {
        if let Some(command) = self.command() {
            return command.trim().to_owned();
        }
        if let Some(path) = self.path() {
            let relative = path.strip_prefix(&self.tree).unwrap_or(&path);
            return format!("{} {}", self.tool, relative.display());
        }
        format!("{} {}", self.tool, Value::Object(self.input.clone()))
    }
}

/// Renames a built-in tool's arguments, and makes its path absolute as Claude Code does.
fn translate_arguments(arguments: &Value, names: FieldNames, tree: &Path) -> Map<String, Value> {
    let mut input = Map::new();
    for &(our_name, claude_name) in names {
        let value = match &arguments[our_name] {
            Value::Null => continue,
            Value::String(path) if our_name == "path" => {
                absolute(tree, path).to_string_lossy().into()
            }
            other => other.clone(),
        };
        input.insert(claude_name.to_owned(), value);
    }
    input
}

/// Joins `path` to `tree` and removes `.` and `..`, without following links.
pub fn absolute(tree: &Path, path: &str) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in tree.join(path).components() {
        if component == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(component);
        }
    }
    normalized
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_update_comes_back_under_our_names_and_without_fields_that_we_lack() {
        let mut arguments = json!({"path": "./src/../a.rs", "old": "x", "new": "y"});
        let mut call = ClaudeCall::new("edit", &arguments, Path::new("/tree"));
        assert_eq!(
            json!(call.input),
            json!({"file_path": "/tree/a.rs", "old_string": "x", "new_string": "y"})
        );
        assert_eq!(call.summary(), "Edit a.rs");

        let update = json!({"new_string": "z", "replace_all": false});
        call.update(update.as_object().unwrap().clone());
        call.write_back(&mut arguments);
        assert_eq!(arguments, json!({"path": "/tree/a.rs", "old": "x", "new": "z"}));
    }
}
