//! The reason that is given for work which a cap has stopped.

use pleach_meter::Limit;

use crate::amount::{Count, Dollars};
use crate::core::{Reason, RunState};

impl RunState {
    /// The reason to stop this worker, if the meter has refused it for a cap.
    pub(in crate::core) fn cap_reason(&self, worker: &str) -> Option<Reason> {
        let limit = self.workers.get(worker)?.cap_hit?;
        Some(self.describe_cap(limit, worker))
    }

    pub(super) fn describe_cap(&self, limit: Limit, worker: &str) -> Reason {
        let (whose, cap, spend) = match limit {
            Limit::WorkerTokens | Limit::WorkerUsd => {
                ("its", self.cap_of(worker), self.spend_of(worker))
            }
            Limit::RunTokens | Limit::RunUsd => {
                ("the run's", self.terms.limits.run_cap, self.spend)
            }
        };
        // A soft cap refuses no call in advance. It is found to be spent after one.
        let cause = if self.terms.has_soft_cap && self.share(spend, cap) >= 1.0 {
            "reported usage has reached"
        } else {
            "the next call could exceed"
        };
        let text = match limit {
            Limit::WorkerTokens | Limit::RunTokens if spend.tokens.total() == 0 => {
                format!(
                    "{cause} {whose} cap of {} tokens (none used yet)",
                    Count(cap.tokens.unwrap_or(0))
                )
            }
            Limit::WorkerTokens | Limit::RunTokens => format!(
                "{cause} {whose} cap of {} tokens ({} used, {} of them cache reads)",
                Count(cap.tokens.unwrap_or(0)),
                Count(spend.tokens.total()),
                Count(spend.tokens.cache_read),
            ),
            Limit::WorkerUsd | Limit::RunUsd => format!(
                "the next call could exceed {whose} cap of {} ({} spent)",
                Dollars(cap.usd.unwrap_or(0.0)),
                Dollars(spend.usd().unwrap_or(0.0)),
            ),
        };
        Reason::new(limit.into(), text)
    }
}
