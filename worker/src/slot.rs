//! A slot: a worktree that is reused from job to job, and saved before it is ever reset.

use std::cell::Cell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use pleach_git::{Ignored, Oid, Repo, ViewSeed, Worktree, WorktreePreview};
use pleach_locks::FileLock;

use crate::protocol::{Job, JobKind, SlotSpec};
use crate::records::{KnownContents, Record, UnsavedWork, ignore_missing};
use crate::runner;
use crate::setup::SetupRecord;

/// Build output that is never committed, even where the project forgot to ignore it.
const BUILD_OUTPUT: [&str; 9] = [
    "__pycache__/",
    "*.pyc",
    "*.o",
    "*.egg-info/",
    ".mypy_cache/",
    ".pytest_cache/",
    ".ruff_cache/",
    ".venv/",
    "node_modules/",
];

#[derive(Debug, thiserror::Error)]
pub enum SlotError {
    #[error(transparent)]
    Git(#[from] pleach_git::Error),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("its files were removed while it was in use")]
    Vanished,
}

type Result<T> = std::result::Result<T, SlotError>;

/// An open slot. Its lock is held until it is dropped.
pub(crate) struct Slot {
    pub spec: SlotSpec,
    pub repo: Repo,
    pub worktree: Worktree,
    view_seed: ViewSeed,
    /// The tree of the last save, if nothing has run since.
    just_saved: Cell<Option<Oid>>,
    _lock: FileLock,
}

impl Slot {
    pub fn open(spec: SlotSpec, first_commit: &Oid) -> Result<Slot> {
        rescue_slot(&spec.repository, &spec.dir)?;
        let lock = wait_for_lock(&spec.dir)?;
        let repo = Repo::at(spec.repository.clone()).with_checkout(spec.checkout.clone());
        let worktree = open_worktree(&repo, &spec.dir, first_commit)?;
        let view_seed = repo.view_seed()?;
        Ok(Slot { spec, repo, worktree, view_seed, just_saved: Cell::new(None), _lock: lock })
    }

    /// Fills the worktree from the job's commit, with the job's base as the HEAD that commands see.
    /// Returns the object folders that its submodules borrow, which commands must be able to read.
    pub fn check_out(&self, job: &Job) -> Result<Vec<PathBuf>> {
        let Slot { spec, repo, worktree, view_seed, .. } = self;
        let (ignored, kept) = match &spec.keep_only {
            Some(kept) => (Ignored::Remove, kept.clone()),
            None => (Ignored::Keep, generated_patterns(&spec.dir)),
        };

        // Remove the record first, so that files left by a failed checkout are not taken for work.
        KnownContents::remove(&spec.dir)?;
        // An agent's check comes right after its save, so the files are already in place.
        let has_files = self.just_saved.take() == Some(repo.tree_of(&job.commit)?);
        if has_files && matches!(job.kind, JobKind::Check(_)) {
            worktree.set_head(&job.commit)?;
        } else {
            worktree.reset(&job.commit, ignored, &kept)?;
        }
        if view_seed.has_filters() {
            worktree.try_clean_filter()?;
        }
        worktree.enter_view(repo, &self.view_dir(), job.base(), view_seed)?;
        let borrowed = worktree.fill_submodules(repo, &self.view_dir(), ignored, &kept)?;
        self.copy_included_files()?;
        KnownContents { head: job.commit.clone(), files: job.commit.clone() }.write(&spec.dir)?;

        self.empty_temp_dir()?;
        Ok(borrowed)
    }

    /// The git directory that commands see in place of the repository's own.
    pub fn view_dir(&self) -> PathBuf {
        self.spec.dir.join("git")
    }

    pub fn has_vanished(&self) -> bool {
        has_vanished(&self.spec.dir)
    }

    /// Commits the agent's files on its branch. Returns the starting commit if nothing changed.
    pub fn save(&self, unsaved: &UnsavedWork) -> Result<Oid> {
        if self.has_vanished() {
            return Err(SlotError::Vanished);
        }
        let commit = commit_work(&self.repo, &self.worktree, &self.spec.dir, unsaved)?;
        UnsavedWork::remove(&self.spec.dir)?;
        self.just_saved.set(Some(self.repo.tree_of(&commit)?));
        Ok(commit)
    }

    /// Copies in the untracked files that `.worktreeinclude` names.
    fn copy_included_files(&self) -> Result<()> {
        if let Some(folder) = &self.spec.included {
            self.worktree.copy_included(folder, &files_under(folder))?;
        } else if let Some(checkout) = &self.spec.checkout {
            self.worktree.copy_included(checkout, &self.repo.included_files()?)?;
        }
        Ok(())
    }

