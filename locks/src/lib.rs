//! Readable lock files, held with `flock`, through which tasks, people and programs claim paths.
//!
//! A lock is held only while its holder has the file locked, so the kernel frees a dead holder's at
//! once and no process id is ever trusted. What the file says is for people.

mod file;
mod paths;

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use notify::Watcher;
use serde::{Deserialize, Serialize};

pub use file::FileLock;
pub use paths::{PathPattern, PatternError};

/// Some file systems report no events, and nothing reports that a holder was killed on macOS.
pub const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

/// What a lock file says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub holder: String,
    /// Whether the holder is a task. One task has one claim at a time, whatever its paths.
    pub task: bool,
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

    fn excludes(&self, other: &Claim) -> bool {
        (self.task && other.task && self.holder == other.holder) || self.overlaps(&other.paths)
    }
}

/// The lock, or the claims that stand in its way. Contention is no error.
pub type Taken<T> = Result<T, Vec<Claim>>;

/// The folder of lock files.
#[derive(Clone)]
pub struct Locks {
    dir: PathBuf,
    own: Own,
}

/// The claims that were taken here, by their files, which a lead would otherwise read at every start.
type Own = Arc<Mutex<HashMap<PathBuf, Arc<Claim>>>>;

/// A held claim. Dropping it frees the paths.
pub struct Held {
    claim: Claim,
    path: PathBuf,
    file: FileLock,
    own: Own,
}

impl Locks {
    pub fn new(dir: impl Into<PathBuf>) -> Locks {
        Locks { dir: dir.into(), own: Own::default() }
    }

    /// Takes all of the claim's paths, or none.
    pub fn try_take(&self, claim: Claim) -> io::Result<Taken<Held>> {
        let _directory = self.lock_directory()?;
        let in_the_way = self.live_claims(|_, held| held.excludes(&claim))?;
        if !in_the_way.is_empty() {
            return Ok(Err(in_the_way));
        }
        let stem: String = claim.holder.chars().take(64).map(file_name_character).collect();
        let numbered = (2..).map(|number| format!("{stem}-{number}.lock"));
        let mut paths =
            std::iter::once(format!("{stem}.lock")).chain(numbered).map(|name| self.dir.join(name));
        let path = paths.find(|path| !path.exists()).ok_or(io::ErrorKind::AlreadyExists)?;
        let held = Held { file: FileLock::wait(&path)?, path, claim, own: self.own.clone() };
        held.write()?;
        Ok(Ok(held))
    }

    /// Takes the claim as soon as it can. `waiting` is told once who stands in the way.
    pub fn take(&self, claim: Claim, waiting: impl FnOnce(&[Claim])) -> io::Result<Held> {
        let (wake, woken) = mpsc::channel();
        let (mut waiting, mut watch) = (Some(waiting), None);
        loop {
            match self.try_take(claim.clone())? {
                Ok(held) => return Ok(held),
                Err(in_the_way) => match waiting.take() {
                    Some(waiting) => {
                        let wake = wake.clone();
                        watch = watch.or(self.watch(move || _ = wake.send(())));
                        waiting(&in_the_way);
                    }
                    None => _ = woken.recv_timeout(RECHECK_INTERVAL),
                },
            }
        }
    }

    /// Adds paths to a held claim, all or none.
    pub fn extend(&self, held: &mut Held, paths: &[PathPattern]) -> io::Result<Taken<()>> {
        let _directory = self.lock_directory()?;
        let in_the_way =
            self.live_claims(|file, other| file != held.path && other.overlaps(paths))?;
        if !in_the_way.is_empty() {
            return Ok(Err(in_the_way));
        }
        for path in paths {
            if !held.claim.paths.contains(path) {
                held.claim.paths.push(path.clone());
            }
        }
        held.write().map(Ok)
    }

    /// The claims that are held right now, by holder.
    pub fn list(&self) -> io::Result<Vec<Claim>> {
        if !self.dir.is_dir() {
            return Ok(Vec::new());
        }
        let _directory = self.lock_directory()?;
        self.live_claims(|_, _| true)
    }

    /// Calls `changed` when a lock may have been freed, for as long as the result is kept.
    /// It is only a hint: look again every [`RECHECK_INTERVAL`] too.
    pub fn watch<F: Fn() + Send + 'static>(&self, changed: F) -> Option<impl Send + use<F>> {
        use notify::event::{AccessKind, AccessMode, EventKind};
        let on_event = move |event: notify::Result<notify::Event>| {
            // A killed holder's file is closed, not removed. Probes only read, and so wake nobody.
            let closed = EventKind::Access(AccessKind::Close(AccessMode::Write));
            if event.is_ok_and(|event| {
                (event.kind.is_remove() || event.kind == closed)
                    && event.paths.iter().any(|path| is_claim(path))
            }) {
                changed();
            }
        };
        fs::create_dir_all(&self.dir).ok()?;
        let mut watcher = notify::recommended_watcher(on_event).ok()?;
        watcher.watch(&self.dir, notify::RecursiveMode::NonRecursive).ok()?;
        Some(watcher)
    }

    /// Makes looking and taking one step, and keeps a probe from being mistaken for a holder.
    fn lock_directory(&self) -> io::Result<FileLock> {
        FileLock::wait(&self.dir.join(".directory"))
    }

    /// The held claims that are wanted. The files of dead holders are swept away.
    fn live_claims(&self, is_wanted: impl Fn(&Path, &Claim) -> bool) -> io::Result<Vec<Claim>> {
        let mut claims = Vec::new();
        for entry in fs::read_dir(&self.dir)? {
            let path = entry?.path();
            let own = lock(&self.own).get(&path).cloned();
            let claim = match own {
                None if !is_claim(&path) => None,
                None if !FileLock::is_held(&path)? => {
                    _ = fs::remove_file(&path);
                    None
                }
                None => fs::read_to_string(&path).ok().map(|text| {
                    Arc::new(toml::from_str(&text).unwrap_or_else(|_| unreadable(&path)))
                }),
                own => own,
            };
            claims.extend(claim.filter(|claim| is_wanted(&path, claim)).map(Arc::unwrap_or_clone));
        }
        claims.sort_by(|one: &Claim, other| one.holder.cmp(&other.holder));
        Ok(claims)
    }
}

impl Held {
    pub fn claim(&self) -> &Claim {
        &self.claim
    }

    fn write(&self) -> io::Result<()> {
        lock(&self.own).insert(self.path.clone(), Arc::new(self.claim.clone()));
        self.file.write(&toml::to_string(&self.claim).map_err(io::Error::other)?)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        lock(&self.own).remove(&self.path);
        // Removed while still held, so that it can't be a later holder's file of the same name.
        _ = fs::remove_file(&self.path);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_claim(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "lock")
}

/// A file that is held but says nothing we understand could cover any path.
fn unreadable(path: &Path) -> Claim {
    let holder = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Claim { holder, task: false, pid: 0, paths: vec![PathPattern::everything()] }
}

fn file_name_character(character: char) -> char {
    if character.is_ascii_alphanumeric() || character == '_' { character } else { '-' }
}
