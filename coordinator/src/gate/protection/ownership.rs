//! Tells the user's blocks from those that the run wrote.

use std::collections::HashSet;

use pleach_git::{ChangeKind, Oid, Repo};

use super::outline::{Block, Outline, Role};
use super::{may_hold_tests, outline_at};
use crate::Result;

/// What a block is known by: its spelling, or its name where it was changed with permission.
#[derive(PartialEq, Eq, Hash)]
enum Mark {
    Spelling(Vec<u8>),
    Name(Vec<String>, String),
}

pub(super) struct Ownership<'a> {
    repo: &'a Repo,
    origin: &'a Oid,
    base: &'a Oid,
    /// The user's blocks that have left the file they were in. Read on first need.
    departed: Option<HashSet<Mark>>,
}

impl<'a> Ownership<'a> {
    pub fn new(repo: &'a Repo, origin: &'a Oid, base: &'a Oid) -> Ownership<'a> {
        Ownership { repo, origin, base, departed: None }
    }

    /// For each block of a file as it is in the base, whether it is the user's.
    pub fn of(&mut self, path: &str, outline: &Outline) -> Result<Vec<bool>> {
        if outline.blocks.is_empty() {
            return Ok(Vec::new());
        }
        let original = all_marks(&outline_at(self.repo, self.origin, path)?);
        let is_in = |known: &HashSet<Mark>, block| marks(block).any(|mark| known.contains(&mark));
        let mut owned = Vec::new();
        for block in &outline.blocks {
            let is_original = is_in(&original, block);
            owned.push(block.has_substance() && (is_original || is_in(self.departed()?, block)));
        }
        Ok(owned)
    }

    fn departed(&mut self) -> Result<&HashSet<Mark>> {
        if self.departed.is_none() {
            let mut departed = HashSet::new();
            for change in self.repo.changes(self.origin, self.base)? {
                if change.kind == ChangeKind::Added || !may_hold_tests(&change.path) {
                    continue;
                }
                let stayed = all_marks(&outline_at(self.repo, self.base, &change.path)?);
                for block in outline_at(self.repo, self.origin, &change.path)?.blocks {
                    if !marks(&block).any(|mark| stayed.contains(&mark)) {
                        // Away from its file, only a test is known by its name.
                        departed.extend(marks(&block).take(if block.role == Role::Test {
                            2
                        } else {
                            1
                        }));
                    }
                }
            }
            self.departed = Some(departed);
        }
        Ok(self.departed.get_or_insert_default())
    }
}

fn marks(block: &Block) -> impl Iterator<Item = Mark> {
    let name = Mark::Name(block.scope.clone(), block.name().to_owned());
    [Mark::Spelling(block.spelling.clone()), name].into_iter()
}

fn all_marks(outline: &Outline) -> HashSet<Mark> {
    outline.blocks.iter().filter(|block| block.has_substance()).flat_map(marks).collect()
}
