//! Finds each protected block again after a diff, and reports those that were changed or removed.

use std::collections::{BTreeMap, HashMap, VecDeque};

use pleach_prompts::protection::Offence;

use super::Violation;
use super::appended_lines::only_appends_tests;
use super::file_diff::FileDiff;
use super::files::module_name;
use super::outline::{Block, Role};
use super::snapshots::only_adds_snapshots;

/// The protected blocks of one file that were found unchanged in that file, or in one other file.
pub(super) struct MatchedBlocks<'a> {
    pub from: &'a FileDiff,
    pub to: &'a FileDiff,
    /// The blocks as they are in `to`.
    pub blocks: Vec<&'a Block>,
}

/// Returns where the protected blocks are now, and a violation for each that is no longer intact.
pub(super) fn match_blocks(diffs: &[FileDiff]) -> (Vec<MatchedBlocks<'_>>, Vec<Violation>) {
    let mut matcher = Matcher::new(diffs);
    let mut missing = Vec::new();
    for file in 0..diffs.len() {
        for block in matcher.match_within_file(file) {
            missing.push((file, block));
        }
    }
    // Match tests first: whether another block may leave its file depends on where the tests went.
    missing.sort_by_key(|(_, block)| block.role != Role::Test);
    for (file, block) in missing {
        let diff = &diffs[file];
        if !matcher.match_in_any_file(file, block) && !is_allowed_change(diff, block, diffs) {
            matcher.violations.push(breach_for(diff, block));
        }
    }

    let mut matches = Vec::new();
    for ((from, to), blocks) in matcher.matched {
        matches.push(MatchedBlocks { from: &diffs[from], to: &diffs[to], blocks });
    }
    (matches, matcher.violations)
}

/// A file's position in the list of diffs.
type FileIndex = usize;

struct Matcher<'a> {
    diffs: &'a [FileDiff],
    /// The positions of the blocks after the diff that are not matched yet, by code and by file.
    unmatched: HashMap<&'a [u8], BTreeMap<FileIndex, VecDeque<usize>>>,
    /// The matched blocks, by the file that they were in and the file that they are in now.
    matched: BTreeMap<(FileIndex, FileIndex), Vec<&'a Block>>,
    violations: Vec<Violation>,
}

impl<'a> Matcher<'a> {
    fn new(diffs: &'a [FileDiff]) -> Matcher<'a> {
        let mut matcher = Matcher {
            diffs,
            unmatched: HashMap::new(),
            matched: BTreeMap::new(),
            violations: Vec::new(),
        };
        for (file, diff) in diffs.iter().enumerate() {
            for (position, block) in diff.after.blocks.iter().enumerate() {
                let by_file = matcher.unmatched.entry(&block.normalized).or_default();
                by_file.entry(file).or_default().push_back(position);
            }
        }
        matcher
    }

    /// Matches the protected blocks that stayed in their file, and returns the others.
    fn match_within_file(&mut self, file: FileIndex) -> Vec<&'a Block> {
        let diff = &self.diffs[file];
        let mut missing = Vec::new();
        let mut furthest_position = 0;
        for block in diff.protected_blocks() {
            let Some(position) = self.take_match(block, file, file) else {
                missing.push(block);
                continue;
            };
            // A statement that moves up, such as an exit, can cut off the tests that it used to follow.
            let order_matters =
                matches!(block.role, Role::Statement | Role::GlobalEffect | Role::MainCall);
            if order_matters && position < furthest_position {
                self.violations.push(breach_for(diff, block));
            }
            furthest_position = furthest_position.max(position);
        }
        missing
    }

    /// Returns whether a block that is gone from its file was moved, in a way that is allowed.
    fn match_in_any_file(&mut self, from: FileIndex, block: &Block) -> bool {
        if !self.may_leave_file(from, block) {
            return false;
        }
        if let Some(to) = self.file_with_unmatched_copy(block) {
            self.take_match(block, from, to);
            return true;
        }
        // When two files are merged, one copy of a helper that both had serves the tests of both.
        block.role != Role::Test && self.destination_has_copy(from, block)
    }

    /// Matches `block` with its first unmatched copy in the file `to`, and returns that copy's position.
    fn take_match(&mut self, block: &Block, from: FileIndex, to: FileIndex) -> Option<usize> {
        let by_file = self.unmatched.get_mut(block.normalized.as_slice())?;
        let position = by_file.get_mut(&to)?.pop_front()?;
        let copy = &self.diffs[to].after.blocks[position];
        self.matched.entry((from, to)).or_default().push(copy);
        Some(position)
    }

    fn file_with_unmatched_copy(&self, block: &Block) -> Option<FileIndex> {
        let by_file = self.unmatched.get(block.normalized.as_slice())?;
        let (&file, _) = by_file.iter().find(|(_, positions)| !positions.is_empty())?;
        Some(file)
    }

    fn may_leave_file(&self, file: FileIndex, block: &Block) -> bool {
        match block.role {
            Role::Test | Role::Helper => true,
            Role::WholeFile => self.diffs[file].is_deleted,
            // Hooks and statements affect the tests beside them, so they must stay while a test does.
            _ => match self.matched.get(&(file, file)) {
                Some(stayed) => stayed.iter().all(|block| block.role != Role::Test),
                None => true,
            },
        }
    }

    /// Whether a file to which other blocks of `file` moved has the same code as `block`.
    fn destination_has_copy(&self, file: FileIndex, block: &Block) -> bool {
        self.matched
            .keys()
            .any(|&(from, to)| from == file && to != file && self.diffs[to].after.contains(block))
    }
}

/// Whether a protected block may be missing after the diff.
fn is_allowed_change(diff: &FileDiff, block: &Block, diffs: &[FileDiff]) -> bool {
    match (block.role, diff.after.blocks.as_slice()) {
        // `mod name;` may go when its file does, because that file's blocks are checked separately.
        (Role::ModuleDeclaration, _) => {
            diffs.iter().any(|other| other.is_deleted && module_name(&other.path) == block.name())
        }
        (Role::WholeFile, [after]) => {
            only_appends_tests(&diff.path, &block.normalized, &after.normalized)
                || only_adds_snapshots(&diff.path, &block.normalized, &after.normalized)
        }
        _ => false,
    }
}

/// Describes what happened to a protected block that is no longer intact.
fn breach_for(diff: &FileDiff, block: &Block) -> Violation {
    let is_test = block.role == Role::Test;
    let name = block.name();
    let after = &diff.after.blocks;
    let no_longer_parses =
        diff.language().is_some() && after.iter().any(|block| block.role == Role::WholeFile);
    let offence = match block.role {
        Role::WholeFile if diff.is_deleted => Offence::FileRemoved,
        Role::WholeFile => Offence::FileChanged,
        _ if no_longer_parses => Offence::Unreadable,
        _ if after.iter().any(|block| block.name() == name) => Offence::Changed { is_test, name },
        _ => Offence::Removed { is_test, name },
    };
    Violation::of_test(&diff.path, offence)
}
