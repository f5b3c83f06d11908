//! What happens to a task on its way from waiting to the queue.

use pleach_git::Oid;

use crate::core::{Phase, Reason, ReasonCode, Report, RunState, Step, Task, TaskState};
use crate::plan::TaskId;

impl RunState {
    pub(super) fn edit(&mut self, id: &str, edit: impl FnOnce(&mut Task)) {
        if let Some(task) = self.board.get_mut(id) {
            edit(task);
        }
    }

    pub(super) fn started(&mut self, id: &str, slot: usize, step: Step) {
        self.has_begun = true;
        self.edit(id, count_rerun);
        self.board.set_phase(id, Phase::Working { slot });
        if step == Step::Agent
            && let Some(task) = self.board.get_mut(id)
        {
            task.attempts = task.failures + 1;
            task.skips_review = false;
            if task.base.is_none() {
                task.base = Some(self.queue.tip.clone());
            }
        }
        let activity = match step {
            Step::Agent => "starting",
            Step::Review => "being reviewed",
            Step::Check | Step::Gate => "checking",
        };
        self.set_activity(id, activity);
    }

    pub(super) fn briefed(&mut self, id: &str, base: &Oid, agent: &str) {
        let Some(task) = self.board.get_mut(id) else { return };
        task.base = Some(base.clone());
        task.agent = Some(agent.to_owned());
        task.briefed = true;
        task.wants_pull = false;
    }

    pub(super) fn reported(&mut self, id: &str, report: &Report) {
        let spend = self.spend_of(id);
        let Some(task) = self.board.get_mut(id) else { return };
        if !matches!(report, Report::Lost(_) | Report::CutShort) {
            task.losses_in_a_row = 0;
        }
        match report {
            Report::Interrupted(_) => task.interruptions_in_a_row += 1,
            _ => task.interruptions_in_a_row = 0,
        }
        match report {
            Report::Worked { summary } => {
                task.summary = summary.clone();
                task.next = Step::Check;
            }
            Report::Passed { work, flaked, is_untested } => {
                task.is_untested = *is_untested;
                if task.work.is_none() {
                    self.checked_count += 1;
                    self.checked_spend += spend;
                }
                task.work = Some(work.clone());
                task.base = Some(work.base.clone());
                task.reruns = 0;
                task.rerun_of = None;
                let needs_review = self.terms.has_reviewer && !task.skips_review;
                task.next = if needs_review { Step::Review } else { Step::Gate };
                if let Some(tests) = flaked {
                    task.failed_untested = None;
                    self.flaked(tests);
                }
            }
            Report::Reviewed { missed } => {
                task.missed_review = missed.clone();
                task.next = Step::Gate;
            }
            Report::Setback(setback) => {
                task.setback = Some(setback.clone());
                for file in task.conflicted_files() {
                    *self.conflicts.entry(file.clone()).or_default() += 1;
                }
            }
            Report::Pulls => {
                task.wants_pull = true;
                task.pulls += 1;
            }
            Report::Blocked(_) | Report::CutShort | Report::Lost(_) | Report::Interrupted(_) => {}
        }
        self.board.add_report(id, report.clone());
    }

    pub(super) fn suspected(&mut self, id: &str) {
        let Some(task) = self.board.get_mut(id) else { return };
        task.reruns = 0;
        let test_number = match self.queue.take_culprit(id) {
            // An own check has no test number, so the target must pass after the next test starts.
            None => self.queue.last_test_number + 1,
            Some(culprit) => {
                let needs_target_test = culprit.failure.doubts_target;
                task.setback = Some(culprit.failure);
                // A failure of the task's `check` says nothing about the target, and needs no wait.
                if needs_target_test { culprit.test } else { 0 }
            }
        };
        self.board.set_phase(id, Phase::Suspected { red: test_number });
    }

    pub(super) fn excused(&mut self, id: &TaskId) {
        let was_cancelled = !self.wants_worker(id);
        let Some(task) = self.board.get_mut(id) else { return };
        if matches!(task.phase, Phase::Suspected { .. }) {
            task.flakes_excused += 1;
        } else if !was_cancelled && task.interruptions_in_a_row == 0 {
            task.losses_in_a_row += 1;
        }
        self.await_next_step(id);
    }

    pub(super) fn sent_back(&mut self, id: &TaskId, costs_attempt: bool) {
        self.edit(id, |task| {
            task.failures += u32::from(costs_attempt);
            task.has_no_agent = false;
        });
        self.return_to_agent(id);
        self.await_next_step(id);
    }

    pub(super) fn stopped(&mut self, id: &str, reason: &Reason) {
        if reason.code.task_state() == TaskState::Failed {
            self.edit(id, |task| task.failures += 1);
            self.return_to_agent(id);
        }
        self.rounds.tasks_ended += 1;
        self.board.set_phase(id, Phase::Stopped(reason.clone()));
    }

    /// Makes the agent the task's next step. A step that was only lost is repeated instead.
    pub(super) fn return_to_agent(&mut self, id: &str) {
        let Some(task) = self.board.get_mut(id) else { return };
        if matches!(task.report, Some(Report::Lost(_) | Report::CutShort)) {
            return;
        }
        if let Some(conflict) = task.failure_as_conflict() {
            task.setback = Some(conflict);
        }
        task.settled.clear();
        task.relocked.clear();
        task.failed_untested = None;
        task.pulls = 0;
        task.next = Step::Agent;
        task.briefed = false;
        task.flakes_excused = 0;
        task.reruns = 0;
        if let Some(code) = task.setback_code() {
            task.sent_back_for.insert(code);
            // If tests that agents wrote have vanished, the task is sent back once. If they are
            // still gone after that, this waiver allows it.
            if code == ReasonCode::TestsVanished {
                task.waive_setback();
            }
            if code == ReasonCode::Conflict {
                let landed = self.count(TaskState::Landed);
                self.edit(id, |task| task.landed_at_last_conflict = landed);
            }
        }
    }

    /// Puts a task in line for its next step: for the gate, or for a worker's slot.
    pub(super) fn await_next_step(&mut self, id: &TaskId) {
        let has_own_pull = self.has_pull_per_task();
        let Some(task) = self.board.get_mut(id) else { return };
        task.stop_request = None;
        if task.has_no_agent {
            task.next = Step::Gate;
        }
        // A prerequisite can be taken off the target. The work is checked again once that is back.
        // A task with a pull request of its own meets the gate in its check, and never joins the line.
        if task.next == Step::Gate && (task.unlanded_prerequisites > 0 || has_own_pull) {
            task.next = Step::Check;
        }
        if task.next == Step::Gate {
            self.queue.line.push_back(id.clone());
            self.board.set_phase(id, Phase::Queued);
        } else {
            self.board.set_phase(id, Phase::Waiting);
        }
    }
}

/// A step that starts straight after a reported setback is a rerun of the own check. Any later
/// check starts afresh, since the branch, the rule or the machine may have changed by then.
fn count_rerun(task: &mut Task) {
    task.rerun_of = None;
    if matches!(task.report, Some(Report::Setback(_))) {
        task.rerun_of = task.setback.take().map(Box::new);
        task.reruns += 1;
    }
}
