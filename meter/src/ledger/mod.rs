//! The accounts: what is settled, what is reserved, and who waits for room under a cap.

mod reservation;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::http::Refusal;
use crate::memory::Memory;
use crate::prompt::Prompt;
use crate::{Book, Cap, Fact, Limit, Options, Price, Spend, Tokens, lock, weighted};

pub(crate) use reservation::Reservation;

/// What a call may come to cost.
pub(crate) struct Order {
    pub account: String,
    pub model: String,
    pub price: Option<Price>,
    pub prompt: Prompt,
    pub least_output: u64,
    pub most_output: u64,
}

impl Order {
    fn bound(&self, input: u64, output: u64) -> Spend {
        let tokens = Tokens { input, output, ..Tokens::default() };
        Spend {
            tokens,
            nano_usd: self
                .price
                .as_ref()
                .map(|price| price.worst_cost(tokens, self.prompt.long_cache)),
        }
    }
}

pub(crate) struct Ledger {
    book: Book,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    cache_read_weight: f64,
    run: Purse,
    accounts: HashMap<String, Account>,
    /// Accounts and bounds of the calls under way.
    open: BTreeMap<u64, (String, Spend)>,
    /// Calls that wait for room, by ticket: their account, and whether it is the run's cap that keeps them out.
    waiting: BTreeMap<u64, (String, bool)>,
    next_call: u64,
    next_ticket: u64,
}

#[derive(Default)]
struct Account {
    purse: Purse,
    memory: Memory,
}

#[derive(Clone, Copy, Default)]
struct Purse {
    cap: Cap,
    settled: Spend,
}

enum Verdict {
    Admit { call: u64, bound: Spend },
    Wait { on_run: bool },
    Capped(Limit),
    Unpriced,
}

impl Ledger {
    pub fn new(options: &Options) -> Self {
        let mut state = State {
            cache_read_weight: options.cache_read_weight,
            next_call: options.first_call,
            ..State::default()
        };
        state.run.cap = options.run_cap;
        for (account, &spend) in &options.spent {
            state.charge(account, spend);
        }
        Self { book: options.book.clone(), state: Mutex::new(state), changed: Notify::new() }
    }

    pub fn set_run_cap(&self, cap: Cap) {
        lock(&self.state).run.cap = cap;
        self.changed.notify_waiters();
    }

    pub fn set_cap(&self, account: &str, cap: Cap) {
        lock(&self.state).account(account).purse.cap = cap;
        self.changed.notify_waiters();
    }

    pub fn forget(&self, account: &str) {
        if let Some(account) = lock(&self.state).accounts.get_mut(account) {
            account.memory = Memory::default();
        }
    }

    pub async fn charge_reported(&self, account: &str, spend: Spend) -> bool {
        let (call, passed) = {
            let mut state = lock(&self.state);
            state.charge(account, spend);
            state.next_call += 1;
            let purses = [
                (state.account(account).purse, Limit::WorkerTokens),
                (state.run, Limit::RunTokens),
            ];
            let is_spent = |purse: &Purse| {
                purse.cap.tokens.is_some_and(|cap| {
                    weighted(purse.settled.tokens, state.cache_read_weight) >= cap
                })
            };
            (
                state.next_call - 1,
                purses.iter().find(|(purse, _)| is_spent(purse)).map(|(_, limit)| *limit),
            )
        };
        _ = (self.book)(Fact::Settled { call, account: account.into(), spend }).await;
        if let Some(limit) = passed {
            _ = (self.book)(Fact::Capped { account: account.into(), limit }).await;
        }
        passed.is_none()
    }

    /// Waits for room under every cap, takes it, and returns once that is in the journal.
    pub async fn reserve(self: &Arc<Self>, order: &Arc<Order>) -> Result<Reservation, Refusal> {
        let ticket = Ticket::new(self);
        let (call, bound) = loop {
            let changed = self.changed.notified();
            match ticket.try_admit(order) {
                Verdict::Admit { call, bound } => break (call, bound),
                Verdict::Wait { .. } => changed.await,
                Verdict::Capped(limit) => {
                    drop(ticket);
                    _ = (self.book)(Fact::Capped { account: order.account.clone(), limit }).await;
                    return Err(Refusal::capped(limit));
                }
                Verdict::Unpriced => {
                    return Err(Refusal::invalid(format!(
                        "a dollar cap is set and `{0}` has no known price: add [prices.\"{0}\"] to \
                         ~/.config/pleach/config.toml, or cap tokens instead",
                        order.model
                    )));
                }
            }
        };
        drop(ticket);
        let stored = (self.book)(Fact::Reserved { call, account: order.account.clone(), bound });
        let reservation = Reservation::new(self.clone(), order.clone(), call, bound);
        match stored.await {
            Ok(()) => Ok(reservation),
            Err(_) => Err(Refusal::new(
                503,
                "api_error",
                "pleach could not journal the call, so did not send it".into(),
            )),
        }
    }
}

