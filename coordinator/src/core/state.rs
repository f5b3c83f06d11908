//! The state of a run, and what can be asked of it.

use std::collections::{BTreeMap, BTreeSet};

use pleach_meter::{Cap, Limit, Spend, weighted};
use serde::{Deserialize, Serialize};

use super::{Board, Machines, Queue, Reason, Rounds, Run, TaskId, TaskState, Terms};
use crate::settings::crew;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub run: Run,
    pub terms: Terms,
    pub board: Board,
    pub queue: Queue,
    pub planning: Planning,
    pub rounds: Rounds,
    /// What each task and each round of planning has spent, and is doing.
    pub workers: BTreeMap<TaskId, Worker>,
    pub spend: Spend,
    pub machines: Machines,
    /// How often each test has failed and then passed. The empty name stands for the whole suite.
    pub flakes: BTreeMap<String, u32>,
    /// How often each file has been in conflict.
    pub conflicts: BTreeMap<String, u32>,
    /// The newest of what workers have left for all who come after them.
    pub notes: Vec<String>,
    /// How many tests passed after each of the latest landings.
    pub passing: Vec<usize>,
    /// Why no model can be called. Finished work still lands.
    pub halted: Option<Reason>,
    /// Why nothing can go on.
    pub paused: Option<Reason>,
    /// Until when the provider has asked us to wait, and why.
    pub throttled: Option<(u64, String)>,
    /// A wait so long that agents are stopped for it, and started again afterwards.
    pub resting_until: Option<u64>,
    pub interrupted: bool,
    pub exit_code: Option<u8>,
    /// Whether the run has got past its start: the target met the rule, and there was a plan.
    pub has_begun: bool,
    /// Times are in milliseconds since 1970.
    pub started_at: u64,
    pub lead_started_at: u64,
    pub last_event_at: u64,
    pub last_call: u64,
    pub(super) open_calls: BTreeMap<u64, (TaskId, Spend)>,
    /// How many tasks have landed, and what they cost.
    pub(super) landed: (usize, Spend),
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
    pub(super) cap_hit: Option<Limit>,
}

impl State {
    pub fn new(run: Run, at: u64) -> State {
        State {
            queue: Queue::new(run.origin.clone()),
            run,
            terms: Terms::default(),
            board: Board::default(),
            planning: Planning::Wanted,
            rounds: Rounds::default(),
            workers: BTreeMap::new(),
            spend: Spend::default(),
            machines: Machines::default(),
            flakes: BTreeMap::new(),
            conflicts: BTreeMap::new(),
            notes: Vec::new(),
            passing: Vec::new(),
            lead_started_at: at,
            landed: Default::default(),
            halted: None,
            paused: None,
            throttled: None,
            resting_until: None,
            interrupted: false,
            exit_code: None,
            has_begun: false,
            started_at: at,
            last_event_at: at,
            last_call: 0,
            open_calls: BTreeMap::new(),
            run_cap_hit: None,
        }
    }

    pub fn planner(&self) -> TaskId {
        State::planner_of(self.rounds.number)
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

    /// The cap of a task, or of the planner.
    pub fn cap_of(&self, worker: &str) -> Cap {
        let (limits, role) = (
            &self.terms.limits,
            self.board.get(worker).map_or(crew::PLANNER, |task| task.spec.role()),
        );
        let own = limits.role_caps.get(role).copied().unwrap_or_default();
        Cap {
            tokens: own.tokens.or(limits.worker_cap.tokens),
            usd: own.usd.or(limits.worker_cap.usd),
        }
    }

    /// The role whose own cap this worker has, in place of the one for all workers.
    pub fn capping_role(&self, worker: &str, in_dollars: bool) -> Option<&str> {
        let role = self.board.get(worker).map_or(crew::PLANNER, |task| task.spec.role());
        let (role, cap) = self.terms.limits.role_caps.get_key_value(role)?;
        (if in_dollars { cap.usd.is_some() } else { cap.tokens.is_some() }).then_some(role)
    }

    pub fn count(&self, state: TaskState) -> usize {
        self.board.tasks().filter(|task| task.state() == state).count()
    }

    pub fn known_flakes(&self) -> BTreeSet<String> {
        self.flakes.keys().cloned().collect()
    }

    /// What keeps the run as a whole from going on.
    pub fn obstacle(&self) -> Option<&Reason> {
        let no_plan =
            if let Planning::Failed(reason) = &self.planning { Some(reason) } else { None };
        self.paused.as_ref().or(self.halted.as_ref()).or(no_plan.filter(|_| !self.interrupted))
    }

    /// Whether what runs in a worker's slot should go on.
    pub fn wants_worker(&self, id: &str) -> bool {
        let task = self.board.get(id);
        let needs_model = task.is_none_or(|task| task.next.needs_model());
        let is_to_stop = task.is_some_and(|task| task.is_to_stop);
        !self.is_winding_down() && !is_to_stop && (self.can_call_a_model() || !needs_model)
    }

    /// How much of a cap this spend is, by tokens or by dollars, whichever is more.
    pub fn share(&self, spend: Spend, cap: Cap) -> f64 {
        let tokens = weighted(spend.tokens, self.terms.limits.cache_read_weight) as f64;
        let of_dollars = spend.usd().zip(cap.usd).map_or(0.0, |(usd, cap)| usd / cap);
        cap.tokens.map_or(0.0, |cap| tokens / cap as f64).max(of_dollars)
    }

    /// A plan alone needs no test run, unless it is to be made from the failures.
    pub(super) fn tests_the_target(&self) -> bool {
        self.terms.rule.test.is_some() && (!self.run.plan_only || self.terms.rule.ratchet)
    }

    /// Whether a test in a gate slot should go on.
    pub fn wants_test(&self, test: u64) -> bool {
        !self.is_winding_down() && self.queue.awaits(test)
    }

    pub(super) fn can_call_a_model(&self) -> bool {
        self.halted.is_none() && self.resting_until.is_none()
    }

    pub(super) fn is_winding_down(&self) -> bool {
        self.interrupted || self.paused.is_some()
    }
}
