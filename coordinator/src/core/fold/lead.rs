//! What the start and the end of a lead do to a run.

use crate::core::{Phase, Planning, Reason, ReasonCode, RunState, Step, Task, TaskState, Terms};
use crate::plan::TaskId;

impl RunState {
    /// The run as the next lead would find it, with nothing under way. It is for showing a run
    /// whose lead has died, and is never stored.
    pub fn without_lead(mut self) -> RunState {
        self.lead_died();
        self
    }

    /// Ends all that a dead lead had under way.
    pub(crate) fn lead_died(&mut self) {
        self.charge_open_calls_in_full();
        if matches!(self.planning, Planning::UnderWay { .. }) {
            self.set_planning(Planning::Wanted);
        }
        self.queue.lead_died();
        self.machines.awaited.clear();
        for id in self.board.lead_died() {
            match self.board.get(&id).and_then(|task| task.stop_request.clone()) {
                Some(reason) => self.board.set_phase(&id, Phase::Stopped(reason)),
                None => self.board.set_phase(&id, Phase::Waiting),
            }
        }
    }

    /// The user has had the chance to fix whatever stopped the work, so all of it is tried again.
    pub(super) fn lead_started(&mut self, terms: &Terms) {
        self.lead_died();
        let pause = self.paused.take();
        if pause.is_some_and(|why| casts_doubt_on_target(&why)) || terms.rule != self.terms.rule {
            self.retest_target();
        }
        if !terms.rule.measures().eq(self.terms.rule.measures()) {
            self.scores.start_again_from(&self.queue.tip);
        }
        if terms.rule.score != self.terms.rule.score {
            self.scores.start = None;
            self.scores.value = None;
        }
        if terms.seeks_gains && matches!(self.exit_code, Some(0 | 1)) {
            self.rounds.reset_stall();
        }
        if terms.rule.test != self.terms.rule.test {
            self.queue.last_passed = None;
        }
        if let Planning::Failed(why) = &self.planning {
            if why.code == ReasonCode::NoProgress {
                self.planning = Planning::Done;
                self.rounds.reset_stall();
            } else {
                self.planning = Planning::Wanted;
            }
        }
        if terms.rule.test_edits > self.terms.rule.test_edits {
            self.check_held_test_edits_again();
        }
        self.terms = terms.clone();
        self.restart_tasks(|task| match &task.phase {
            Phase::Stopped(why) => why.code == ReasonCode::CheckoutInTheWay,
            _ => false,
        });
        self.restart_work_stopped_by_limits();
        self.halted = None;
        self.pulls.has_read_forge = false;
        self.pulls.trouble = None;
        self.pulls.is_trouble_lasting = false;
        self.offer_target();
        self.usage_limit_lifted();
        self.interrupted = false;
        self.exit_code = None;
        self.lead_started_at = self.last_event_at;
    }

    pub(super) fn finished(&mut self, exit_code: u8) {
        self.exit_code = Some(exit_code);
        self.throttled = None;
    }

    /// If a cap is no higher than before, the meter stops the work again before anything is spent.
    pub(super) fn restart_work_stopped_by_limits(&mut self) {
        let limits = self.terms.limits.clone();
        self.restart_tasks(|task| match task.state() {
            TaskState::Capped => true,
            TaskState::Failed if task.has_no_agent || task.has_given_up_on_gain() => false,
            TaskState::Failed => task.attempts_left(&limits) > 0,
            _ => false,
        });
        if let Planning::Failed(why) = &self.planning
            && why.code.task_state() == TaskState::Capped
        {
            self.planning = Planning::Wanted;
        }
        for worker in self.workers.values_mut() {
            worker.cap_hit = None;
        }
        self.run_cap_hit = None;
    }

    fn check_held_test_edits_again(&mut self) {
        let is_held = |task: &&Task| matches!(&task.phase, Phase::Stopped(why) if why.code == ReasonCode::TestsEdited);
        let ids: Vec<TaskId> =
            self.board.tasks().filter(is_held).map(|task| task.spec.id.clone()).collect();
        for id in ids {
            self.edit(&id, |task| task.next = Step::Check);
            self.await_next_step(&id);
        }
    }

    /// Has the target tested afresh, and with it the tasks that were suspected.
    fn retest_target(&mut self) {
        self.queue.restart_from(self.queue.tip.clone());
        let suspects: Vec<TaskId> =
            self.board.suspects().map(|task| task.spec.id.clone()).collect();
        for id in suspects {
            self.await_next_step(&id);
        }
    }

    fn restart_tasks(&mut self, should_restart: impl Fn(&Task) -> bool) {
        let tasks = self.board.tasks().filter(|task| should_restart(task));
        let ids: Vec<TaskId> = tasks.map(|task| task.spec.id.clone()).collect();
        for id in ids {
            self.await_next_step(&id);
            self.board.unskip_dependents(&id);
        }
    }
}

fn casts_doubt_on_target(pause: &Reason) -> bool {
    !matches!(pause.code, ReasonCode::Deadline | ReasonCode::DiskFull | ReasonCode::LaunchFailed)
}
