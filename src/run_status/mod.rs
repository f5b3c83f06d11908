//! The current status of a run, from which every screen and report is drawn.

mod outcome;
mod patch;

use std::collections::HashSet;

use pleach_coordinator::core::{Phase, Reason, ReasonCode, RunState, Task, TaskState};
use pleach_coordinator::home::{Home, RunFiles};
use pleach_coordinator::{Problem, Result, journal, on_target, steer};
use pleach_git::Repo;
use pleach_locks::Claim;

use crate::exit_code;
pub use outcome::RunOutcome;
pub use patch::no_change_message;

/// The state in a run's journal, with the facts that only the kernel and git know.
pub struct RunStatus {
    pub repo: Repo,
    pub files: RunFiles,
    pub state: RunState,
    pub lead_is_alive: bool,
    pub locks: Vec<Claim>,
    /// The working tasks whose model calls wait for money.
    pub parked: HashSet<String>,
    /// Milliseconds since 1970, like the times in the journal.
    pub now: u64,
    pub needs_run_flag: bool,
}

/// Whether a run is making progress.
#[derive(Clone, Copy, PartialEq)]
pub enum RunPhase {
    Running,
    Paused,
    /// The lead died before it could record an exit code.
    Interrupted,
    Finished,
}

impl RunPhase {
    /// The name in `status --json`, on which programs depend.
    pub fn name(self) -> &'static str {
        match self {
            RunPhase::Running => "running",
            RunPhase::Paused => "paused",
            RunPhase::Interrupted => "interrupted",
            RunPhase::Finished => "finished",
        }
    }
}

impl RunStatus {
    /// Loads the run with this number, or the current run if no number is given.
    pub fn load(number: Option<u64>) -> Result<RunStatus> {
        let repo = crate::current_repo()?;
        let home = Home::of(&repo);
        // Check for a lead both before and after reading the journal, so that a lead which starts
        // or ends in between is not taken for dead.
        let live_before = home.live_runs()?;
        let (files, journal) = home.open_run(number)?;
        let lead_is_alive =
            live_before.iter().any(|dir| dir == files.dir()) || home.has_live_lead(&files)?;
        let status = RunStatus::new(repo, files, journal.into_state(), lead_is_alive)?;
        Ok(if number.is_some() { status.naming_its_run() } else { status })
    }

    /// Has the commands that it suggests name their run, unless they would mean it anyway.
    pub fn naming_its_run(self) -> RunStatus {
        RunStatus { needs_run_flag: self.files.needs_run_flag(), ..self }
    }

    /// The start of a command line for this run, such as `pleach retry`.
    pub fn command(&self, name: &str) -> String {
        if self.needs_run_flag {
            format!("pleach {name} --run {}", self.files.number)
        } else {
            format!("pleach {name}")
        }
    }

    /// The task that the user means by this id, or by this start of one.
    pub fn task(&self, start: &str) -> Result<&Task> {
        steer::find(&self.state, start).map_err(|problem| match self.other_run_with(start) {
            Some(run) => Problem::new(problem.cause, format!("Run {run} has it: add --run {run}.")),
            None => problem,
        })
    }

    fn other_run_with(&self, id: &str) -> Option<u64> {
        let home = Home::of(&self.repo);
        let has_task = |number: &u64| {
            home.open_run(Some(*number))
                .is_ok_and(|(_, journal)| journal.state().board.get(id).is_some())
        };
        home.runs().iter().map(|files| files.number).find(has_task)
    }

    pub fn whole_id(&self, start: &str) -> Result<&str> {
        Ok(&self.task(start)?.spec.id)
    }

    pub fn whole_ids(&self, starts: &[String]) -> Result<Vec<String>> {
        starts.iter().map(|start| Ok(self.whole_id(start)?.to_owned())).collect()
    }

