//! Keeps the accounts within their caps: what is spent, what is reserved, and which calls must wait.

mod accounts;
mod reservation;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::fact::wait_until_stored;
use crate::http::Refusal;
use crate::price::Tier;
use crate::prompt::Prompt;
use crate::{Cap, Fact, FactSink, Options, Price, Spend, Tokens, lock};
use accounts::{Accounts, Admission, WaitingCall};

pub(crate) use reservation::Reservation;

/// All that is needed to work out what a call can cost.
pub(crate) struct PlannedCall {
    pub account: String,
    pub model: String,
    pub price: Option<Price>,
    pub prompt: Prompt,
    /// The lowest output limit with which the call is still worth sending.
    pub min_output: u64,
    /// The output limit to use if the caps allow it.
    pub max_output: u64,
    /// The output that the model may write beyond its limit.
    pub reasoning_allowance: u64,
    pub dearest_tier: Tier,
}

impl PlannedCall {
    /// The most that the call can cost with these token counts.
    fn max_spend(&self, input: u64, output: u64) -> Spend {
        let tokens = Tokens { input, output, ..Tokens::default() };
        let uses_long_cache = self.prompt.uses_long_cache;
        let nano_usd = self
            .price
            .as_ref()
            .map(|price| price.max_cost(tokens, uses_long_cache, self.dearest_tier));
        Spend { tokens, nano_usd }
    }

    /// No tokens, and zero dollars if the model has a price.
    fn zero_spend(&self) -> Spend {
        self.max_spend(0, 0)
    }
}

pub(crate) struct Ledger {
    journal: FactSink,
    accounts: Mutex<Accounts>,
    /// Wakes the waiting calls when one of them may have become admissible.
    changed: Notify,
}

impl Ledger {
    pub fn new(options: &Options) -> Self {
        Self {
            journal: options.book.clone(),
            accounts: Mutex::new(Accounts::new(options)),
            changed: Notify::new(),
        }
    }

    pub fn set_run_cap(&self, cap: Cap) {
        lock(&self.accounts).set_run_cap(cap);
        self.changed.notify_waiters();
    }

    pub fn set_cap(&self, account: &str, cap: Cap) {
        lock(&self.accounts).set_cap(account, cap);
        self.changed.notify_waiters();
    }

    pub fn set_parked(&self, parked: HashSet<String>) {
        let mut accounts = lock(&self.accounts);
        if accounts.parked != parked {
            accounts.parked = parked;
            self.changed.notify_waiters();
        }
    }

    /// Whether a call of the account has waited, as parked, since this was last asked.
    pub fn take_was_parked(&self, account: &str) -> bool {
        lock(&self.accounts).take_was_parked(account)
    }

    pub async fn wait_while_parked(&self, account: &str) {
        loop {
            let changed = self.changed.notified();
            if !lock(&self.accounts).check_if_parked(account) {
                return;
            }
            changed.await;
        }
    }

    pub fn forget_prompts(&self, account: &str) {
        lock(&self.accounts).forget_prompts(account);
    }

    /// Charges for a call that did not go through the meter. Returns whether tokens are left under
    /// both the account's cap and the run's.
    pub async fn charge_reported(&self, account: &str, spend: Spend) -> bool {
        let (call, reached_cap) = {
            let mut accounts = lock(&self.accounts);
            accounts.charge(account, spend);
            (accounts.next_call_number(), accounts.reached_token_cap(account))
        };
        self.record(Fact::Settled { call, account: account.into(), spend, is_assumed: false })
            .await;
        let Some(limit) = reached_cap else { return true };
        self.record(Fact::Capped { account: account.into(), limit }).await;
        false
    }

    /// Waits until the call fits under every cap, reserves its cost, and journals the reservation.
    /// Gives `None` if the account is parked meanwhile.
    pub async fn reserve(
        self: &Arc<Self>,
        plan: &Arc<PlannedCall>,
    ) -> Result<Option<Reservation>, Refusal> {
        let Some((call, bound)) = self.wait_for_admission(plan).await? else { return Ok(None) };
        let stored = (self.journal)(Fact::Reserved { call, account: plan.account.clone(), bound });
        // Make the reservation before the await, so that it settles even if this future is dropped.
        let reservation = Reservation::new(self.clone(), plan.clone(), call, bound);
        if stored.await.is_err() {
            return Err(Refusal::not_journalled());
        }
        Ok(Some(reservation))
    }

    /// Returns the call's number and the spend that is reserved for it.
    async fn wait_for_admission(
        &self,
        plan: &PlannedCall,
    ) -> Result<Option<(u64, Spend)>, Refusal> {
        let ticket = Ticket::new(self);
        loop {
            // Subscribe before checking, so that no change is missed in between.
            let changed = self.changed.notified();
            match ticket.try_admit(plan) {
                Admission::Admitted { call, bound } => return Ok(Some((call, bound))),
                Admission::Parked => return Ok(None),
                Admission::Wait { .. } => changed.await,
                Admission::Capped(limit) => {
                    // Leave the queue first, so that later calls don't wait for the journal too.
                    drop(ticket);
                    self.record(Fact::Capped { account: plan.account.clone(), limit }).await;
                    return Err(Refusal::capped(limit));
                }
                Admission::PriceUnknown => return Err(Refusal::price_unknown(&plan.model)),
            }
        }
    }

    async fn record(&self, fact: Fact) {
        wait_until_stored((self.journal)(fact)).await;
    }
}

/// A call's place in the queue for admission. Dropping it leaves the queue.
struct Ticket<'a> {
    ledger: &'a Ledger,
    number: u64,
}

impl<'a> Ticket<'a> {
    fn new(ledger: &'a Ledger) -> Self {
        Self { ledger, number: lock(&ledger.accounts).next_ticket_number() }
    }

    /// Asks for admission, and joins the queue if the call must wait.
    fn try_admit(&self, plan: &PlannedCall) -> Admission {
        let mut accounts = lock(&self.ledger.accounts);
        let admission = accounts.admit(plan, self.number);
        if let Admission::Wait { for_run_cap } = admission {
            let waiting = WaitingCall { account: plan.account.clone(), for_run_cap };
            let previous = accounts.queue.insert(self.number, waiting);
            let waited_for_run_cap = previous.is_some_and(|previous| previous.for_run_cap);
            if waited_for_run_cap && !for_run_cap {
                // This call no longer holds up the calls of other accounts.
                self.ledger.changed.notify_waiters();
            }
        }
        admission
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let was_waiting = lock(&self.ledger.accounts).queue.remove(&self.number).is_some();
        if was_waiting {
            self.ledger.changed.notify_waiters();
        }
    }
}
