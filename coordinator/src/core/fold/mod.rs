//! The fold: the only way in which a run's state changes. Each event goes to one handler.

mod forge;
mod lead;
mod meter;
mod planner;
mod queue;
mod scores;
mod steering;
mod target;
mod task;

use super::{Event, RunState};

impl RunState {
    /// Applies an event that happened at the time `at`.
    pub fn apply(&mut self, at: u64, event: &Event) {
        self.last_event_at = at;
        match event {
            Event::RunStarted(_) => {}
            Event::LeadStarted(terms) => self.lead_started(terms),
            Event::Paused { reason } => self.paused = Some(reason.clone()),
            Event::Interrupted => self.interrupted = true,
            Event::Finished { exit_code } => self.finished(*exit_code),
            Event::Meter(fact) => self.metered(fact),
            Event::Rested => self.usage_limit_lifted(),
            Event::LocksSeen { outside } => self.board.outside_locks = outside.clone(),
            Event::Active { worker, activity } => self.set_activity(worker, activity),
            Event::Launch { slot, news } => self.machines.update(slot, news, at),

            Event::PlanningStarted { slot, round } => self.planning_started(*slot, *round),
            Event::PlannerFailed { failure } => self.rounds.attempts.failed(failure),
            Event::PlannerRetried { .. } => self.rounds.attempts.undecided = None,
            Event::Planned { plan } => self.planned(plan),
            Event::NotPlanned { reason } => self.not_planned(reason.as_ref()),

            Event::Started { task, slot, step } => self.started(task, *slot, *step),
            Event::Briefed { task, base, agent } => self.briefed(task, base, agent),
            Event::Claimed { task, paths } => self.edit(task, |task| task.paths = paths.clone()),
            Event::Assumed { task, text } => {
                self.edit(task, |task| task.assumptions.push(text.clone()))
            }
            Event::FilesLeftOut { task, files } => {
                self.edit(task, |task| task.left_out = files.clone())
            }
            Event::TestsEdited { task, edits } => {
                self.edit(task, |task| task.test_edits = edits.clone())
            }
            Event::Reported { task, report } => self.reported(task, report),
            Event::Queued { task } => self.await_next_step(task),
            Event::Suspected { task } => self.suspected(task),
            Event::Excused { task } => self.excused(task),
            Event::SentBack { task, costs_attempt } => self.sent_back(task, *costs_attempt),
            Event::Stopped { task, reason } => self.stopped(task, reason),

            Event::Told { task, text } => self.told(task, text),
            Event::Heard { task, messages } => {
                self.edit(task, |task| task.heard = task.heard.max(*messages))
            }
            Event::Recalled { task } => self.recalled(task),
            Event::Retried { task, as_is } => self.retried(task, *as_is),
            Event::Approved { task } => self.approved(task),
            Event::StopAsked { task } => self.stop_asked(task),
            Event::Added { task } => self.added(std::slice::from_ref(task)),
            Event::PlanAdded { tasks } => self.added(tasks),
            Event::Submitted(submission) => self.submitted(submission),
            Event::Dropped { task, why } => self.dropped(task, why),
            Event::Set { limits, flags } => self.limits_set(limits, flags),

            Event::Forge(fact) => self.forge_reported(fact),
            Event::Offered { task, commit } => self.offered(task, commit),
            Event::Reopened { task } => self.reopened(task),
            Event::LeftAsItWas { task } => self.left_as_it_was(task),

            Event::BatchFormed { batch, tasks } => {
                // A submission gets here with no step in a worker's slot.
                self.has_begun = true;
                self.queue.batch_formed(*batch, tasks)
            }
            Event::BatchBuilt { batch, built } => self.batch_built(*batch, built),
            Event::TestStarted { test, slot, batch } => {
                self.queue.test_started(*test, *slot, *batch)
            }
            Event::TestLost { test, failure } => self.queue.test_lost(*test, failure),
            Event::TestEnded { test, verdict } => self.test_ended(*test, verdict.as_ref()),
            Event::BaselineLost { commit } => self.queue.baseline_lost(commit),
            Event::BatchFailed { .. } => self.queue.first_batch_failed(),
            Event::ScreeningStarted { probes } => {
                self.queue.screening_started(*probes, &self.known_flakes(), &self.terms.limits)
            }
            Event::ProbeStarted { test, slot, .. } => self.queue.probe_started(*test, *slot),
            Event::ScreeningEnded => self.queue.screening_ended(),
            Event::Unqueued { task } => self.unqueued(task),
            Event::Relocking { task } => self.relocking(task),
            Event::Flaked { tests } => self.flaked(tests),
            Event::LandingStarted { batch } => self.queue.git_busy_with = Some(*batch),
            Event::PassExpired { .. } => self.queue.abandon_batches(),
            Event::Landed { .. } => self.landed(),
            Event::LandingRefused { tasks, reason } => self.landing_refused(tasks, reason),
            Event::LandingPostponed { reason } => self.queue.landing_postponed(reason),
            Event::LandingUnblocked => self.queue.postponed = None,
            Event::LandingFailed { reason } => self.queue.landing_failed(reason),
            Event::TargetMoved { tip, keeps_baseline } => self.target_moved(tip, *keeps_baseline),
            Event::TakenOffTarget { task } => self.taken_off_target(task),
            Event::FoundOnTarget { task, commit } => self.found_on_target(task, commit),
            Event::QueueFailed { reason } => self.queue_failed(reason),
        }
    }
}
