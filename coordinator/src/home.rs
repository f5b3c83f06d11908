//! Where pleach keeps its files.
//!
//! ```text
//! <git common dir>/pleach/
//!     lead.lock               held by the lead
//!     locks/                  one file for each claim
//!     runs/N/                 journal.db, debug.log, transcripts/, logs/, results/
//!     plans/N/                the same, for `pleach plan`
//! <state folder>/pleach/<repository>-<hash>/
//!     worker-N/, gate-N/      the slots
//!     set-aside-*/            worktrees that could not be saved or removed
//! ```

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use notify::Watcher;
use pleach_git::Repo;
use pleach_locks::{FileLock, Locks};
use pleach_worker::SET_ASIDE_PREFIX;

use crate::core::SlotId;
use crate::journal::Journal;
use crate::settings::user_folder;
use crate::text::fingerprint;
use crate::{Problem, Result, disk};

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

/// What the lead's lock file says.
struct LeadNote {
    process: String,
    /// The run's folder, within pleach's.
    run: String,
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
        let mut failed_start = None;
        for files in self.runs() {
            let journal = Journal::open(&files.journal())?;
            let state = journal.state();
            let could_not_start =
                state.exit_code == Some(2) && !state.has_begun && state.spend.tokens.total() == 0;
            if could_not_start {
                failed_start.get_or_insert((files, journal));
            } else if state.exit_code == Some(0) && failed_start.is_some() {
                break;
            } else {
                return Ok((files, journal));
            }
        }
        failed_start.ok_or_else(no_run)
    }

    /// The folder of the run that a live lead is working on, if there is one.
    pub fn live_run(&self) -> Result<Option<PathBuf>> {
        let _turn = self.take_turn()?;
        let path = self.lead_lock();
        if !FileLock::is_held(&path).map_err(Problem::at(&path))? {
            return Ok(None);
        }
        Ok(Some(self.dir.join(self.lead_note().run)))
    }

    /// Makes this process the repository's one lead, for as long as the lock is kept.
    pub(crate) fn become_lead(&self) -> Result<FileLock> {
        let _turn = self.take_turn()?;
        let path = self.lead_lock();
        let Some(lock) = FileLock::try_take(&path).map_err(Problem::at(&path))? else {
            let process = self.lead_note().process;
            return Err(Problem::new(
                format!("another lead is already running in this repository (process {process})"),
                "Watch it with `pleach status`, and try again when it has ended.",
            ));
        };
        lock.write(&format!("{}\n", std::process::id())).map_err(Problem::at(&path))?;
        Ok(lock)
    }

    /// Writes into the lead's lock which run it is working on.
    pub(crate) fn announce(&self, lock: &FileLock, run: &RunFiles) -> Result<()> {
        let run = run.dir.strip_prefix(&self.dir).unwrap_or(&run.dir).display();
        lock.write(&format!("{}\n{run}\n", std::process::id()))
            .map_err(Problem::at(&self.lead_lock()))
    }

    /// Makes the folder of a new run, numbered above every earlier one and above `taken`.
    pub(crate) fn new_run(&self, plan_only: bool, taken: u64) -> Result<RunFiles> {
        let kind = if plan_only { "plans" } else { "runs" };
        let newest = self.numbered(kind).first().map_or(0, |run| run.number);
        let number = newest.max(taken).saturating_add(1);
        let dir = self.dir.join(kind).join(number.to_string());
        for folder in ["transcripts", "logs", "results"] {
            fs::create_dir_all(dir.join(folder)).map_err(Problem::at(&dir))?;
        }
        Ok(RunFiles { number, dir })
    }

    /// The folder of the slots. It lies outside the checkout, because build tools search parent folders.
    pub fn slots(&self) -> Result<PathBuf> {
        let mut names = self.dir.ancestors().skip(1).filter_map(Path::file_name);
        let name = names.find(|name| *name != ".git").unwrap_or_default().to_string_lossy();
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

    /// The slots that exist on this machine.
    pub(crate) fn slot_dirs(&self) -> Result<Vec<PathBuf>> {
        let mut dirs = disk::entries(&self.slots()?);
        dirs.retain(|dir| dir.join("lock").is_file() && !is_set_aside(dir));
        dirs.sort();
        Ok(dirs)
    }

    /// The worktrees that were moved out of their slots, since they could not be saved or removed.
    pub(crate) fn set_aside_dirs(&self) -> Result<Vec<PathBuf>> {
        Ok(disk::entries(&self.slots()?).into_iter().filter(|dir| is_set_aside(dir)).collect())
    }

    /// Where a worker's slot is, if it is on this machine.
    pub fn worker_slot(&self, number: usize) -> Result<PathBuf> {
        Ok(self.slots()?.join(SlotId::Worker(number).name()))
    }

    /// A label for this repository's pods. It hashes the path, which tells the repository from its
    /// copies, and a random salt, which tells it from other people's at the same path.
    pub(crate) fn owner(&self) -> Result<String> {
        let path = self.dir.join("salt");
        if !path.exists() {
            fs::write(&path, format!("{:x}\n", fastrand::u64(..))).map_err(Problem::at(&path))?;
        }
        let salt = fs::read(&path).map_err(Problem::at(&path))?;
        let hash = fingerprint(&[&salt, self.dir.as_os_str().as_bytes()].concat());
        Ok(format!("{:012x}", hash >> 16))
    }

    /// The numbered folders under `runs` or `plans`, newest first.
    fn numbered(&self, kind: &str) -> Vec<RunFiles> {
        let mut runs = Vec::new();
        for dir in disk::entries(&self.dir.join(kind)) {
            if let Some(name) = dir.file_name()
                && let Ok(number) = name.to_string_lossy().parse()
            {
                runs.push(RunFiles { number, dir });
            }
        }
        runs.sort_by_key(|run| std::cmp::Reverse(run.number));
        runs
    }

    fn lead_lock(&self) -> PathBuf {
        self.dir.join("lead.lock")
    }

    /// Its fields are empty until the lead has written them.
    fn lead_note(&self) -> LeadNote {
        let note = fs::read_to_string(self.lead_lock()).unwrap_or_default();
        let (process, run) = note.split_once('\n').unwrap_or_default();
        LeadNote { process: process.to_owned(), run: run.trim_end().to_owned() }
    }

    /// Checking the lead's lock holds it for a moment. This second lock keeps a starting lead from
    /// mistaking such a check for another lead.
    fn take_turn(&self) -> Result<FileLock> {
        let path = self.dir.join("lead.turn");
        FileLock::wait(&path).map_err(Problem::at(&path))
    }
}

