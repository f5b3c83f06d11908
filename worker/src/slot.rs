//! A slot: a worktree that is reused from job to job, and saved before it is ever reset.

use std::cell::Cell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use pleach_git::{Ignored, Oid, Repo, Snapshot, ViewSeed, WhyLeftOut, Worktree};
use pleach_locks::FileLock;

use crate::protocol::{Job, JobKind, SlotSpec};
use crate::records::{KnownContents, Record, UnsavedWork};
use crate::save::{self, Saved};
use crate::{generated, rescue, siblings, temp_dir};

/// The start of the name under which git registers a slot's worktree.
pub(crate) const WORKTREE_PREFIX: &str = "pleach-";

/// The branch that commands see in a job that has none of its own.
const DEFAULT_BRANCH: &str = "pleach-check";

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
        rescue::rescue_slot(&spec.repository, &spec.dir)?;
        let lock = wait_for_lock(&spec.dir)?;
        let repo = Repo::at(spec.repository.clone()).with_checkout(spec.checkout.clone());
        let worktree = match open_worktree(&repo, &spec.dir, first_commit) {
            Ok(worktree) => worktree,
            Err(error) => rebuild(&repo, &spec.dir, first_commit, &error)?,
        };
        let view_seed = repo.view_seed()?.ignoring(&generated::tool_output());
        Ok(Slot { spec, repo, worktree, view_seed, just_saved: Cell::new(None), _lock: lock })
    }

    /// Fills the worktree from the job's commit, with the job's base as the HEAD that commands see.
    /// Returns the object folders that its submodules borrow, which commands must be able to read.
    ///
    /// The slot holds no unsaved work by now, so one that resists is repaired, and else rebuilt.
    pub fn check_out(&self, job: &Job) -> Result<Vec<PathBuf>> {
        let dir = &self.spec.dir;
        let previous = KnownContents::read(dir).map(|known| known.head);
        // Remove the record first, so that files left by a failed checkout are not taken for work.
        KnownContents::remove(dir)?;
        let try_check_out = || self.try_check_out(job, previous.as_ref());
        let borrowed = try_check_out()
            .or_else(|_| {
                pleach_git::make_accessible(dir);
                try_check_out()
            })
            .or_else(|error| {
                rebuild(&self.repo, dir, &job.commit, &error)?;
                try_check_out()
            })?;
        KnownContents { head: job.commit.clone(), files: job.commit.clone() }.write(dir)?;
        Ok(borrowed)
    }

    /// `previous` is the commit that was checked out before, if that is known.
    fn try_check_out(&self, job: &Job, previous: Option<&Oid>) -> Result<Vec<PathBuf>> {
        let Slot { spec, repo, worktree, view_seed, .. } = self;
        let (ignored, kept) = match &spec.keep_only {
            Some(kept) => (Ignored::Remove, kept.clone()),
            None => (Ignored::Keep, generated::worth_keeping(&spec.dir)),
        };
        let has_stale_files = !worktree.is_empty() && self.attributes_differ(previous, &job.commit);
        worktree.restore_folder_modes(repo, &job.commit)?;
        // An agent's check comes right after its save, so the files are already in place.
        let has_files = self.just_saved.take() == Some(repo.tree_of(&job.commit)?);
        if has_files && matches!(job.kind, JobKind::Check(_)) {
            worktree.set_head(&job.commit)?;
        } else {
            worktree.reset(&job.commit, ignored, &kept)?;
        }
        if has_stale_files {
            worktree.rewrite_files(&job.commit)?;
        }
        if view_seed.has_filters() {
            worktree.try_clean_filter()?;
        }
        let view = self.view_dir();
        worktree.enter_view(repo, &view, job.base(), &self.view_seed_for(job))?;
        let borrowed = worktree.fill_submodules(repo, &view, ignored, &kept)?;
        self.copy_included_files()?;
        temp_dir::renew(&spec.dir).map_err(io_error_at(&spec.dir))?;
        siblings::link(spec).map_err(io_error_at(&spec.dir))?;
        Ok(borrowed)
    }

    /// Commands see a branch of their own, and the target where the job's change starts from it.
    fn view_seed_for(&self, job: &Job) -> ViewSeed {
        let (settings, branch, target_commit) = match &job.kind {
            JobKind::Agent(agent) => ("", agent.branch.as_deref(), &agent.base),
            JobKind::Hooks(hooks) => (&*hooks.git_settings, Some(&*hooks.branch), &hooks.base),
            JobKind::Edit(_) => ("", None, &job.commit),
            JobKind::Check(check) => ("", None, check.parent.as_ref().unwrap_or(&job.commit)),
        };
        let branch = branch.filter(|name| !name.is_empty()).unwrap_or(DEFAULT_BRANCH);
        let seed = self.view_seed.with_settings(settings).on_branch(branch);
        let target = &self.spec.target;
        if target.is_empty() || target == branch {
            seed
        } else {
            seed.with_branch(target, target_commit)
        }
    }

    /// Whether any `.gitattributes` differs between the commits. If that can't be told, it may.
    fn attributes_differ(&self, previous: Option<&Oid>, commit: &Oid) -> bool {
        let Some(Ok(changes)) = previous.map(|previous| self.repo.changes(previous, commit)) else {
            return true;
        };
        changes.iter().any(|change| Path::new(&change.path).ends_with(".gitattributes"))
    }

    /// The git directory that commands see in place of the repository's own.
    pub fn view_dir(&self) -> PathBuf {
        view_dir(&self.spec.dir)
    }

    pub fn has_vanished(&self) -> bool {
        has_vanished(&self.spec.dir)
    }

    /// Commits the agent's files on its branch.
    pub fn save(&self, unsaved: &UnsavedWork) -> Result<Saved> {
        if self.has_vanished() {
            return Err(SlotError::Vanished);
        }
        let saved = save::commit_work(&self.repo, &self.spec.dir, unsaved)?;
        UnsavedWork::remove(&self.spec.dir)?;
        // Ignored files stay for the check in any case. Others that were left out must go first.
        if saved.left_out.iter().all(|file| file.why >= WhyLeftOut::Ignored) {
            self.just_saved.set(Some(self.repo.tree_of(&saved.commit)?));
        }
        Ok(saved)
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
}

