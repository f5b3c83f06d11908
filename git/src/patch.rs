//! Makes patches to show to the user, of commits or of a worktree that is in use.

use std::ops::ControlFlow;
use std::path::Path;

use crate::files::io_error;
use crate::view::write_borrowing_git_dir;
use crate::{Oid, Repo, Result, Worktree};

/// How a patch shows binary files.
#[derive(Clone, Copy, PartialEq)]
pub enum Binaries {
    /// The patch only names them.
    Named,
    /// The patch holds their content, so that `git apply` can create them.
    Whole,
}

impl Repo {
    /// Passes each line of a patch, with its line break, to `on_line` until that returns `Break`.
    /// `objects` is one commit, or two trees to compare.
    pub fn patch(
        &self,
        objects: &[Oid],
        binaries: Binaries,
        on_line: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut git = self.git().args(["diff-tree", "-r", "-p", "-M", "--root", "--no-commit-id"]);
        if binaries == Binaries::Whole {
            git = git.arg("--binary");
        }
        git.args(objects.iter().map(Oid::as_str)).stream_lines(on_line)
    }
}

/// A worktree's files at one moment, stored elsewhere so that its agent is not disturbed.
pub struct WorktreePreview {
    /// A temporary repository that holds `tree`, and borrows every other object.
    pub repo: Repo,
    pub tree: Oid,
    /// Dropping this deletes the temporary repository.
    _dir: tempfile::TempDir,
}

impl WorktreePreview {
    /// Captures what [`Worktree::snapshot`] would store for the worktree `name` in `dir`, in which
    /// `start` was checked out.
    pub fn of(
        repo: &Repo,
        name: &str,
        dir: &Path,
        start: &Oid,
        left_out: &[String],
    ) -> Result<WorktreePreview> {
        let scratch = tempfile::tempdir().map_err(io_error(std::env::temp_dir()))?;
        let git_dir = scratch.path().to_owned();
        write_borrowing_git_dir(&git_dir, repo, start, &repo.view_seed()?)?;
        let tree =
            Worktree::at(repo, name, dir).snapshot_with_git_dir(git_dir.clone(), left_out)?;
        Ok(WorktreePreview { repo: Repo::at(git_dir), tree, _dir: scratch })
    }
}
