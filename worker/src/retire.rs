//! Removes a slot for good, without losing anything that a person or a program has left in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use pleach_git::{Oid, Repo, Worktree};
use pleach_locks::FileLock;

use crate::records::{KnownContents, Record};
use crate::runner;
use crate::slot::{self, SlotError, io_error_at};

#[derive(Debug, PartialEq, Eq)]
pub enum Retired {
    /// `rescued` is the branch that now has the slot's unsaved files and commits, if it had any.
    Removed {
        rescued: Option<String>,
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
    slot::rescue_slot(repo.common_dir(), dir)?;
    if slot_is_in_use(dir) {
        return Ok(Retired::InUse);
    }

    let mut rescued = None;
    if let Some(commit) = commit_unknown_changes(repo, dir)? {
        let branch = format!("{rescue_prefix}{}", commit.short());
        repo.set_branch(&branch, &commit)?;
        rescued = Some(branch);
    }
    make_writable(dir);
    fs::remove_dir_all(dir).map_err(io_error_at(dir))?;
    Worktree::forget(repo, &slot::worktree_name(dir))?;
    Ok(Retired::Removed { rescued })
}

/// Returns a commit with the slot's contents, if they differ from what pleach left there.
fn commit_unknown_changes(repo: &Repo, dir: &Path) -> Result<Option<Oid>, SlotError> {
    let Some(known) = KnownContents::read(dir) else { return Ok(None) };
    if slot::has_vanished(dir) {
        return Ok(None);
    }
    let worktree = slot::open_worktree(repo, dir, &known.head)?;
    let head = worktree.head()?;
    let tree = worktree.snapshot(&slot::generated_patterns(dir), None)?;
    if head == known.head {
        match repo.tree_of(&known.files) {
            Ok(known_tree) if known_tree == tree => return Ok(None),
            Ok(_) => {}
            Err(error) => tracing::debug!(%error, "could not read a slot's last known commit"),
        }
    }
    if repo.tree_of(&head)? == tree {
        return Ok(Some(head));
    }
    Ok(Some(repo.commit(&tree, &[&head], "Save what was left in a slot")?))
}

/// Makes every folder under `dir` removable: Go keeps its module cache in read-only folders.
pub(crate) fn make_writable(dir: &Path) {
    let mut folders = vec![dir.to_owned()];
    while let Some(folder) = folders.pop() {
        if let Err(error) = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)) {
            tracing::debug!(path = %folder.display(), %error, "could not make a folder writable");
        }
        // The removal that follows reports a folder that can't be listed.
        let Ok(entries) = fs::read_dir(&folder) else { continue };
        for entry in entries.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
}
