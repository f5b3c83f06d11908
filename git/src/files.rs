//! File operations whose errors name the path.

use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Makes a function for `map_err` that adds the path to an I/O error.
pub(crate) fn io_error(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Error {
    let path = path.into();
    move |source| Error::Io { path, source }
}

/// The path's bytes and a line break, as git writes a path in its own files.
pub(crate) fn path_line(path: &Path) -> Vec<u8> {
    [path.as_os_str().as_bytes(), b"\n"].concat()
}

/// Writes a file, and creates the folders above it.
pub(crate) fn write(path: &Path, content: &[u8]) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(io_error(path))?;
    }
    fs::write(path, content).map_err(io_error(path))
}

/// Reads a file that need not exist. One that can't be read is logged, and counts as absent.
pub(crate) fn read_if_present(path: &Path) -> Option<Vec<u8>> {
    match fs::read(path) {
        Ok(content) => Some(content),
        Err(error) => {
            log_unless_absent(path, &error);
            None
        }
    }
}

/// Lists a folder that need not exist. What can't be read is logged, and left out.
pub(crate) fn list_if_present(dir: &Path) -> Vec<DirEntry> {
    let listing = match fs::read_dir(dir) {
        Ok(listing) => listing,
        Err(error) => {
            log_unless_absent(dir, &error);
            return Vec::new();
        }
    };
    let mut entries = Vec::new();
    for entry in listing {
        match entry {
            Ok(entry) => entries.push(entry),
            Err(error) => log_unless_absent(dir, &error),
        }
    }
    entries
}

fn log_unless_absent(path: &Path, error: &io::Error) {
    let is_absent = matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory
    );
    if !is_absent {
        tracing::warn!(path = %path.display(), %error, "could not read a path, so took it as absent");
    }
}

/// Whether `path` is a regular file, and not a link to one.
pub(crate) fn is_regular_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
}

/// Whether `path` is a regular file with exactly this content.
pub(crate) fn has_content(path: &Path, content: &[u8]) -> bool {
    let Ok(metadata) = path.symlink_metadata() else { return false };
    metadata.is_file()
        && metadata.len() == content.len() as u64
        && fs::read(path).is_ok_and(|found| found == content)
}

/// Removes whatever is at `path`, if anything, without following a link.
pub fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            if fs::remove_dir_all(path).is_ok() {
                return Ok(());
            }
            make_accessible(path);
            fs::remove_dir_all(path).map_err(io_error(path))
        }
        Ok(_) => fs::remove_file(path).map_err(io_error(path)),
        Err(error) => {
            log_unless_absent(path, &error);
            Ok(())
        }
    }
}

/// Lets the owner list and change every folder under `dir`. Go's module cache, for one, is read-only.
pub fn make_accessible(dir: &Path) {
    let mut folders = vec![dir.to_owned()];
    while let Some(folder) = folders.pop() {
        if make_folder_accessible(&folder) {
            for entry in list_if_present(&folder) {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(entry.path());
                }
            }
        }
    }
}

/// Lets the owner list and change one folder. Returns false if `path` is a link, or no folder.
pub(crate) fn make_folder_accessible(path: &Path) -> bool {
    const OWNER_BITS: u32 = 0o700;
    let Some(metadata) = path.symlink_metadata().ok().filter(fs::Metadata::is_dir) else {
        return false;
    };
    let mode = metadata.permissions().mode();
    if mode & OWNER_BITS != OWNER_BITS
        && let Err(error) = fs::set_permissions(path, fs::Permissions::from_mode(mode | OWNER_BITS))
    {
        tracing::debug!(path = %path.display(), %error, "could not make a folder accessible");
    }
    true
}

/// Whether a copy that [`copy_with_time`] made still has the size and time of its original.
pub(crate) fn is_copy_of(copy: &Path, original: &Path) -> bool {
    let (Ok(copy), Ok(original)) = (copy.metadata(), original.metadata()) else { return false };
    copy.len() == original.len() && copy.modified().ok() == original.modified().ok()
}

/// Copies a file with its modification time. Git compares an index's time with the files' own, to
/// notice edits that were made in the instant when the index was written.
pub(crate) fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    let modified = from.metadata()?.modified()?;
    fs::File::open(to)?.set_modified(modified)
}
