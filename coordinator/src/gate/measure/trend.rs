//! Tells a real difference between two commits from noise, with as few runs as it takes.
//!
//! It is a sequential t-test on pairs of runs. Its evidence is a likelihood ratio, mixed over the
//! size of the effect, so looking at it after every pair does not raise the rate of false alarms.

use crate::settings::Measure;

/// Noise alone ever reaches this much evidence, in one direction, less than once in 200 times.
const CLEAR_EVIDENCE: f64 = 100.0;
/// The test is most sensitive to effects of about twice the noise.
const PRIOR_PRECISION: f64 = 0.25;
/// A number that is the same this many times on each commit is taken to have no noise.
const PAIRS_IF_STEADY: usize = 3;
/// After this many pairs, an effect that still points the wrong way is given up on.
const PAIRS_BEFORE_GIVING_UP: usize = 5;

/// What a commit must do to a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Demand {
    Gain,
    /// It may not lose more than the tolerance.
    NoLoss,
    Nothing,
}

/// One run on the earlier commit, and one on the new.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Pair {
    pub before: f64,
    pub after: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trend {
    Better,
    /// Any difference is within the noise or the tolerance.
    Level,
    Worse,
}

/// `None` if more runs could change the answer. Where a gain is demanded, a loss counts as level.
pub(super) fn trend(measure: &Measure, demand: Demand, pairs: &[Pair]) -> Option<Trend> {
    let is_steady = pairs.len() >= PAIRS_IF_STEADY && pairs.iter().all(|pair| *pair == pairs[0]);
    let gains: Vec<f64> =
        pairs.iter().map(|pair| measure.better.gain(pair.before, pair.after)).collect();
    let is_better = is_positive(&gains, is_steady);
    let mut is_worse = Some(false);
    if demand == Demand::NoLoss {
        let tolerance = measure.tolerance.of(mean(pairs.iter().map(|pair| pair.before)));
        let excess: Vec<f64> = gains.iter().map(|gain| -gain - tolerance).collect();
        is_worse = is_positive(&excess, is_steady);
    }
    match (is_better, is_worse) {
        (Some(true), _) => Some(Trend::Better),
        (_, Some(true)) => Some(Trend::Worse),
        (Some(false), Some(false)) => Some(Trend::Level),
        _ => None,
    }
}

/// It is exact for equal values, and does not overflow.
pub(super) fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let mut mean = 0.0;
    for (count, value) in (1..).zip(values) {
        mean += value / f64::from(count) - mean / f64::from(count);
    }
    mean
}

/// Whether the true mean of these differences is above zero. `None` if that is still open.
fn is_positive(differences: &[f64], is_steady: bool) -> Option<bool> {
    let sum: f64 = differences.iter().sum();
    if is_steady {
        return Some(sum > 0.0);
    }
    if sum > 0.0 && evidence(differences) >= CLEAR_EVIDENCE {
        return Some(true);
    }
    (differences.len() >= PAIRS_BEFORE_GIVING_UP && sum <= 0.0).then_some(false)
}

/// How much likelier these differences are with some effect than with none.
fn evidence(differences: &[f64]) -> f64 {
    // Only their proportions matter, and squares of huge or tiny values would be lost.
    let scale = differences.iter().fold(0.0, |largest: f64, it| largest.max(it.abs()));
    let sum: f64 = differences.iter().map(|it| it / scale).sum();
    let squares: f64 = differences.iter().map(|it| (it / scale).powi(2)).sum();
    let count = differences.len() as f64;
    let total = (count + PRIOR_PRECISION) * squares;
    (PRIOR_PRECISION / (count + PRIOR_PRECISION)).sqrt()
        * (total / (total - sum * sum)).powf(count / 2.0)
}

#[cfg(test)]
mod tests {
    use super::super::DEFAULT_MAX_RUNS;
    use super::*;
    use crate::settings::Better;

    fn measure(better: Better, tolerance: &str) -> Measure {
        Measure { command: String::new(), better, tolerance: tolerance.parse().unwrap() }
    }

    /// How many of 1,000 comparisons end with this trend, and their mean number of runs.
    /// Each run is normally distributed, with a deviation of 5%.
    fn simulate(measure: &Measure, demand: Demand, change: f64, wanted: Trend) -> (usize, f64) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noisy = |value: f64| {
            let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt()
                * (std::f64::consts::TAU * random.f64()).cos();
            value * (1.0 + 0.05 * normal)
        };
        let (mut count, mut runs) = (0, 0);
        for _ in 0..1000 {
            let mut pairs = Vec::new();
            let mut found = None;
            while found.is_none() && pairs.len() * 2 < usize::from(DEFAULT_MAX_RUNS) {
                pairs.push(Pair { before: noisy(100.0), after: noisy(100.0 * (1.0 + change)) });
                found = trend(measure, demand, &pairs);
            }
            count += usize::from(found == Some(wanted));
            runs += pairs.len() * 2;
        }
        (count, runs as f64 / 1000.0)
    }

    #[test]
    fn noise_does_not_land_and_real_gains_do() {
        for (better, sign) in [(Better::Lower, -1.0), (Better::Higher, 1.0)] {
            let [nothing, small, real] = [0.0, 0.05, 0.1].map(|gain| {
                simulate(&measure(better, "0"), Demand::Gain, sign * gain, Trend::Better)
            });
            println!(
                "{better:?} (landed, mean runs): nothing {nothing:?}, 5% {small:?}, 10% {real:?}"
            );
            assert!(nothing.0 <= 10 && real.0 >= 900);
        }
    }

    #[test]
    fn a_limit_refuses_real_losses_and_not_noise() {
        let limit = measure(Better::Lower, "2%");
        let [nothing, real] =
            [0.0, 0.12].map(|loss| simulate(&limit, Demand::NoLoss, loss, Trend::Worse));
        println!("(refused, mean runs): nothing {nothing:?}, 12% {real:?}");
        assert!(nothing.0 <= 10 && real.0 >= 900);
    }

    #[test]
    fn a_number_that_never_varies_takes_three_pairs_and_any_difference_counts() {
        let limit = measure(Better::Lower, "1");
        for (demand, after, expected) in [
            (Demand::Gain, 99.999, Trend::Better),
            (Demand::Gain, 100.0, Trend::Level),
            (Demand::Gain, 200.0, Trend::Level),
            (Demand::NoLoss, 101.0, Trend::Level),
            (Demand::NoLoss, 101.1, Trend::Worse),
            (Demand::NoLoss, -1e308, Trend::Better),
        ] {
            let pairs = [Pair { before: 100.0, after }; 3];
            assert_eq!(trend(&limit, demand, &pairs[..2]), None);
            assert_eq!(trend(&limit, demand, &pairs), Some(expected), "{after}");
        }
    }
}
