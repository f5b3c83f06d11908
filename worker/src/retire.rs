//! Removing a slot for good, without losing anything that a person or a program has left in it.

use std::fs;
use std::path::Path;

use pleach_git::{Oid, Repo, Worktree};
use pleach_locks::FileLock;
use serde::{Deserialize, Serialize};

use crate::runner;
use crate::slot::{self, SlotError, at};

/// What pleach itself last left in a slot. Anything else in it is someone's work.
#[derive(Serialize, Deserialize)]
pub(crate) struct Known {
    pub head: Oid,
    /// The commit whose files it holds.
    pub files: Oid,
}

pub(crate) const KNOWN: &str = "known.json";

#[derive(Debug, PartialEq, Eq)]
pub enum Retired {
    /// With the branch on which its unsaved files and commits now are, if it had any.
    Removed {
        rescued: Option<String>,
    },
    InUse,
}

/// Whether a worker holds the slot, or any process is at work in its folder.
pub fn is_in_use(dir: &Path) -> bool {
    FileLock::is_held(&dir.join("lock")).unwrap_or(true) || runner::is_anyone_in(dir)
}

/// Asks git now what is unsaved, and keeps that on a branch whose name starts with `rescue_prefix`.
pub fn retire(repo: &Repo, dir: &Path, rescue_prefix: &str) -> Result<Retired, SlotError> {
    if FileLock::is_held(&dir.join("lock")).map_err(at(dir))? {
        return Ok(Retired::InUse);
    }
    slot::rescue(repo.common_dir(), dir)?;
    if is_in_use(dir) {
        return Ok(Retired::InUse);
    }
    let known = slot::read_record::<Known>(&dir.join(KNOWN)).filter(|_| !slot::has_vanished(dir));
    let unsaved = known.map(|known| unsaved_commit(repo, dir, &known)).transpose()?.flatten();
    let rescued = unsaved.map(|commit| {
        let branch = format!("{rescue_prefix}{}", commit.short());
        repo.set_branch(&branch, &commit).map(|()| branch)
    });
    let rescued = rescued.transpose()?;
    make_writable(dir);
    fs::remove_dir_all(dir).map_err(at(dir))?;
    Worktree::forget(repo, &slot::worktree_name(dir))?;
    Ok(Retired::Removed { rescued })
}

fn unsaved_commit(repo: &Repo, dir: &Path, known: &Known) -> Result<Option<Oid>, SlotError> {
    let worktree = slot::open_worktree(repo, dir, &known.head)?;
    let (head, tree) = (worktree.head()?, worktree.snapshot(&slot::not_work(dir), None)?);
    if head == known.head && repo.tree_of(&known.files).ok().as_ref() == Some(&tree) {
        return Ok(None);
    }
    Ok(Some(if repo.tree_of(&head)? == tree {
        head
    } else {
        repo.commit(&tree, &[&head], "Save what was left in a slot")?
    }))
}

/// Go keeps its module cache in read-only folders.
pub(crate) fn make_writable(dir: &Path) {
    use std::os::unix::fs::PermissionsExt;
    let mut folders = vec![dir.to_owned()];
    while let Some(folder) = folders.pop() {
        _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
}
