//! A slot: a worktree that is reused from job to job, and saved before it is ever reset.

use std::cell::Cell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use pleach_git::{Glimpse, Ignored, Oid, Repo, ViewSeed, Worktree};
use pleach_locks::FileLock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::protocol::{Job, JobKind, SlotSpec};
use crate::retire::{KNOWN, Known};
use crate::runner;
use crate::setup::SetupRecord;

/// Never swept into a commit, even where the project forgot to ignore it.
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

/// On disk from the moment that an agent may write, until its files are in a commit.
#[derive(Serialize, Deserialize)]
pub(crate) struct Unsaved {
    pub start: Oid,
    pub branch: Option<String>,
    pub product: Option<String>,
}

const UNSAVED: &str = "unsaved.json";

pub(crate) struct Slot {
    pub spec: SlotSpec,
    pub repo: Repo,
    pub worktree: Worktree,
    view_seed: ViewSeed,
    /// The tree of the last save, if nothing has run since.
    just_saved: Cell<Option<Oid>>,
    _lock: FileLock,
}

/// Saves what a dead worker left in a slot, and ends its processes. Waits for a live one to exit.
pub fn rescue(repository: &Path, dir: &Path) -> Result<()> {
    let _lock = take_over(dir)?;
    let Some(unsaved) = read_record::<Unsaved>(&dir.join(UNSAVED)) else { return Ok(()) };
    let repo = Repo::at(repository.to_owned());
    // A worktree that was deleted under us must not be saved as the deletion of every file.
    if !has_vanished(dir) {
        save(&repo, &open_worktree(&repo, dir, &unsaved.start)?, dir, &unsaved)?;
    }
    remove_record(&dir.join(UNSAVED))
}

/// The files that an agent is writing for `branch` in this slot, if one is, and where it started.
pub fn glimpse(repo: &Repo, dir: &Path, branch: &str) -> Option<(Oid, Glimpse)> {
    let Unsaved { start, branch: written, .. } = read_record(&dir.join(UNSAVED))?;
    written.filter(|written| written == branch)?;
    let files = Glimpse::of(repo, &worktree_name(dir), &dir.join("tree"), &start, &not_work(dir));
    Some((start, files.ok()?))
}

impl Slot {
    pub fn open(spec: SlotSpec, first_commit: &Oid) -> Result<Slot> {
        rescue(&spec.repository, &spec.dir)?;
        let lock = take_lock(&spec.dir)?;
        let repo = Repo::at(spec.repository.clone()).seen_from(spec.checkout.clone());
        let worktree = open_worktree(&repo, &spec.dir, first_commit)?;
        Ok(Slot {
            view_seed: repo.view_seed()?,
            repo,
            worktree,
            spec,
            just_saved: Cell::new(None),
            _lock: lock,
        })
    }

    /// Fills the worktree from the job's commit, with its base as the HEAD that commands see.
    /// Returns the folders of objects that its submodules borrow.
    pub fn check_out(&self, job: &Job) -> Result<Vec<PathBuf>> {
        let (commit, head) = (&job.commit, job.base());
        let Slot { spec, repo, worktree, view_seed, .. } = self;
        let (ignored, kept) = match &spec.keep_only {
            Some(kept) => (Ignored::Remove, kept.clone()),
            None => (Ignored::Keep, not_work(&spec.dir)),
        };
        // What a failed checkout leaves is nobody's work.
        remove_record(&spec.dir.join(KNOWN))?;
        // An agent's check follows at once on the save, whose files need no checking out.
        let just_saved = self.just_saved.take().filter(|_| matches!(job.kind, JobKind::Check(_)));
        if just_saved == Some(repo.tree_of(commit)?) {
            worktree.set_head(commit)?;
        } else {
            worktree.reset(commit, ignored, &kept)?;
        }
        if view_seed.has_filters() {
            worktree.try_clean_filter()?;
        }
        worktree.enter_view(repo, &self.view(), head, view_seed)?;
        let borrowed = worktree.fill_submodules(repo, &self.view(), ignored, &kept)?;
        match (&spec.included, &spec.checkout) {
            (Some(folder), _) => worktree.copy_included(folder, &files_under(folder))?,
            (None, Some(checkout)) => worktree.copy_included(checkout, &repo.included_files()?)?,
            (None, None) => {}
        }
        write_record(
            &spec.dir.join(KNOWN),
            &Known { head: commit.clone(), files: commit.clone() },
        )?;
        let temp = self.spec.dir.join("tmp");
        _ = fs::remove_dir_all(&temp);
        fs::create_dir_all(&temp).map_err(at(&temp))?;
        Ok(borrowed)
    }

