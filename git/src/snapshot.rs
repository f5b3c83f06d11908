//! Stores a worktree's files as a git tree. A file that can't be stored never fails the rest.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::command::{nul_separated, nul_terminated};
use crate::files::{self, io_error, path_line};
use crate::worktree::SETUP_RECORD;
use crate::{Error, Git2Result, LeftOut, Oid, Repo, Result, WhyLeftOut, Worktree};

/// Git's words for a failure that is the machine's, and would not be helped by leaving a file out.
const MACHINE_FAILURES: [&str; 6] = [
    "No space left",
    "quota exceeded",
    "Read-only file system",
    "insufficient permission",
    "index.lock",
    "index file",
];

pub struct Snapshot {
    pub tree: Oid,
    /// The changed and new files that are not in the tree, except those that are ignored.
    pub left_out: Vec<LeftOut>,
}

impl Worktree {
    /// Stores the files as they are now, and returns their tree.
    pub fn snapshot(&self, left_out: &[String], forced: Option<&str>) -> Result<Oid> {
        Ok(self.take_snapshot(left_out, forced)?.tree)
    }

    /// Stores the files as they are now.
    ///
    /// New files that match the gitignore patterns `left_out` count as ignored. Ignored files are
    /// stored only if a command has added them by force, or `forced` names them.
    pub fn take_snapshot(&self, left_out: &[String], forced: Option<&str>) -> Result<Snapshot> {
        self.remove_stale_index_lock()?;
        let mut staging = self.plan_staging(left_out)?;
        if let Some(path) = forced
            && self.dir.join(path).is_file()
        {
            staging.new.push(path.into());
        }
        if !staging.behind_a_link.is_empty() {
            let remove = ["update-index", "--force-remove", "-z", "--stdin"];
            self.git().args(remove).input(nul_terminated(&staging.behind_a_link)).run()?;
        }
        self.stage_files(&[staging.changed, staging.new].concat(), &mut staging.left_out)?;
        self.stage_submodule_edits(left_out)?;
        Ok(Snapshot { tree: self.write_tree()?, left_out: staging.left_out })
    }

    /// The untracked files that git ignores or `left_out` matches. A folder that is ignored as a
    /// whole is listed once.
    pub fn ignored_paths(&self, left_out: &[String]) -> Result<Vec<PathBuf>> {
        let flags = ["--others", "--ignored", "--exclude-standard", "--directory"];
        let listing = self.ls_files(&flags, left_out)?;
        let mut paths: Vec<PathBuf> = Vec::new();
        for path in nul_separated(&listing).map(OsStr::from_bytes).map(Path::new) {
            // A folder that holds only ignored files is listed, and then those files are too.
            if paths.last().is_some_and(|folder| path.starts_with(folder)) {
                paths.pop();
            }
            paths.push(path.to_owned());
        }
        Ok(paths)
    }

    /// Has later snapshots leave out the files that are new at this moment, which set-up has made.
    /// Returns whether any tracked file has changed too.
    pub fn record_setup_output(&self, left_out: &[String]) -> Result<bool> {
        self.forget_setup_output()?;
        let staging = self.plan_staging(left_out)?;
        self.write_record(SETUP_RECORD, &staging.new.into_iter().collect())?;
        Ok(!staging.changed.is_empty())
    }

    pub fn forget_setup_output(&self) -> Result<()> {
        self.write_record(SETUP_RECORD, &BTreeSet::new())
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
        files::copy_with_time(&index, &git_dir.join("index")).map_err(io_error(index))?;
        Worktree { git_dir, ..self }.snapshot(left_out, None)
    }

    /// Git stages all of a list or nothing, so a list that fails is halved until the culprit is found.
    fn stage_files(&self, paths: &[Vec<u8>], refused: &mut Vec<LeftOut>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let update = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
        match self.git().args(update).input(nul_terminated(paths)).output_allowing(0) {
            Ok(output) => {
                for line in output.stderr.split(|&byte| byte == b'\n') {
                    if let Some(path) = line.strip_prefix(b"Ignoring path ") {
                        refused.push(LeftOut::new(path, WhyLeftOut::Refused));
                    }
                }
            }
            Err(error) if !may_be_a_files_fault(&error) => return Err(error),
            Err(_) if paths.len() == 1 => {
                refused.push(LeftOut::new(&paths[0], WhyLeftOut::Refused))
            }
            Err(_) => {
                let (first, second) = paths.split_at(paths.len() / 2);
                self.stage_files(first, refused)?;
                self.stage_files(second, refused)?;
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

/// Git says `fatal:` when it gives up on a file. A git that was killed says nothing of the kind.
fn may_be_a_files_fault(error: &Error) -> bool {
    let Error::Failed { stderr, .. } = error else { return false };
    let names_the_file = ["fatal: Unable to process path", "filter", "failed to encode", "BOM"];
    names_the_file.iter().any(|words| stderr.contains(words))
        && !MACHINE_FAILURES.iter().any(|words| stderr.contains(words))
}
