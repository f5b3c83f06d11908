//! What a candidate's diff says about a test: did it add, move or remove it, and may it edit it?
//!
//! Runners name tests, but not reliably their files. So each answer comes from looking for the
//! test's name in the lines that the candidate added or removed.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use pleach_git::{ChangeKind, Oid, Repo};

use super::baseline::Baseline;
use super::inspect::Edits;
use super::protection::{command_runs_existing_script, is_test_file, test_code};
use super::{Candidate, TestRequest};
use crate::Result;
use crate::settings::TestEdits;

#[derive(Default)]
pub(super) struct DiffFacts {
    added_lines: String,
    /// The added lines that are test code.
    added_test_lines: String,
    /// The removed lines, and the paths of deleted files.
    removed_lines: String,
    /// The same, of only the files whose edits the user has approved.
    approved_removed_lines: String,
    /// The words of deleted paths, and the words that some file now has fewer of.
    dropped_words: HashSet<String>,
    new_test_files: Vec<String>,
    /// The changed files that are just as people wrote them.
    by_people: HashSet<String>,
    /// The paths and old content of those, and of the changed files that `edits_tests` covers.
    editable_text: String,
    /// The script that the test command runs now exists. It is found out only for a new project.
    has_test_script: bool,
    /// Its unapproved edits of the user's tests. Under `hold` it has none, or it would not be tested.
    pub edits: Edits,
}

/// One changed file. The text of a binary file, or of one that does not exist, is empty.
pub(super) struct FileChange<'a> {
    pub path: &'a str,
    pub kind: ChangeKind,
    pub old: &'a str,
    pub new: &'a str,
}

impl DiffFacts {
    /// Reads the facts of each of the request's candidates, in their order.
    pub fn of_all(
        repo: &Repo,
        request: &TestRequest,
        baseline: &Baseline,
    ) -> Result<Vec<DiffFacts>> {
        let mut all = Vec::new();
        for candidate in &request.candidates {
            let work = &candidate.work;
            let mut facts =
                DiffFacts { by_people: candidate.files_by_people(repo)?, ..DiffFacts::default() };
            if candidate.test_edits(&request.rule) != TestEdits::Hold
                || baseline.originals.is_some()
                || !candidate.waivers.is_empty()
            {
                facts.edits = Edits::of(repo, candidate, &request.origin, &request.rule)?;
            }
            for change in repo.changes(&work.base, &work.commit)? {
                let path = &change.path;
                let old = &read_text(repo, &work.base, path)?;
                let new = &read_text(repo, &work.commit, path)?;
                facts.add(candidate, &FileChange { path, kind: change.kind, old, new });
            }
            if baseline.awaits_tests {
                facts.has_test_script =
                    command_runs_existing_script(repo, &work.commit, request.test_command());
            }
            all.push(facts);
        }
        Ok(all)
    }

    pub fn add(&mut self, candidate: &Candidate, change: &FileChange) {
        let FileChange { path, kind, old, new } = *change;
        self.added_lines += &lines_only_in(new, old);
        self.removed_lines += &lines_only_in(old, new);
        self.added_test_lines += &lines_only_in(&test_code(path, new), &test_code(path, old));
        self.dropped_words.extend(dropped_words(old, new));

        if kind == ChangeKind::Added {
            if is_test_file(path) {
                self.new_test_files.push(path.to_owned());
            }
            return;
        }
        if self.by_people.contains(path)
            || candidate.edits_tests.iter().any(|pattern| pattern.covers(path))
        {
            self.editable_text += &format!("{path}\n{old}\n");
        }
        if self.edits.approved_paths.iter().any(|approved| approved == path) {
            self.approved_removed_lines += &lines_only_in(old, new);
            if kind == ChangeKind::Deleted {
                self.approved_removed_lines += &format!("{path}\n");
            }
        }
        if kind == ChangeKind::Deleted {
            self.removed_lines += &format!("{path}\n");
            self.dropped_words.extend(words(path));
        }
    }

    /// Whether it adds this test, in test code or as a test file of its own.
    pub fn adds_test(&self, name: &str) -> bool {
        if mentions_test(&self.added_test_lines, name) {
            return true;
        }
        // Suites such as a compiler's make a test of each file, and name it after the file.
        self.new_test_files.iter().any(|path| {
            let stem = Path::new(path).file_stem().unwrap_or_default();
            has_word(name, &stem.to_string_lossy())
        })
    }

