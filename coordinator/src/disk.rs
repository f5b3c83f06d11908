//! Measuring space on disk.

use std::fs;
use std::path::Path;

use crate::amount::Size;

/// What is free where this folder is, or will be.
pub(crate) fn free(dir: &Path) -> Option<Size> {
    dir.ancestors().find_map(|dir| fs2::available_space(dir).ok()).map(Size)
}

pub fn size_of(dir: &Path) -> Size {
    let (mut folders, mut bytes) = (vec![dir.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(found) if found.is_dir() => folders.push(entry.path()),
                Ok(found) => bytes += found.len(),
                Err(_) => {}
            }
        }
    }
    Size(bytes)
}
