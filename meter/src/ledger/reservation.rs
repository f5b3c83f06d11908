//! What one call owes, from its admission until it settles.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Ledger, Order};
use crate::usage::Usage;
use crate::{Fact, Spend, Tokens, lock, weighted};

/// Room that is held for one call. It settles exactly once: when asked to, or else when dropped.
pub(crate) struct Reservation {
    ledger: Arc<Ledger>,
    order: Arc<Order>,
    call: u64,
    bound: Spend,
    /// What to charge, as far as is known now. `None` once settled.
    owed: Option<Spend>,
}

impl Reservation {
    pub(super) fn new(ledger: Arc<Ledger>, order: Arc<Order>, call: u64, bound: Spend) -> Self {
        Self { owed: Some(order.bound(0, 0)), ledger, order, call, bound }
    }

    pub fn output_limit(&self) -> u64 {
        self.bound.tokens.output
    }

    /// The provider may now start work, so the whole bound is owed until more is known.
    pub fn mark_sent(&mut self) {
        self.owed = Some(self.bound);
    }

    /// The provider did no work.
    pub fn mark_refused(&mut self) {
        self.owed = Some(self.order.bound(0, 0));
    }

    /// Owes what the provider reported, and the bound for what it did not. Describes any excess over the bound.
    pub fn mark_used(&mut self, usage: Usage) -> Option<String> {
        let output = usage.output.unwrap_or(self.bound.tokens.output);
        let mut state = lock(&self.ledger.state);
        let spend = match usage.prompt {
            None => self.order.bound(self.bound.tokens.input, output),
            Some(prompt) => {
                let tokens = Tokens { output, ..prompt };
                if usage.output.is_some() {
                    state.account(&self.order.account).memory.remember(&self.order.prompt, tokens);
                }
                let asked_long = if self.order.prompt.long_cache { tokens.cache_write } else { 0 };
                let long_writes = usage.long_writes.unwrap_or(asked_long);
                Spend {
                    tokens,
                    nano_usd: self
                        .order
                        .price
                        .as_ref()
                        .map(|price| price.cost(tokens, long_writes)),
                }
            }
        };
        self.owed = Some(spend);
        let (used, bound) = (spend.tokens, self.bound.tokens);
        let over = weighted(used, state.cache_read_weight) > bound.total()
            || spend.nano_usd > self.bound.nano_usd;
        over.then(|| {
            let (read, written) = (used.prompt(), used.output);
            format!(
                "{read} tokens in and {written} out, where {} and {} were reserved",
                bound.input, bound.output
            )
        })
    }

    /// Returns once the journal has the settlement, or has failed.
    pub async fn settle(mut self) {
        if let Some(stored) = self.close() {
            _ = stored.await;
        }
    }

    fn close(&mut self) -> Option<oneshot::Receiver<()>> {
        let spend = self.owed.take()?;
        // The journal hears first, so that it never shows the freed room as taken twice.
        let stored = (self.ledger.book)(Fact::Settled {
            call: self.call,
            account: self.order.account.clone(),
            spend,
        });
        let mut state = lock(&self.ledger.state);
        state.open.remove(&self.call);
        state.charge(&self.order.account, spend);
        self.ledger.changed.notify_waiters();
        Some(stored)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.close();
    }
}