impl RunFiles {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The repository that holds this run, in `pleach/runs/N`.
    pub(crate) fn repository(&self) -> Repo {
        Repo::at(self.dir.ancestors().nth(3).unwrap_or(&self.dir).to_owned())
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

    pub(crate) fn debug_log(&self) -> PathBuf {
        self.dir.join("debug.log")
    }

    /// Tells a live lead that the journal has changed. It would also notice within a second.
    pub(crate) fn wake_lead(&self) {
        if let Err(error) = fs::write(self.wake_file(), "") {
            tracing::debug!(%error, "could not wake the lead");
        }
    }

    /// Calls `wake` after each [`RunFiles::wake_lead`], for as long as the watcher is kept.
    pub(crate) fn on_wake(
        &self,
        wake: impl Fn() + Send + 'static,
    ) -> notify::Result<notify::RecommendedWatcher> {
        fs::write(self.wake_file(), "")?;
        let mut watcher = notify::recommended_watcher(move |_| wake())?;
        watcher.watch(&self.wake_file(), notify::RecursiveMode::NonRecursive)?;
        Ok(watcher)
    }

    fn wake_file(&self) -> PathBuf {
        self.dir.join("bell")
    }
}

fn is_set_aside(dir: &Path) -> bool {
    dir.file_name().unwrap_or_default().as_bytes().starts_with(SET_ASIDE_PREFIX.as_bytes())
}

fn no_run() -> Problem {
    Problem::new(
        "there has been no run in this repository",
        "Start one with `pleach run \"GOAL\"`.",
    )
}
