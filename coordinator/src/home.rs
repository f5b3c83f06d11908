//! Where pleach keeps its files.
//!
//! ```text
//! <git common dir>/pleach/
//!     lead.lock               held by the lead
//!     locks/                  one file for each claim
//!     runs/N/                 journal.db, transcripts/, logs/, results/
//!     plans/N/                the same, for `pleach plan`
//! <state folder>/pleach/<repository>-<hash>/
//!     worker-N/, gate-N/      the slots
//! ```

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use notify::Watcher;
use pleach_git::Repo;
use pleach_locks::{FileLock, Locks};

use crate::journal::Journal;
use crate::lead::Slot;
use crate::settings::user_folder;
use crate::text::fingerprint;
use crate::{Problem, Result};

/// pleach's folder in one repository.
#[derive(Clone)]
pub struct Home {
    dir: PathBuf,
}

/// The files of one run.
#[derive(Clone)]
pub struct RunFiles {
    pub number: u64,
    dir: PathBuf,
}

impl Home {
    pub fn of(repo: &Repo) -> Home {
        Home { dir: repo.common_dir().join("pleach") }
    }

    pub fn locks(&self) -> Locks {
        Locks::new(self.dir.join("locks"))
    }

    /// The runs, newest first.
    pub fn runs(&self) -> Vec<RunFiles> {
        let mut runs = self.numbered("runs");
        runs.retain(|run| run.journal().exists());
        runs
    }

    /// The newest run. One that could not even start does not hide an unfinished one before it.
    pub fn current_run(&self) -> Result<(RunFiles, Journal)> {
        let mut newest = None;
        for files in self.runs() {
            let journal = Journal::open(&files.journal())?;
            let state = journal.state();
            if state.has_begun || state.exit_code != Some(2) || state.spend.tokens.total() > 0 {
                let is_done = state.exit_code == Some(0);
                return Ok(newest.filter(|_| is_done).unwrap_or((files, journal)));
            }
            newest = newest.or(Some((files, journal)));
        }
        newest.ok_or_else(no_run)
    }

    /// The run that a live lead is working on, if there is one.
    pub fn live_run(&self) -> Result<Option<PathBuf>> {
        let (_turn, path) = (self.take_turn()?, self.lead_lock());
        let is_held = FileLock::is_held(&path).map_err(Problem::at(&path))?;
        Ok(is_held.then(|| self.dir.join(self.lead_note().1)))
    }

    /// Makes this process the repository's one lead, for as long as the lock is kept.
    pub(crate) fn become_lead(&self) -> Result<FileLock> {
        let (_turn, path) = (self.take_turn()?, self.lead_lock());
        let lock = FileLock::try_take(&path).map_err(Problem::at(&path))?.ok_or_else(|| {
            Problem::new(
                format!(
                    "another lead is already running in this repository (process {})",
                    self.lead_note().0
                ),
                "Watch it with `pleach status`, and try again when it has ended.",
            )
        })?;
        lock.write(&format!("{}\n", std::process::id())).map_err(Problem::at(&path))?;
        Ok(lock)
    }

    /// Says which run the lead has taken on.
    pub(crate) fn announce(&self, lock: &FileLock, run: &RunFiles) -> Result<()> {
        let run = run.dir.strip_prefix(&self.dir).unwrap_or(&run.dir).display();
        lock.write(&format!("{}\n{run}\n", std::process::id()))
            .map_err(Problem::at(&self.lead_lock()))
    }

    /// Makes the folder of a new run, numbered above every earlier one and above `taken`.
    pub(crate) fn new_run(&self, plan_only: bool, taken: u64) -> Result<RunFiles> {
        let kind = if plan_only { "plans" } else { "runs" };
        let number =
            self.numbered(kind).first().map_or(0, |run| run.number).max(taken).saturating_add(1);
        let dir = self.dir.join(kind).join(number.to_string());
        for folder in ["transcripts", "logs", "results"] {
            fs::create_dir_all(dir.join(folder)).map_err(Problem::at(&dir))?;
        }
        Ok(RunFiles { number, dir })
    }

