//! Works out what a model's tokens cost.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Tokens, Wire};

const PICO_PER_NANO: u128 = 1000;

/// A model's rates, in US dollars for a million tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: Rate,
    output: Rate,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_read: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_write: Option<Rate>,
    /// The rate for cache entries that the request asks to keep for an hour or more.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_write_long: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    long_context: Option<LongContext>,
}

/// A surcharge for prompts of more than `above` tokens. It multiplies the cost of the whole call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LongContext {
    above: u64,
    input_times: Rate,
    output_times: Rate,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = String;

    fn try_from(rate: f64) -> Result<Self, String> {
        if rate.is_finite() && rate >= 0.0 {
            Ok(Self(rate))
        } else {
            Err(format!("{rate} is no price: give a finite number that is zero or more"))
        }
    }
}

/// How a call was served. An account's settings can pick a dearer way without the request asking.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tier {
    /// OpenAI's priority processing, or Anthropic's fast mode. Each costs twice as much.
    is_fast: bool,
    /// Anthropic's inference in the US only, which costs a tenth more.
    is_regional: bool,
    /// OpenAI's `ultrafast`, whose price is not published.
    pub is_unpriced: bool,
    /// Whether the answer named any tier, even the standard one.
    pub is_named: bool,
}

impl Tier {
    /// The dearest tier in which a provider may serve a request that the meter lets through.
    pub fn dearest(wire: Wire) -> Self {
        let is_messages = wire == Wire::Messages;
        Self { is_fast: !is_messages, is_regional: is_messages, ..Self::default() }
    }

    /// Takes in what an event's payload says. A later event overrides an earlier one.
    pub fn update(&mut self, payload: &Value) {
        let usage = &payload["usage"];
        if let Some(name) = payload["service_tier"].as_str().or(usage["speed"].as_str()) {
            self.is_named = true;
            self.is_fast = matches!(name, "priority" | "fast" | "ultrafast");
            self.is_unpriced = name == "ultrafast";
        }
        if let Some(area) = usage["inference_geo"].as_str() {
            self.is_named = true;
            self.is_regional = area == "us";
        }
    }

    fn factor(self) -> f64 {
        let for_speed = if self.is_fast { 2.0 } else { 1.0 };
        let for_region = if self.is_regional { 1.1 } else { 1.0 };
        for_speed * for_region
    }
}

/// The rates that apply to a call, with every default filled in.
struct EffectiveRates {
    input: f64,
    cache_read: f64,
    cache_write: f64,
    cache_write_long: f64,
    output: f64,
}

impl Price {
    /// The cost in billionths of a dollar, where `long_cache_writes` of the cache writes were long-lived.
    pub(crate) fn cost(&self, tokens: Tokens, long_cache_writes: u64, tier: Tier) -> u64 {
        let rates = self.rates_for(tokens, tier);
        let long_cache_writes = long_cache_writes.min(tokens.cache_write);
        total_nano_usd(&[
            (tokens.input, rates.input),
            (tokens.cache_read, rates.cache_read),
            (tokens.cache_write - long_cache_writes, rates.cache_write),
            (long_cache_writes, rates.cache_write_long),
            (tokens.output, rates.output),
        ])
    }

    /// The most that these tokens can cost, however much of the prompt the provider caches.
    pub(crate) fn max_cost(&self, tokens: Tokens, uses_long_cache: bool, tier: Tier) -> u64 {
        let rates = self.rates_for(tokens, tier);
        let mut prompt_rate = rates.input.max(rates.cache_read).max(rates.cache_write);
        if uses_long_cache {
            prompt_rate = prompt_rate.max(rates.cache_write_long);
        }
        total_nano_usd(&[(tokens.prompt(), prompt_rate), (tokens.output, rates.output)])
    }

    fn rates_for(&self, tokens: Tokens, tier: Tier) -> EffectiveRates {
        // A missing cache rate gets the surcharge that providers usually take, and no discount.
        let input = self.input.0;
        let cache_read = self.cache_read.map_or(input, |rate| rate.0);
        let cache_write = self.cache_write.map_or(input * 1.25, |rate| rate.0);
        let cache_write_long = self.cache_write_long.map_or(input * 2.0, |rate| rate.0);

        // A factor below 1 is ignored. If a longer prompt could cost less, an upper bound on tokens
        // would give no upper bound on dollars.
        let mut input_factor = tier.factor();
        let mut output_factor = tier.factor();
        if let Some(long_context) = &self.long_context
            && tokens.prompt() > long_context.above
        {
            input_factor *= long_context.input_times.0.max(1.0);
            output_factor *= long_context.output_times.0.max(1.0);
        }

        EffectiveRates {
            input: input * input_factor,
            cache_read: cache_read * input_factor,
            cache_write: cache_write * input_factor,
            cache_write_long: cache_write_long.max(cache_write) * input_factor,
            output: self.output.0 * output_factor,
        }
    }
}

/// Adds up token counts times their rates, and rounds up to billionths of a dollar.
fn total_nano_usd(counts_and_rates: &[(u64, f64)]) -> u64 {
    // Count in whole trillionths of a dollar, so that the sum is exact.
    let mut pico_usd: u128 = 0;
    for &(count, usd_per_million) in counts_and_rates {
        let pico_usd_per_token = (usd_per_million * 1e6).round() as u128;
        pico_usd = pico_usd.saturating_add(u128::from(count).saturating_mul(pico_usd_per_token));
    }
    u64::try_from(pico_usd.div_ceil(PICO_PER_NANO)).unwrap_or(u64::MAX)
}
