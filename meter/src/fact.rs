//! The facts that the meter sends to the journal. They are stored, so their serialised form only grows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::RecvError;

use crate::{Limit, Spend};

/// Sends a fact to the journal, and returns a receiver that resolves once the fact is stored.
///
/// A call is sent only after its `Reserved` is stored. `Settled`, `Capped` and `Halted` are stored
/// before the caller sees the end of the answer or the refusal. The function must not block, since
/// it also runs when a call is dropped.
pub type FactSink = Arc<dyn Fn(Fact) -> oneshot::Receiver<()> + Send + Sync>;

/// Waits for the journal to store a fact whose loss does not change the outcome of the call.
pub(crate) async fn wait_until_stored(stored: impl Future<Output = Result<(), RecvError>>) {
    if let Err(error) = stored.await {
        tracing::warn!(%error, "the journal did not store a fact from the meter");
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "snake_case")]
pub enum Fact {
    /// A call is about to be sent. `bound` stays charged if no `Settled` follows.
    Reserved { call: u64, account: String, bound: Spend },
    /// A call has ended, and `spend` replaces its bound. Each `Reserved` gets exactly one.
    Settled {
        call: u64,
        account: String,
        spend: Spend,
        /// The provider reported no output count, so the whole output limit is charged.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_assumed: bool,
    },
    /// A call was refused because it does not fit under a cap.
    Capped { account: String, limit: Limit },
    /// Every call to a provider waits until this Unix time.
    Throttled { until_ms: u64, why: String },
    /// A provider gets no more calls from this meter. The message is one line, with the cause and the fix.
    Halted { halt: Halt, message: String },
}

/// A failure that only a person can fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    BadKey,
    NoCredit,
    /// A long usage window is used up, and the provider named no reset worth waiting for.
    Quota,
    /// The provider reported more usage than was reserved, so the caps can't be relied on.
    Overspent,
    /// The retries are used up, or the base URL leads to no model server.
    Unreachable,
    UnknownModel,
    /// The key is good, but its account is on hold or needs a setting that calls lack.
    Account,
}
