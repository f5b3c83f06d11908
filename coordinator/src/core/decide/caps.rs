//! What is said of work that a cap has stopped.

use pleach_meter::Limit;

use crate::amount::{Count, Dollars};
use crate::core::{Reason, State};

impl State {
    /// The cap that the meter has refused this worker for, if any.
    pub(in crate::core) fn cap_reason(&self, worker: &str) -> Option<Reason> {
        Some(self.describe_cap(self.workers.get(worker)?.cap_hit?, worker))
    }

    pub(super) fn describe_cap(&self, limit: Limit, worker: &str) -> Reason {
        let limits = &self.terms.limits;
        let (whose, cap, spend) = match limit {
            Limit::WorkerTokens | Limit::WorkerUsd => {
                ("its", self.cap_of(worker), self.spend_of(worker))
            }
            Limit::RunTokens | Limit::RunUsd => ("the run's", limits.run_cap, self.spend),
        };
        // A soft cap refuses no call. It is found to be spent after one.
        let is_spent = self.terms.has_soft_cap && self.share(spend, cap) >= 1.0;
        let cause = if is_spent {
            "reported usage has reached"
        } else {
            "the most that the next call could use would pass"
        };
        let text = match limit {
            Limit::WorkerTokens | Limit::RunTokens => format!(
                "{cause} {whose} cap of {} tokens ({} used, {} of them cache reads)",
                Count(cap.tokens.unwrap_or(0)),
                Count(spend.tokens.total()),
                Count(spend.tokens.cache_read),
            ),
            Limit::WorkerUsd | Limit::RunUsd => format!(
                "the next call could pass {whose} cap of {} ({} spent)",
                Dollars(cap.usd.unwrap_or(0.0)),
                Dollars(spend.usd().unwrap_or(0.0)),
            ),
        };
        Reason::new(limit.into(), text)
    }
}
