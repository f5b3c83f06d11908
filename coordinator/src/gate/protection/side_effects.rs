//! Finds new code that changes what the user's tests do in other files.

use pleach_git::{Oid, Repo};
use pleach_prompts::protection::Offence;

use super::Violation;
use super::file_diff::{FileDiff, OldCode};
use super::files::{Language, file_name, folder, is_test_file};
use super::outline::{Block, Outline, Role};
use crate::Result;

/// A macro with one of these names, anywhere in a crate, can shadow the standard one.
const RUST_ASSERTIONS: &[&str] =
    &["assert", "assert_eq", "assert_ne", "matches", "panic", "unreachable"];

/// The files whose tests a piece of code can affect.
enum Reach<'a> {
    AllRustFiles,
    /// The Go tests in this folder.
    GoPackage(&'a str),
    /// The Python tests in this folder and below it. The empty path is the whole repository.
    PythonFolder(&'a str),
}

impl Reach<'_> {
    fn includes(&self, path: &str) -> bool {
        match (self, Language::of(path)) {
            (Reach::AllRustFiles, Some(Language::Rust)) => true,
            (Reach::GoPackage(package), Some(Language::Go)) => {
                is_test_file(path) && folder(path) == *package
            }
            (Reach::PythonFolder(root), Some(Language::Python)) => {
                is_test_file(path) && (root.is_empty() || path.starts_with(&format!("{root}/")))
            }
            _ => false,
        }
    }
}

/// Reports such code only if it can reach a file that was there at `origin`, the start of the run.
pub(super) fn find_violations(
    repo: &Repo,
    origin: &Oid,
    diffs: &[FileDiff],
    old_code: &OldCode,
) -> Result<Vec<Violation>> {
    let mut violations = Vec::new();
    let mut original_files = Vec::new();
    for diff in diffs.iter().filter(|diff| !diff.is_edit_allowed) {
        let (offences, reach) = match diff.language() {
            Some(Language::Rust) => (new_assertion_macros(diff), Reach::AllRustFiles),
            Some(Language::Go) => {
                let offences = new_blocks(diff, old_code, |block| block.role == Role::GlobalEffect);
                (offences, Reach::GoPackage(folder(&diff.path)))
            }
            Some(Language::Python) => python_side_effects(diff, old_code),
            _ => continue,
        };
        // Listing the files starts a git process, so it is done only when there is an offence.
        if !offences.is_empty() && original_files.is_empty() {
            original_files = repo.files(origin)?;
        }
        if offences.is_empty() || !original_files.iter().any(|path| reach.includes(path)) {
            continue;
        }
        for offence in offences {
            violations.push(Violation::of_test(&diff.path, offence));
        }
    }
    Ok(violations)
}

fn new_assertion_macros(diff: &FileDiff) -> Vec<Offence<'_>> {
    let added = diff.after.macros.difference(&diff.before.macros);
    added
        .filter(|name| RUST_ASSERTIONS.contains(&name.as_str()))
        .map(|name| Offence::Rebound { name })
        .collect()
}

fn python_side_effects<'a>(
    diff: &'a FileDiff,
    old_code: &OldCode,
) -> (Vec<Offence<'a>>, Reach<'a>) {
    // These two files are loaded before every test in their folder.
    let mut offences =
        new_blocks(diff, old_code, |block| match (file_name(&diff.path), block.role) {
            ("conftest.py" | "__init__.py", Role::GlobalEffect) => true,
            ("conftest.py", Role::Hook) => block.scope.is_empty(),
            _ => false,
        });
    let patches = new_blocks(diff, old_code, |block| patches_imported_module(block, &diff.after));
    if patches.is_empty() {
        return (offences, Reach::PythonFolder(folder(&diff.path)));
    }
    // Python's tests share one process, so a module that one file patches is patched for all.
    offences.extend(patches);
    (offences, Reach::PythonFolder(""))
}

/// An offence for each block that the diff added to this file, and that `has_side_effect` selects.
fn new_blocks<'a>(
    diff: &'a FileDiff,
    old_code: &OldCode,
    has_side_effect: impl Fn(&Block) -> bool,
) -> Vec<Offence<'a>> {
    let blocks = diff.after.blocks.iter();
    blocks
        .filter(|block| has_side_effect(block) && old_code.lacks(block))
        .map(|block| Offence::Governs { code: &block.first_line })
        .collect()
}

/// Whether a block is `a.b = …`, at the top level of a file that imports `a`.
fn patches_imported_module(block: &Block, file: &Outline) -> bool {
    if block.role != Role::GlobalEffect || !block.scope.is_empty() {
        return false;
    }
    let Some((target, _value)) = block.first_line.split_once('=') else { return false };
    let Some((module, _member)) = target.split_once('.') else { return false };
    let is_keyword_argument = target.contains('(');
    !is_keyword_argument && file.imports().any(|import| import.name == module)
}
