//! Readable lock files, held with `flock`, through which tasks, people and programs claim paths.
//!
//! A claim counts only while its holder has the file locked. The kernel releases a dead holder's lock
//! at once, so no process id is ever trusted.

mod compat;
mod file;
mod paths;

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use notify::Watcher;
use notify::event::{AccessKind, AccessMode, EventKind};
use serde::{Deserialize, Serialize};

pub use compat::*;
pub use file::FileLock;
pub use paths::{PathPattern, PatternError};

/// How often to look at the locks again while waiting. Watching them is not enough: some file
/// systems report no events, and macOS reports none when a holder is killed.
pub const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A holder's name is cut to this length in the name of its lock file.
const MAX_FILE_STEM_CHARS: usize = 64;

/// The content of a lock file: who holds which paths.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub holder: String,
    /// Whether the holder is a task. One task has one claim at a time, whatever its paths.
    pub task: bool,
    /// The holder's process id, which is only shown to people.
    pub pid: u32,
    pub paths: Vec<PathPattern>,
}

impl Claim {
    pub fn for_task(id: &str, paths: Vec<PathPattern>) -> Claim {
        Claim { task: true, ..Claim::new(id, paths) }
    }

    pub fn new(holder: &str, paths: Vec<PathPattern>) -> Claim {
        Claim { holder: holder.to_owned(), task: false, pid: std::process::id(), paths }
    }

    pub fn overlaps(&self, paths: &[PathPattern]) -> bool {
        PathPattern::any_overlap(&self.paths, paths)
    }

    fn conflicts_with(&self, other: &Claim) -> bool {
        let is_same_task = self.task && other.task && self.holder == other.holder;
        is_same_task || self.overlaps(&other.paths)
    }

    /// The claim that stands in for a held file whose content is invalid. It covers every path,
    /// since the file could mean any.
    fn for_invalid_file(path: &Path) -> Claim {
        let holder = path.file_name().unwrap_or_default().display().to_string();
        Claim { holder, task: false, pid: 0, paths: vec![PathPattern::everything()] }
    }
}

/// What was taken, or else the claims that conflict with it. A conflict is not an I/O error.
pub type Taken<T> = Result<T, Vec<Claim>>;

/// The folder of lock files.
#[derive(Clone)]
pub struct Locks {
    dir: PathBuf,
    own_claims: OwnClaims,
}

/// The claims that a [`Locks`] and its clones hold, by file. This saves a lead from reading its own
/// lock files each time that it starts a task.
type OwnClaims = Arc<Mutex<HashMap<PathBuf, Arc<Claim>>>>;

/// A held claim. Dropping it frees the paths.
pub struct ClaimGuard {
    claim: Claim,
    path: PathBuf,
    file: FileLock,
    own_claims: OwnClaims,
}

impl Locks {
    pub fn new(dir: impl Into<PathBuf>) -> Locks {
        Locks { dir: dir.into(), own_claims: OwnClaims::default() }
    }

    /// Takes all of the claim's paths, or none.
    pub fn try_take(&self, claim: Claim) -> io::Result<Taken<ClaimGuard>> {
        let _directory_lock = self.lock_directory()?;
        let conflicts = self.held_claims(|_, other| other.conflicts_with(&claim))?;
        if !conflicts.is_empty() {
            return Ok(Err(conflicts));
        }
        let path = self.unused_path(&claim.holder);
        let file = FileLock::wait(&path)?;
        let guard = ClaimGuard { claim, path, file, own_claims: self.own_claims.clone() };
        guard.write()?;
        Ok(Ok(guard))
    }

    /// Waits until the claim can be taken. If it must wait, `on_wait` first gets the conflicting claims.
    pub fn take(&self, claim: Claim, on_wait: impl FnOnce(&[Claim])) -> io::Result<ClaimGuard> {
        let conflicts = match self.try_take(claim.clone())? {
            Ok(guard) => return Ok(guard),
            Err(conflicts) => conflicts,
        };
        // The watcher gets a clone of the sender, so that the channel stays open if watching fails.
        let (sender, changes) = mpsc::channel();
        let watcher_sender = sender.clone();
        let _watcher = self.watch(move || {
            // Sending fails only once the wait is over.
            _ = watcher_sender.send(());
        });
        on_wait(&conflicts);
        loop {
            if let Ok(guard) = self.try_take(claim.clone())? {
                return Ok(guard);
            }
            // A change and a timeout both lead to another try.
            _ = changes.recv_timeout(RECHECK_INTERVAL);
        }
    }

    /// Adds all of the paths to a held claim, or none.
    pub fn extend(&self, guard: &mut ClaimGuard, paths: &[PathPattern]) -> io::Result<Taken<()>> {
        let _directory_lock = self.lock_directory()?;
        let conflicts =
            self.held_claims(|file, other| file != guard.path && other.overlaps(paths))?;
        if !conflicts.is_empty() {
            return Ok(Err(conflicts));
        }
        for path in paths {
            if !guard.claim.paths.contains(path) {
                guard.claim.paths.push(path.clone());
            }
        }
        guard.write()?;
        Ok(Ok(()))
    }

