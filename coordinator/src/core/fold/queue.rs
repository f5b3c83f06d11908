//! What the merge queue's events do to tasks and to the run.

use crate::core::{Built, HandOff, Phase, Reason, Report, RunState, Step, SubmissionKind, Verdict};
use crate::plan::TaskId;

/// Enough counts of passing tests to draw their trend.
const MAX_PASS_COUNTS_KEPT: usize = 32;
const MAX_NOTES: usize = 24;

impl RunState {
    pub(super) fn batch_built(&mut self, batch: u64, built: &Built) {
        let was_wanted = self.queue.batch_built(batch, built);
        if was_wanted {
            for (id, _) in &built.tasks {
                let settled = built.settled.iter().find(|(task, _)| task == id);
                self.edit(id, |task| {
                    task.settled = settled.map(|(_, files)| files.clone()).unwrap_or_default()
                });
            }
            for (task, setback) in built.conflicts.iter().chain(&built.refused) {
                self.reported(task, &Report::Setback(setback.clone()));
            }
        }
    }

    pub(super) fn test_ended(&mut self, test: u64, verdict: Option<&Verdict>) {
        let is_probe = self.queue.screening.is_some() && self.queue.running_tip_test != Some(test);
        if let Some(verdict) = verdict {
            self.record_try(test, verdict);
        }
        self.queue.test_ended(test, verdict);
        self.update_score();
        if let Some(Verdict::Pass(score)) = verdict.filter(|_| !is_probe) {
            for (flake, passes) in &mut self.passes_since_flake {
                *passes = if score.unsteady.contains(flake) { 0 } else { *passes + 1 };
            }
        }
        if let Some(score) = &self.queue.score {
            self.rounds.remember(score);
        }
        self.offer_target();
        if self.passing.is_empty() {
            self.record_pass_count();
        }
    }

    pub(super) fn flaked(&mut self, tests: &[String]) {
        if self.queue.unrecorded_flakes.as_deref() == Some(tests) {
            self.queue.unrecorded_flakes = None;
        }
        if tests.is_empty() {
            *self.flakes.entry(String::new()).or_default() += 1;
        }
        for test in tests {
            *self.flakes.entry(test.clone()).or_default() += 1;
            self.passes_since_flake.insert(test.clone(), 0);
        }
    }

    pub(super) fn landed(&mut self) {
        let Some(batch) = self.queue.first_batch_landed() else { return };
        for (id, commit) in batch.tasks.iter().zip(batch.task_commits) {
            self.board.set_phase(id, Phase::Landed { commit });
            self.edit(id, |task| task.setback = None);
            if let Some(tests) = self.board.get_mut(id).and_then(|task| task.failed_untested.take())
            {
                // The same work has now passed the same gate.
                self.queue.unrecorded_flakes.get_or_insert_default().extend(tests);
            }
            self.share_what_landed(id);
            self.rounds.tasks_ended += 1;
            self.drop_task_undone_by(id);
        }
        self.offer_target();
        let has_gained = self.credit_gains(&batch.tasks);
        if self.terms.seeks_gains {
            self.rounds.credit_scored_landing(has_gained);
        } else if let Some(score) = &self.queue.score {
            self.rounds.credit_landing(score);
            self.rounds.remember(score);
        }
        self.record_pass_count();
    }

    pub(super) fn unqueued(&mut self, id: &TaskId) {
        let failed_tests = self.queue.first_failure().map(|failure| failure.names.clone());
        self.queue.remove(id);
        self.edit(id, |task| {
            task.failed_untested = failed_tests;
            task.next = Step::Check;
        });
        self.await_next_step(id);
    }

    pub(super) fn relocking(&mut self, id: &TaskId) {
        self.edit(id, |task| {
            task.relocked = task.setback.take().map(|conflict| conflict.names).unwrap_or_default();
            task.next = Step::Check;
        });
        self.await_next_step(id);
    }

    pub(super) fn landing_refused(&mut self, tasks: &[TaskId], reason: &Reason) {
        self.queue.abandon_batches();
        for task in tasks {
            self.queue.remove(task);
            self.board.set_phase(task, Phase::Stopped(reason.clone()));
        }
    }

    pub(super) fn queue_failed(&mut self, reason: &Reason) {
        self.queue.abandon_batches();
        self.paused = Some(reason.clone());
    }

    /// Another run learns of an undo from git.
    fn drop_task_undone_by(&mut self, id: &TaskId) {
        let Some(submission) = self.board.get(id).and_then(|task| task.submission.clone()) else {
            return;
        };
        if let SubmissionKind::Undo { run, task } = &submission.kind
            && *run == self.run.id
        {
            self.dropped(task, Reason::UNDONE);
            self.unqueue_tasks_that_lack_a_prerequisite();
        }
    }

    /// Passes a landed task's notes on to later agents, and its check to the gate.
    fn share_what_landed(&mut self, id: &TaskId) {
        let Some(task) = self.board.get(id) else { return };
        if task.ends_kept_checks() {
            self.guarding.clear();
        }
        if task.spec.kept_check().is_some() {
            self.guarding.push(id.clone());
            let excess = self.guarding.len().saturating_sub(self.terms.limits.kept_checks);
            self.guarding.drain(..excess);
        }
        for note in HandOff::parse(&task.summary).notes {
            self.notes.retain(|old| *old != note);
            self.notes.push(note);
        }
        let excess = self.notes.len().saturating_sub(MAX_NOTES);
        self.notes.drain(..excess);
    }

    fn record_pass_count(&mut self) {
        let Some(tally) = self.queue.score.as_ref().and_then(|score| score.tally) else { return };
        self.passing.push(tally.passed);
        if self.passing.len() > MAX_PASS_COUNTS_KEPT {
            self.passing.remove(0);
        }
    }
}
