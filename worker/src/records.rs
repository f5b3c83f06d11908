//! The small JSON files in a slot's folder that tell a later process what state the slot is in.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use pleach_git::Oid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::slot::{SlotError, io_error_at};

/// A value that is stored under a fixed name in a slot's folder.
pub(crate) trait Record: Serialize + DeserializeOwned {
    const FILE_NAME: &str;

    /// Returns `None` if the record is absent or can't be read.
    fn read(slot_dir: &Path) -> Option<Self> {
        let path = slot_dir.join(Self::FILE_NAME);
        match fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?)) {
            Ok(record) => Some(record),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => {
                tracing::warn!(path = %path.display(), %error, "could not read a slot's record");
                None
            }
        }
    }

    /// Returns `None` only if the record is absent. A power cut can leave it there, but empty.
    fn written_at(slot_dir: &Path) -> Option<SystemTime> {
        slot_dir.join(Self::FILE_NAME).metadata().and_then(|file| file.modified()).ok()
    }

    fn write(&self, slot_dir: &Path) -> Result<(), SlotError> {
        let path = slot_dir.join(Self::FILE_NAME);
        let json = serde_json::to_vec(self).map_err(io::Error::from).map_err(io_error_at(&path))?;
        fs::write(&path, json).map_err(io_error_at(&path))
    }

    fn remove(slot_dir: &Path) -> Result<(), SlotError> {
        let path = slot_dir.join(Self::FILE_NAME);
        ignore_missing(fs::remove_file(&path)).map_err(io_error_at(&path))
    }
}

/// Exists from the moment that an agent may write until its files are in a commit.
#[derive(Serialize, Deserialize)]
pub(crate) struct UnsavedWork {
    /// The commit from which the agent started.
    pub start: Oid,
    pub branch: Option<String>,
    /// A file to save even if git ignores it.
    pub product: Option<String>,
    /// The branches whose stashes and side branches were put back in the view.
    #[serde(default)]
    pub restored: Vec<(String, Oid)>,
}

impl Record for UnsavedWork {
    const FILE_NAME: &str = "unsaved.json";
}

impl UnsavedWork {
    /// A power cut can leave a new file empty, but not a link. So a link repeats the two facts
    /// without which the files could not go back to their task.
    const LINK_NAME: &str = "unsaved.link";

    pub fn write_with_link(&self, slot_dir: &Path) -> Result<(), SlotError> {
        let link = slot_dir.join(Self::LINK_NAME);
        pleach_git::remove_path(&link)?;
        if let Some(branch) = &self.branch {
            symlink(format!("{} {branch}", self.start), &link).map_err(io_error_at(&link))?;
        }
        self.write(slot_dir)
    }

    pub fn read_from_link(slot_dir: &Path) -> Option<UnsavedWork> {
        let text = fs::read_link(slot_dir.join(Self::LINK_NAME)).ok()?;
        let (start, branch) = text.to_str()?.split_once(' ')?;
        let start = start.to_owned().try_into().ok()?;
        Some(UnsavedWork {
            start,
            branch: Some(branch.to_owned()),
            product: None,
            restored: Vec::new(),
        })
    }
}

/// What pleach itself last left in a slot. Any difference from this is someone's work.
#[derive(Serialize, Deserialize)]
pub(crate) struct KnownContents {
    pub head: Oid,
    /// The commit whose files the worktree holds.
    pub files: Oid,
}

impl Record for KnownContents {
    const FILE_NAME: &str = "known.json";
}

/// Counts a removal as successful if there was nothing to remove.
pub(crate) fn ignore_missing(removal: io::Result<()>) -> io::Result<()> {
    match removal {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
