//! Decides which blocks of test code are the user's, and which an earlier task of the run wrote.

use std::collections::HashSet;

use pleach_git::{ChangeKind, Oid, Repo};

use super::files::may_contain_tests;
use super::outline::{Block, Outline, Role};
use crate::Result;

pub(super) struct Ownership<'a> {
    repo: &'a Repo,
    /// The commit at the start of the run, in which all tests are the user's.
    origin: &'a Oid,
    /// The commit on which the task's diff is based.
    base: &'a Oid,
    /// The user's blocks that left their files between `origin` and `base`. Read on first use.
    moved: Option<BlockSet>,
}

impl<'a> Ownership<'a> {
    pub fn new(repo: &'a Repo, origin: &'a Oid, base: &'a Oid) -> Ownership<'a> {
        Ownership { repo, origin, base, moved: None }
    }

    /// The indices of the user's blocks in `outline`, which is the file as it is in the base commit.
    pub fn user_blocks(&mut self, path: &str, outline: &Outline) -> Result<Vec<usize>> {
        if outline.blocks.is_empty() {
            return Ok(Vec::new());
        }
        let original = BlockSet::of(&Outline::read(self.repo, self.origin, path)?);
        let mut indices = Vec::new();
        for (index, block) in outline.blocks.iter().enumerate() {
            if block.needs_protection() && (original.contains(block) || self.was_moved(block)?) {
                indices.push(index);
            }
        }
        Ok(indices)
    }

    fn was_moved(&mut self, block: &Block) -> Result<bool> {
        let moved = match &self.moved {
            Some(moved) => moved,
            None => self.moved.insert(self.read_moved_blocks()?),
        };
        Ok(moved.contains(block))
    }

    fn read_moved_blocks(&self) -> Result<BlockSet> {
        let mut moved = BlockSet::default();
        for change in self.repo.changes(self.origin, self.base)? {
            if change.kind == ChangeKind::Added || !may_contain_tests(&change.path) {
                continue;
            }
            let remaining = BlockSet::of(&Outline::read(self.repo, self.base, &change.path)?);
            for block in Outline::read(self.repo, self.origin, &change.path)?.blocks {
                if remaining.contains(&block) {
                    continue;
                }
                // Only a test is recognised by name in another file: helpers often share a name.
                if block.role == Role::Test {
                    moved.names.insert(qualified_name(&block));
                }
                moved.code.insert(block.normalized);
            }
        }
        Ok(moved)
    }
}

/// Recognises blocks by their code or by their name, so that a block is still the user's after an
/// approved edit.
#[derive(Default)]
struct BlockSet {
    code: HashSet<Vec<u8>>,
    names: HashSet<Vec<String>>,
}

impl BlockSet {
    fn of(outline: &Outline) -> BlockSet {
        let mut set = BlockSet::default();
        for block in outline.blocks.iter().filter(|block| block.needs_protection()) {
            set.code.insert(block.normalized.clone());
            set.names.insert(qualified_name(block));
        }
        set
    }

    fn contains(&self, block: &Block) -> bool {
        self.code.contains(&block.normalized) || self.names.contains(&qualified_name(block))
    }
}

/// The block's scope, followed by its name.
fn qualified_name(block: &Block) -> Vec<String> {
    let mut parts = block.scope.clone();
    parts.push(block.name().to_owned());
    parts
}
