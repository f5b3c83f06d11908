//! What the gate has measured in a run: the score so far, each task's tries, and each number's best commit.

use std::collections::BTreeMap;
use std::fmt;

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use super::{RunState, Task, TaskState};
use crate::amount::Figure;

/// One comparison of a commit with an earlier one. It is stored in the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub command: String,
    /// The mean value on the earlier commit. For the target by itself, it is the same as `after`.
    pub before: f64,
    pub after: f64,
    /// How often the command ran, on both commits together.
    pub runs: u32,
    /// It has got better by more than its noise.
    pub is_gain: bool,
}

/// One time that a task's work was scored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Try {
    /// In milliseconds since 1970.
    pub at: u64,
    pub measurement: Measurement,
    pub has_landed: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scores {
    /// The score when the run began.
    pub start: Option<f64>,
    /// The target's score when it was last measured.
    pub value: Option<f64>,
    /// The commit on which each command's number was best, unless that is `since`.
    pub(super) best: BTreeMap<String, Oid>,
    /// The last commit that the gate did not hold to its limits. `None` stands for the origin.
    pub(super) since: Option<Oid>,
}

impl Scores {
    /// No task may be blamed for a loss that came with this commit, so it counts as the best.
    pub(super) fn start_again_from(&mut self, commit: &Oid) {
        self.best.clear();
        self.since = Some(commit.clone());
    }
}

impl fmt::Display for Measurement {
    /// For example, "from 812 to 640 (-21.2%)".
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "from {} to {}", Figure(self.before), Figure(self.after))?;
        let percent = 100.0 * (self.after - self.before) / self.before.abs();
        if percent.is_finite() { write!(f, " ({percent:+.1}%)") } else { Ok(()) }
    }
}

impl Task {
    /// By how much its landings have made the score better, in the score's own unit.
    pub fn gain(&self) -> f64 {
        if self.state() != TaskState::Landed {
            return 0.0;
        }
        let gains = self.tries.iter().filter(|it| it.has_landed && it.measurement.is_gain);
        gains.fold(0.0, |sum, it| sum + (it.measurement.after - it.measurement.before).abs())
    }
}

impl RunState {
    /// The sum of every task's gain.
    pub fn total_gain(&self) -> f64 {
        self.board.tasks().fold(0.0, |sum, task| sum + task.gain())
    }

    pub fn has_reached_score_target(&self) -> bool {
        let better = self.terms.rule.score.as_ref().map(|score| score.better);
        match (better, self.terms.limits.score_target, self.scores.value) {
            (Some(better), Some(target), Some(value)) => better.gain(target, value) >= 0.0,
            _ => false,
        }
    }

    /// The commit that each measure's limit is counted from, by its command.
    pub(crate) fn best_commits(&self) -> BTreeMap<String, Oid> {
        let mut best = self.scores.best.clone();
        let since = self.scores.since.as_ref().unwrap_or(&self.run.origin);
        for measure in self.terms.rule.measures() {
            best.entry(measure.command.clone()).or_insert_with(|| since.clone());
        }
        best
    }

    /// Whether agents and the gate must take turns.
    pub(super) fn scores_without_agents(&self) -> bool {
        self.terms.limits.scores_without_agents && self.terms.rule.has_measures()
    }
}
