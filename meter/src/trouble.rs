//! Remembers why an account's last call brought no answer, so that its agent is not blamed for that.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::lock;

/// An account whose calls fail this often, while the provider serves others, is the likely cause.
const MAX_LONE_FAILURES: u32 = 5;

/// Why an account's last call brought no answer. Each text is one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The provider failed, or the call had to wait for money. The same call may yet succeed.
    Interrupted(String),
    /// The provider or the meter found fault with the request.
    Rejected(String),
    /// The model or its provider refuses what the conversation holds. No more calls are sent for it.
    Declined(String),
}

#[derive(Default)]
pub(crate) struct Troubles {
    by_account: Mutex<HashMap<String, Record>>,
}

#[derive(Default)]
struct Record {
    last: Option<Trouble>,
    /// It stays at its limit, so that the verdict outlasts an agent's own retries.
    lone_failures: u32,
    /// It is set from a failure until the account's next success.
    successes: Option<SuccessCounts>,
}

/// The provider's count of successful calls, at two of an account's failures.
struct SuccessCounts {
    at_first: u64,
    at_latest: u64,
}

impl Troubles {
    pub fn record(&self, account: &str, trouble: Trouble) {
        let mut by_account = lock(&self.by_account);
        let record = by_account.entry(account.to_owned()).or_default();
        if !record.is_declined() {
            record.last = Some(trouble);
        }
    }

    pub fn record_success(&self, account: &str) {
        let mut by_account = lock(&self.by_account);
        if by_account.get(account).is_some_and(|record| !record.is_declined()) {
            by_account.remove(account);
        }
    }

    /// Counts a failure that the request may have caused. Returns whether it probably did.
    pub fn count_failure(&self, account: &str, successes: u64) -> bool {
        let mut by_account = lock(&self.by_account);
        let others_fail =
            by_account.iter().any(|(name, other)| name != account && other.successes.is_some());
        let record = by_account.entry(account.to_owned()).or_default();
        let earlier = record
            .successes
            .get_or_insert(SuccessCounts { at_first: successes, at_latest: successes });
        if earlier.at_latest < successes || (earlier.at_first < successes && !others_fail) {
            record.lone_failures += 1;
        }
        earlier.at_latest = successes;
        record.lone_failures >= MAX_LONE_FAILURES
    }

    pub fn why_declined(&self, account: &str) -> Option<String> {
        match &lock(&self.by_account).get(account)?.last {
            Some(Trouble::Declined(why)) => Some(why.clone()),
            _ => None,
        }
    }

    pub fn take(&self, account: &str) -> Option<Trouble> {
        let mut by_account = lock(&self.by_account);
        let record = by_account.get_mut(account)?;
        let last = record.last.take();
        if !matches!(last, Some(Trouble::Interrupted(_))) {
            by_account.remove(account);
        }
        last
    }
}

impl Record {
    fn is_declined(&self) -> bool {
        matches!(self.last, Some(Trouble::Declined(_)))
    }
}