    /// Whether it adds this test, or at least its name anywhere.
    pub fn may_have_added(&self, name: &str) -> bool {
        self.adds_test(name) || mentions_test(&self.added_lines, name)
    }

    pub fn removes_test(&self, name: &str) -> bool {
        mentions_test(&self.removed_lines, name)
    }

    /// Whether the user has approved the edit that removes this test.
    pub fn may_remove_test(&self, name: &str) -> bool {
        mentions_test(&self.approved_removed_lines, name)
    }

    /// Whether this test was in a file that it changes under its `edits_tests`.
    pub fn may_edit_test(&self, name: &str) -> bool {
        mentions_test(&self.editable_text, name)
    }

    /// Whether it changes any file under its `edits_tests`.
    pub fn uses_edits_tests(&self) -> bool {
        !self.editable_text.is_empty()
    }

    /// Whether it edits the user's tests in a way that the rule lets land, which may remove some.
    pub fn has_allowed_edits(&self) -> bool {
        !self.edits.violations.is_empty()
    }

    pub fn drops_word(&self, word: &str) -> bool {
        self.dropped_words.contains(word)
    }

    /// Whether it adds test code, or the script that the test command runs.
    pub fn brings_tests(&self) -> bool {
        !self.added_test_lines.trim().is_empty() || self.has_test_script
    }
}

/// The words of a text. A dash counts as an underscore, as it does in the name of a crate.
pub(super) fn words(text: &str) -> HashSet<String> {
    split_words(text).map(|word| word.replace('-', "_")).collect()
}

/// The part of a test's name that stands in its source: without parameters, module path or subtest.
pub(super) fn name_in_source(name: &str) -> &str {
    let name = name.split('[').next().unwrap_or(name);
    let name = name.rsplit("::").next().unwrap_or(name);
    match name.split_once('/') {
        // Go names a subtest `TestParent/sub`.
        Some((parent, _)) if name.starts_with("Test") => parent.trim(),
        _ => name.trim(),
    }
}

fn read_text(repo: &Repo, commit: &Oid, path: &str) -> Result<String> {
    match repo.load_file(commit, path)? {
        Some(content) if !content.contains(&0) => Ok(pleach_text::from_output(&content)),
        _ => Ok(String::new()),
    }
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_' && c != '-';
    text.split(is_separator).filter(|word| !word.is_empty())
}

/// The words that `new` has fewer of than `old`.
fn dropped_words(old: &str, new: &str) -> Vec<String> {
    let old = old.replace('-', "_");
    let mut surplus: HashMap<&str, isize> = HashMap::new();
    for word in split_words(&old) {
        *surplus.entry(word).or_default() += 1;
    }
    for word in split_words(&new.replace('-', "_")) {
        if let Some(count) = surplus.get_mut(word) {
            *count -= 1;
        }
    }
    surplus.into_iter().filter(|(_, count)| *count > 0).map(|(word, _)| word.to_owned()).collect()
}

/// The lines of `text` that are nowhere in `other`. Unlike in git's diff, a moved or re-indented
/// line is not among them, so a test that only moves counts as neither added nor removed.
fn lines_only_in(text: &str, other: &str) -> String {
    let other: HashSet<&str> = other.lines().map(str::trim).collect();
    let mut lines = String::new();
    for line in text.lines() {
        if !other.contains(line.trim()) {
            lines.push_str(line);
            lines.push('\n');
        }
    }
    lines
}

fn mentions_test(text: &str, name: &str) -> bool {
    if has_word(text, name_in_source(name)) {
        return true;
    }
    // Jest names a test by its groups' titles and then its own, so try each ending as the title.
    for (space, _) in name.match_indices(' ') {
        let title = &name[space + 1..];
        if ['"', '\'', '`'].iter().any(|quote| text.contains(&format!("({quote}{title}{quote}"))) {
            return true;
        }
    }
    false
}

fn has_word(text: &str, word: &str) -> bool {
    let is_word_character = |c: char| c.is_alphanumeric() || c == '_';
    !word.is_empty()
        && text.match_indices(word).any(|(start, _)| {
            !text[..start].ends_with(is_word_character)
                && !text[start + word.len()..].starts_with(is_word_character)
        })
}
