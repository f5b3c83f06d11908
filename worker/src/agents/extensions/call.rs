//! A tool call under Claude Code's names, which are those that hooks and rules were written for.

use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value};

/// Each field's name here, and there.
type Fields = &'static [(&'static str, &'static str)];

const FILE: (&str, &str) = ("path", "file_path");

const TOOLS: &[(&str, &str, Fields)] = &[
    ("bash", "Bash", &[("command", "command")]),
    ("read", "Read", &[FILE, ("offset", "offset"), ("limit", "limit")]),
    ("write", "Write", &[FILE, ("content", "content")]),
    ("edit", "Edit", &[FILE, ("old", "old_string"), ("new", "new_string")]),
    ("grep", "Grep", &[("pattern", "pattern"), ("path", "path"), ("glob", "glob")]),
    ("glob", "Glob", &[("pattern", "pattern"), ("path", "path")]),
    ("skill", "Skill", &[("name", "skill")]),
];

pub struct Call {
    pub tool: String,
    pub input: Map<String, Value>,
    /// `None` for a tool whose arguments are passed on as they are.
    fields: Option<Fields>,
    is_updated: bool,
    tree: PathBuf,
}

impl Call {
    pub fn new(name: &str, arguments: &Value, tree: &Path) -> Call {
        let known = TOOLS.iter().find(|(ours, ..)| *ours == name);
        let (tool, fields) = known.map_or((name, None), |(_, tool, fields)| (tool, Some(*fields)));
        let translate = |&(ours, theirs): &(&str, &str)| {
            let value = match arguments.get(ours)? {
                Value::Null => return None,
                Value::String(path) if ours == "path" => {
                    absolute(tree, path).to_string_lossy().into()
                }
                other => other.clone(),
            };
            Some((theirs.to_owned(), value))
        };
        let input = match fields {
            Some(fields) => fields.iter().filter_map(translate).collect(),
            None => arguments.as_object().cloned().unwrap_or_default(),
        };
        Call { tool: tool.to_owned(), input, fields, is_updated: false, tree: tree.to_owned() }
    }

    /// Takes a hook's `updatedInput`.
    pub fn update(&mut self, input: Map<String, Value>) {
        match self.fields {
            Some(fields) => {
                let is_ours = |name: &str| fields.iter().any(|(_, theirs)| *theirs == name);
                self.input.extend(input.into_iter().filter(|(name, _)| is_ours(name)));
            }
            None => self.input = input,
        }
        self.is_updated = true;
    }

    /// Puts what hooks have updated into the tool's own arguments.
    pub fn write_back(&self, arguments: &mut Value) {
        match (self.fields, arguments) {
            _ if !self.is_updated => {}
            (Some(fields), Value::Object(arguments)) => {
                arguments.extend(fields.iter().filter_map(|&(ours, theirs)| {
                    Some((ours.to_owned(), self.input.get(theirs)?.clone()))
                }));
            }
            (Some(_), _) => {}
            (None, arguments) => *arguments = Value::Object(self.input.clone()),
        }
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.input.get(field)?.as_str()
    }

    pub fn command(&self) -> Option<&str> {
        self.text("command").filter(|_| self.tool == "Bash")
    }

    /// The file or folder that one of the built-in tools is to work on.
    pub fn path(&self) -> Option<PathBuf> {
        let path = self.fields.and(self.text("file_path").or_else(|| self.text("path")))?;
        Some(absolute(&self.tree, path))
    }

    /// What a person approves. It is the same in whichever slot the task goes on.
    pub fn summary(&self) -> String {
        match (self.command(), self.path()) {
            (Some(command), _) => command.trim().to_owned(),
            (_, Some(path)) => {
                format!(
                    "{} {}",
                    self.tool,
                    path.strip_prefix(&self.tree).unwrap_or(&path).display()
                )
            }
            _ => format!("{} {}", self.tool, Value::Object(self.input.clone())),
        }
    }
}

/// Without `.` and `..`, though links are not followed.
pub fn absolute(tree: &Path, path: &str) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in tree.join(path).components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_update_comes_back_under_our_names_and_without_fields_that_we_lack() {
        let mut arguments = json!({"path": "./src/../a.rs", "old": "x", "new": "y"});
        let mut call = Call::new("edit", &arguments, Path::new("/tree"));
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
