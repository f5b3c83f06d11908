//! The units of spending: tokens, dollars and the caps on them.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

pub(crate) const NANO_PER_USD: f64 = 1e9;

/// Token counts in four buckets that never overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
}

impl Tokens {
    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output)
    }

    /// The tokens that the model read, cached or not.
    pub(crate) fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

impl Add for Tokens {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            output: self.output.saturating_add(other.output),
        }
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// The number that token caps count: cache reads times their weight, and all other tokens in full.
pub fn weighted(tokens: Tokens, cache_read_weight: f64) -> u64 {
    let cache_read = (tokens.cache_read as f64 * cache_read_weight).round() as u64;
    Tokens { cache_read, ..tokens }.total()
}

/// Tokens and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    pub tokens: Tokens,
    /// Billionths of a US dollar, or `None` if no price is known.
    pub nano_usd: Option<u64>,
}

impl Spend {
    pub fn usd(&self) -> Option<f64> {
        self.nano_usd.map(|nano| nano as f64 / NANO_PER_USD)
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let nano_usd = match (self.nano_usd, other.nano_usd) {
            (Some(left), Some(right)) => Some(left.saturating_add(right)),
            (Some(known), None) | (None, Some(known)) => Some(known),
            (None, None) => None,
        };
        Self { tokens: self.tokens + other.tokens, nano_usd }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// The most that an account or a run may spend. `None` sets no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cap {
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

impl Cap {
    pub(crate) fn nano_usd(&self) -> Option<u64> {
        self.usd.map(|usd| (usd * NANO_PER_USD).round() as u64)
    }
}

/// The cap under which a call did not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    WorkerTokens,
    WorkerUsd,
    RunTokens,
    RunUsd,
}

impl Limit {
    pub(crate) fn setting_name(self) -> &'static str {
        match self {
            Self::WorkerTokens => "worker_tokens",
            Self::WorkerUsd => "worker_usd",
            Self::RunTokens => "run_tokens",
            Self::RunUsd => "run_usd",
        }
    }

    pub(crate) fn is_run_limit(self) -> bool {
        matches!(self, Self::RunTokens | Self::RunUsd)
    }
}