    /// The git directory that commands see.
    pub fn view(&self) -> PathBuf {
        self.spec.dir.join("git")
    }

    pub fn has_vanished(&self) -> bool {
        has_vanished(&self.spec.dir)
    }

    pub fn mark_unsaved(&self, unsaved: &Unsaved) -> Result<()> {
        write_record(&self.spec.dir.join(UNSAVED), unsaved)
    }

    /// Commits the agent's files on its branch. If it changed nothing, that is the starting commit.
    pub fn save(&self, unsaved: &Unsaved) -> Result<Oid> {
        if self.has_vanished() {
            return Err(SlotError::Vanished);
        }
        let commit = save(&self.repo, &self.worktree, &self.spec.dir, unsaved)?;
        remove_record(&self.spec.dir.join(UNSAVED))?;
        self.just_saved.set(Some(self.repo.tree_of(&commit)?));
        Ok(commit)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // A lone `.git` would make a worktree that is gone look like the deletion of every file.
        if !self.has_vanished() {
            _ = self.worktree.leave_view();
        }
    }
}

fn save(repo: &Repo, worktree: &Worktree, dir: &Path, unsaved: &Unsaved) -> Result<Oid> {
    let Unsaved { start, branch, product } = unsaved;
    let tree = worktree.snapshot(&not_work(dir), product.as_deref())?;
    let commit = repo.save_work(&tree, start, branch.as_deref(), None)?;
    write_record(&dir.join(KNOWN), &Known { head: start.clone(), files: commit.clone() })?;
    Ok(commit)
}

/// The files in a slot at this moment, if an agent is at work on a branch in it.
pub(crate) fn peek(repo: &Repo, dir: &Path) -> Option<Oid> {
    read_record::<Unsaved>(&dir.join(UNSAVED))?.branch.filter(|_| !has_vanished(dir))?;
    Worktree::peek(repo, &worktree_name(dir), &dir.join("tree"), &not_work(dir)).ok()
}

/// The paths from `folder` of all the files under it, with links followed.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .follow_links(true)
        .filter_entry(|entry| entry.file_name() != ".git");
    let files = walk.build().flatten().filter(|entry| entry.path().is_file());
    files.filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_owned())).collect()
}

/// Gitignore patterns for the untracked files that builds and set-up made, not the agent.
pub(crate) fn not_work(dir: &Path) -> Vec<String> {
    let cargo_output = dir.join("tree/target/CACHEDIR.TAG").exists().then_some("/target/");
    let patterns = BUILD_OUTPUT.into_iter().chain(cargo_output).map(str::to_owned);
    patterns.chain(SetupRecord::read(dir).iter().flat_map(SetupRecord::patterns)).collect()
}

/// Whether a slot's worktree has been removed or emptied, its `.git` and all.
pub(crate) fn has_vanished(dir: &Path) -> bool {
    fs::read_dir(dir.join("tree")).map_or(true, |mut entries| entries.next().is_none())
}

fn take_lock(dir: &Path) -> Result<FileLock> {
    FileLock::wait(&dir.join("lock")).map_err(at(dir))
}

fn take_over(dir: &Path) -> Result<FileLock> {
    let lock = take_lock(dir)?;
    runner::end_strays(dir);
    Ok(lock)
}

pub(crate) fn open_worktree(repo: &Repo, dir: &Path, commit: &Oid) -> Result<Worktree> {
    Ok(Worktree::open(repo, &worktree_name(dir), &dir.join("tree"), commit)?)
}

pub(crate) fn worktree_name(dir: &Path) -> String {
    format!("pleach-{}", dir.file_name().unwrap_or_default().display())
}

pub(crate) fn read_record<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

pub(crate) fn write_record(path: &Path, record: &impl Serialize) -> Result<()> {
    serde_json::to_vec(record)
        .map_err(io::Error::from)
        .and_then(|json| fs::write(path, json))
        .map_err(at(path))
}

pub(crate) fn remove_record(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(path)(error)),
        _ => Ok(()),
    }
}

pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> SlotError {
    move |source| SlotError::Io { path: path.to_owned(), source }
}
