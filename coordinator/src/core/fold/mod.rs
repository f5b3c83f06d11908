//! The fold: the only way in which a run's state changes.

mod run;
mod steering;
mod task;

use super::{Event, Phase, Report, State};

impl State {
    pub fn apply(&mut self, at: u64, event: &Event) {
        self.last_event_at = at;
        match event {
            Event::RunStarted(_) => {}
            Event::LeadStarted(terms) => self.lead_started(terms),
            Event::Paused { reason } => self.paused = Some(reason.clone()),
            Event::Interrupted => self.interrupted = true,
            Event::Finished { exit_code } => {
                (self.exit_code, self.throttled) = (Some(*exit_code), None)
            }
            Event::Rested => (self.resting_until, self.throttled) = (None, None),
            Event::Meter(fact) => self.metered(fact),
            Event::LocksSeen { outside } => self.board.outside_locks.clone_from(outside),
            Event::Active { worker, activity } => self.set_activity(worker, activity),
            Event::Launch { slot, news } => self.machines.hear(slot, news, at),

            Event::PlanningStarted { slot, round } => self.planning_started(*slot, *round),
            Event::Planned { plan } => self.planned(plan),
            Event::NotPlanned { reason } => self.not_planned(reason.as_ref()),

            Event::Started { task, slot, step } => self.started(task, *slot, *step),
            Event::Briefed { task, base, agent } => self.edit(task, |task| {
                (task.base, task.agent, task.briefed) =
                    (Some(base.clone()), Some(agent.clone()), true);
            }),
            Event::Claimed { task, paths } => self.edit(task, |task| task.paths.clone_from(paths)),
            Event::Assumed { task, text } => {
                self.edit(task, |task| task.assumptions.push(text.clone()))
            }
            Event::Reported { task, report } => self.reported(task, report),
            Event::Queued { task } => self.go_on(task),
            Event::Suspected { task } => self.suspected(task),
            Event::Excused { task } => self.excused(task),
            Event::SentBack { task, costs_attempt } => {
                self.turn_down(task, *costs_attempt);
                self.go_on(task);
            }
            Event::Stopped { task, reason } => self.stopped(task, reason),

            Event::Told { task, text } => self.told(task, text),
            Event::Heard { task, messages } => {
                self.edit(task, |task| task.heard = task.heard.max(*messages))
            }
            Event::Recalled { task } => self.recalled(task),
            Event::Retried { task, as_is } => self.retried(task, *as_is),
            Event::Approved { task } => self.approved(task),
            Event::StopAsked { task } => self.stop_asked(task),
            Event::Added { task } => self.board.add(std::slice::from_ref(task)),
            Event::Set { limits, flags } => self.set(limits, flags),

            Event::BatchFormed { batch, tasks } => self.queue.form(*batch, tasks),
            Event::BatchBuilt { batch, built } => {
                let is_wanted = self.queue.built(*batch, built);
                for (task, conflict) in built.conflicts.iter().filter(|_| is_wanted) {
                    self.reported(task, &Report::Setback(conflict.clone()));
                }
            }
            Event::TestStarted { test, slot, batch } => {
                self.queue.test_started(*test, *slot, *batch)
            }
            Event::TestEnded { test, verdict } => {
                self.queue.test_ended(*test, verdict.as_ref());
                self.note_score(false);
            }
            Event::BatchFailed { .. } => self.queue.first_batch_failed(),
            Event::Flaked { tests } => self.flaked(tests),
            Event::LandingStarted { batch } => self.queue.git_has = Some(*batch),
            Event::Landed { .. } => self.landed(),
            Event::LandingRefused { tasks, reason } => {
                self.queue.git_gave_up();
                for task in tasks {
                    self.queue.remove(task);
                    self.board.set_phase(task, Phase::Stopped(reason.clone()));
                }
            }
            Event::TargetMoved { tip } => {
                self.queue.git_gave_up();
                self.queue.restart_from(tip.clone());
            }
            Event::QueueFailed { reason } => {
                self.queue.git_gave_up();
                self.paused = Some(reason.clone());
            }
        }
    }
}
