//! What other people's changes to the target do to a run.

use pleach_git::Oid;

use crate::core::{Phase, Reason, ReasonCode, RunState, TaskState};
use crate::plan::TaskId;

impl RunState {
    pub(super) fn target_moved(&mut self, tip: &Oid, keeps_baseline: bool) {
        self.queue.abandon_batches();
        // A person's commit need not pass the tasks' checks, and no task may be blamed for that.
        self.guarding.clear();
        self.scores.start_again_from(tip);
        if keeps_baseline && self.queue.is_green() {
            self.queue.go_on_from_untested(tip.clone());
        } else {
            self.queue.restart_from(tip.clone());
        }
        self.unqueue_tasks_that_lack_a_prerequisite();
    }

    pub(super) fn taken_off_target(&mut self, id: &TaskId) {
        let Some(Phase::Landed { commit }) = self.board.get(id).map(|task| &task.phase) else {
            return;
        };
        let text =
            format!("it landed as {}, but is no longer on {}", commit.short(), self.run.into);
        self.board.set_phase(id, Phase::Stopped(Reason::new(ReasonCode::NotOnTarget, text)));
        self.unqueue_tasks_that_lack_a_prerequisite();
    }

    /// A task that is working or landing at this moment is left to go on.
    pub(super) fn found_on_target(&mut self, id: &TaskId, commit: &Oid) {
        let Some(task) = self.board.get(id) else { return };
        if matches!(task.state(), TaskState::Working | TaskState::Landed) || !self.queue.remove(id)
        {
            return;
        }
        self.has_begun = true;
        self.board.set_phase(id, Phase::Landed { commit: commit.clone() });
        self.board.unskip_dependents(id);
        self.edit(id, |task| task.setback = None);
    }

    pub(super) fn unqueue_tasks_that_lack_a_prerequisite(&mut self) {
        let mut ids = Vec::new();
        for task in self.board.holding() {
            if task.state() == TaskState::Queued && task.unlanded_prerequisites > 0 {
                ids.push(task.spec.id.clone());
            }
        }
        for id in ids {
            if self.queue.remove(&id) {
                self.await_next_step(&id);
            }
        }
    }
}
