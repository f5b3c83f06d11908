//! Which working tasks the rest of the run's cap is spent on. When money runs low, a few finished
//! tasks are worth more than many that are half done.
//!
//! Every amount here is a share of the run's cap.

use std::collections::HashSet;

use pleach_meter::Cap;

use super::{Phase, RunState, Step};

/// Until a task has passed its check, each is expected to cost this many times what the one that
/// is furthest along has spent. A high guess only delays tasks, and a low one wastes the cap.
const FIRST_GUESS_FACTOR: f64 = 8.0;

/// The second task is funded on this lower guess, so that one runaway can't take the whole cap.
const SECOND_TASK_FACTOR: f64 = 2.0;

/// A working task is expected to need at least this share of a typical task's cost to finish.
const MIN_SHARE_TO_FINISH: f64 = 0.25;

pub(crate) struct Funding {
    /// The tasks whose model calls wait until those that are further along have finished.
    pub parked: HashSet<String>,
    pub can_afford_another_task: bool,
}

impl RunState {
    /// The working tasks whose model calls wait for money.
    pub fn parked(&self) -> HashSet<String> {
        self.funding().parked
    }

    pub(crate) fn funding(&self) -> Funding {
        let cap = self.terms.limits.run_cap;
        let mut funding = Funding { parked: HashSet::new(), can_afford_another_task: true };
        // Once the cap has refused a call, each task must get its own refusal, so that it stops.
        if cap == Cap::default() || self.run_cap_hit.is_some() {
            return funding;
        }
        let mut working = Vec::new();
        let mut is_any_busy = false;
        for task in self.board.holding() {
            if matches!(task.phase, Phase::Working { .. }) {
                is_any_busy = true;
                if task.next == Step::Agent {
                    working.push((self.share(self.spend_of(&task.spec.id), cap), &task.spec.id));
                }
            }
        }
        // The task that has spent the most is taken to be the nearest to done.
        working.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        let most_spent = working.first().map_or(0.0, |(spent, _)| *spent);

        let mut left = 1.0 - self.share(self.spend, cap);
        let measured_cost = match self.checked_count {
            0 => None,
            count => Some(self.share(self.checked_spend, cap) / count as f64),
        };
        let typical_cost = measured_cost.unwrap_or(most_spent * FIRST_GUESS_FACTOR);
        let left_at_first = left;
        for (rank, (spent, id)) in working.into_iter().enumerate() {
            left -= (typical_cost - spent).max(typical_cost.max(spent) * MIN_SHARE_TO_FINISH);
            let is_affordable = match (rank, measured_cost) {
                (0, _) => true,
                (1, None) => left_at_first >= 2.0 * most_spent * SECOND_TASK_FACTOR,
                _ => left >= 0.0,
            };
            if !is_affordable {
                funding.parked.insert(id.to_string());
            }
        }
        funding.can_afford_another_task = !is_any_busy || left >= typical_cost;
        funding
    }
}