    pub fn new(
        repo: Repo,
        files: RunFiles,
        state: RunState,
        lead_is_alive: bool,
    ) -> Result<RunStatus> {
        let state = if lead_is_alive { state } else { state.without_lead() };
        let state = on_target::as_in_git(&repo, state)?;
        let locks = held_locks(&repo)?;
        let parked = state.parked();
        Ok(RunStatus {
            repo,
            files,
            state,
            lead_is_alive,
            locks,
            parked,
            now: journal::now(),
            needs_run_flag: false,
        })
    }

    /// When the run ended, or the current time if it is still going.
    pub fn end_time(&self) -> u64 {
        if self.lead_is_alive { self.now } else { self.state.last_event_at }
    }

    pub fn phase(&self) -> RunPhase {
        let state = &self.state;
        let is_stuck = state.paused.is_some() || state.halted.is_some();
        match state.exit_code {
            Some(exit_code::FAILURE) if is_stuck => RunPhase::Paused,
            Some(_) => RunPhase::Finished,
            None if !self.lead_is_alive => RunPhase::Interrupted,
            None if is_stuck || state.resting_until.is_some() => RunPhase::Paused,
            None => RunPhase::Running,
        }
    }

    /// What every task must wait for, however many workers are free.
    pub fn all_tasks_wait_for(&self) -> Option<&'static str> {
        let state = &self.state;
        if !self.lead_is_alive || state.interrupted || state.obstacle().is_some() {
            Some("the run to be resumed")
        } else if state.resting_until.is_some() {
            Some("the usage limit to lift")
        } else if !state.has_begun {
            Some("the run to begin")
        } else {
            None
        }
    }

    /// Why a task is waiting or has stopped.
    pub fn reason(&self, task: &Task) -> Option<Reason> {
        match &task.phase {
            Phase::Waiting => Some(self.why_waiting(task)),
            Phase::Stopped(reason) => Some(reason.clone()),
            _ => None,
        }
    }

    fn why_waiting(&self, task: &Task) -> Reason {
        let reason = self.state.board.why_waiting(task);
        if reason.code == ReasonCode::WaitsForSlot
            && let Some(awaited) = self.all_tasks_wait_for()
        {
            return Reason::new(reason.code, format!("waits for {awaited}"));
        }
        reason
    }

    /// Whether the task's next model call must wait for money.
    pub fn is_parked(&self, id: &str) -> bool {
        self.parked.contains(id) && !self.state.has_open_call(id)
    }

    /// What is being done for a task at this moment.
    pub fn activity(&self, task: &Task) -> Option<&str> {
        let id = &task.spec.id;
        match task.phase {
            Phase::Working { .. } if self.is_parked(id) => {
                Some("waits for money: tasks further along go first")
            }
            Phase::Working { .. } => {
                self.state.workers.get(id).map(|worker| worker.activity.as_str())
            }
            Phase::Suspected { .. } => Some("its tests failed; testing the target without it"),
            Phase::Queued if self.state.queue.postponed.is_some() => {
                Some("waits for your git command")
            }
            Phase::Queued if self.lead_is_alive && !self.state.queue.line.contains(id) => {
                Some("at the gate")
            }
            _ => None,
        }
    }

    /// The branch that holds the task's work, or is about to.
    pub fn branch(&self, task: &Task) -> Option<String> {
        let branch = self.state.branch(&task.spec.id);
        let has_branch = match task.state() {
            TaskState::Working | TaskState::Queued => true,
            TaskState::Landed => false,
            _ => (task.attempts > 0 || task.submission.is_some()) && self.branch_exists(&branch),
        };
        has_branch.then_some(branch)
    }

    fn branch_exists(&self, branch: &str) -> bool {
        match self.repo.branch_tip(branch) {
            Ok(tip) => tip.is_some(),
            Err(error) => {
                tracing::warn!(branch, %error, "could not read a task's branch");
                false
            }
        }
    }
}

pub fn held_locks(repo: &Repo) -> Result<Vec<Claim>> {
    Home::of(repo).locks().list().map_err(lock_files_problem)
}

pub fn lock_files_problem(error: std::io::Error) -> Problem {
    Problem::plain(format!("the lock files can't be used: {error}"))
}
