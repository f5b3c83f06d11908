//! Listing folders, and measuring space on disk.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::amount::Size;

/// What is free where this folder is, or will be.
pub(crate) fn free(dir: &Path) -> Option<Size> {
    dir.ancestors().find_map(|dir| fs2::available_space(dir).ok()).map(Size)
}

/// The paths in a folder. There are none if it does not exist, or can't be read.
pub(crate) fn entries(dir: &Path) -> Vec<PathBuf> {
    let list = || fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>();
    match list() {
        Ok(paths) => paths,
        Err(error) => {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!(dir = %dir.display(), %error, "could not list a folder");
            }
            Vec::new()
        }
    }
}

/// The size of all files under a folder. Links are not followed.
pub(crate) fn size_of(dir: &Path) -> Size {
    let mut bytes = 0;
    let mut unvisited = entries(dir);
    while let Some(path) = unvisited.pop() {
        // A file may be deleted while this runs.
        let Ok(metadata) = path.symlink_metadata() else { continue };
        if metadata.is_dir() {
            unvisited.extend(entries(&path));
        } else {
            bytes += metadata.len();
        }
    }
    Size(bytes)
}

pub(crate) fn remove_if_empty(dir: &Path) {
    if let Err(error) = fs::remove_dir(dir) {
        tracing::debug!(dir = %dir.display(), %error, "a folder was not removed");
    }
}
