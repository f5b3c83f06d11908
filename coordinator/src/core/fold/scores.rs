//! What measurements do to a run.

use crate::core::{Measurement, RunState, Task, Try, Verdict, Waiver};
use crate::plan::TaskId;

impl RunState {
    /// Keeps the score that a batch's test has measured, whether or not the batch will land.
    pub(super) fn record_try(&mut self, test: u64, verdict: &Verdict) {
        let measurement = match verdict {
            Verdict::Pass(score) => self.of_score(&score.measurements),
            Verdict::Fail(setback) | Verdict::CouldNotRun(setback) => {
                setback.measurement.as_deref().cloned()
            }
        };
        let batch = self.queue.stack.iter().find(|batch| batch.is_under_test(test));
        if let (Some(measurement), Some(id)) =
            (measurement, batch.and_then(|batch| batch.tasks.first().cloned()))
        {
            let at = self.last_event_at;
            self.edit(&id, |task| task.tries.push(Try { at, measurement, has_landed: false }));
        }
    }

    /// Takes the score from the target's results.
    pub(super) fn update_score(&mut self) {
        if let Some(measurement) =
            self.queue.score.as_ref().and_then(|score| self.of_score(&score.measurements))
        {
            self.scores.start.get_or_insert(measurement.before);
            self.scores.value = Some(measurement.after);
        }
    }

    /// Returns whether the landing of these tasks has made the score better.
    pub(super) fn credit_gains(&mut self, tasks: &[TaskId]) -> bool {
        self.update_score();
        let tip = self.queue.tip.clone();
        let measurements =
            self.queue.score.as_ref().map(|score| score.measurements.clone()).unwrap_or_default();
        for measurement in measurements.iter().filter(|it| it.is_gain) {
            self.scores.best.insert(measurement.command.clone(), tip.clone());
        }
        if tasks.iter().filter_map(|id| self.board.get(id)).any(resets_best) {
            self.scores.start_again_from(&tip);
        }
        let Some(measurement) = self.of_score(&measurements) else { return false };
        for id in tasks {
            if let Some(last) = self.board.get_mut(id).and_then(|task| task.tries.last_mut()) {
                last.has_landed = true;
            }
        }
        measurement.is_gain
    }

    fn of_score(&self, measurements: &[Measurement]) -> Option<Measurement> {
        let command = &self.terms.rule.score.as_ref()?.command;
        measurements.iter().find(|it| it.command == *command).cloned()
    }
}

/// An approved edit may be of a scorer, after which older commits can't be compared.
fn resets_best(task: &Task) -> bool {
    task.is_exempt_from_measures()
        || task.waivers.iter().any(|waiver| matches!(waiver, Waiver::Edit { .. }))
}
