//! Rounds of planning, and whether they are getting anywhere.

use serde::{Deserialize, Serialize};

use super::Score;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rounds {
    /// Of the current or last round, from 1.
    pub number: u32,
    /// Rounds begun since the tests last got better.
    pub(super) without_gain: u32,
    /// How many tasks the last round gave. `None` if it gave no valid plan.
    pub(super) planned: Option<usize>,
    /// Tasks that have landed or stopped since it began.
    pub(super) ended: usize,
    most_passed: usize,
    has_been_green: bool,
}

impl Rounds {
    pub(super) fn begin(&mut self, number: u32) {
        // A round that was cut short goes on under its old number, and so under its old cap.
        self.without_gain += u32::from(number > self.number);
        (self.number, self.planned, self.ended) = (number, None, 0);
    }

    /// Without a count of tests, any landing has to pass for a gain.
    pub(super) fn scored(&mut self, score: &Score, has_landed: bool) {
        let passed = score.tally.map(|tally| tally.passed);
        let turned_green = score.green && !self.has_been_green;
        if has_landed && (turned_green || passed.is_none_or(|passed| passed > self.most_passed)) {
            self.without_gain = 0;
        }
        self.most_passed = self.most_passed.max(passed.unwrap_or(0));
        self.has_been_green |= score.green;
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
