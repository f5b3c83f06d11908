//! Reads the test code of each changed file, before and after a diff.

use std::collections::HashSet;

use pleach_git::{Change, ChangeKind, Repo};

use super::ProtectionRules;
use super::files::{Language, may_contain_tests};
use super::outline::{Block, Outline};
use super::ownership::Ownership;
use crate::Result;
use crate::core::Work;

/// The longest target that a symbolic link can have.
const MAX_SYMLINK_BYTES: usize = 4096;

/// The test code of one file, before and after the diff.
pub(super) struct FileDiff {
    pub path: String,
    pub before: Outline,
    pub after: Outline,
    /// The indices of the blocks in `before` that must stay unchanged.
    protected: Vec<usize>,
    /// Whether the task's `edits_tests` covers the file.
    pub is_edit_allowed: bool,
    pub is_deleted: bool,
    /// Whether the new content is short enough to be the target of a symbolic link.
    pub could_be_symlink: bool,
}

impl FileDiff {
    pub fn language(&self) -> Option<Language> {
        Language::of(&self.path)
    }

    pub fn protected_blocks(&self) -> impl Iterator<Item = &Block> {
        self.protected.iter().map(|&index| &self.before.blocks[index])
    }
}

/// Reads the changed files that may contain tests.
pub(super) fn read_all(
    repo: &Repo,
    work: &Work,
    changes: &[Change],
    rules: &ProtectionRules,
) -> Result<Vec<FileDiff>> {
    let mut ownership = Ownership::new(repo, rules.origin, &work.base);
    let mut diffs = Vec::new();
    for Change { path, kind } in changes {
        if !may_contain_tests(path) {
            continue;
        }
        let before = Outline::read(repo, &work.base, path)?;
        let content = repo.load_file(&work.commit, path)?;
        let mut after = match &content {
            Some(content) => Outline::of(path, content),
            None => Outline::default(),
        };
        after.overlook_new_rows(&before);
        let is_edit_allowed = rules.edits_tests.iter().any(|pattern| pattern.covers(path));
        let protected =
            if is_edit_allowed { Vec::new() } else { ownership.user_blocks(path, &before)? };
        diffs.push(FileDiff {
            path: path.clone(),
            before,
            after,
            protected,
            is_edit_allowed,
            is_deleted: *kind == ChangeKind::Deleted,
            could_be_symlink: content.is_some_and(|content| content.len() <= MAX_SYMLINK_BYTES),
        });
    }
    Ok(diffs)
}

/// The code of every block that the changed files had before the diff.
pub(super) struct OldCode<'a>(HashSet<&'a [u8]>);

impl OldCode<'_> {
    pub fn of(diffs: &[FileDiff]) -> OldCode<'_> {
        let blocks = diffs.iter().flat_map(|diff| &diff.before.blocks);
        OldCode(blocks.map(|block| block.normalized.as_slice()).collect())
    }

    /// Whether the diff wrote this block, and did not just keep it or move it from another file.
    pub fn lacks(&self, block: &Block) -> bool {
        !self.0.contains(block.normalized.as_slice())
    }
}
