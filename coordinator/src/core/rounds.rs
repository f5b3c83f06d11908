//! Rounds of planning: the planner's attempts in one, and whether they make progress.
//!
//! A round has a *gain* if a failing test gets fixed, or a green suite grows. It has *groundwork*
//! if a red suite gets a new passing test, or anything lands on a green one.

use serde::{Deserialize, Serialize};

use super::decide::{FREE_INTERRUPTIONS, FREE_LOSSES};
use super::{PlannerFailure, Score};

/// Rounds with only groundwork may go on this many times as long as rounds with nothing at all.
const GROUNDWORK_FACTOR: u32 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rounds {
    /// The number of the current or last round, from 1.
    pub number: u32,
    pub(crate) attempts: PlannerAttempts,
    /// How many tasks the last round planned. `None` if it gave no valid plan.
    pub(super) tasks_planned: Option<usize>,
    /// How many tasks have landed or stopped since that round began.
    pub(super) tasks_ended: usize,
    rounds_without_gain: u32,
    rounds_without_groundwork: u32,
    last_score: Score,
    /// The highest number of passing tests so far.
    max_passed: usize,
}

/// The planner's failed attempts in the current round.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PlannerAttempts {
    pub failures: u32,
    /// The last plan that was rejected, which the planner is asked to correct.
    pub rejection: Option<PlannerFailure>,
    losses: u32,
    interruptions: u32,
    /// A failure that the core has not yet decided on.
    pub(super) undecided: Option<PlannerFailure>,
}

impl PlannerAttempts {
    pub(super) fn failed(&mut self, failure: &PlannerFailure) {
        match failure {
            PlannerFailure::Lost(_) if self.losses < FREE_LOSSES => self.losses += 1,
            PlannerFailure::Interrupted(_) if self.interruptions < FREE_INTERRUPTIONS => {
                self.interruptions += 1
            }
            PlannerFailure::Lost(_) | PlannerFailure::Interrupted(_) => self.failures += 1,
            PlannerFailure::Rejected { .. } => {
                self.failures += 1;
                self.rejection = Some(failure.clone());
            }
        }
        self.undecided = Some(failure.clone());
    }
}

impl Rounds {
    pub(super) fn begin(&mut self, number: u32) {
        // A round that was cut short goes on under its old number, cap and count of attempts.
        if number > self.number {
            self.rounds_without_gain += 1;
            self.rounds_without_groundwork += 1;
            self.attempts = PlannerAttempts::default();
        }
        self.number = number;
        self.tasks_planned = None;
        self.tasks_ended = 0;
    }

    /// Takes back the count of a round in which the planner chose to wait for tasks under way.
    pub(super) fn discount(&mut self) {
        self.rounds_without_gain = self.rounds_without_gain.saturating_sub(1);
        self.rounds_without_groundwork = self.rounds_without_groundwork.saturating_sub(1);
    }

    /// Credits the round with whatever a landing has improved.
    pub(super) fn credit_landing(&mut self, score: &Score) {
        let now = score.tally.unwrap_or_default();
        let before = self.last_score.tally.unwrap_or_default();
        let has_grown = now.passed > self.max_passed;
        let has_fixed = now.failed < before.failed || (score.green && !self.last_score.green);
        if has_fixed || (has_grown && score.green) {
            self.reset_stall();
        } else if has_grown || score.green {
            self.rounds_without_groundwork = 0;
        }
    }

    /// In a run that seeks gains, only a better score is one. Any other landing is groundwork.
    pub(super) fn credit_scored_landing(&mut self, has_gained: bool) {
        self.rounds_without_groundwork = 0;
        if has_gained {
            self.reset_stall();
        }
    }

    /// Keeps the target's score, to compare the next landing with.
    pub(super) fn remember(&mut self, score: &Score) {
        self.max_passed = self.max_passed.max(score.tally.unwrap_or_default().passed);
        self.last_score = score.clone();
    }

    pub(super) fn reset_stall(&mut self) {
        self.rounds_without_gain = 0;
        self.rounds_without_groundwork = 0;
    }

    /// How many rounds have had no gain, if that has reached the limit.
    pub(super) fn stalled_for(&self, limit: u32) -> Option<u32> {
        let is_stalled = self.rounds_without_groundwork >= limit
            || self.rounds_without_gain >= limit.saturating_mul(GROUNDWORK_FACTOR);
        is_stalled.then_some(self.rounds_without_gain)
    }

    /// Whether the planner saw the run as it now stands, and found nothing to do.
    pub(super) fn found_nothing(&self) -> bool {
        self.tasks_planned == Some(0) && self.tasks_ended == 0
    }

    /// Whether half of the last plan has ended, which makes it worth planning ahead.
    pub(super) fn is_half_done(&self) -> bool {
        self.tasks_planned.is_some_and(|planned| planned > 0 && self.tasks_ended * 2 >= planned)
    }
}
