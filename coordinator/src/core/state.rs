//! The state of a run, and the fold that builds it from events.

use std::collections::{BTreeMap, BTreeSet};

use pleach_meter::{Cap, Fact, Limit, Spend};
use serde::{Deserialize, Serialize};

use super::{
    Board, Event, Phase, Queue, Reason, ReasonCode, Report, Run, Step, Task, TaskId, TaskState,
    Terms,
};
use crate::plan::Plan;
use crate::settings::crew;

/// In milliseconds. Agents have time limits of their own, which a longer wait would use up.
const LONGEST_WAIT_AT_WORK: u64 = 90_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub run: Run,
    pub terms: Terms,
    pub board: Board,
    pub queue: Queue,
    pub planning: Planning,
    /// How many times the planner has been at work.
    pub rounds: u32,
    /// What each task and each round of planning has spent, and is doing.
    pub workers: BTreeMap<TaskId, Worker>,
    pub spend: Spend,
    /// How often each test has failed and then passed. The empty name stands for the whole suite.
    pub flakes: BTreeMap<String, u32>,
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
    pub last_event_at: u64,
    pub last_call: u64,
    pub(super) open_calls: BTreeMap<u64, (TaskId, Spend)>,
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
            rounds: 0,
            workers: BTreeMap::new(),
            spend: Spend::default(),
            flakes: BTreeMap::new(),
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

    /// The name under which the current round of planning is metered. No task can have it.
    pub fn planner(&self) -> TaskId {
        format!("planner.{}", self.rounds).into()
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
        let needs_model = self.board.get(id).is_none_or(|task| task.next == Step::Agent);
        !self.is_winding_down() && (self.can_call_a_model() || !needs_model)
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

    pub fn apply(&mut self, at: u64, event: &Event) {
        self.last_event_at = at;
        match event {
            Event::RunStarted(_) => {}
            Event::LeadStarted(terms) => self.lead_started(terms),
            Event::Paused { reason } => self.paused = Some(reason.clone()),
            Event::Interrupted => self.interrupted = true,
            Event::Finished { exit_code } => self.exit_code = Some(*exit_code),
            Event::Rested => (self.resting_until, self.throttled) = (None, None),
            Event::Meter(fact) => self.metered(at, fact),
            Event::LocksSeen { outside } => self.board.outside_locks.clone_from(outside),
            Event::Active { worker, activity } => self.set_activity(worker, activity, at),

            Event::PlanningStarted { slot } => {
                // A round that was cut short goes on under its old name, and so under its old cap.
                self.rounds = self.rounds.max(1);
                self.set_planning(Planning::UnderWay { slot: *slot });
                self.set_activity(&self.planner(), "starting", at);
            }
            Event::Planned { plan } => self.planned(plan),
            Event::NotPlanned { reason: None } if self.resting_until.is_some() => {
                self.set_planning(Planning::Wanted)
            }
            Event::NotPlanned { reason } => {
                let reason =
                    self.cap_reason(&self.planner()).or(self.halted.clone()).or(reason.clone());
                let cut_short = || Reason::new(ReasonCode::NoPlan, "the planner was cut short");
                self.set_planning(Planning::Failed(reason.unwrap_or_else(cut_short)));
            }

            Event::Started { task, slot, step } => {
                self.started(task, *slot, *step);
                self.set_activity(
                    task,
                    if *step == Step::Agent { "starting" } else { "checking" },
                    at,
                );
            }
            Event::Briefed { task, base, agent } => {
                if let Some(task) = self.board.get_mut(task) {
                    (task.base, task.agent, task.briefed) =
                        (Some(base.clone()), Some(agent.clone()), true);
                }
            }
            Event::Claimed { task, paths } => {
                if let Some(task) = self.board.get_mut(task) {
                    task.paths.clone_from(paths);
                }
            }
            Event::Reported { task, report } => self.reported(task, report),
            Event::Queued { task } => self.go_on(task),
            Event::Suspected { task } => self.suspected(task),
            Event::Excused { task } => self.excused(task),
            Event::SentBack { task, costs_attempt } => {
                self.turn_down(task, *costs_attempt);
                self.go_on(task);
            }
            Event::Stopped { task, reason } => {
                if reason.code.task_state() == TaskState::Failed {
                    self.turn_down(task, true);
                }
                self.board.set_phase(task, Phase::Stopped(reason.clone()));
            }

            Event::Retried { task } => self.retried(task),
            Event::Approved { task } => self.approved(task),
            Event::Assumed { task, text } => self
                .board
                .get_mut(task)
                .into_iter()
                .for_each(|task| task.assumptions.push(text.clone())),
            Event::Told { task, text } => self.told(task, text),
            Event::Heard { task, messages } => self
                .board
                .get_mut(task)
                .into_iter()
                .for_each(|task| task.heard = task.heard.max(*messages)),
            Event::Recalled { task: id } => {
                self.board
                    .get_mut(id)
                    .into_iter()
                    .for_each(|task| (task.next, task.setback) = (Step::Agent, None));
                self.go_on(id);
            }

            Event::BatchFormed { batch, tasks } => self.queue.form(*batch, tasks),
            Event::BatchBuilt { batch, built } => {
                if self.queue.built(*batch, built) {
                    for (task, conflict) in &built.conflicts {
                        self.reported(task, &Report::Setback(conflict.clone()));
                    }
                }
            }
            Event::TestStarted { test, slot, batch } => {
                self.queue.test_started(*test, *slot, *batch)
            }
            Event::TestEnded { test, verdict } => self.queue.test_ended(*test, verdict.as_ref()),
            Event::BatchFailed { .. } => self.queue.first_batch_failed(),
            Event::Flaked { tests } => self.flaked(tests),
            Event::LandingStarted { batch } => self.queue.git_has = Some(*batch),
            Event::Landed { .. } => self.landed(),
            Event::LandingRefused { tasks, reason } => {
                self.queue.git_has = None;
                self.queue.start_over();
                self.queue.line.retain(|queued| !tasks.contains(queued));
                tasks
                    .iter()
                    .for_each(|task| self.board.set_phase(task, Phase::Stopped(reason.clone())));
            }
            Event::TargetMoved { tip } => {
                self.queue.git_has = None;
                self.queue.restart_from(tip.clone());
            }
            Event::QueueFailed { reason } => {
                self.queue.git_has = None;
                self.queue.start_over();
                self.paused = Some(reason.clone());
            }
        }
    }

    /// Ends all that a dead lead had under way. A call that was never settled stays charged in full.
    pub fn lose_lead(&mut self) {
        for (worker, bound) in std::mem::take(&mut self.open_calls).into_values() {
            self.charge(&worker, bound);
        }
        if matches!(self.planning, Planning::UnderWay { .. }) {
            self.set_planning(Planning::Wanted);
        }
        self.queue.lose_lead();
        for task in self.board.lose_lead() {
            self.board.set_phase(&task, Phase::Waiting);
        }
    }

    fn lead_started(&mut self, terms: &Terms) {
        self.lose_lead();
        // A person has had the chance to mend whatever stopped the work, so all of it is tried again.
        if self.paused.take().is_some() || terms.rule != self.terms.rule {
            self.queue.restart_from(self.queue.tip.clone());
            self.queue.last_passed.take_if(|_| terms.rule.test != self.terms.rule.test);
            let suspects: Vec<_> = self.board.suspects().map(|task| task.spec.id.clone()).collect();
            suspects.iter().for_each(|task| self.go_on(task));
        }
        if matches!(self.planning, Planning::Failed(_)) {
            self.planning = Planning::Wanted;
        }
        let may_go_on = |task: &&Task| match &task.phase {
            Phase::Stopped(_) if task.state() == TaskState::Failed => {
                task.attempts_left(&terms.limits) > 0
            }
            Phase::Stopped(reason) => {
                reason.code == ReasonCode::CheckoutInTheWay || task.state() == TaskState::Capped
            }
            _ => false,
        };
        for task in self
            .board
            .tasks()
            .filter(may_go_on)
            .map(|task| task.spec.id.clone())
            .collect::<Vec<_>>()
        {
            self.go_on(&task);
            self.board.unskip_after(&task);
        }
        self.workers.values_mut().for_each(|worker| worker.cap_hit = None);
        self.terms = terms.clone();
        (self.halted, self.throttled, self.resting_until, self.run_cap_hit) =
            (None, None, None, None);
        (self.interrupted, self.exit_code) = (false, None);
    }

    fn metered(&mut self, at: u64, fact: &Fact) {
        match fact {
            Fact::Reserved { call, account, bound } => {
                self.open_calls.insert(*call, (account.as_str().into(), *bound));
                self.last_call = self.last_call.max(*call);
                self.throttled.take_if(|(until, _)| *until <= at);
            }
            Fact::Settled { call, account, spend } => {
                self.open_calls.remove(call);
                self.charge(account, *spend);
                self.worker(account).active_at = at;
            }
            Fact::Capped { account, limit } => {
                self.worker(account).cap_hit = Some(*limit);
                if matches!(limit, Limit::RunTokens | Limit::RunUsd) {
                    self.run_cap_hit = Some(*limit);
                }
            }
            Fact::Throttled { until_ms, why } => {
                let is_long = until_ms.saturating_sub(at) > LONGEST_WAIT_AT_WORK;
                if is_long && self.terms.limits.stops_at_usage_limit {
                    self.halted = Some(Reason::new(ReasonCode::Quota, why));
                } else {
                    self.throttled = Some((*until_ms, why.clone()));
                    self.resting_until = self.resting_until.max(is_long.then_some(*until_ms));
                }
            }
            Fact::Halted { halt, message } => {
                self.halted = Some(Reason::new((*halt).into(), message))
            }
        }
    }

    fn planned(&mut self, plan: &Plan) {
        let rule = &mut self.terms.rule;
        if rule.test.is_none() {
            (rule.test, rule.new_project) = (plan.test.clone(), true);
            rule.setup = rule.setup.take().or(plan.setup.clone());
        }
        self.board.add(&plan.tasks);
        self.set_planning(Planning::Done);
    }

    fn started(&mut self, id: &str, slot: usize, step: Step) {
        self.has_begun = true;
        self.board.set_phase(id, Phase::Working { slot });
        if let Some(task) = self.board.get_mut(id).filter(|_| step == Step::Agent) {
            task.attempts = task.failures + 1;
            task.base.get_or_insert_with(|| self.queue.tip.clone());
        }
    }

    fn reported(&mut self, id: &str, report: &Report) {
        let Some(task) = self.board.get_mut(id) else { return };
        task.losses_in_a_row = match report {
            Report::Lost(_) | Report::CutShort => task.losses_in_a_row,
            _ => 0,
        };
        match report {
            Report::Worked { summary } => {
                (task.summary, task.next) = (summary.clone(), Step::Check)
            }
            Report::Passed { work, flaked } => {
                (task.work, task.base, task.next) =
                    (Some(work.clone()), Some(work.base.clone()), Step::Gate);
                flaked.iter().for_each(|tests| self.flaked(tests));
            }
            Report::Setback(setback) => task.setback = Some(setback.clone()),
            Report::CutShort | Report::Lost(_) => {}
        }
        self.board.report(id, report.clone());
    }

    fn suspected(&mut self, id: &str) {
        // An own check has no number, so only a test that starts after it can speak for the target.
        let mut red = self.queue.last_test + 1;
        if let Some((search, task)) = self.queue.take_culprit(id).zip(self.board.get_mut(id)) {
            red = if search.failure.doubts_target { search.test } else { 0 };
            task.setback = Some(search.failure);
        }
        self.board.set_phase(id, Phase::Suspected { red });
    }

    fn excused(&mut self, id: &TaskId) {
        let expected = !self.wants_worker(id);
        if let Some(task) = self.board.get_mut(id) {
            match task.phase {
                Phase::Suspected { .. } => task.excuses += 1,
                _ => task.losses_in_a_row += u32::from(!expected),
            }
        }
        self.go_on(id);
    }

    fn approved(&mut self, id: &TaskId) {
        let Some(task) = self.board.get_mut(id) else { return };
        let Some(setback) = &task.setback else { return };
        task.waived.extend(setback.waivers.iter().cloned());
        if setback.code.is_refused_edit() {
            task.next = Step::Check;
        } else {
            self.turn_down(id, false);
        }
        self.go_on(id);
    }

    /// A message answers whatever the task is held for, if the agent can do something about that.
    fn told(&mut self, id: &TaskId, text: &str) {
        let Some(task) = self.board.get_mut(id) else { return };
        task.messages.push(text.to_owned());
        if task.is_held_for_its_agents_doing() {
            self.turn_down(id, false);
            self.go_on(id);
        }
    }

    fn retried(&mut self, id: &TaskId) {
        let Some(task) = self.board.get_mut(id) else { return };
        (task.forgiven, task.losses_in_a_row) = (task.failures, 0);
        if task.is_held_for_its_agents_doing() {
            self.turn_down(id, false);
        }
        self.worker(id).cap_hit = None;
        self.go_on(id);
        self.board.unskip_after(id);
    }

    /// The agent must work again.
    fn turn_down(&mut self, id: &str, costs_attempt: bool) {
        let Some(task) = self.board.get_mut(id) else { return };
        task.failures += u32::from(costs_attempt);
        if matches!(task.report, Some(Report::Lost(_) | Report::CutShort)) {
            return;
        }
        (task.next, task.briefed, task.excuses) = (Step::Agent, false, 0);
        if let Some(setback) = &task.setback {
            task.warned.insert(setback.code);
            if setback.code == ReasonCode::TestsVanished {
                task.waived.extend(setback.waivers.iter().cloned());
            }
        }
    }

    /// Puts a task in line for its next step.
    fn go_on(&mut self, id: &TaskId) {
        if self.board.get(id).is_some_and(|task| task.next == Step::Gate) {
            self.queue.line.push_back(id.clone());
            self.board.set_phase(id, Phase::Queued);
        } else {
            self.board.set_phase(id, Phase::Waiting);
        }
    }

    fn landed(&mut self) {
        let Some(batch) = self.queue.first_batch_landed() else { return };
        for (task, commit) in batch.tasks.iter().zip(batch.task_commits) {
            self.board.set_phase(task, Phase::Landed { commit });
            if let Some(task) = self.board.get_mut(task) {
                task.setback = None;
            }
        }
    }

    fn flaked(&mut self, tests: &[String]) {
        self.queue.flaked.take_if(|pending| pending == tests);
        for test in tests.iter().cloned().chain(tests.is_empty().then(String::new)) {
            *self.flakes.entry(test).or_default() += 1;
        }
    }

    fn set_planning(&mut self, planning: Planning) {
        for (planning, busy) in [(self.planning.clone(), false), (planning.clone(), true)] {
            if let Planning::UnderWay { slot } = planning {
                self.board.set_slot_busy(slot, busy);
            }
        }
        self.planning = planning;
    }

    fn set_activity(&mut self, worker: &str, activity: &str, at: u64) {
        let worker = self.worker(worker);
        (worker.activity, worker.active_at) = (activity.to_owned(), at);
    }

    fn charge(&mut self, worker: &str, spend: Spend) {
        self.spend += spend;
        self.worker(worker).spend += spend;
    }

    fn worker(&mut self, id: &str) -> &mut Worker {
        self.workers.entry(id.into()).or_default()
    }
}
