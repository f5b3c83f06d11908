//! What a task's diff says about a test: did it add, move or remove it, or have leave to change it?
//!
//! Runners name tests but not reliably their files, so the answer comes from looking for the name
//! in the lines that the task wrote.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use pleach_git::{ChangeKind, Repo};

use super::Contender;
use super::protection::{is_test_file, names_existing_script, test_code};
use super::results::Test;
use super::suite::Known;

/// The diffs of the tasks on trial. Most verdicts need none, so they are read on first need.
pub(super) struct Diffs<'a> {
    tasks: &'a [Contender],
    repo: &'a Repo,
    written: OnceCell<Vec<Written>>,
}

impl<'a> Diffs<'a> {
    pub fn of(tasks: &'a [Contender], repo: &'a Repo) -> Diffs<'a> {
        Diffs { tasks, repo, written: OnceCell::new() }
    }

    pub fn any(&self, says: impl Fn(&Written) -> bool) -> bool {
        self.written().iter().any(says)
    }

    pub fn author_of(&self, test: &str) -> Option<&'a Contender> {
        self.tasks.get(self.written().iter().position(|diff| diff.adds_test(test))?)
    }

    /// Whether a namesake in another place is the known test, and not a stand-in for it.
    pub fn moved(&self, known: &Known, test: &Test) -> bool {
        let [old, new] = [&known.scope, &test.scope].map(|it| words(it).collect::<HashSet<_>>());
        let is_dropped = |word: &String| self.any(|diff| diff.dropped_words.contains(word));
        let has_left = words(stem(&known.name)).any(|word| is_dropped(&word));
        let is_place_renamed = old.difference(&new).any(is_dropped);
        // As when it is wrapped in a module, or its runner takes another folder for the root.
        let is_only_nested = || {
            (old.is_subset(&new) || new.is_subset(&old))
                && !self.any(|diff| diff.may_have_added(&test.name))
        };
        has_left || is_place_renamed || is_only_nested()
    }

    /// Whether they add test code, or the script that `command` runs.
    pub fn bring_tests_for(&self, command: &str) -> bool {
        let has_script =
            |task: &Contender| names_existing_script(self.repo, &task.work.commit, command);
        self.any(|diff| !diff.added_to_tests.trim().is_empty()) || self.tasks.iter().any(has_script)
    }

    fn written(&self) -> &[Written] {
        let read = |task| Written::by(task, self.repo);
        self.written.get_or_init(|| self.tasks.iter().map(read).collect())
    }
}

#[derive(Default)]
pub(super) struct Written {
    added: String,
    added_to_tests: String,
    removed: String,
    /// The words of deleted paths, and those that some file now has fewer of.
    dropped_words: HashSet<String>,
    new_test_files: Vec<String>,
    /// The names and old content of the changed files that `edits_tests` covers.
    editable: String,
}

impl Written {
    fn by(task: &Contender, repo: &Repo) -> Written {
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
            written.dropped_words.extend(dropped_words(&old, &new));
            let is_editable = task.spec.edits_tests.iter().any(|pattern| pattern.covers(&path));
            if is_editable && change.kind != ChangeKind::Added {
                written.editable += &format!("{path}\n{old}\n");
            }
            match change.kind {
                ChangeKind::Added if is_test_file(&path) => written.new_test_files.push(path),
                ChangeKind::Deleted => {
                    written.removed += &format!("{path}\n");
                    written.dropped_words.extend(words(&path));
                }
                _ => {}
            }
        }
        written
    }

    fn adds_test(&self, name: &str) -> bool {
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

    /// Whether it makes use of its `edits_tests`.
    pub fn edits_tests(&self) -> bool {
        !self.editable.is_empty()
    }
}

/// A dash counts as an underscore, as it does in the name of a crate.
fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    words.filter(|word| !word.is_empty()).map(|word| word.replace('-', "_"))
}

fn dropped_words(old: &str, new: &str) -> impl Iterator<Item = String> {
    let mut surplus: HashMap<String, usize> = HashMap::new();
    words(old).for_each(|word| *surplus.entry(word).or_default() += 1);
    for word in words(new) {
        surplus.entry(word).and_modify(|count| *count = count.saturating_sub(1));
    }
    surplus.into_iter().filter_map(|(word, count)| (count > 0).then_some(word))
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
