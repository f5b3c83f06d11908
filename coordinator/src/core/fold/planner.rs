//! What a round of planning does to a run.

use crate::core::rounds::PlannerAttempts;
use crate::core::{Planning, Reason, ReasonCode, RunState};
use crate::plan::Plan;

impl RunState {
    pub(super) fn planning_started(&mut self, slot: usize, round: u32) {
        self.rounds.begin(round.max(1));
        self.set_planning(Planning::UnderWay { slot });
        self.set_activity(&self.planner(), "starting");
    }

    pub(super) fn planned(&mut self, plan: &Plan) {
        // A project that has no test command takes its commands from its first plan.
        let rule = &mut self.terms.rule;
        if rule.test.is_none() {
            rule.test = plan.test.clone();
            rule.new_project = true;
            if rule.setup.is_none() {
                rule.setup = plan.setup.clone();
            }
        }
        if plan.tasks.is_empty() && !self.board.is_idle() {
            self.rounds.discount();
        }
        self.board.add(&plan.tasks);
        self.rounds.tasks_planned = Some(plan.tasks.len());
        self.set_planning(Planning::Done);
    }

    pub(super) fn not_planned(&mut self, given_reason: Option<&Reason>) {
        if given_reason.is_some() {
            // The round has failed for good, so a `resume` gives it a new set of attempts.
            self.rounds.attempts = PlannerAttempts::default();
        }
        let planner = self.planner();
        let reason = self.cap_reason(&planner).or(self.halted.clone()).or(given_reason.cloned());
        if reason.is_none() && !self.wants_worker(&planner) {
            self.set_planning(Planning::Wanted);
            return;
        }
        let reason = reason.unwrap_or(Reason::new(ReasonCode::NoPlan, "the planner was cut short"));
        if reason.code == ReasonCode::NoPlan && self.terms.plans_in_rounds() && self.has_begun {
            // In a long run, one bad plan is only a round without gain.
            self.set_planning(Planning::Done);
        } else {
            self.set_planning(Planning::Failed(reason));
        }
    }

    /// The only way in which planning starts or ends, so that its slot is always accounted for.
    pub(super) fn set_planning(&mut self, planning: Planning) {
        if let Planning::UnderWay { slot } = self.planning {
            self.board.vacate_slot(slot);
        }
        if let Planning::UnderWay { slot } = planning {
            self.board.occupy_slot(slot);
        }
        self.planning = planning;
        self.rounds.attempts.undecided = None;
    }
}
