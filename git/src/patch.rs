//! Patches to show: of commits, and of the files in a worktree that is in use.

use std::ops::ControlFlow;
use std::path::Path;

use crate::view::write_borrowing_git_dir;
use crate::{Oid, Repo, Result, Worktree, at};

#[derive(Clone, Copy, PartialEq)]
pub enum Binaries {
    Named,
    /// So that `git apply` can make them.
    Whole,
}

impl Repo {
    /// Shows `each` line, with its end, of one commit's patch or of that between two trees.
    pub fn patch(
        &self,
        objects: &[Oid],
        binaries: Binaries,
        each: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let git = self.git().args(["diff-tree", "-r", "-p", "-M", "--root", "--no-commit-id"]);
        let git = git.args((binaries == Binaries::Whole).then_some("--binary"));
        git.args(objects.iter().map(Oid::as_str)).lines(each)
    }
}

/// A worktree's files at one moment, stored apart so that its owner is not disturbed.
pub struct Glimpse {
    /// A throw-away repository that holds `tree`, and borrows all else.
    pub repo: Repo,
    pub tree: Oid,
    _dir: tempfile::TempDir,
}

impl Glimpse {
    /// What [`Worktree::snapshot`] would store of the worktree `name` in `dir`, filled from `start`.
    pub fn of(
        repo: &Repo,
        name: &str,
        dir: &Path,
        start: &Oid,
        left_out: &[String],
    ) -> Result<Glimpse> {
        let scratch = tempfile::tempdir().map_err(at(std::env::temp_dir()))?;
        let git_dir = scratch.path().to_owned();
        write_borrowing_git_dir(&git_dir, repo, start, &repo.view_seed()?)?;
        let tree = Worktree::at(repo, name, dir).snapshot_aside(git_dir.clone(), left_out)?;
        Ok(Glimpse { repo: Repo::at(git_dir), tree, _dir: scratch })
    }
}
