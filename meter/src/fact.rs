//! What the meter tells the journal. These are stored, so their serialised form must stay readable.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::{Limit, Spend};

/// The journal: takes a fact, and resolves the receiver once it is stored.
///
/// A call is sent only after its `Reserved` is stored. `Settled`, `Capped` and `Halted` are stored before the caller
/// sees the end of the answer or the refusal. The function must not block, since it also runs when a call is dropped.
pub type Book = Arc<dyn Fn(Fact) -> oneshot::Receiver<()> + Send + Sync>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "snake_case")]
pub enum Fact {
    /// A call is about to be sent. `bound` stays charged if no `Settled` follows.
    Reserved { call: u64, account: String, bound: Spend },
    /// Replaces the call's bound. There is exactly one for each `Reserved`.
    Settled { call: u64, account: String, spend: Spend },
    /// A call was refused because it does not fit under a cap.
    Capped { account: String, limit: Limit },
    /// Every call to a provider waits until this Unix time.
    Throttled { until_ms: u64, why: String },
    /// A provider gets no more calls from this meter. The message is one line, with the cause and the mend.
    Halted { halt: Halt, message: String },
}

/// A failure that only a person can mend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    BadKey,
    NoCredit,
    /// A long usage window is used up, and the provider named no reset worth waiting for.
    Quota,
    /// The provider reported more usage than was reserved, so the caps can't be relied on.
    Overspent,
    /// Retries are used up, or the base URL leads to no model server.
    Unreachable,
    UnknownModel,
}
