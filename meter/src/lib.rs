//! The gateway between pleach's agents and model providers: keys, caps, prices and back-off.
//!
//! [`Meter::call`] takes an agent's request through these steps:
//!
//! 1. `ask` reads it, and `prompt` and `memory` put an upper bound on its input.
//! 2. `ledger` reserves that bound and an output limit under every cap, and journals it.
//! 3. `upstream` sends it with the real key. `trouble` names a refusal, `retry` decides what follows, and `health`
//!    shares the wait or the halt among all callers.
//! 4. `relay` passes the answer on while `usage` reads its cost, and settles before the agent sees the end.

mod ask;
mod catalog;
mod fact;
mod health;
mod http;
mod json;
mod ledger;
mod memory;
mod meter;
mod price;
mod prompt;
mod provider;
mod relay;
mod retry;
mod spend;
mod trouble;
mod upstream;
mod usage;

pub use catalog::Catalog;
pub use fact::{Book, Fact, Halt};
pub use http::{Request, Response};
pub use meter::{Meter, Options};
pub use price::Price;
pub use provider::{LimitField, Provider, ProviderConfig, SetupError, Wire, presets};
pub use spend::{Cap, Limit, Spend, Tokens, weighted};

/// Locks a mutex even if a holder panicked: calls must still settle while the process winds down.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
