//! What happens to a run as a whole: its leads, its spend and its plans.

use pleach_meter::{Fact, Limit, Spend};

use crate::core::state::Worker;
use crate::core::{Phase, Planning, Reason, ReasonCode, State, Task, TaskState, Terms};
use crate::plan::Plan;

/// In milliseconds. Agents have time limits of their own, which a longer wait would use up.
const LONGEST_WAIT_AT_WORK: u64 = 90_000;

/// Enough to draw the trend of the tests.
const MOST_SCORES_KEPT: usize = 32;

impl State {
    /// Ends all that a dead lead had under way. A call that was never settled stays charged in full.
    pub fn lose_lead(&mut self) {
        for (worker, bound) in std::mem::take(&mut self.open_calls).into_values() {
            self.charge(&worker, bound);
        }
        if matches!(self.planning, Planning::UnderWay { .. }) {
            self.set_planning(Planning::Wanted);
        }
        self.queue.lose_lead();
        self.machines.awaited.clear();
        for id in self.board.lose_lead() {
            let was_to_stop = self.board.get(&id).is_some_and(|task| task.is_to_stop);
            self.board.set_phase(
                &id,
                if was_to_stop {
                    Phase::Stopped(Reason::stopped_by_user())
                } else {
                    Phase::Waiting
                },
            );
        }
    }

    /// A person has had the chance to mend whatever stopped the work, so all of it is tried again.
    pub(super) fn lead_started(&mut self, terms: &Terms) {
        self.lose_lead();
        let doubts_target = self.paused.take().is_some_and(|pause| {
            !matches!(
                pause.code,
                ReasonCode::Deadline | ReasonCode::DiskFull | ReasonCode::LaunchFailed
            )
        });
        if doubts_target || terms.rule != self.terms.rule {
            self.queue.restart_from(self.queue.tip.clone());
            self.queue.last_passed.take_if(|_| terms.rule.test != self.terms.rule.test);
            let suspects: Vec<_> = self.board.suspects().map(|task| task.spec.id.clone()).collect();
            suspects.iter().for_each(|task| self.go_on(task));
        }
        match &self.planning {
            Planning::Failed(Reason { code: ReasonCode::NoProgress, .. }) => {
                self.planning = Planning::Done;
                self.rounds.forgive();
            }
            Planning::Failed(_) => self.planning = Planning::Wanted,
            _ => {}
        }
        self.terms = terms.clone();
        self.revive(|task| {
            matches!(task.phase, Phase::Stopped(Reason { code: ReasonCode::CheckoutInTheWay, .. }))
        });
        self.try_new_limits();
        (self.halted, self.throttled, self.resting_until) = (None, None, None);
        (self.interrupted, self.exit_code, self.lead_started_at) =
            (false, None, self.last_event_at);
    }

    /// Lets all that a limit stopped go on. If the limit is no higher, the meter stops it again for nothing.
    pub(super) fn try_new_limits(&mut self) {
        let limits = self.terms.limits.clone();
        self.revive(|task| match task.state() {
            TaskState::Capped => true,
            TaskState::Failed => task.attempts_left(&limits) > 0,
            _ => false,
        });
        if matches!(&self.planning, Planning::Failed(why) if why.code.task_state() == TaskState::Capped)
        {
            self.planning = Planning::Wanted;
        }
        self.workers.values_mut().for_each(|worker| worker.cap_hit = None);
        self.run_cap_hit = None;
    }

    fn revive(&mut self, may_go_on: impl Fn(&Task) -> bool) {
        let tasks = self.board.tasks().filter(|task| may_go_on(task));
        for task in tasks.map(|task| task.spec.id.clone()).collect::<Vec<_>>() {
            self.go_on(&task);
            self.board.unskip_after(&task);
        }
    }

    pub(super) fn metered(&mut self, fact: &Fact) {
        let now = self.last_event_at;
        match fact {
            Fact::Reserved { call, account, bound } => {
                self.open_calls.insert(*call, (account.as_str().into(), *bound));
                self.last_call = self.last_call.max(*call);
                self.throttled.take_if(|(until, _)| *until <= now);
            }
            Fact::Settled { call, account, spend } => {
                self.open_calls.remove(call);
                self.charge(account, *spend);
                self.worker(account).active_at = now;
            }
            Fact::Capped { account, limit } => {
                self.worker(account).cap_hit = Some(*limit);
                if matches!(limit, Limit::RunTokens | Limit::RunUsd) {
                    self.run_cap_hit = Some(*limit);
                }
            }
            Fact::Throttled { until_ms, why } => {
                let is_long = until_ms.saturating_sub(now) > LONGEST_WAIT_AT_WORK;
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

    pub(super) fn planning_started(&mut self, slot: usize, round: u32) {
        self.rounds.begin(round.max(1));
        self.set_planning(Planning::UnderWay { slot });
        self.set_activity(&self.planner(), "starting");
    }

    pub(super) fn planned(&mut self, plan: &Plan) {
        let rule = &mut self.terms.rule;
        if rule.test.is_none() {
            (rule.test, rule.new_project) = (plan.test.clone(), true);
            rule.setup = rule.setup.take().or(plan.setup.clone());
        }
        self.board.add(&plan.tasks);
        self.rounds.planned = Some(plan.tasks.len());
        self.set_planning(Planning::Done);
    }

    pub(super) fn not_planned(&mut self, reason: Option<&Reason>) {
        let reason = self.cap_reason(&self.planner()).or(self.halted.clone()).or(reason.cloned());
        self.set_planning(match reason {
            None if !self.wants_worker(&self.planner()) => Planning::Wanted,
            // In a long run, one bad plan is only a round without gain.
            None | Some(Reason { code: ReasonCode::NoPlan, .. })
                if self.terms.until_green && self.has_begun =>
            {
                Planning::Done
            }
            reason => {
                Planning::Failed(reason.unwrap_or_else(|| {
                    Reason::new(ReasonCode::NoPlan, "the planner was cut short")
                }))
            }
        });
    }

    pub(super) fn note_score(&mut self, has_landed: bool) {
        let Some(score) = &self.queue.score else { return };
        self.rounds.scored(score, has_landed);
        if let Some(tally) = score.tally.filter(|_| has_landed || self.passing.is_empty()) {
            self.passing.drain(..self.passing.len().saturating_sub(MOST_SCORES_KEPT - 1));
            self.passing.push(tally.passed);
        }
    }

    pub(super) fn flaked(&mut self, tests: &[String]) {
        self.queue.flaked.take_if(|pending| pending == tests);
        for test in tests.iter().cloned().chain(tests.is_empty().then(String::new)) {
            *self.flakes.entry(test).or_default() += 1;
        }
    }

    pub(super) fn set_activity(&mut self, worker: &str, activity: &str) {
        let now = self.last_event_at;
        let worker = self.worker(worker);
        (worker.activity, worker.active_at) = (activity.to_owned(), now);
    }

    pub(super) fn worker(&mut self, id: &str) -> &mut Worker {
        self.workers.entry(id.into()).or_default()
    }

    fn set_planning(&mut self, planning: Planning) {
        if let Planning::UnderWay { slot } = std::mem::replace(&mut self.planning, planning) {
            self.board.set_slot_busy(slot, false);
        }
        if let Planning::UnderWay { slot } = self.planning {
            self.board.set_slot_busy(slot, true);
        }
    }

    fn charge(&mut self, worker: &str, spend: Spend) {
        self.spend += spend;
        self.worker(worker).spend += spend;
    }
}
