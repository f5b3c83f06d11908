//! The leads that are alive in a repository: one for each target branch, at most.

use std::fs;
use std::path::PathBuf;

use pleach_locks::FileLock;

use super::{Home, RunFiles};
use crate::core::LeadNumber;
use crate::{Problem, Result};

/// While a process holds this, no other becomes a lead, numbers a run or saves a dead lead's slots.
pub(crate) struct StartLock {
    home: Home,
    _lock: FileLock,
}

/// Makes a process a lead, for as long as it is kept.
pub(crate) struct LeadLock {
    pub number: LeadNumber,
    home: Home,
    lock: FileLock,
}

/// What a live lead's lock file says. Its fields are empty until the lead has written them.
struct LeadNote {
    number: LeadNumber,
    process: String,
    /// The run's folder, within pleach's.
    run: String,
    /// What only this lead may work on. It is `None` for release 0.1.0, which shares nothing.
    claim: Option<String>,
}

impl Home {
    /// The folders of the runs that live leads are working on.
    pub fn live_runs(&self) -> Result<Vec<PathBuf>> {
        // Taking a turn would make the folder again, if the repository has been moved.
        if !self.dir.is_dir() {
            return Ok(Vec::new());
        }
        let _turn = self.take_turn()?;
        Ok(self.lead_notes()?.into_iter().map(|note| self.dir.join(note.run)).collect())
    }

    pub fn has_live_lead(&self, run: &RunFiles) -> Result<bool> {
        Ok(self.live_runs()?.contains(&run.dir))
    }

    /// Waits until no other lead is starting.
    pub(crate) fn lock_start(&self) -> Result<StartLock> {
        let path = self.dir.join("start.lock");
        let lock = FileLock::wait(&path).map_err(Problem::at(&path))?;
        Ok(StartLock { home: self.clone(), _lock: lock })
    }

    /// The caller must have its turn.
    fn lead_notes(&self) -> Result<Vec<LeadNote>> {
        let mut notes = Vec::new();
        for number in LeadNumber::all() {
            let path = self.lead_lock(number);
            if FileLock::is_held(&path).map_err(Problem::at(&path))? {
                let text = fs::read_to_string(&path).unwrap_or_default();
                let mut lines = text.lines().map(str::to_owned);
                let process = lines.next().unwrap_or_default();
                notes.push(LeadNote {
                    number,
                    process,
                    run: lines.next().unwrap_or_default(),
                    claim: lines.next(),
                });
            }
        }
        Ok(notes)
    }

    fn lead_lock(&self, number: LeadNumber) -> PathBuf {
        self.dir.join(format!("lead{}.lock", number.suffix()))
    }

    /// Checking a lead's lock holds it for a moment. This second lock keeps a starting lead from
    /// mistaking such a check for another lead.
    fn take_turn(&self) -> Result<FileLock> {
        let path = self.dir.join("lead.turn");
        FileLock::wait(&path).map_err(Problem::at(&path))
    }
}

impl StartLock {
    /// Makes this process a lead. It has no claim yet, as `plan` and `doctor` never do.
    pub fn become_lead(&self) -> Result<LeadLock> {
        let home = &self.home;
        let _turn = home.take_turn()?;
        let others = home.lead_notes()?;
        if let Some(other) = others.iter().find(|other| other.claim.is_none()) {
            return Err(already_running("in this repository", other));
        }
        for number in LeadNumber::all() {
            let path = home.lead_lock(number);
            if let Some(lock) = FileLock::try_take(&path).map_err(Problem::at(&path))? {
                let lead = LeadLock { number, home: home.clone(), lock };
                lead.write("", "")?;
                return Ok(lead);
            }
        }
        let cause = format!(
            "{} leads are running in this repository, and it can have no more",
            others.len()
        );
        Err(Problem::new(cause, "See them with `pleach runs`, and try again when one has ended."))
    }

    /// Makes this process a lead, provided that there is no other.
    pub fn become_only_lead(&self) -> Result<LeadLock> {
        let lead = self.become_lead()?;
        match self.leads()?.iter().find(|other| other.number != lead.number) {
            Some(other) => Err(already_running("in this repository", other)),
            None => Ok(lead),
        }
    }

    /// Fails if a live lead has this claim, which is usually the name of its target.
    pub fn require_unclaimed(&self, claim: &str) -> Result<()> {
        match self.leads()?.iter().find(|other| other.claim.as_deref() == Some(claim)) {
            Some(other) => Err(already_running(&format!("in this repository, on {claim}"), other)),
            None => Ok(()),
        }
    }

    /// The slots on this machine that no live lead but `own` may be using.
    pub fn idle_slots(&self, own: LeadNumber) -> Result<Vec<PathBuf>> {
        let others: Vec<LeadNumber> =
            self.leads()?.iter().map(|note| note.number).filter(|number| *number != own).collect();
        let mut slots = self.home.slot_dirs()?;
        slots.retain(|dir| {
            !others.contains(&LeadNumber::of_slot(
                &dir.file_name().unwrap_or_default().to_string_lossy(),
            ))
        });
        Ok(slots)
    }

    fn leads(&self) -> Result<Vec<LeadNote>> {
        let _turn = self.home.take_turn()?;
        self.home.lead_notes()
    }
}

impl LeadLock {
    /// Tells other processes which run this lead works on, and what it claims.
    pub fn announce(&self, run: &RunFiles, claim: &str) -> Result<()> {
        let _turn = self.home.take_turn()?;
        let run = run.dir.strip_prefix(&self.home.dir).unwrap_or(&run.dir);
        self.write(&run.display().to_string(), claim)
    }

    fn write(&self, run: &str, claim: &str) -> Result<()> {
        let text = format!("{}\n{run}\n{claim}\n", std::process::id());
        self.lock.write(&text).map_err(Problem::at(&self.home.lead_lock(self.number)))
    }
}

fn already_running(place: &str, other: &LeadNote) -> Problem {
    Problem::new(
        format!("another lead is already running {place} (process {})", other.process),
        "Watch it with `pleach status`, and try again when it has ended.",
    )
}
