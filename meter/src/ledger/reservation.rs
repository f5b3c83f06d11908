//! Tracks what one call owes, from its admission until it is settled.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Ledger, PlannedCall};
use crate::fact::wait_until_stored;
use crate::spend::NANO_PER_USD;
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
    /// Whether `owed` holds the output limit, for want of a reported count.
    is_assumed: bool,
}

impl Reservation {
    pub(super) fn new(
        ledger: Arc<Ledger>,
        plan: Arc<PlannedCall>,
        call: u64,
        bound: Spend,
    ) -> Self {
        Self { owed: Some(plan.zero_spend()), is_assumed: false, ledger, plan, call, bound }
    }

    pub fn output_limit(&self) -> u64 {
        self.bound.tokens.output.saturating_sub(self.plan.reasoning_allowance)
    }

    /// Makes the call owe its whole bound until more is known, since the provider may now start work.
    pub fn mark_sent(&mut self) {
        self.owed = Some(self.bound);
        self.is_assumed = true;
    }

    /// Makes the call owe what the provider reported, and the reserved amount for any missing count.
    /// If that shows that caps may not hold, returns what was reported, in words.
    pub fn record_usage(&mut self, usage: Usage) -> Option<String> {
        let spend = self.spend_for(usage);
        self.owed = Some(spend);
        self.is_assumed = usage.output.is_none();

        let mut accounts = lock(&self.ledger.accounts);
        if usage.prompt.is_some_and(|tokens| tokens.prompt() > 0) && usage.output.is_some() {
            accounts.remember_prompt(&self.plan, spend.tokens);
        }
        if usage.tier.is_unpriced && accounts.has_dollar_cap(&self.plan.account) {
            return Some("the service tier `ultrafast`, whose price is not known".into());
        }
        let (used, reserved) = (spend.tokens, self.bound.tokens);
        let exceeds_tokens = weighted(used, accounts.cache_read_weight) > reserved.total();
        if !exceeds_tokens && spend.nano_usd <= self.bound.nano_usd {
            return None;
        }
        if let (false, Some(spent), Some(bound)) = (exceeds_tokens, spend.usd(), self.bound.usd())
            && usage.cost.is_some()
        {
            return Some(format!("a cost of ${spent:.4}, where ${bound:.4} was reserved"));
        }
        Some(format!(
            "{} tokens in and {} out, where {} and {} were reserved",
            used.prompt(),
            used.output,
            reserved.input,
            reserved.output
        ))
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
        let Some(price) = &self.plan.price else { return Spend { tokens, nano_usd: None } };
        let by_list = price.cost(tokens, long_cache_writes, usage.tier);
        let by_provider = (usage.cost.unwrap_or(0.0) * NANO_PER_USD).round() as u64;
        Spend { tokens, nano_usd: Some(by_list.max(by_provider)) }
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
        let fact = Fact::Settled {
            call: self.call,
            account: account.clone(),
            spend,
            is_assumed: self.is_assumed,
        };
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
