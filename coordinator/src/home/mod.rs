//! Where pleach keeps its files.
//!
//! ```text
//! <git common dir>/pleach/
//!     lead*.lock              one for each live lead
//!     locks/                  one file for each claim
//!     runs/N/                 journal.db, debug.log, transcripts/, logs/, results/
//!     plans/N/                the same, for `pleach plan`
//! <state folder>/pleach/<repository>-<hash>/
//!     worker-N/, gate-N/      the slots
//!     set-aside-*/            worktrees that could not be saved or removed
//! ```

mod leads;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use notify::Watcher;
use pleach_git::Repo;
use pleach_locks::Locks;
use pleach_worker::SET_ASIDE_PREFIX;

pub(crate) use self::leads::{LeadLock, StartLock};
use crate::core::exit_code;
use crate::core::{LeadNumber, SlotId};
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

    /// The run that a command means if it names none: the newest that has a lead, or else the newest.
    ///
    /// A run that could not even start does not hide an unfinished one before it. Nor does one that
    /// only put submissions through the gate.
    pub fn current_run(&self) -> Result<(RunFiles, Journal)> {
        let mut runs = self.runs();
        let live = self.live_runs()?;
        if runs.iter().any(|run| live.contains(&run.dir)) {
            runs.retain(|run| live.contains(&run.dir));
        }
        let mut newest = None;
        for files in runs {
            let journal = Journal::open(&files.journal())?;
            let state = journal.state();
            let could_not_start = state.exit_code == Some(exit_code::COULD_NOT_START)
                && !state.has_begun
                && state.spend.tokens.total() == 0;
            let has_only_queued =
                state.exit_code.is_some() && state.board.tasks().all(|task| task.has_no_agent);
            if could_not_start || (state.terms.is_for_submissions && has_only_queued) {
                newest.get_or_insert((files, journal));
            } else if state.exit_code == Some(0) && newest.is_some() {
                break;
            } else {
                return Ok((files, journal));
            }
        }
        newest.ok_or_else(no_run)
    }

    /// Opens the run with this number, or else the current one.
    pub fn open_run(&self, number: Option<u64>) -> Result<(RunFiles, Journal)> {
        let Some(number) = number else { return self.current_run() };
        let Some(files) = self.runs().into_iter().find(|run| run.number == number) else {
            return Err(Problem::new(
                format!("there is no run {number}"),
                "`pleach runs` lists them.",
            ));
        };
        let journal = Journal::open(&files.journal())?;
        Ok((files, journal))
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

    /// Where a lead's worker has its slot, if that is on this machine.
    pub fn worker_slot_of(&self, lead: LeadNumber, number: usize) -> Result<PathBuf> {
        Ok(self.slots()?.join(lead.slot_name(SlotId::Worker(number))))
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
}

impl RunFiles {
    /// Whether a command with no `--run` would mean another run than this one.
    pub fn needs_run_flag(&self) -> bool {
        let current = Home::of(&self.repository()).current_run();
        current.is_ok_and(|(current, _)| current.number != self.number)
    }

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
