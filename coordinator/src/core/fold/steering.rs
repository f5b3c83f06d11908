//! What a person's commands do to a run.

use crate::core::{Limits, Phase, Reason, State, Step, TaskId};
use crate::settings::Layer;

impl State {
    /// A message answers whatever the task is held for, if the agent can do something about that.
    pub(super) fn told(&mut self, id: &TaskId, text: &str) {
        let Some(task) = self.board.get_mut(id) else { return };
        task.messages.push(text.to_owned());
        if task.is_held_for_its_agents_doing() {
            self.turn_down(id, false);
            self.go_on(id);
        }
    }

    pub(super) fn recalled(&mut self, id: &TaskId) {
        self.edit(id, |task| (task.next, task.setback) = (Step::Agent, None));
        self.go_on(id);
    }

    pub(super) fn approved(&mut self, id: &TaskId) {
        let Some(task) = self.board.get_mut(id) else { return };
        let Some(setback) = &task.setback else { return };
        task.waived.extend(setback.waivers.iter().cloned());
        if setback.code.is_refused_edit() {
            task.next = Step::Check;
        } else {
            self.turn_down(id, false);
        }
        self.go_on(id);
    }

    pub(super) fn retried(&mut self, id: &TaskId, as_is: bool) {
        let Some(task) = self.board.get_mut(id) else { return };
        (task.forgiven, task.losses_in_a_row) = (task.failures, 0);
        if as_is {
            (task.next, task.skips_review, task.heard) = (Step::Check, true, task.messages.len());
        } else if task.is_held_for_its_agents_doing() {
            self.turn_down(id, false);
        } else if task.next != Step::Agent {
            // Its branch may have been changed while it stood still.
            task.next = Step::Check;
        }
        self.worker(id).cap_hit = None;
        self.go_on(id);
        self.board.unskip_after(id);
    }

    /// A task in a slot stops once its files are saved. Any other stops now.
    pub(super) fn stop_asked(&mut self, id: &TaskId) {
        match self.board.get(id).map(|task| &task.phase) {
            Some(Phase::Working { .. }) => self.edit(id, |task| task.is_to_stop = true),
            Some(Phase::Waiting | Phase::Queued | Phase::Suspected { .. })
                if self.queue.remove(id) =>
            {
                self.stopped(id, &Reason::stopped_by_user());
            }
            _ => {}
        }
    }

    pub(super) fn set(&mut self, limits: &Limits, flags: &Layer) {
        (self.terms.limits, self.terms.flags) = (limits.clone(), flags.clone());
        self.try_new_limits();
    }
}
