//! Finds the changes in a diff that need a person's approval: those to the user's tests, and those
//! to protected files.
//!
//! 1. [`outline`] splits test code into blocks, such as a test, a helper or an import.
//! 2. [`ownership`] decides which blocks are the user's, and which the run wrote.
//! 3. [`matching`] checks that each of the user's blocks is unchanged after the diff, in some file.
//! 4. [`neighbours`] and [`side_effects`] check that no new code changes what those blocks do.
//! 5. [`protected_files`] checks the files that decide how the tests are run.
//!
//! All of this only reads text. A test that stops running for another reason shows in the results.

mod appended_lines;
mod command;
mod file_diff;
mod files;
mod make;
mod matching;
mod neighbours;
mod npm;
mod outline;
mod ownership;
mod protected_files;
mod side_effects;
mod snapshots;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::slice;

use pleach_git::{Change, Oid, Repo};
use pleach_locks::PathPattern;
use pleach_prompts::protection::{Line, Offence};

pub(crate) use files::is_test_file;
pub(crate) use protected_files::command_runs_existing_script;

use crate::Result;
use crate::core::Work;
use matching::MatchedBlocks;
use outline::Outline;

/// Keeps git's command line within the system's limit.
const MAX_PATHS_PER_COMMAND: usize = 200;

/// What is protected from one task.
pub(crate) struct ProtectionRules<'a> {
    /// The target's commit at the start of the run. The tests in it are the user's.
    pub origin: &'a Oid,
    /// The test command.
    pub test: &'a str,
    /// The commands of the score and the limits.
    pub scorers: &'a [&'a str],
    /// The files that `gate.protect` lists.
    pub protect: &'a [PathPattern],
    /// The test files that the task may change.
    pub edits_tests: &'a [PathPattern],
}

/// A change that needs a person's approval.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Violation {
    pub path: String,
    /// True for a change to a protected file, and false for a change to the user's tests.
    pub is_protected_file: bool,
    /// A one-line description for models and people, which starts with the path.
    pub message: String,
}

impl Violation {
    fn of_test(path: &str, offence: Offence) -> Violation {
        let message = Line { path, offence }.to_string().replace(char::is_control, " ");
        Violation { path: path.to_owned(), is_protected_file: false, message }
    }

    fn of_protected_file(path: &str, offence: Offence) -> Violation {
        Violation { is_protected_file: true, ..Violation::of_test(path, offence) }
    }
}

/// The changes in a task's diff that need a person's approval, with protected files first.
pub(crate) fn find_violations(
    repo: &Repo,
    work: &Work,
    rules: &ProtectionRules,
) -> Result<Vec<Violation>> {
    let changes = repo.changes(&work.base, &work.commit)?;
    let mut violations = protected_files::find_violations(repo, work, &changes, rules)?;
    let protected_paths: HashSet<_> =
        violations.iter().map(|violation| violation.path.clone()).collect();
    let mut seen = HashSet::new();
    for violation in test_breaches(repo, work, &changes, rules)? {
        if !protected_paths.contains(&violation.path) && seen.insert(violation.clone()) {
            violations.push(violation);
        }
    }
    Ok(violations)
}

/// The part of a file that is test code: all of a test file, the test modules and test functions of
/// any other Rust file, and nothing of the rest.
pub(crate) fn test_code(path: &str, content: &str) -> String {
    if is_test_file(path) {
        return content.to_owned();
    }
    let source = content.replace("\r\n", "\n");
    let spans = Outline::of(path, content.as_bytes()).test_spans;
    let parts: Vec<_> = spans.into_iter().filter_map(|span| source.get(span)).collect();
    parts.join("\n")
}

/// Whether any test code or test data differs between two commits.
pub(crate) fn changes_tests(repo: &Repo, old: &Oid, new: &Oid) -> Result<bool> {
    for Change { path, .. } in repo.changes(old, new)? {
        let tests_in = |commit| -> Result<String> {
            let content = repo.load_file(commit, &path)?.unwrap_or_default();
            Ok(test_code(&path, &pleach_text::from_output(&content)))
        };
        if is_test_file(&path) || tests_in(old)? != tests_in(new)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A source file's new content, with the test code that it had before. `None` if that is unchanged.
pub(crate) fn with_test_code_of(path: &str, new: &[u8], old: &[u8]) -> Option<String> {
    let old_tests = test_code(path, str::from_utf8(old).ok()?);
    let mut source = str::from_utf8(new).ok()?.replace("\r\n", "\n");
    if old_tests.is_empty() || test_code(path, &source) == old_tests {
        return None;
    }
    for span in Outline::of(path, new).test_spans.into_iter().rev() {
        source.get(span.clone())?;
        source.replace_range(span, "");
    }
    Some(format!("{source}\n{old_tests}\n"))
}

fn test_breaches(
    repo: &Repo,
    work: &Work,
    changes: &[Change],
    rules: &ProtectionRules,
) -> Result<Vec<Violation>> {
    let diffs = file_diff::read_all(repo, work, changes, rules)?;
    let (matches, mut violations) = matching::match_blocks(&diffs);
    violations.extend(new_symlinks(repo, work, &matches)?);
    let old_code = file_diff::OldCode::of(&diffs);
    violations.extend(neighbours::find_violations(&matches, &diffs, &old_code));
    violations.extend(side_effects::find_violations(repo, rules.origin, &diffs, &old_code)?);
    Ok(violations)
}

/// Finds test files that became symbolic links. Git stores a link as the text of its target, so a
/// link can look like a short file that is unchanged.
fn new_symlinks(repo: &Repo, work: &Work, matches: &[MatchedBlocks]) -> Result<Vec<Violation>> {
    let adds_symlink = |paths: &[String]| -> Result<bool> {
        Ok(repo.diff(&work.base, &work.commit, paths)?.contains("\nnew file mode 120000"))
    };
    let candidates: Vec<_> = matches
        .iter()
        .filter(|matched| matched.to.could_be_symlink)
        .map(|matched| matched.to.path.clone())
        .collect();
    let mut violations = Vec::new();
    for batch in candidates.chunks(MAX_PATHS_PER_COMMAND) {
        // Links are rare, so ask git about single files only if their batch has one.
        if !adds_symlink(batch)? {
            continue;
        }
        for path in batch {
            if adds_symlink(slice::from_ref(path))? {
                violations.push(Violation::of_test(path, Offence::Link));
            }
        }
    }
    Ok(violations)
}
