//! Tracks what one call owes, from its admission until it is settled.

use std::fmt;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Ledger, PlannedCall};
use crate::fact::wait_until_stored;
use crate::usage::Usage;
use crate::{Fact, Spend, Tokens, lock, weighted};

/// The budget that is held for one call. It is settled exactly once: by [`Self::settle`] or on drop.
pub(crate) struct Reservation {
    ledger: Arc<Ledger>,
    plan: Arc<PlannedCall>,
    call: u64,
    /// The most that the call should cost.
    bound: Spend,
    /// What to charge, as far as is known now. It is `None` once the call is settled.
    owed: Option<Spend>,
}

/// A provider reported more usage than was reserved.
pub(crate) struct Overspend {
    used: Tokens,
    reserved: Tokens,
}

impl Reservation {
    pub(super) fn new(
        ledger: Arc<Ledger>,
        plan: Arc<PlannedCall>,
        call: u64,
        bound: Spend,
    ) -> Self {
        Self { owed: Some(plan.zero_spend()), ledger, plan, call, bound }
    }

    pub fn output_limit(&self) -> u64 {
        self.bound.tokens.output
    }

    /// Makes the call owe its whole bound until more is known, since the provider may now start work.
    pub fn mark_sent(&mut self) {
        self.owed = Some(self.bound);
    }

    /// Makes the call free, since the provider did no work for it.
    pub fn mark_unused(&mut self) {
        self.owed = Some(self.plan.zero_spend());
    }

    /// Makes the call owe what the provider reported, and the reserved amount for any missing count.
    pub fn record_usage(&mut self, usage: Usage) -> Option<Overspend> {
        let spend = self.spend_for(usage);
        self.owed = Some(spend);

        let mut accounts = lock(&self.ledger.accounts);
        if usage.prompt.is_some() && usage.output.is_some() {
            accounts.remember_prompt(&self.plan, spend.tokens);
        }
        let reserved = self.bound.tokens;
        let exceeds_tokens = weighted(spend.tokens, accounts.cache_read_weight) > reserved.total();
        let exceeds_usd = spend.nano_usd > self.bound.nano_usd;
        if exceeds_tokens || exceeds_usd {
            Some(Overspend { used: spend.tokens, reserved })
        } else {
            None
        }
    }

    fn spend_for(&self, usage: Usage) -> Spend {
        let output = usage.output.unwrap_or(self.bound.tokens.output);
        let Some(prompt) = usage.prompt else {
            return self.plan.max_spend(self.bound.tokens.input, output);
        };
        let tokens = Tokens { output, ..prompt };
        let long_cache_writes = match usage.long_cache_writes {
            Some(reported) => reported,
            None if self.plan.prompt.uses_long_cache => tokens.cache_write,
            None => 0,
        };
        let nano_usd = self.plan.price.as_ref().map(|price| price.cost(tokens, long_cache_writes));
        Spend { tokens, nano_usd }
    }

    /// Charges what is owed, and returns once the journal has stored that or has failed.
    pub async fn settle(mut self) {
        if let Some(stored) = self.charge_once() {
            wait_until_stored(stored).await;
        }
    }

    /// Charges what is owed, unless that has been done. Returns the journal's confirmation.
    fn charge_once(&mut self) -> Option<oneshot::Receiver<()>> {
        let spend = self.owed.take()?;
        let account = &self.plan.account;
        // Tell the journal before freeing the budget. Otherwise it could record another call's
        // reservation first, and show the same budget as reserved twice.
        let fact = Fact::Settled { call: self.call, account: account.clone(), spend };
        let stored = (self.ledger.journal)(fact);
        lock(&self.ledger.accounts).settle(self.call, account, spend);
        self.ledger.changed.notify_waiters();
        Some(stored)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.charge_once();
    }
}

impl fmt::Display for Overspend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} tokens in and {} out, where {} and {} were reserved",
            self.used.prompt(),
            self.used.output,
            self.reserved.input,
            self.reserved.output
        )
    }
}
