//! Saves what is left in a slot that no worker serves, whatever state a crash has left it in.

use std::fs;
use std::path::{Path, PathBuf};

use pleach_git::{LeftOut, Oid, Repo, Worktree};

use crate::records::{KnownContents, Record, UnsavedWork};
use crate::slot::{self, SlotError, io_error_at};
use crate::{runner, save};

/// The start of the branch names for rescued work, unless the caller has chosen another.
const DEFAULT_RESCUE_PREFIX: &str = "pleach/rescued/";

/// The start of the name of a folder that holds a worktree which could not be saved or removed.
pub const SET_ASIDE_PREFIX: &str = "set-aside-";

/// What became of the work in a slot.
#[derive(Debug)]
pub enum Rescue {
    NothingToSave,
    /// It is on its task's branch, but for these.
    Saved(Vec<LeftOut>),
    /// Its task is not known any more, so it is on this new branch.
    SavedOn(String),
    /// It could not be saved, so its files were moved to `dir`.
    SetAside {
        dir: PathBuf,
        cause: String,
    },
}

/// The same as [`recover_slot`], for a caller that has nobody to tell what happened.
pub fn rescue_slot(repository: &Path, dir: &Path) -> Result<(), SlotError> {
    let rescue = recover_slot(&Repo::at(repository.to_owned()), dir, DEFAULT_RESCUE_PREFIX)?;
    if !matches!(rescue, Rescue::NothingToSave) {
        tracing::warn!(slot = %dir.display(), ?rescue, "rescued a slot");
    }
    Ok(())
}

/// Saves what a dead worker left in a slot, and ends its processes. Waits for a live one to exit.
/// Afterwards the slot holds no work, and can be reset.
pub fn recover_slot(repo: &Repo, dir: &Path, rescue_prefix: &str) -> Result<Rescue, SlotError> {
    let _lock = slot::wait_for_lock(dir)?;
    runner::kill_orphans(dir);
    // If the repository has been moved, the work stays here until a lead at its new path finds it.
    repo.common_dir().metadata().map_err(io_error_at(repo.common_dir()))?;
    let mut rescue = Rescue::NothingToSave;
    // A worktree that someone deleted must not be saved as the deletion of every file.
    if UnsavedWork::written_at(dir).is_some() && !slot::has_vanished(dir) {
        rescue = match save_unsaved_work(repo, dir, rescue_prefix) {
            Ok(rescue) => rescue,
            Err(error) => Rescue::SetAside { dir: set_aside(dir)?, cause: error.to_string() },
        };
    }
    UnsavedWork::remove(dir)?;
    Ok(rescue)
}

/// The slots that this repository used before it was moved. Their folder is named after its path.
pub fn former_slots(repo: &Repo, current_folder: &Path) -> Vec<PathBuf> {
    let mut slots = Vec::new();
    for tree in Worktree::registered(repo, slot::WORKTREE_PREFIX) {
        let Some(dir) = tree.parent() else { continue };
        // A copy of a repository has the original's registrations too, so that one must be gone.
        let borrowed = fs::read_to_string(slot::view_dir(dir).join("objects/info/alternates"));
        let has_lost_its_repository =
            borrowed.is_ok_and(|objects| !Path::new(objects.trim_end_matches('\n')).exists());
        if has_lost_its_repository && dir.parent() != Some(current_folder) {
            slots.push(dir.to_owned());
        }
    }
    slots
}

/// Moves a slot's worktree out of the way, whole, and returns where it is now.
pub(crate) fn set_aside(dir: &Path) -> Result<PathBuf, SlotError> {
    let slots = dir.parent().unwrap_or(dir);
    let folder = tempfile::Builder::new().prefix(SET_ASIDE_PREFIX).tempdir_in(slots);
    let place = folder.map_err(io_error_at(slots))?.keep();
    fs::rename(dir.join("tree"), &place).map_err(io_error_at(dir))?;
    KnownContents::remove(dir)?;
    Ok(place)
}

/// Puts the slot's files and commits on a new branch, if they differ from what pleach left there.
pub(crate) fn save_unknown_changes(
    repo: &Repo,
    dir: &Path,
    rescue_prefix: &str,
) -> Result<Option<String>, SlotError> {
    let known = KnownContents::read(dir).filter(|known| has_commit(repo, &known.head));
    let base = match &known {
        Some(known) => known.head.clone(),
        // A repository that was cloned again lacks the commits that were never pushed.
        None => match repo.head()? {
            Some(head) => head,
            None => repo.commit(&repo.empty_tree()?, &[], "Start the project")?,
        },
    };
    let (worktree, snapshot) = slot::snapshot(repo, dir, &base, None)?;
    let head = worktree.head()?;
    let known_files = known.map(|known| known.files).filter(|files| has_commit(repo, files));
    if head == base && repo.tree_of(&known_files.unwrap_or(base))? == snapshot.tree {
        return Ok(None);
    }
    let mut commit = head;
    if repo.tree_of(&commit)? != snapshot.tree {
        commit = repo.commit(&snapshot.tree, &[&commit], "Save what was left in a slot")?;
    }
    let branch = format!("{rescue_prefix}{}", commit.short());
    repo.set_branch(&branch, &commit)?;
    KnownContents::remove(dir)?;
    Ok(Some(branch))
}

fn save_unsaved_work(repo: &Repo, dir: &Path, rescue_prefix: &str) -> Result<Rescue, SlotError> {
    if let Some(unsaved) = UnsavedWork::read(dir).or_else(|| UnsavedWork::read_from_link(dir))
        && has_commit(repo, &unsaved.start)
    {
        return Ok(Rescue::Saved(save::commit_work(repo, dir, &unsaved)?.left_out));
    }
    match save_unknown_changes(repo, dir, rescue_prefix)? {
        Some(branch) => Ok(Rescue::SavedOn(branch)),
        None => Ok(Rescue::NothingToSave),
    }
}

fn has_commit(repo: &Repo, commit: &Oid) -> bool {
    matches!(repo.has_commit(commit), Ok(true))
}
