//! Finds skills, and reads the front matter of each as loosely as people write it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pleach_worker::protocol::Skill;

use super::files::{Committed, read_own};
use crate::Result;
use crate::text::clip;

const FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];
const MAX_NAME_CHARS: usize = 64;
const MAX_BODY_CHARS: usize = 60_000;

/// Of two skills with one name, the first is kept, and the project's come first.
pub(super) fn find(
    committed: &Committed,
    home: Option<&Path>,
    notes: &mut Vec<String>,
) -> Vec<Skill> {
    let mut skills: Vec<Skill> = Vec::new();
    let mut add = |name: &str, folder: PathBuf, text: Result<Option<String>>| match text {
        Ok(text) => {
            let skill = text.and_then(|text| parse(&text, name, folder));
            let skill = skill.filter(|new| skills.iter().all(|old| old.name != new.name));
            skills.extend(skill);
        }
        Err(problem) => notes.push(format!("Left out a skill: {problem}.")),
    };
    for parent in FOLDERS {
        for name in committed.list(parent) {
            let folder = format!("{parent}/{name}");
            add(name, folder.clone().into(), committed.read(&format!("{folder}/SKILL.md")));
        }
    }
    for parent in home.iter().flat_map(|home| FOLDERS.map(|parent| home.join(parent))) {
        let entries = parent.read_dir().into_iter().flatten().flatten();
        for name in entries.map(|entry| entry.file_name()).collect::<BTreeSet<_>>() {
            if let Ok(folder) = parent.join(&name).canonicalize() {
                add(&name.to_string_lossy(), folder.clone(), read_own(&folder.join("SKILL.md")));
            }
        }
    }
    skills
}

/// `None` for a skill that is not for a model to choose.
fn parse(text: &str, folder_name: &str, folder: PathBuf) -> Option<Skill> {
    let parts = text.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    let (front, body) = parts.unwrap_or(("", text));
    if field(front, "disable-model-invocation").is_some_and(|value| value == "true") {
        return None;
    }
    let first_line =
        || body.lines().map(|it| it.trim_matches(['#', ' '])).find(|it| !it.is_empty());
    Some(Skill {
        name: clip(field(front, "name").as_deref().unwrap_or(folder_name), MAX_NAME_CHARS),
        description: field(front, "description").or_else(|| first_line().map(str::to_owned))?,
        body: clip(body.trim(), MAX_BODY_CHARS),
        folder,
    })
}

/// A value at the top level, on one line. A YAML parser would refuse the colons that people leave
/// unquoted.
fn field(front: &str, key: &str) -> Option<String> {
    let mut lines = front.lines();
    let first = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?.trim();
    let is_block = first.chars().all(|c| "|>+-".contains(c));
    let rest = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let lines = (!is_block).then_some(first).into_iter().chain(rest);
    let value = lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let unquote = |(quote, escaped): (&str, &str)| {
        Some(value.strip_prefix(quote)?.strip_suffix(quote)?.replace(escaped, quote))
    };
    let unquoted = [("\"", "\\\""), ("'", "''")].into_iter().find_map(unquote);
    Some(unquoted.unwrap_or(value)).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_is_read_as_people_write_it() {
        for (text, name, description) in [
            ("---\nname: pdf\ndescription: Use when: PDFs\n---\nBody", "pdf", "Use when: PDFs"),
            ("---\ndescription: >-\n  One\n\n  two\nname: 'it''s'\n---\nBody", "it's", "One two"),
            (
                "---\nmetadata:\n  name: no\ndescription: \"A \\\"b\\\"\"\n---\nBody",
                "dir",
                "A \"b\"",
            ),
            ("---\n---\nBody", "dir", "Body"),
            ("\n# Title\nBody", "dir", "Title"),
        ] {
            let skill = parse(text, "dir", PathBuf::new()).unwrap();
            assert_eq!((skill.name.as_str(), skill.description.as_str()), (name, description));
            assert!(skill.body.ends_with("Body") && !skill.body.contains("---"), "{text}");
        }
        assert_eq!(
            parse("---\ndisable-model-invocation: true\n---\nBody", "a", PathBuf::new()),
            None
        );
    }
}