impl State {
    fn account(&mut self, name: &str) -> &mut Account {
        self.accounts.entry(name.to_owned()).or_default()
    }

    fn charge(&mut self, account: &str, spend: Spend) {
        self.account(account).purse.settled += spend;
        self.run.settled += spend;
    }

    fn admit(&mut self, order: &Order, ticket: u64) -> Verdict {
        let Account { purse, memory } = self.account(&order.account);
        let (purse, input) = (*purse, memory.bound(&order.prompt, purse.settled.tokens.output));
        if order.price.is_none() && purse.cap.usd.or(self.run.cap.usd).is_some() {
            return Verdict::Unpriced;
        }

        // Only settled spend caps a call or lowers its limit, since most of an open reservation comes back.
        let broken_at = |output| {
            let bound = order.bound(input, output);
            self.broken_cap(purse, bound, bound)
        };
        if let Some(limit) = broken_at(order.least_output) {
            return Verdict::Capped(limit);
        }
        let output =
            highest(order.least_output, order.most_output, |output| broken_at(output).is_none());
        let bound = order.bound(input, output);

        let (mut in_account, mut in_run) = (bound, bound);
        for (account, open) in self.open.values() {
            in_run += *open;
            if *account == order.account {
                in_account += *open;
            }
        }
        if let Some(limit) = self.broken_cap(purse, in_account, in_run) {
            return Verdict::Wait { on_run: limit.binds_the_run() };
        }
        // Small calls must not keep taking the room for which an earlier, larger one waits.
        if self
            .waiting
            .range(..ticket)
            .any(|(_, (account, on_run))| *on_run || *account == order.account)
        {
            return Verdict::Wait { on_run: false };
        }

        let call = self.next_call;
        self.next_call = call.wrapping_add(1);
        self.open.insert(call, (order.account.clone(), bound));
        Verdict::Admit { call, bound }
    }

    /// The first cap that would break if the account and the run spent this much more.
    fn broken_cap(&self, account: Purse, in_account: Spend, in_run: Spend) -> Option<Limit> {
        let purses = [
            (account, in_account, Limit::WorkerTokens, Limit::WorkerUsd),
            (self.run, in_run, Limit::RunTokens, Limit::RunUsd),
        ];
        purses.into_iter().find_map(|(Purse { cap, settled }, more, token_limit, usd_limit)| {
            let total = settled + more;
            if cap.tokens.is_some_and(|cap| weighted(total.tokens, self.cache_read_weight) > cap) {
                return Some(token_limit);
            }
            cap.nano_usd().is_some_and(|cap| total.nano_usd > Some(cap)).then_some(usd_limit)
        })
    }
}

/// The highest number from `low` to `high` that fits, given that `low` does.
fn highest(mut low: u64, mut high: u64, fits: impl Fn(u64) -> bool) -> u64 {
    while low < high {
        let middle = high - (high - low) / 2;
        if fits(middle) { low = middle } else { high = middle - 1 }
    }
    low
}

/// A call's place in the queue, given up when dropped.
struct Ticket<'a> {
    ledger: &'a Ledger,
    number: u64,
}

impl<'a> Ticket<'a> {
    fn new(ledger: &'a Ledger) -> Self {
        let mut state = lock(&ledger.state);
        state.next_ticket += 1;
        Self { ledger, number: state.next_ticket }
    }

    fn try_admit(&self, order: &Order) -> Verdict {
        let mut state = lock(&self.ledger.state);
        let verdict = state.admit(order, self.number);
        if let Verdict::Wait { on_run } = verdict {
            let before = state.waiting.insert(self.number, (order.account.clone(), on_run));
            if !on_run && matches!(before, Some((_, true))) {
                // It no longer holds up other accounts.
                self.ledger.changed.notify_waiters();
            }
        }
        verdict
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if lock(&self.ledger.state).waiting.remove(&self.number).is_some() {
            self.ledger.changed.notify_waiters();
        }
    }
}
