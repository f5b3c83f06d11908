//! Removes a slot for good, without losing anything that a person or a program has left in it.

use std::path::{Path, PathBuf};

use pleach_git::{Repo, Worktree};
use pleach_locks::FileLock;

use crate::records::{KnownContents, Record};
use crate::rescue::{self, Rescue};
use crate::slot::{self, SlotError, io_error_at};
use crate::{runner, temp_dir};

#[derive(Debug, PartialEq, Eq)]
pub enum Retired {
    /// `rescued` is the branch that now has the slot's unsaved files and commits, if it had any.
    Removed {
        rescued: Option<String>,
    },
    /// The slot is gone, but its files could not be saved or removed, and are now in `dir`.
    SetAside {
        dir: PathBuf,
        cause: String,
    },
    InUse,
}

/// Whether a worker holds the slot, or any process is using its folder.
pub fn slot_is_in_use(dir: &Path) -> bool {
    match FileLock::is_held(&dir.join("lock")) {
        Ok(is_locked) => is_locked || runner::is_used_by_a_process(dir),
        Err(error) => {
            tracing::warn!(slot = %dir.display(), %error, "could not test a slot's lock");
            true
        }
    }
}

/// Removes a slot. Whatever git finds unsaved goes on a branch whose name starts with `rescue_prefix`.
pub fn retire_slot(repo: &Repo, dir: &Path, rescue_prefix: &str) -> Result<Retired, SlotError> {
    if FileLock::is_held(&dir.join("lock")).map_err(io_error_at(dir))? {
        return Ok(Retired::InUse);
    }
    let mut retired = match rescue::recover_slot(repo, dir, rescue_prefix)? {
        Rescue::NothingToSave | Rescue::Saved(_) => Retired::Removed { rescued: None },
        Rescue::SavedOn(branch) => Retired::Removed { rescued: Some(branch) },
        Rescue::SetAside { dir, cause } => Retired::SetAside { dir, cause },
    };
    if slot_is_in_use(dir) {
        return Ok(Retired::InUse);
    }
    match save_and_remove_worktree(repo, dir, rescue_prefix) {
        Ok(None) => {}
        Ok(rescued) => retired = Retired::Removed { rescued },
        Err(error) => {
            retired = Retired::SetAside { dir: rescue::set_aside(dir)?, cause: error.to_string() };
        }
    }
    temp_dir::remove(dir);
    pleach_git::remove_path(dir)?;
    Worktree::forget(repo, &slot::worktree_name(dir))?;
    Ok(retired)
}

/// Returns the branch that has the worktree's changes, if it had any.
fn save_and_remove_worktree(
    repo: &Repo,
    dir: &Path,
    rescue_prefix: &str,
) -> Result<Option<String>, SlotError> {
    let mut rescued = None;
    // Without this record, the files are those of a checkout that did not finish.
    if KnownContents::written_at(dir).is_some() && !slot::has_vanished(dir) {
        rescued = rescue::save_unknown_changes(repo, dir, rescue_prefix)?;
    }
    pleach_git::remove_path(&dir.join("tree"))?;
    Ok(rescued)
}