    fn empty_temp_dir(&self) -> Result<()> {
        let path = self.spec.dir.join("tmp");
        if let Err(error) = ignore_missing(fs::remove_dir_all(&path)) {
            tracing::warn!(path = %path.display(), %error, "could not empty a temporary folder");
        }
        fs::create_dir_all(&path).map_err(io_error_at(&path))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // Writing `.git` into a worktree that is gone would look like the deletion of every file.
        if self.has_vanished() {
            return;
        }
        if let Err(error) = self.worktree.leave_view() {
            tracing::warn!(%error, "could not point the worktree back at its repository");
        }
    }
}

/// Saves what a dead worker left in a slot, and ends its processes. Waits for a live one to exit.
pub fn rescue_slot(repository: &Path, dir: &Path) -> Result<()> {
    let _lock = wait_for_lock(dir)?;
    runner::kill_orphans(dir);
    let Some(unsaved) = UnsavedWork::read(dir) else { return Ok(()) };
    // A worktree that someone deleted must not be saved as the deletion of every file.
    if !has_vanished(dir) {
        let repo = Repo::at(repository.to_owned());
        let worktree = open_worktree(&repo, dir, &unsaved.start)?;
        commit_work(&repo, &worktree, dir, &unsaved)?;
    }
    UnsavedWork::remove(dir)
}

/// If an agent is working on `branch` in this slot, its starting commit and its current files.
pub fn work_in_progress(repo: &Repo, dir: &Path, branch: &str) -> Option<(Oid, WorktreePreview)> {
    let unsaved = UnsavedWork::read(dir)?;
    if unsaved.branch.as_deref() != Some(branch) {
        return None;
    }
    let left_out = generated_patterns(dir);
    match WorktreePreview::of(
        repo,
        &worktree_name(dir),
        &dir.join("tree"),
        &unsaved.start,
        &left_out,
    ) {
        Ok(files) => Some((unsaved.start, files)),
        Err(error) => {
            tracing::debug!(%error, "could not read a slot's work in progress");
            None
        }
    }
}

/// If an agent is working on a branch in this slot, the git tree of its current files.
pub(crate) fn current_tree(repo: &Repo, dir: &Path) -> Option<Oid> {
    let unsaved = UnsavedWork::read(dir)?;
    if unsaved.branch.is_none() || has_vanished(dir) {
        return None;
    }
    Worktree::peek(repo, &worktree_name(dir), &dir.join("tree"), &generated_patterns(dir))
        .inspect_err(|error| tracing::debug!(%error, "could not snapshot a slot that is in use"))
        .ok()
}

fn commit_work(repo: &Repo, worktree: &Worktree, dir: &Path, unsaved: &UnsavedWork) -> Result<Oid> {
    let UnsavedWork { start, branch, product } = unsaved;
    let tree = worktree.snapshot(&generated_patterns(dir), product.as_deref())?;
    let commit = repo.save_work(&tree, start, branch.as_deref(), None)?;
    KnownContents { head: start.clone(), files: commit.clone() }.write(dir)?;
    Ok(commit)
}

/// All the files under `folder`, as paths relative to it. Links are followed.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let walk = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .follow_links(true)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    let mut files = Vec::new();
    for entry in walk {
        match entry {
            Ok(entry) if entry.path().is_file() => {
                if let Ok(relative) = entry.path().strip_prefix(folder) {
                    files.push(relative.to_owned());
                }
            }
            Ok(_) => {}
            Err(error) => tracing::debug!(%error, "skipped a path that can't be listed"),
        }
    }
    files
}

/// Gitignore patterns for the untracked files that builds and set-up made, rather than the agent.
pub(crate) fn generated_patterns(dir: &Path) -> Vec<String> {
    let mut patterns = Vec::from(BUILD_OUTPUT.map(str::to_owned));
    if dir.join("tree/target/CACHEDIR.TAG").exists() {
        patterns.push("/target/".to_owned());
    }
    if let Some(setup) = SetupRecord::read(dir) {
        patterns.extend(setup.patterns());
    }
    patterns
}

/// Whether a slot's worktree has been removed or emptied, including its `.git`.
pub(crate) fn has_vanished(dir: &Path) -> bool {
    match fs::read_dir(dir.join("tree")) {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => true,
    }
}

fn wait_for_lock(dir: &Path) -> Result<FileLock> {
    FileLock::wait(&dir.join("lock")).map_err(io_error_at(dir))
}

pub(crate) fn open_worktree(repo: &Repo, dir: &Path, commit: &Oid) -> Result<Worktree> {
    Ok(Worktree::open(repo, &worktree_name(dir), &dir.join("tree"), commit)?)
}

pub(crate) fn worktree_name(dir: &Path) -> String {
    format!("pleach-{}", dir.file_name().unwrap_or_default().display())
}

/// For `map_err`: adds the path to an I/O error.
pub(crate) fn io_error_at(path: &Path) -> impl FnOnce(io::Error) -> SlotError {
    move |source| SlotError::Io { path: path.to_owned(), source }
}
