//! What a task's diff says about a test: did it add it, remove it, or have leave to change it?
//!
//! Runners name tests but not reliably their files, so the answer comes from looking for the name
//! in the lines that the task wrote.

use std::collections::HashSet;
use std::path::Path;

use pleach_git::{ChangeKind, Repo};

use super::Contender;
use super::protection::{is_test_file, test_code};

#[derive(Default)]
pub(super) struct Written {
    added: String,
    added_to_tests: String,
    removed: String,
    new_test_files: Vec<String>,
    /// The names and old content of the changed files that `edits_tests` covers.
    editable: String,
}

impl Written {
    pub fn by(task: &Contender, repo: &Repo) -> Written {
        let mut written = Written::default();
        for change in repo.changes(&task.work.base, &task.work.commit).unwrap_or_default() {
            let path = change.path;
            let [old, new] = [&task.work.base, &task.work.commit].map(|commit| {
                String::from_utf8_lossy(
                    &repo.read_file(commit, &path).ok().flatten().unwrap_or_default(),
                )
                .into_owned()
            });
            add_new_lines(&mut written.added, &old, &new);
            add_new_lines(&mut written.removed, &new, &old);
            add_new_lines(
                &mut written.added_to_tests,
                &test_code(&path, &old),
                &test_code(&path, &new),
            );
            if task.spec.edits_tests.iter().any(|pattern| pattern.covers(&path)) {
                written.editable += &format!("{path}\n{old}\n");
            }
            match change.kind {
                ChangeKind::Added if is_test_file(&path) => written.new_test_files.push(path),
                ChangeKind::Deleted => written.removed += &format!("{path}\n"),
                _ => {}
            }
        }
        written
    }

    pub fn adds_test(&self, name: &str) -> bool {
        // Suites such as a compiler's make a test of each file, and name it after the file.
        let is_named_after = |path: &String| {
            Path::new(path).file_stem().is_some_and(|stem| has_word(name, &stem.to_string_lossy()))
        };
        spells(&self.added_to_tests, name) || self.new_test_files.iter().any(is_named_after)
    }

    pub fn may_have_added(&self, name: &str) -> bool {
        self.adds_test(name) || spells(&self.added, name)
    }

    pub fn removes(&self, name: &str) -> bool {
        spells(&self.removed, name)
    }

    pub fn may_edit(&self, name: &str) -> bool {
        spells(&self.editable, name)
    }
}

fn add_new_lines(text: &mut String, old: &str, new: &str) {
    let old: HashSet<_> = old.lines().map(str::trim).collect();
    text.extend(
        new.lines().filter(|line| !old.contains(line.trim())).flat_map(|line| [line, "\n"]),
    );
}

fn spells(text: &str, name: &str) -> bool {
    // Jest puts the titles of the groups before a test's own, which is then a string at the end.
    let mut endings = name.match_indices(' ').map(|(space, _)| &name[space + 1..]);
    has_word(text, stem(name))
        || endings.any(|title| {
            ['"', '\'', '`'].iter().any(|quote| text.contains(&format!("({quote}{title}{quote}")))
        })
}

/// The part of a test's name that its source spells out: no parameters, subtest or item path.
fn stem(name: &str) -> &str {
    let name = name.split('[').next().unwrap_or(name).rsplit("::").next().unwrap_or(name);
    name.split_once('/').filter(|_| name.starts_with("Test")).map_or(name, |(test, _)| test).trim()
}

fn has_word(text: &str, word: &str) -> bool {
    let is_part_of_word = |c: char| c.is_alphanumeric() || c == '_';
    !word.is_empty()
        && text.match_indices(word).any(|(start, _)| {
            !text[..start].ends_with(is_part_of_word)
                && !text[start + word.len()..].starts_with(is_part_of_word)
        })
}
