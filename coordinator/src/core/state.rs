//! The state of a run, and the questions that it answers.

use std::collections::{BTreeMap, BTreeSet};

use pleach_git::Oid;
use pleach_meter::{Cap, Limit, Spend, weighted};
use serde::{Deserialize, Serialize};

use super::{
    Board, Machines, Phase, Pulls, Queue, Reason, Rounds, Run, Scores, Step, Task, TaskState, Terms,
};
use crate::plan::TaskId;
use crate::settings::crew;

/// A flaky test guards the code again once it has passed this many gate runs in a row.
const PASSES_TO_BE_STEADY: u32 = 3;

/// All times are in milliseconds since 1970.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunState {
    pub run: Run,
    pub terms: Terms,
    pub board: Board,
    pub queue: Queue,
    pub planning: Planning,
    pub rounds: Rounds,
    /// What each task and each round of planning has spent, and is doing.
    pub workers: BTreeMap<TaskId, Worker>,
    pub spend: Spend,
    /// The part of `spend` for calls that reported no usage, and were charged the most they could cost.
    pub assumed_spend: Spend,
    pub machines: Machines,
    pub pulls: Pulls,
    pub scores: Scores,
    /// How often each test has failed and then passed. The empty name stands for the whole suite.
    pub flakes: BTreeMap<String, u32>,
    /// How many gate runs in a row each of those tests has passed since.
    pub(super) passes_since_flake: BTreeMap<String, u32>,
    /// How often each file has been in a merge conflict.
    pub conflicts: BTreeMap<String, u32>,
    /// The newest notes that agents have left for later workers.
    pub notes: Vec<String>,
    /// How many tests passed after each of the latest landings.
    pub passing: Vec<usize>,
    /// Why no model can be called. This is weaker than `paused`: finished work still lands.
    pub halted: Option<Reason>,
    /// Why nothing at all can go on.
    pub paused: Option<Reason>,
    /// Until when the provider has asked us to wait, and why.
    pub throttled: Option<(u64, String)>,
    /// The end of a wait so long that agents are stopped for it, and started again afterwards.
    pub resting_until: Option<u64>,
    pub interrupted: bool,
    pub exit_code: Option<u8>,
    /// Whether any task has started.
    pub has_begun: bool,
    pub started_at: u64,
    pub lead_started_at: u64,
    pub last_event_at: u64,
    /// The number of the newest model call.
    pub last_call: u64,
    /// The model calls that are under way: who pays for each, and the most that it can cost.
    pub(super) open_calls: BTreeMap<u64, (TaskId, Spend)>,
    /// How many tasks have passed their own check, and what they had cost together by then.
    pub(super) checked_count: usize,
    pub(super) checked_spend: Spend,
    /// The newest landed tasks whose `check` goes on guarding.
    pub(super) guarding: Vec<TaskId>,
    /// The cap on the whole run for which the meter has refused a call.
    pub(super) run_cap_hit: Option<Limit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Planning {
    Wanted,
    UnderWay { slot: usize },
    Done,
    Failed(Reason),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Worker {
    pub spend: Spend,
    pub activity: String,
    pub active_at: u64,
    /// The cap for which the meter has refused one of this worker's calls.
    pub(super) cap_hit: Option<Limit>,
}

impl RunState {
    pub fn new(run: Run, at: u64) -> RunState {
        RunState {
            queue: Queue::new(run.origin.clone()),
            run,
            terms: Terms::default(),
            board: Board::default(),
            planning: Planning::Wanted,
            rounds: Rounds::default(),
            workers: BTreeMap::new(),
            spend: Spend::default(),
            assumed_spend: Spend::default(),
            machines: Machines::default(),
            pulls: Pulls::default(),
            scores: Scores::default(),
            flakes: BTreeMap::new(),
            passes_since_flake: BTreeMap::new(),
            conflicts: BTreeMap::new(),
            notes: Vec::new(),
            passing: Vec::new(),
            halted: None,
            paused: None,
            throttled: None,
            resting_until: None,
            interrupted: false,
            exit_code: None,
            has_begun: false,
            started_at: at,
            lead_started_at: at,
            last_event_at: at,
            last_call: 0,
            open_calls: BTreeMap::new(),
            checked_count: 0,
            checked_spend: Spend::default(),
            guarding: Vec::new(),
            run_cap_hit: None,
        }
    }

    /// The name of the current or last round's planner.
    pub fn planner(&self) -> TaskId {
        RunState::planner_of(self.rounds.number)
    }

    /// The name under which a round of planning is metered and transcribed. No task can have it.
    pub fn planner_of(round: u32) -> TaskId {
        format!("planner.{round}").into()
    }

    pub fn branch(&self, task: &str) -> String {
        format!("{}{task}", self.run.branch_prefix)
    }

    pub fn spend_of(&self, worker: &str) -> Spend {
        self.workers.get(worker).map(|worker| worker.spend).unwrap_or_default()
    }

    /// The cap of a task or a planner: its role's own cap, or else the one for all workers.
    pub fn cap_of(&self, worker: &str) -> Cap {
        let limits = &self.terms.limits;
        let role_cap = limits.role_caps.get(self.role_of(worker)).copied().unwrap_or_default();
        Cap {
            tokens: role_cap.tokens.or(limits.worker_cap.tokens),
            usd: role_cap.usd.or(limits.worker_cap.usd),
        }
    }

    /// The worker's role, if that role has a cap of its own in dollars or in tokens.
    pub fn capping_role(&self, worker: &str, in_dollars: bool) -> Option<&str> {
        let (role, cap) = self.terms.limits.role_caps.get_key_value(self.role_of(worker))?;
        let has_cap = if in_dollars { cap.usd.is_some() } else { cap.tokens.is_some() };
        has_cap.then_some(role)
    }

    pub fn count(&self, state: TaskState) -> usize {
        self.board.tasks().filter(|task| task.state() == state).count()
    }

    /// The flaky tests that have not since been steady.
    pub fn known_flakes(&self) -> BTreeSet<String> {
        let unsteady =
            self.passes_since_flake.iter().filter(|(_, passes)| **passes < PASSES_TO_BE_STEADY);
        unsteady.map(|(test, _)| test.clone()).collect()
    }

    /// The checks that a change must still pass: the newest that landed tasks have left, and those
    /// that `coming` will leave. `coming` are the tasks that land before it or with it, in order.
    pub(crate) fn kept_checks<'a>(&'a self, coming: &[&'a TaskId]) -> Vec<String> {
        let mut ids: Vec<&TaskId> = self.guarding.iter().collect();
        for &id in coming {
            if self.board.get(id).is_some_and(Task::ends_kept_checks) {
                ids.clear();
            }
            ids.push(id);
        }
        let mut checks = Vec::new();
        for task in ids.into_iter().rev().filter_map(|id| self.board.get(id)) {
            if let Some(check) = task.spec.kept_check()
                && checks.len() < self.terms.limits.kept_checks
                && !checks.contains(check)
            {
                checks.push(check.clone());
            }
        }
        checks
    }

    /// The commit since which each kept check has guarded the target.
    pub(crate) fn kept_since(&self) -> BTreeMap<String, Oid> {
        let mut commits = BTreeMap::new();
        for task in self.guarding.iter().filter_map(|id| self.board.get(id)) {
            if let (Some(check), Phase::Landed { commit }) = (task.spec.kept_check(), &task.phase) {
                commits.entry(check.clone()).or_insert(commit.clone());
            }
        }
        commits
    }

    /// Whether the gate would test this task's work at once and by itself. Its own check would then
    /// only run the same tests on the same files first.
    pub fn may_skip_own_tests(&self, task: &Task) -> bool {
        let Terms { rule, has_reviewer, .. } = &self.terms;
        let queue = &self.queue;
        let is_gate_idle =
            queue.line.is_empty() && queue.stack.is_empty() && queue.running.is_empty();
        let is_first_check =
            task.setback.is_none() && task.rerun_of.is_none() && task.work.is_none();
        let is_checking = |other: &Task| {
            matches!(other.phase, Phase::Working { .. }) && other.next == Step::Check
        };
        // A failure at the gate costs one more run, which is worth it only where tasks wait in turn.
        let is_in_chain = !task.dependents.is_empty() || !task.spec.after.is_empty();
        is_gate_idle
            && is_first_check
            && is_in_chain
            && rule.has_one_test_command()
            && !has_reviewer
            && self
                .board
                .holding()
                .all(|other| other.spec.id == task.spec.id || !is_checking(other))
    }

    /// Whether a model call of this task or planner is under way.
    pub fn has_open_call(&self, worker: &str) -> bool {
        self.open_calls.values().any(|(account, _)| **account == *worker)
    }

    /// What keeps the run as a whole from going on.
    pub fn obstacle(&self) -> Option<&Reason> {
        if let Some(reason) = self.paused.as_ref().or(self.halted.as_ref()) {
            return Some(reason);
        }
        match &self.planning {
            Planning::Failed(reason) if !self.interrupted => Some(reason),
            _ if self.pulls.is_trouble_lasting => self.pulls.trouble.as_ref(),
            _ => None,
        }
    }

    /// Whether the task or planner that runs in a worker's slot should go on.
    pub fn wants_worker(&self, id: &str) -> bool {
        if self.is_winding_down() {
            return false;
        }
        match self.board.get(id) {
            Some(task) if task.stop_request.is_some() => false,
            Some(task) if !task.next.needs_model() => true,
            _ => self.can_call_a_model(),
        }
    }

    /// Whether a test in a gate slot should go on.
    pub fn wants_test(&self, test: u64) -> bool {
        !self.is_winding_down() && self.queue.awaits(test)
    }

    /// What share of a cap this spend is, by tokens or by dollars, whichever is more.
    pub fn share(&self, spend: Spend, cap: Cap) -> f64 {
        let tokens = weighted(spend.tokens, self.terms.limits.cache_read_weight);
        let by_tokens = cap.tokens.map_or(0.0, |cap| tokens as f64 / cap as f64);
        let by_dollars = match (spend.usd(), cap.usd) {
            (Some(spent), Some(cap)) => spent / cap,
            _ => 0.0,
        };
        by_tokens.max(by_dollars)
    }

    /// Whether the run tests the target. `pleach plan` does so only to plan from its failures.
    pub(super) fn tests_the_target(&self) -> bool {
        self.terms.rule.test.is_some() && (!self.run.plan_only || self.terms.rule.ratchet)
    }

    pub(super) fn can_call_a_model(&self) -> bool {
        self.halted.is_none() && self.resting_until.is_none() && !self.terms.has_no_agent
    }

    /// Whether a live lead would take on more work.
    pub fn is_open(&self) -> bool {
        self.exit_code.is_none() && !self.is_winding_down()
    }

    /// Whether nothing is left that could happen without a person.
    pub fn is_idle(&self) -> bool {
        super::decide::is_idle(self)
    }

    pub(super) fn is_winding_down(&self) -> bool {
        self.interrupted || self.paused.is_some()
    }

    fn role_of(&self, worker: &str) -> &str {
        match self.board.get(worker) {
            Some(task) => task.spec.role(),
            None => crew::PLANNER,
        }
    }
}
