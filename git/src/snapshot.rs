//! Stores a worktree's files as a git tree.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::command::{nul_separated, push_nul_terminated};
use crate::files::{self, io_error, path_line};
use crate::{Git2Result, Oid, Repo, Result, Worktree};

impl Worktree {
    /// Stores the files as they are now, and returns their tree.
    ///
    /// New files that match the gitignore patterns `left_out` are not stored, and `forced` is
    /// stored even if it is ignored.
    pub fn snapshot(&self, left_out: &[String], forced: Option<&str>) -> Result<Oid> {
        self.remove_stale_index_lock()?;
        let mut paths = self.paths_to_stage(left_out)?;
        if let Some(path) = forced
            && self.dir.join(path).is_file()
        {
            push_nul_terminated(&mut paths, path.as_bytes());
        }
        if !paths.is_empty() {
            self.git()
                .args(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"])
                .input(paths)
                .run()?;
        }
        self.stage_submodule_edits(left_out)?;
        self.write_tree()
    }

    /// Snapshots a worktree that is in use. It works on a copy of the index, so as to leave no trace.
    pub fn peek(repo: &Repo, name: &str, dir: &Path, left_out: &[String]) -> Result<Oid> {
        let worktree = Worktree::at(repo, name, dir);
        let spare_git_dir = worktree.git_dir.join("peek");
        files::write(&spare_git_dir.join("commondir"), &path_line(repo.common_dir()))?;
        fs::copy(worktree.git_dir.join("HEAD"), spare_git_dir.join("HEAD"))
            .map_err(io_error(&spare_git_dir))?;
        worktree.snapshot_with_git_dir(spare_git_dir, left_out)
    }

    /// Copies the index into another git directory, and takes a snapshot through that one.
    pub(crate) fn snapshot_with_git_dir(
        self,
        git_dir: PathBuf,
        left_out: &[String],
    ) -> Result<Oid> {
        let index = self.git_dir.join("index");
        files::copy_index(&index, &git_dir.join("index")).map_err(io_error(index))?;
        Worktree { git_dir, ..self }.snapshot(left_out, None)
    }

    /// The changed, deleted and new files, each ending in NUL. Files that were copied in from the
    /// user's checkout are not among them.
    fn paths_to_stage(&self, left_out: &[String]) -> Result<Vec<u8>> {
        let listing =
            self.ls_files(&["-t", "--modified", "--others", "--exclude-standard"], left_out)?;
        let mut paths = Vec::new();
        let mut untracked = Vec::new();
        // Each entry is a one-letter tag, a space and a path. The tag `?` means untracked, and only
        // a nested repository is listed as a folder.
        for entry in nul_separated(&listing) {
            match entry {
                [b'?', b' ', folder @ .., b'/'] => {
                    self.list_nested_repository(folder, left_out, &mut untracked)?;
                }
                [b'?', b' ', path @ ..] => untracked.push(path.to_vec()),
                _ => push_nul_terminated(&mut paths, entry.get(2..).unwrap_or_default()),
            }
        }
        let copied = self.copied_paths();
        for path in &untracked {
            if !copied.contains(path) {
                push_nul_terminated(&mut paths, path);
            }
        }
        Ok(paths)
    }

    /// Adds the files of a nested repository, as scaffolding tools make with `git init`, to `paths`.
    /// Git would store only a pointer to such a folder, and the work in it would be lost.
    fn list_nested_repository(
        &self,
        folder: &[u8],
        left_out: &[String],
        paths: &mut Vec<Vec<u8>>,
    ) -> Result<()> {
        let listing = self
            .git_with_work_tree(&self.dir.join(OsStr::from_bytes(folder)))
            // With an index that does not exist, every file counts as untracked.
            .env("GIT_INDEX_FILE", self.git_dir.join("no-index"))
            .args(["ls-files", "-z", "--others", "--exclude-standard"])
            .flag_for_each("-x", left_out)
            .bytes()?;
        for inner_path in nul_separated(&listing) {
            let path = [folder, b"/", inner_path].concat();
            match path.strip_suffix(b"/") {
                Some(nested) => self.list_nested_repository(nested, left_out, paths)?,
                None => paths.push(path),
            }
        }
        Ok(())
    }

    /// Stores the index as a tree.
    fn write_tree(&self) -> Result<Oid> {
        match self.write_tree_with_git2() {
            Ok(tree) => Ok(tree.into()),
            Err(error) => {
                tracing::debug!(%error, "git2 could not write a tree, so git will");
                self.git().arg("write-tree").oid()
            }
        }
    }

    fn write_tree_with_git2(&self) -> Git2Result<git2::Oid> {
        let repo = git2::Repository::open_bare(&self.git_dir)?;
        git2::Index::open(&self.git_dir.join("index"))?.write_tree_to(&repo)
    }
}
