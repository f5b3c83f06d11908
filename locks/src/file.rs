//! One file, locked with `flock`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt as _;
use std::path::Path;

use fs2::FileExt;

/// An exclusive lock on a file, freed on drop or by the holder's death.
pub struct FileLock(File);

impl FileLock {
    /// Takes the lock, or returns `None` if another holds it.
    pub fn try_take(path: &Path) -> io::Result<Option<FileLock>> {
        let file = open(path)?;
        Ok(succeeded(FileExt::try_lock_exclusive(&file))?.then(|| FileLock(file)))
    }

    /// Takes the lock as soon as it is free.
    pub fn wait(path: &Path) -> io::Result<FileLock> {
        let file = open(path)?;
        while let Err(error) = FileExt::lock_exclusive(&file) {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(FileLock(file))
    }

    /// Whether anyone holds the lock. Probing makes a `try_take` at the same instant fail.
    pub fn is_held(path: &Path) -> io::Result<bool> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            other => other?,
        };
        let is_free = succeeded(FileExt::try_lock_shared(&file))?;
        _ = FileExt::unlock(&file);
        Ok(!is_free)
    }

    /// Replaces what the file says.
    pub fn write(&self, text: &str) -> io::Result<()> {
        self.0.write_all_at(text.as_bytes(), 0)?;
        self.0.set_len(text.len() as u64)
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that is being spawned shares the descriptor until its exec.
        _ = FileExt::unlock(&self.0);
    }
}

fn open(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::options().create(true).write(true).truncate(false).open(path)
}

fn succeeded(attempt: io::Result<()>) -> io::Result<bool> {
    match attempt {
        Err(error) if error.kind() == fs2::lock_contended_error().kind() => Ok(false),
        other => other.map(|()| true),
    }
}
