//! What the user's commands do to a run.

use std::sync::Arc;

use crate::core::{Phase, Reason, ReasonCode, RunState, Step, Submission, Task};
use crate::plan::{TaskId, TaskSpec};
use crate::settings::{Layer, Limits};

impl RunState {
    /// A message also restarts a held task, if its agent can do something about the cause.
    pub(super) fn told(&mut self, id: &TaskId, text: &str) {
        let Some(task) = self.board.get_mut(id) else { return };
        task.messages.push(text.to_owned());
        if task.is_held_for_its_agent() {
            self.sent_back(id, false);
        }
    }

    pub(super) fn added(&mut self, specs: &[Arc<TaskSpec>]) {
        self.board.add(specs);
        for spec in specs {
            self.edit(&spec.id, |task| task.is_added_by_user = true);
        }
    }

    pub(super) fn submitted(&mut self, submission: &Arc<Submission>) {
        let id = &submission.task.id;
        self.added(std::slice::from_ref(&submission.task));
        self.edit(id, |task| {
            *task = Task {
                is_added_by_user: true,
                chain_length: task.chain_length,
                ..Task::of_submission(submission)
            }
        });
        self.await_next_step(id);
    }

    /// A task in a slot is dropped once its files are saved.
    pub(super) fn dropped(&mut self, id: &TaskId, why: &str) {
        let Some(task) = self.board.get_mut(id) else { return };
        let reason = Reason::new(ReasonCode::Dropped, why);
        if matches!(task.phase, Phase::Working { .. }) {
            task.stop_request = Some(reason);
        } else if self.queue.remove(id) {
            self.stopped(id, &reason);
        }
    }

    pub(super) fn recalled(&mut self, id: &TaskId) {
        let Some(task) = self.board.get_mut(id) else { return };
        task.next = Step::Agent;
        task.setback = None;
        self.await_next_step(id);
    }

    /// An approved edit is checked again as it stands. An approved tool call goes back to the agent.
    pub(super) fn approved(&mut self, id: &TaskId) {
        let Some(task) = self.board.get_mut(id) else { return };
        let Some(code) = task.setback_code() else { return };
        task.waive_setback();
        if code.is_refused_edit() {
            task.next = Step::Check;
        } else {
            self.return_to_agent(id);
        }
        self.await_next_step(id);
    }

    pub(super) fn retried(&mut self, id: &TaskId, as_is: bool) {
        if self.offer_again(id) {
            return;
        }
        let Some(task) = self.board.get_mut(id) else { return };
        task.failures_before_retry = task.failures;
        task.sent_back_for.remove(&ReasonCode::NoGain);
        task.losses_in_a_row = 0;
        task.interruptions_in_a_row = 0;
        task.reruns = 0;
        if as_is {
            task.next = Step::Check;
            task.skips_review = true;
            task.heard = task.messages.len();
        } else if task.is_held_for_its_agent() {
            self.return_to_agent(id);
        } else if task.next != Step::Agent {
            // Check its branch again, since someone may have changed it while the task was stopped.
            task.next = Step::Check;
        }
        self.worker_mut(id).cap_hit = None;
        self.await_next_step(id);
        self.board.unskip_dependents(id);
    }

    /// A task in a slot stops once its files are saved. Any other stops now, unless it is landing.
    pub(super) fn stop_asked(&mut self, id: &TaskId) {
        let Some(task) = self.board.get_mut(id) else { return };
        match task.phase {
            Phase::Working { .. } => {
                task.stop_request.get_or_insert_with(Reason::stopped_by_user);
            }
            Phase::Waiting | Phase::Queued | Phase::Suspected { .. } => {
                let is_out_of_queue = self.queue.remove(id);
                if is_out_of_queue {
                    self.stopped(id, &Reason::stopped_by_user());
                }
            }
            Phase::Landed { .. } | Phase::Stopped(_) => {}
        }
    }

    pub(super) fn limits_set(&mut self, limits: &Limits, flags: &Layer) {
        self.terms.limits = limits.clone();
        self.terms.flags = flags.clone();
        self.restart_work_stopped_by_limits();
    }
}
