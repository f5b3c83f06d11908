//! What happens to a task on its way from waiting to landed.

use crate::core::{Phase, Reason, ReasonCode, Report, State, Step, Task, TaskId, TaskState};
use crate::text::clip;

/// How a line of an agent's last message starts, if every later worker should read it.
const NOTE_MARK: &str = "NOTE:";
const MOST_NOTES: usize = 24;
const MOST_NOTE_CHARACTERS: usize = 240;

impl State {
    pub(super) fn edit(&mut self, id: &str, edit: impl FnOnce(&mut Task)) {
        self.board.get_mut(id).map(edit);
    }

    pub(super) fn started(&mut self, id: &str, slot: usize, step: Step) {
        self.has_begun = true;
        self.board.set_phase(id, Phase::Working { slot });
        if let Some(task) = self.board.get_mut(id).filter(|_| step == Step::Agent) {
            (task.attempts, task.skips_review) = (task.failures + 1, false);
            task.base.get_or_insert_with(|| self.queue.tip.clone());
        }
        self.set_activity(
            id,
            match step {
                Step::Agent => "starting",
                Step::Review => "being reviewed",
                Step::Check | Step::Gate => "checking",
            },
        );
    }

    pub(super) fn reported(&mut self, id: &str, report: &Report) {
        let Some(task) = self.board.get_mut(id) else { return };
        if !matches!(report, Report::Lost(_) | Report::CutShort) {
            task.losses_in_a_row = 0;
        }
        match report {
            Report::Worked { summary } => {
                (task.summary, task.next) = (summary.clone(), Step::Check);
                self.take_notes(summary);
            }
            Report::Passed { work, flaked } => {
                (task.work, task.base) = (Some(work.clone()), Some(work.base.clone()));
                task.next = if self.terms.has_reviewer && !task.skips_review {
                    Step::Review
                } else {
                    Step::Gate
                };
                flaked.iter().for_each(|tests| self.flaked(tests));
            }
            Report::Reviewed { missed } => {
                (task.next, task.missed_review) = (Step::Gate, missed.clone())
            }
            Report::Setback(setback) => {
                task.setback = Some(setback.clone());
                task.contested()
                    .iter()
                    .for_each(|file| *self.conflicts.entry(file.clone()).or_default() += 1);
            }
            Report::CutShort | Report::Lost(_) => {}
        }
        self.board.report(id, report.clone());
    }

    pub(super) fn suspected(&mut self, id: &str) {
        // An own check has no number, so only a test that starts after it can speak for the target.
        let mut red = self.queue.last_test + 1;
        if let Some((search, task)) = self.queue.take_culprit(id).zip(self.board.get_mut(id)) {
            red = if search.failure.doubts_target { search.test } else { 0 };
            task.setback = Some(search.failure);
        }
        self.board.set_phase(id, Phase::Suspected { red });
    }

    pub(super) fn excused(&mut self, id: &TaskId) {
        let was_called_off = !self.wants_worker(id);
        self.edit(id, |task| match task.phase {
            Phase::Suspected { .. } => task.excuses += 1,
            _ => task.losses_in_a_row += u32::from(!was_called_off),
        });
        self.go_on(id);
    }

    pub(super) fn stopped(&mut self, id: &str, reason: &Reason) {
        if reason.code.task_state() == TaskState::Failed {
            self.turn_down(id, true);
        }
        self.rounds.ended += 1;
        self.board.set_phase(id, Phase::Stopped(reason.clone()));
    }

    /// The agent must work again.
    pub(super) fn turn_down(&mut self, id: &str, costs_attempt: bool) {
        let Some(task) = self.board.get_mut(id) else { return };
        task.failures += u32::from(costs_attempt);
        if matches!(task.report, Some(Report::Lost(_) | Report::CutShort)) {
            return;
        }
        (task.next, task.briefed, task.excuses) = (Step::Agent, false, 0);
        if let Some(setback) = &task.setback {
            task.warned.insert(setback.code);
            if setback.code == ReasonCode::TestsVanished {
                task.waived.extend(setback.waivers.iter().cloned());
            }
        }
    }

    /// Puts a task in line for its next step.
    pub(super) fn go_on(&mut self, id: &TaskId) {
        let Some(task) = self.board.get_mut(id) else { return };
        task.is_to_stop = false;
        if task.next == Step::Gate {
            self.queue.line.push_back(id.clone());
            self.board.set_phase(id, Phase::Queued);
        } else {
            self.board.set_phase(id, Phase::Waiting);
        }
    }

    pub(super) fn landed(&mut self) {
        let Some(batch) = self.queue.first_batch_landed() else { return };
        for (id, commit) in batch.tasks.iter().zip(batch.task_commits) {
            self.board.set_phase(id, Phase::Landed { commit });
            self.edit(id, |task| task.setback = None);
            self.landed = (self.landed.0 + 1, self.landed.1 + self.spend_of(id));
            self.rounds.ended += 1;
        }
        self.note_score(true);
    }

    fn take_notes(&mut self, summary: &str) {
        let lines = summary.lines().map(|line| line.trim_start_matches([' ', '-', '*']));
        for note in lines.filter_map(|line| line.strip_prefix(NOTE_MARK)) {
            let note = clip(note.trim_start_matches('*').trim(), MOST_NOTE_CHARACTERS);
            self.notes.retain(|old| *old != note);
            self.notes.push(note);
        }
        self.notes.drain(..self.notes.len().saturating_sub(MOST_NOTES));
    }
}
