//! What a model's tokens cost.

use serde::{Deserialize, Serialize};

use crate::Tokens;

/// US dollars for a million tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: Rate,
    output: Rate,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_read: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_write: Option<Rate>,
    /// For cache entries that the request asks to keep for an hour or more.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_write_long: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    long_context: Option<LongContext>,
}

/// A call whose prompt has more than `above` tokens costs this many times as much, from its first token on.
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

impl Price {
    /// The cost in billionths of a dollar, where `long_writes` of the cache writes were long-lived.
    pub(crate) fn cost(&self, tokens: Tokens, long_writes: u64) -> u64 {
        let long_writes = long_writes.min(tokens.cache_write);
        let [input, read, write, long_write] = self.prompt_rates();
        let prompt = [
            (tokens.input, input),
            (tokens.cache_read, read),
            (tokens.cache_write - long_writes, write),
            (long_writes, long_write),
        ];
        self.sum(&prompt, tokens)
    }

    /// The most that these tokens can cost, however the provider sorts the prompt into buckets.
    pub(crate) fn worst_cost(&self, tokens: Tokens, long_cache: bool) -> u64 {
        let [input, read, write, long_write] = self.prompt_rates();
        let rate = input.max(read).max(write).max(if long_cache { long_write } else { 0.0 });
        self.sum(&[(tokens.prompt(), rate)], tokens)
    }

    /// Cache rates that were left out take the makers' usual surcharges and no discount.
    fn prompt_rates(&self) -> [f64; 4] {
        let or_input_times =
            |rate: Option<Rate>, times: f64| rate.map_or(self.input.0 * times, |rate| rate.0);
        let write = or_input_times(self.cache_write, 1.25);
        let long_write = or_input_times(self.cache_write_long, 2.0).max(write);
        [self.input.0, or_input_times(self.cache_read, 1.0), write, long_write]
    }

    fn sum(&self, prompt: &[(u64, f64)], tokens: Tokens) -> u64 {
        // A tier never lowers the price, or an upper bound on tokens would be none on dollars.
        let (input_times, output_times) = match &self.long_context {
            Some(tier) if tokens.prompt() > tier.above => {
                (tier.input_times.0.max(1.0), tier.output_times.0.max(1.0))
            }
            _ => (1.0, 1.0),
        };
        // Whole trillionths of a dollar for each token keep the sum exact.
        let pico =
            |count: u64, rate: f64| u128::from(count).saturating_mul((rate * 1e6).round() as u128);
        let total = prompt
            .iter()
            .map(|&(count, rate)| pico(count, rate * input_times))
            .fold(pico(tokens.output, self.output.0 * output_times), u128::saturating_add);
        u64::try_from(total.div_ceil(1000)).unwrap_or(u64::MAX)
    }
}
