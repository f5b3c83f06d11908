//! A run as it stands now, for every screen and report.

mod patch;

use pleach_coordinator::core::{Phase, Reason, ReasonCode, State, Task, TaskState};
use pleach_coordinator::home::{Home, RunFiles};
use pleach_coordinator::journal::{self, Journal};
use pleach_coordinator::{Problem, Result};
use pleach_git::Repo;
use pleach_locks::Claim;

pub use patch::no_change;

/// A run as it stands now: its journal, and what the kernel and git say beside it.
pub struct Sight {
    pub repo: Repo,
    pub files: RunFiles,
    pub state: State,
    pub lead_is_alive: bool,
    pub locks: Vec<Claim>,
    pub now: u64,
}

impl Sight {
    pub fn of_newest_run() -> Result<Sight> {
        Sight::of_run(None)
    }

    pub fn of_run(number: Option<u64>) -> Result<Sight> {
        let repo = crate::current_repo()?;
        let home = Home::of(&repo);
        // Looking before and after keeps a lead that starts or ends meanwhile from seeming dead.
        let was_live = home.live_run()?;
        let (files, journal) = open_run(&home, number)?;
        let lead_is_alive =
            [was_live, home.live_run()?].iter().flatten().any(|run| run == files.dir());
        let state = journal.into_state();
        Sight::of(repo, files, state, lead_is_alive)
    }

    pub fn of(repo: Repo, files: RunFiles, mut state: State, lead_is_alive: bool) -> Result<Sight> {
        if !lead_is_alive {
            state.lose_lead();
        }
        let locks = held_locks(&repo)?;
        Ok(Sight { repo, files, state, lead_is_alive, locks, now: journal::now() })
    }

    /// When the run ended or, if it goes on, now.
    pub fn end(&self) -> u64 {
        if self.lead_is_alive { self.now } else { self.state.last_event_at }
    }

    /// Running, paused, interrupted or finished.
    pub fn run_state(&self) -> &'static str {
        let state = &self.state;
        let is_stuck = state.paused.is_some() || state.halted.is_some();

        match state.exit_code {
            Some(1) if is_stuck => "paused",
            Some(_) => "finished",
            None if !self.lead_is_alive => "interrupted",
            None if is_stuck || state.resting_until.is_some() => "paused",
            None => "running",
        }
    }

    /// What every task must wait for, however many workers are free.
    pub fn holdup(&self) -> Option<&'static str> {
        let state = &self.state;
        if !self.lead_is_alive || state.interrupted || state.obstacle().is_some() {
            Some("the run to be resumed")
        } else if state.resting_until.is_some() {
            Some("the usage limit to lift")
        } else {
            (!state.has_begun).then_some("the run to begin")
        }
    }

    /// Why a task stands where it does, if that needs saying.
    pub fn reason(&self, task: &Task) -> Option<Reason> {
        match &task.phase {
            Phase::Waiting => {
                let reason = self.state.board.why_waiting(task);
                Some(match self.holdup().filter(|_| reason.code == ReasonCode::WaitsForSlot) {
                    Some(holdup) => Reason::new(reason.code, format!("waits for {holdup}")),
                    None => reason,
                })
            }
            Phase::Stopped(reason) => Some(reason.clone()),
            _ => None,
        }
    }

    pub fn activity(&self, task: &Task) -> Option<&str> {
        let id = &task.spec.id;
        match task.phase {
            Phase::Working { .. } => {
                self.state.workers.get(id).map(|worker| worker.activity.as_str())
            }
            Phase::Suspected { .. } => Some("its tests failed; testing the target without it"),
            Phase::Queued if self.lead_is_alive && !self.state.queue.line.contains(id) => {
                Some("at the gate")
            }
            _ => None,
        }
    }

    /// The branch that holds the task's work, or is about to.
    pub fn branch(&self, task: &Task) -> Option<String> {
        let branch = self.state.branch(&task.spec.id);
        let exists = match task.state() {
            TaskState::Working | TaskState::Queued => true,
            TaskState::Landed => false,
            _ => task.attempts > 0 && matches!(self.repo.branch_tip(&branch), Ok(Some(_))),
        };
        exists.then_some(branch)
    }
}

/// The run with this number or, with none, the newest.
pub fn open_run(home: &Home, number: Option<u64>) -> Result<(RunFiles, Journal)> {
    let Some(number) = number else { return home.current_run() };
    let files = home.runs().into_iter().find(|run| run.number == number).ok_or_else(|| {
        Problem::new(format!("there is no run {number}"), "`pleach runs` lists them.")
    })?;
    let journal = Journal::open(&files.journal())?;
    Ok((files, journal))
}

pub fn held_locks(repo: &Repo) -> Result<Vec<Claim>> {
    Home::of(repo).locks().list().map_err(unusable_locks)
}

pub fn unusable_locks(error: std::io::Error) -> Problem {
    Problem::plain(format!("the lock files can't be used: {error}"))
}
