//! The gateway between pleach's agents and model providers: keys, caps, prices and back-off.
//!
//! [`Meter::call`] takes an agent's request through these steps:
//!
//! 1. `request_body` parses it, and `request_fields` refuses what has no bound.
//!    `prompt` and `prompt_history` put an upper bound on its input.
//! 2. `ledger` reserves that bound and an output limit under every cap, and journals the reservation.
//! 3. `upstream` sends it with the real key. If that fails, `provider_error` classifies the error,
//!    `retry` decides what to do next, and `health` applies the back-off or halt to all callers.
//! 4. `relay` passes the answer on while `progress` follows its events. The call is settled before
//!    the agent sees the end of the answer.

mod catalog;
mod compat;
mod fact;
mod health;
mod http;
mod json;
mod key_check;
mod ledger;
mod meter;
mod price;
mod progress;
mod prompt;
mod prompt_history;
mod provider;
mod provider_error;
mod relay;
mod request_body;
mod request_fields;
mod retry;
mod spend;
mod trouble;
mod upstream;
mod usage;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use catalog::Catalog;
pub use compat::*;
pub use fact::{Fact, FactSink, Halt};
pub use http::{ModelRequest, ModelResponse};
pub use meter::{Meter, Options};
pub use price::Price;
pub use provider::{LimitField, Provider, ProviderConfig, SetupError, Wire, presets};
pub use spend::{Cap, Limit, Spend, Tokens, weighted};
pub use trouble::Trouble;

/// Locks a mutex even if a holder panicked: calls must still settle while the process shuts down.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
