//! The budgets of the run and of each account, and the rule that admits a call under them.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::PlannedCall;
use crate::prompt_history::PromptHistory;
use crate::{Cap, Limit, Options, Spend, Tokens, weighted};

#[derive(Default)]
pub(super) struct Accounts {
    pub cache_read_weight: f64,
    run_budget: Budget,
    by_name: HashMap<String, Account>,
    /// The calls that are admitted and not yet settled, by call number.
    open_calls: BTreeMap<u64, OpenCall>,
    /// The calls that wait for admission, by ticket number.
    pub queue: BTreeMap<u64, WaitingCall>,
    /// The accounts whose calls wait, so that the rest of the run's cap goes to others.
    pub parked: HashSet<String>,
    next_call: u64,
    last_ticket: u64,
}

#[derive(Default)]
struct Account {
    budget: Budget,
    history: PromptHistory,
    was_parked: bool,
}

/// A cap, and the settled spend that counts against it.
#[derive(Clone, Copy, Default)]
struct Budget {
    cap: Cap,
    settled: Spend,
}

struct OpenCall {
    account: String,
    bound: Spend,
}

pub(super) struct WaitingCall {
    pub account: String,
    /// A call that waits for the run's cap holds up all later calls. Any other waiting call holds
    /// up only those of its own account.
    pub for_run_cap: bool,
}

pub(super) enum Admission {
    Admitted {
        call: u64,
        bound: Spend,
    },
    /// The call may fit once open calls have settled, or earlier ones have been admitted.
    Wait {
        for_run_cap: bool,
    },
    /// The call would not fit even if no other call were open.
    Capped(Limit),
    /// A dollar cap applies, and the model has no price.
    PriceUnknown,
    Parked,
}

impl Accounts {
    pub fn new(options: &Options) -> Self {
        let mut accounts = Self {
            cache_read_weight: options.cache_read_weight,
            next_call: options.first_call,
            ..Self::default()
        };
        accounts.set_run_cap(options.run_cap);
        for (account, &spend) in &options.spent {
            accounts.charge(account, spend);
        }
        accounts
    }

    pub fn set_run_cap(&mut self, cap: Cap) {
        self.run_budget.cap = cap;
    }

    pub fn set_cap(&mut self, account: &str, cap: Cap) {
        self.account(account).budget.cap = cap;
    }

    pub fn remember_prompt(&mut self, plan: &PlannedCall, tokens: Tokens) {
        self.account(&plan.account).history.remember(&plan.prompt, tokens);
    }

    pub fn forget_prompts(&mut self, account: &str) {
        if let Some(account) = self.by_name.get_mut(account) {
            account.history = PromptHistory::default();
        }
    }

    /// Whether a call of the account must wait now. The answer is kept for `take_was_parked`.
    pub fn check_if_parked(&mut self, account: &str) -> bool {
        let is_parked = self.parked.contains(account);
        self.account(account).was_parked |= is_parked;
        is_parked
    }

    pub fn take_was_parked(&mut self, account: &str) -> bool {
        std::mem::take(&mut self.account(account).was_parked)
    }

    pub fn has_dollar_cap(&mut self, account: &str) -> bool {
        self.account(account).budget.cap.usd.is_some() || self.run_budget.cap.usd.is_some()
    }

    pub fn next_call_number(&mut self) -> u64 {
        let call = self.next_call;
        self.next_call = call.wrapping_add(1);
        call
    }

    pub fn next_ticket_number(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }

    pub fn charge(&mut self, account: &str, spend: Spend) {
        self.account(account).budget.settled += spend;
        self.run_budget.settled += spend;
    }

    /// Replaces an open call's reservation with what the call cost.
    pub fn settle(&mut self, call: u64, account: &str, spend: Spend) {
        self.open_calls.remove(&call);
        self.charge(account, spend);
    }

    /// The token cap, the account's or else the run's, under which nothing is left.
    pub fn reached_token_cap(&mut self, account: &str) -> Option<Limit> {
        let weight = self.cache_read_weight;
        if self.account(account).budget.is_out_of_tokens(weight) {
            Some(Limit::WorkerTokens)
        } else if self.run_budget.is_out_of_tokens(weight) {
            Some(Limit::RunTokens)
        } else {
            None
        }
    }

