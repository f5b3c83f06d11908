//! Locks one file with `flock`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt as _;
use std::path::Path;

use fs2::FileExt;

/// An exclusive lock on a file, which is released on drop or when its holder dies.
pub struct FileLock(File);

impl FileLock {
    /// Takes the lock, or returns `None` if another holds it.
    pub fn try_take(path: &Path) -> io::Result<Option<FileLock>> {
        let file = open(path)?;
        if was_acquired(FileExt::try_lock_exclusive(&file))? {
            Ok(Some(FileLock(file)))
        } else {
            Ok(None)
        }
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

    /// Whether anyone holds the lock. Checking takes it briefly, so a `try_take` at the same
    /// instant fails.
    pub fn is_held(path: &Path) -> io::Result<bool> {
        let file = match File::open(path) {
            Ok(file) => file,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            Err(error) => return Err(error),
        };
        let is_free = was_acquired(FileExt::try_lock_shared(&file))?;
        if is_free {
            unlock(&file);
        }
        Ok(!is_free)
    }

    /// Replaces the file's content.
    pub fn write(&self, text: &str) -> io::Result<()> {
        self.0.write_all_at(text.as_bytes(), 0)?;
        self.0.set_len(text.len() as u64)
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        unlock(&self.0);
    }
}

/// Releases the lock. Closing the file is not enough, because a child process that is being spawned
/// shares the descriptor until its exec.
fn unlock(file: &File) {
    if let Err(error) = FileExt::unlock(file) {
        tracing::warn!(%error, "could not unlock a lock file");
    }
}

fn open(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::options().create(true).write(true).truncate(false).open(path)
}

/// Whether an attempt took the lock. Finding it held by another is no error.
fn was_acquired(attempt: io::Result<()>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == fs2::lock_contended_error().kind() => Ok(false),
        Err(error) => Err(error),
    }
}
