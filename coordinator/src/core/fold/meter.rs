//! What each worker spends and does, and when the provider makes the run wait.

use pleach_meter::{Fact, Limit, Spend};

use crate::core::state::Worker;
use crate::core::{Reason, ReasonCode, RunState};

/// Agents are stopped for a longer wait than this, which would use up their own time limits.
const MAX_WAIT_WHILE_WORKING_MS: u64 = 90_000;

impl RunState {
    pub(super) fn metered(&mut self, fact: &Fact) {
        let now = self.last_event_at;
        match fact {
            Fact::Reserved { call, account, bound } => {
                self.open_calls.insert(*call, (account.as_str().into(), *bound));
                self.last_call = self.last_call.max(*call);
                if self.throttled.as_ref().is_some_and(|(until, _)| *until <= now) {
                    self.throttled = None;
                }
            }
            Fact::Settled { call, account, spend, is_assumed } => {
                if *is_assumed {
                    self.assumed_spend += *spend;
                }
                self.open_calls.remove(call);
                self.charge(account, *spend);
                self.worker_mut(account).active_at = now;
            }
            Fact::Capped { account, limit } => {
                self.worker_mut(account).cap_hit = Some(*limit);
                if matches!(limit, Limit::RunTokens | Limit::RunUsd) {
                    self.run_cap_hit = Some(*limit);
                }
            }
            Fact::Throttled { until_ms, why } => self.throttle(*until_ms, why),
            Fact::Halted { halt, message } => {
                self.halted = Some(Reason::new((*halt).into(), message));
            }
        }
    }

    pub(super) fn usage_limit_lifted(&mut self) {
        self.resting_until = None;
        self.throttled = None;
    }

    /// Nobody knows what a dead lead's calls cost, so each is charged the most that it could.
    pub(super) fn charge_open_calls_in_full(&mut self) {
        for (worker, bound) in std::mem::take(&mut self.open_calls).into_values() {
            self.assumed_spend += bound;
            self.charge(&worker, bound);
        }
    }

    pub(super) fn set_activity(&mut self, worker: &str, activity: &str) {
        let now = self.last_event_at;
        let worker = self.worker_mut(worker);
        worker.activity = activity.to_owned();
        worker.active_at = now;
    }

    pub(super) fn worker_mut(&mut self, id: &str) -> &mut Worker {
        self.workers.entry(id.into()).or_default()
    }

    fn throttle(&mut self, until: u64, why: &str) {
        let is_long = until.saturating_sub(self.last_event_at) > MAX_WAIT_WHILE_WORKING_MS;
        if is_long && self.terms.limits.stops_at_usage_limit {
            self.halted = Some(Reason::new(ReasonCode::Quota, why));
            return;
        }
        self.throttled = Some((until, why.to_owned()));
        if is_long {
            self.resting_until = Some(until.max(self.resting_until.unwrap_or(0)));
        }
    }

    fn charge(&mut self, worker: &str, spend: Spend) {
        self.spend += spend;
        self.worker_mut(worker).spend += spend;
    }
}