    /// Decides whether a call may be sent now, and if so reserves the most that it can cost.
    pub fn admit(&mut self, plan: &PlannedCall, ticket: u64) -> Admission {
        if self.parked.contains(&plan.account) {
            return Admission::Parked;
        }
        let account = self.account(&plan.account);
        let budget = account.budget;
        let input = account.history.max_input_tokens(&plan.prompt, budget.settled.tokens.output);
        if self.has_dollar_cap(&plan.account) && plan.price.is_none() {
            return Admission::PriceUnknown;
        }

        // Only settled spend can refuse a call or lower its output limit. Open calls merely delay
        // it, because they usually cost much less than was reserved for them.
        let bound_with =
            |output: u64| plan.max_spend(input, output.saturating_add(plan.reasoning_allowance));
        let cap_exceeded_by = |output| {
            let bound = bound_with(output);
            self.exceeded_cap(budget, bound, bound)
        };
        if let Some(limit) = cap_exceeded_by(plan.min_output) {
            return Admission::Capped(limit);
        }
        let fits = |output| cap_exceeded_by(output).is_none();
        let output = highest_that_fits(plan.min_output, plan.max_output, fits);
        let bound = bound_with(output);

        if let Some(limit) = self.exceeded_cap_with_open_calls(&plan.account, budget, bound) {
            return Admission::Wait { for_run_cap: limit.is_run_limit() };
        }
        if self.is_behind_waiting_call(&plan.account, ticket) {
            return Admission::Wait { for_run_cap: false };
        }

        let call = self.next_call_number();
        self.open_calls.insert(call, OpenCall { account: plan.account.clone(), bound });
        Admission::Admitted { call, bound }
    }

    fn account(&mut self, name: &str) -> &mut Account {
        self.by_name.entry(name.to_owned()).or_default()
    }

    /// Whether an earlier call waits for the same budget. Calls are admitted in order, so that a
    /// run of small ones can't starve a large one.
    fn is_behind_waiting_call(&self, account: &str, ticket: u64) -> bool {
        let mut earlier = self.queue.range(..ticket);
        earlier.any(|(_, waiting)| waiting.for_run_cap || waiting.account == account)
    }

    /// The first cap that would be exceeded if a new call and every open call cost their bounds.
    fn exceeded_cap_with_open_calls(
        &self,
        account: &str,
        budget: Budget,
        bound: Spend,
    ) -> Option<Limit> {
        let mut account_extra = bound;
        let mut run_extra = bound;
        for open in self.open_calls.values() {
            run_extra += open.bound;
            if open.account == account {
                account_extra += open.bound;
            }
        }
        self.exceeded_cap(budget, account_extra, run_extra)
    }

    /// The first cap that would be exceeded if the account and the run spent this much more.
    fn exceeded_cap(
        &self,
        budget: Budget,
        account_extra: Spend,
        run_extra: Spend,
    ) -> Option<Limit> {
        if budget.would_exceed_tokens(account_extra, self.cache_read_weight) {
            Some(Limit::WorkerTokens)
        } else if budget.would_exceed_usd(account_extra) {
            Some(Limit::WorkerUsd)
        } else if self.run_budget.would_exceed_tokens(run_extra, self.cache_read_weight) {
            Some(Limit::RunTokens)
        } else if self.run_budget.would_exceed_usd(run_extra) {
            Some(Limit::RunUsd)
        } else {
            None
        }
    }
}

impl Budget {
    fn is_out_of_tokens(&self, cache_read_weight: f64) -> bool {
        let Some(cap) = self.cap.tokens else { return false };
        weighted(self.settled.tokens, cache_read_weight) >= cap
    }

    fn would_exceed_tokens(&self, extra: Spend, cache_read_weight: f64) -> bool {
        let Some(cap) = self.cap.tokens else { return false };
        weighted(self.settled.tokens + extra.tokens, cache_read_weight) > cap
    }

    fn would_exceed_usd(&self, extra: Spend) -> bool {
        let Some(cap) = self.cap.nano_usd() else { return false };
        (self.settled + extra).nano_usd.is_some_and(|total| total > cap)
    }
}

/// Finds by binary search the highest number from `low` to `high` that fits. `low` must fit.
fn highest_that_fits(mut low: u64, mut high: u64, fits: impl Fn(u64) -> bool) -> u64 {
    while low < high {
        let middle = high - (high - low) / 2;
        if fits(middle) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    low
}