impl Drop for Slot {
    fn drop(&mut self) {
        temp_dir::remove(&self.spec.dir);
        // Writing `.git` into a worktree that is gone would look like the deletion of every file.
        if self.has_vanished() {
            return;
        }
        if let Err(error) = self.worktree.leave_view() {
            tracing::warn!(%error, "could not point the worktree back at its repository");
        }
    }
}

/// Stores the slot's files. If git's records of the worktree are damaged, they are made again from
/// `start`, the commit that was checked out.
pub(crate) fn snapshot(
    repo: &Repo,
    dir: &Path,
    start: &Oid,
    forced: Option<&str>,
) -> Result<(Worktree, Snapshot)> {
    let try_snapshot = || -> Result<(Worktree, Snapshot)> {
        let worktree = open_worktree(repo, dir, start)?;
        let snapshot = worktree.take_snapshot(&generated::never_committed(dir), forced)?;
        Ok((worktree, snapshot))
    };
    try_snapshot().or_else(|error| {
        tracing::warn!(%error, "could not store a slot's files, so its index is made again");
        Worktree::forget(repo, &worktree_name(dir))?;
        try_snapshot()
    })
}

/// Replaces a worktree that holds no work with an empty one.
fn rebuild(repo: &Repo, dir: &Path, commit: &Oid, cause: &SlotError) -> Result<Worktree> {
    tracing::warn!(%cause, "a slot could not be reset, so it is rebuilt");
    // Files that a container made can belong to another user.
    if let Err(error) = pleach_git::remove_path(&dir.join("tree")) {
        let place = rescue::set_aside(dir)?;
        tracing::warn!(%error, place = %place.display(), "set aside a worktree that can't be removed");
    }
    pleach_git::remove_path(&view_dir(dir))?;
    Worktree::forget(repo, &worktree_name(dir))?;
    open_worktree(repo, dir, commit)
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

pub(crate) fn view_dir(dir: &Path) -> PathBuf {
    dir.join("git")
}

/// Whether a slot's worktree has been removed or emptied, including its `.git`.
pub(crate) fn has_vanished(dir: &Path) -> bool {
    match fs::read_dir(dir.join("tree")) {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) => error.kind() != io::ErrorKind::PermissionDenied,
    }
}

pub(crate) fn wait_for_lock(dir: &Path) -> Result<FileLock> {
    FileLock::wait(&dir.join("lock")).map_err(io_error_at(dir))
}

fn open_worktree(repo: &Repo, dir: &Path, commit: &Oid) -> Result<Worktree> {
    Ok(Worktree::open(repo, &worktree_name(dir), &dir.join("tree"), commit)?)
}

pub(crate) fn worktree_name(dir: &Path) -> String {
    format!("{WORKTREE_PREFIX}{}", dir.file_name().unwrap_or_default().display())
}

/// For `map_err`: adds the path to an I/O error.
pub(crate) fn io_error_at(path: &Path) -> impl FnOnce(io::Error) -> SlotError {
    move |source| SlotError::Io { path: path.to_owned(), source }
}