    /// Slots lie outside the checkout, because build tools search parent folders.
    pub fn slots(&self) -> Result<PathBuf> {
        let named = self
            .dir
            .ancestors()
            .skip(1)
            .find(|dir| dir.file_name().is_some_and(|name| name != ".git"));
        let name = named.and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        // Builds are easily upset by odd characters in their path.
        let name: String = name
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
            .take(24)
            .collect();
        let hash = fingerprint(self.dir.as_os_str().as_bytes());
        Ok(user_folder("XDG_STATE_HOME", ".local/state")?
            .join(format!("{name}-{:012x}", hash >> 16)))
    }

    /// Where a worker's slot is, if it is on this machine.
    pub fn worker_slot(&self, number: usize) -> Result<PathBuf> {
        Ok(self.slots()?.join(Slot::Worker(number).name()))
    }

    /// Tells this repository from every other in a cluster: its copies, and other people's at the same path.
    pub(crate) fn owner(&self) -> Result<String> {
        let path = self.dir.join("salt");
        if !path.exists() {
            fs::write(&path, format!("{:x}\n", fastrand::u64(..))).map_err(Problem::at(&path))?;
        }
        let salt = fs::read(&path).map_err(Problem::at(&path))?;
        Ok(format!(
            "{:012x}",
            fingerprint(&[&salt, self.dir.as_os_str().as_bytes()].concat()) >> 16
        ))
    }

    fn numbered(&self, kind: &str) -> Vec<RunFiles> {
        let entries = fs::read_dir(self.dir.join(kind)).into_iter().flatten().flatten();
        let run = |entry: fs::DirEntry| {
            Some(RunFiles { number: entry.file_name().to_str()?.parse().ok()?, dir: entry.path() })
        };
        let mut runs: Vec<_> = entries.filter_map(run).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.number));
        runs
    }

    fn lead_lock(&self) -> PathBuf {
        self.dir.join("lead.lock")
    }

    /// The lead's process id and run, as its lock file gives them.
    fn lead_note(&self) -> (String, String) {
        let note = fs::read_to_string(self.lead_lock()).unwrap_or_default();
        let mut lines = note.lines().map(str::to_owned);
        (lines.next().unwrap_or_default(), lines.next().unwrap_or_default())
    }

    /// Keeps someone who only looks at the lead's lock from being taken for a lead.
    fn take_turn(&self) -> Result<FileLock> {
        let path = self.dir.join("lead.turn");
        FileLock::wait(&path).map_err(Problem::at(&path))
    }
}

impl RunFiles {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn journal(&self) -> PathBuf {
        self.dir.join("journal.db")
    }

    /// The plan as the planner wrote it.
    pub fn plan(&self) -> PathBuf {
        self.dir.join("plan.toml")
    }

    pub fn transcript(&self, worker: &str) -> PathBuf {
        self.dir.join("transcripts").join(format!("{worker}.jsonl"))
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.dir.join("logs").join(name)
    }

    pub(crate) fn results(&self) -> PathBuf {
        self.dir.join("results")
    }

    /// Tells a live lead that there is something new in the journal. It would also look by itself.
    pub(crate) fn ring(&self) {
        _ = fs::write(self.dir.join("bell"), "");
    }

    /// Calls `rung` after each [`RunFiles::ring`], for as long as the result is kept.
    pub(crate) fn on_ring<F: Fn() + Send + 'static>(&self, rung: F) -> Option<impl Sized + use<F>> {
        self.ring();
        let mut watcher = notify::recommended_watcher(move |_| rung()).ok()?;
        watcher.watch(&self.dir.join("bell"), notify::RecursiveMode::NonRecursive).ok()?;
        Some(watcher)
    }
}

fn no_run() -> Problem {
    Problem::new(
        "there has been no run in this repository",
        "Start one with `pleach run \"GOAL\"`.",
    )
}
