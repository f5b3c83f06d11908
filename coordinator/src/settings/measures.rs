//! The numbers that the gate measures: a score that tasks must improve, and limits on others.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Problem, Result};

/// Fewer runs could not show that any noisy gain is real.
const MIN_SCORING_RUNS: u16 = 12;

/// A command whose last line of output is a number. It is stored in the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Measure {
    pub command: String,
    pub better: Better,
    /// How much worse than its best the number may get.
    #[serde(default)]
    pub tolerance: Tolerance,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    Lower,
    Higher,
}

/// It is written as a number in the measure's own unit, or as a text such as `"2%"`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    amount: f64,
    is_percent: bool,
}

/// What must stand still while a commit is scored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quiet {
    Nothing,
    #[default]
    Tests,
    /// Agents too.
    All,
}

/// The `[score]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScoreSettings {
    pub minimize: Option<String>,
    pub maximize: Option<String>,
    pub target: Option<f64>,
    pub max_runs: Option<u16>,
    pub quiet: Option<Quiet>,
}

impl ScoreSettings {
    pub(super) fn measure(&self) -> Result<Option<Measure>> {
        if self.max_runs.is_some_and(|runs| runs < MIN_SCORING_RUNS) {
            let fix = format!(
                "Set it to {MIN_SCORING_RUNS} or more. A score that never varies takes 6 runs anyway."
            );
            return Err(Problem::new("score.max_runs is too low to tell a gain from noise", fix));
        }
        let (command, better) = match (&self.minimize, &self.maximize) {
            (None, None) => return Ok(None),
            (Some(command), None) => (command, Better::Lower),
            (None, Some(command)) => (command, Better::Higher),
            (Some(_), Some(_)) => {
                return Err(Problem::new(
                    "[score] has both `minimize` and `maximize`",
                    "Keep one, and guard the other number with [[gate.limit]].",
                ));
            }
        };
        Ok(Some(Measure { command: command.clone(), better, tolerance: Tolerance::default() }))
    }
}

impl Better {
    /// How much better `after` is than `before`. It is negative for a loss.
    pub fn gain(self, before: f64, after: f64) -> f64 {
        match self {
            Better::Lower => before - after,
            Better::Higher => after - before,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Better::Lower => "lower",
            Better::Higher => "higher",
        }
    }

    pub(crate) fn opposite(self) -> Better {
        match self {
            Better::Lower => Better::Higher,
            Better::Higher => Better::Lower,
        }
    }
}

impl Tolerance {
    /// The loss that is allowed, in the measure's own unit.
    pub(crate) fn of(self, best: f64) -> f64 {
        if self.is_percent { best.abs() * self.amount / 100.0 } else { self.amount }
    }
}

impl FromStr for Tolerance {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Tolerance, String> {
        let number = text.trim().trim_end_matches('%');
        match number.trim().parse::<f64>() {
            Ok(amount) if amount.is_finite() && amount >= 0.0 => {
                Ok(Tolerance { amount, is_percent: number != text.trim() })
            }
            _ => Err(format!("`{text}` is not a tolerance; write it like \"2%\" or 100")),
        }
    }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.amount, if self.is_percent { "%" } else { "" })
    }
}

impl Serialize for Tolerance {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Tolerance {
    fn deserialize<D: Deserializer<'de>>(
        deserializer: D,
    ) -> std::result::Result<Tolerance, D::Error> {
        crate::amount::deserialize_from_text(deserializer)
    }
}
