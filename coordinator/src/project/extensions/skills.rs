//! Finds the project's and the user's skills, and parses each `SKILL.md`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use pleach_worker::protocol::Skill;

use super::files::{CommittedFiles, read_user_file};
use crate::Result;
use crate::text::clip;

/// The folders that hold skills, in a repository and in the home folder.
const SKILL_ROOTS: [&str; 2] = [".agents/skills", ".claude/skills"];
const MAX_NAME_CHARS: usize = 64;
const MAX_BODY_CHARS: usize = 60_000;

/// A folder that may hold a skill.
struct SkillFolder {
    name: String,
    path: PathBuf,
    /// The text of its `SKILL.md`, or `None` if it has no such file.
    text: Result<Option<String>>,
}

/// Finds all skills. If two have the same name, the first is kept, and the project's come first.
pub(super) fn find(
    committed: &CommittedFiles,
    home: Option<&Path>,
    notes: &mut Vec<String>,
) -> Vec<Skill> {
    let mut folders = project_folders(committed);
    if let Some(home) = home {
        folders.extend(user_folders(home));
    }
    let mut skills: Vec<Skill> = Vec::new();
    for folder in folders {
        match folder.text {
            Ok(Some(text)) => {
                if let Some(skill) = parse(&text, &folder.name, folder.path)
                    && !skills.iter().any(|earlier| earlier.name == skill.name)
                {
                    skills.push(skill);
                }
            }
            Ok(None) => {}
            Err(problem) => notes.push(format!("Left out a skill: {problem}.")),
        }
    }
    skills
}

fn project_folders(committed: &CommittedFiles) -> Vec<SkillFolder> {
    let mut folders = Vec::new();
    for root in SKILL_ROOTS {
        for name in committed.list(root) {
            let path = format!("{root}/{name}");
            let text = committed.read(&format!("{path}/SKILL.md"));
            folders.push(SkillFolder { name: name.to_owned(), path: path.into(), text });
        }
    }
    folders
}

fn user_folders(home: &Path) -> Vec<SkillFolder> {
    let mut folders = Vec::new();
    for root in SKILL_ROOTS {
        let root = home.join(root);
        for name in sorted_names(&root) {
            let path = root.join(&name);
            match path.canonicalize() {
                Ok(path) => {
                    let text = read_user_file(&path.join("SKILL.md"));
                    folders.push(SkillFolder { name: name.to_string_lossy().into(), path, text });
                }
                Err(error) => {
                    tracing::debug!(path = %path.display(), %error, "could not resolve a skill");
                }
            }
        }
    }
    folders
}

/// The names in a folder, which need not exist.
fn sorted_names(folder: &Path) -> BTreeSet<OsString> {
    match folder.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| entry.file_name()).collect(),
        Err(error) => {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!(folder = %folder.display(), %error, "could not list skills");
            }
            BTreeSet::new()
        }
    }
}

/// Returns `None` for a skill that the model must not choose, or that has nothing to describe it.
fn parse(text: &str, folder_name: &str, folder: PathBuf) -> Option<Skill> {
    let (front_matter, body) = split_front_matter(text).unwrap_or(("", text));
    if field(front_matter, "disable-model-invocation").as_deref() == Some("true") {
        return None;
    }
    let name = field(front_matter, "name").unwrap_or_else(|| folder_name.to_owned());
    let description = field(front_matter, "description").or_else(|| first_line(body))?;
    Some(Skill {
        name: clip(&name, MAX_NAME_CHARS),
        description,
        body: clip(body.trim(), MAX_BODY_CHARS),
        folder,
    })
}

fn split_front_matter(text: &str) -> Option<(&str, &str)> {
    text.trim_start().strip_prefix("---")?.split_once("\n---")
}

/// The first line that has text, without a heading's marks.
fn first_line(body: &str) -> Option<String> {
    let mut lines = body.lines().map(|line| line.trim_matches(['#', ' ']));
    lines.find(|line| !line.is_empty()).map(str::to_owned)
}

/// A top-level value of the front matter, joined into one line. This is looser than a YAML parser,
/// which would reject the unquoted colons that people write in descriptions.
fn field(front_matter: &str, key: &str) -> Option<String> {
    let mut lines = front_matter.lines();
    let after_key = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?.trim();
    let mut words = Vec::new();
    // An indicator such as `>-` only says that the value is on the following lines.
    let is_block_indicator = after_key.chars().all(|c| "|>+-".contains(c));
    if !is_block_indicator {
        words.extend(after_key.split_whitespace());
    }
    for continuation in lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t'])) {
        words.extend(continuation.split_whitespace());
    }
    let value = unquote_yaml(&words.join(" "));
    if value.is_empty() { None } else { Some(value) }
}

fn unquote_yaml(value: &str) -> String {
    let between = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(text) = between('"') {
        text.replace("\\\"", "\"")
    } else if let Some(text) = between('\'') {
        text.replace("''", "'")
    } else {
        value.to_owned()
    }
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