    /// The claims that are held right now, sorted by holder.
    pub fn list(&self) -> io::Result<Vec<Claim>> {
        if !self.dir.is_dir() {
            return Ok(Vec::new());
        }
        let _directory_lock = self.lock_directory()?;
        self.held_claims(|_, _| true)
    }

    /// Calls `on_change` when a lock may have been freed, for as long as the result is kept.
    /// Events can be missed, so the caller must also look again every [`RECHECK_INTERVAL`].
    pub fn watch<F: Fn() + Send + 'static>(&self, on_change: F) -> Option<impl Send + use<F>> {
        match self.start_watcher(on_change) {
            Ok(watcher) => Some(watcher),
            Err(error) => {
                tracing::debug!(dir = %self.dir.display(), %error, "could not watch the lock files");
                None
            }
        }
    }

    fn start_watcher(
        &self,
        on_change: impl Fn() + Send + 'static,
    ) -> notify::Result<notify::RecommendedWatcher> {
        fs::create_dir_all(&self.dir)?;
        let on_event = move |event: notify::Result<notify::Event>| match event {
            Ok(event) if may_free_a_claim(&event) => on_change(),
            Ok(_) => {}
            Err(error) => tracing::debug!(%error, "the watcher of the lock files failed"),
        };
        let mut watcher = notify::recommended_watcher(on_event)?;
        watcher.watch(&self.dir, notify::RecursiveMode::NonRecursive)?;
        Ok(watcher)
    }

    /// Locks the whole folder. That makes checking for conflicts and taking a claim one atomic step,
    /// and keeps one process's [`FileLock::is_held`] from looking like a holder to another.
    fn lock_directory(&self) -> io::Result<FileLock> {
        FileLock::wait(&self.dir.join(".directory"))
    }

    /// The first of `HOLDER.lock`, `HOLDER-2.lock` and so on that does not exist.
    fn unused_path(&self, holder: &str) -> PathBuf {
        let stem = file_stem_for(holder);
        let mut path = self.dir.join(format!("{stem}.lock"));
        let mut number = 2;
        while path.exists() {
            path = self.dir.join(format!("{stem}-{number}.lock"));
            number += 1;
        }
        path
    }

    /// The held claims that `is_wanted` accepts, sorted by holder. Also removes the files of dead holders.
    fn held_claims(&self, is_wanted: impl Fn(&Path, &Claim) -> bool) -> io::Result<Vec<Claim>> {
        let mut claims = Vec::new();
        for entry in fs::read_dir(&self.dir)? {
            let path = entry?.path();
            if let Some(claim) = self.held_claim_in(&path)?
                && is_wanted(&path, &claim)
            {
                claims.push(Arc::unwrap_or_clone(claim));
            }
        }
        claims.sort_by(|one, other| one.holder.cmp(&other.holder));
        Ok(claims)
    }

    /// The claim in a file, if it is a lock file and is held. One that is not held is removed.
    fn held_claim_in(&self, path: &Path) -> io::Result<Option<Arc<Claim>>> {
        if let Some(claim) = lock(&self.own_claims).get(path) {
            return Ok(Some(claim.clone()));
        }
        if !is_lock_file(path) {
            return Ok(None);
        }
        if !FileLock::is_held(path)? {
            remove_lock_file(path);
            return Ok(None);
        }
        Ok(read_claim(path).map(Arc::new))
    }
}

impl ClaimGuard {
    pub fn claim(&self) -> &Claim {
        &self.claim
    }

    fn write(&self) -> io::Result<()> {
        lock(&self.own_claims).insert(self.path.clone(), Arc::new(self.claim.clone()));
        let text = toml::to_string(&self.claim).map_err(io::Error::other)?;
        self.file.write(&text)
    }
}

impl Drop for ClaimGuard {
    fn drop(&mut self) {
        lock(&self.own_claims).remove(&self.path);
        // Remove the file before unlocking it. Afterwards, the name could belong to a new holder.
        remove_lock_file(&self.path);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_lock_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "lock")
}

/// A holder that finishes removes its file, and one that is killed only closes it. A file that was
/// opened just for reading is ignored, or else checking the locks would wake every waiter.
fn may_free_a_claim(event: &notify::Event) -> bool {
    let closed_by_writer = event.kind == EventKind::Access(AccessKind::Close(AccessMode::Write));
    (event.kind.is_remove() || closed_by_writer)
        && event.paths.iter().any(|path| is_lock_file(path))
}

fn read_claim(path: &Path) -> Option<Claim> {
    let text = match fs::read_to_string(path) {
        Ok(text) => text,
        // The holder has just released the claim.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        Err(error) => {
            tracing::warn!(path = %path.display(), %error, "could not read a held lock file");
            return None;
        }
    };
    match toml::from_str(&text) {
        Ok(claim) => Some(claim),
        Err(error) => {
            let error = error.message();
            tracing::debug!(path = %path.display(), error, "an invalid lock file claims every path");
            Some(Claim::for_invalid_file(path))
        }
    }
}

fn remove_lock_file(path: &Path) {
    if let Err(error) = fs::remove_file(path)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(path = %path.display(), %error, "could not remove a lock file");
    }
}

/// Turns a holder's name into one that is safe for a file.
fn file_stem_for(holder: &str) -> String {
    let make_safe = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    holder.chars().take(MAX_FILE_STEM_CHARS).map(make_safe).collect()
}
