//! Rounds of planning, and whether they are getting anywhere.

use serde::{Deserialize, Serialize};

use super::Score;

/// Work that may be groundwork or upkeep, but mends no failure, gets this many times the rounds.
const PATIENCE_WITH_GROUNDWORK: u32 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rounds {
    /// Of the current or last round, from 1.
    pub number: u32,
    /// How many tasks the last round gave. `None` if it gave no valid plan.
    pub(super) planned: Option<usize>,
    /// Tasks that have landed or stopped since it began.
    pub(super) ended: usize,
    /// Rounds begun since a failure was mended, or a green suite grew.
    without_gain: u32,
    /// Rounds begun since even groundwork landed: a new passing test, or anything on a green suite.
    without_groundwork: u32,
    last_score: Score,
    most_passed: usize,
}

impl Rounds {
    pub(super) fn begin(&mut self, number: u32) {
        // A round that was cut short goes on under its old number, and so under its old cap.
        let is_new = u32::from(number > self.number);
        (self.without_gain, self.without_groundwork) =
            (self.without_gain + is_new, self.without_groundwork + is_new);
        (self.number, self.planned, self.ended) = (number, None, 0);
    }

    pub(super) fn scored(&mut self, score: &Score, has_landed: bool) {
        let (now, before) =
            (score.tally.unwrap_or_default(), self.last_score.tally.unwrap_or_default());
        let has_grown = now.passed > self.most_passed;
        let has_mended = now.failed < before.failed || (score.green && !self.last_score.green);
        if has_landed && (has_mended || (has_grown && score.green)) {
            self.forgive();
        } else if has_landed && (has_grown || score.green) {
            self.without_groundwork = 0;
        }
        (self.last_score, self.most_passed) = (score.clone(), self.most_passed.max(now.passed));
    }

    pub(super) fn forgive(&mut self) {
        (self.without_gain, self.without_groundwork) = (0, 0);
    }

    /// How many rounds have gained nothing, if that is as many as are allowed.
    pub(super) fn stalled_for(&self, limit: u32) -> Option<u32> {
        let is_stalled = self.without_groundwork >= limit
            || self.without_gain >= limit.saturating_mul(PATIENCE_WITH_GROUNDWORK);
        is_stalled.then_some(self.without_gain)
    }

    /// The planner saw the run as it now stands, and found nothing to do.
    pub(super) fn found_nothing(&self) -> bool {
        self.planned == Some(0) && self.ended == 0
    }

    /// Enough has happened to be worth a new plan while workers are still busy.
    pub(super) fn is_half_done(&self) -> bool {
        self.planned.is_some_and(|planned| planned > 0 && self.ended * 2 >= planned)
    }
}
