//! Replays a journal to find who worked when, and how the passing tests and the spend grew.
//!
//! Detail that is too fine to draw is merged as it is read, so a long journal needs no more memory.

use std::collections::BTreeMap;

use pleach_coordinator::Result;
use pleach_coordinator::core::{Event, Report, RunState, Setback, Step, Verdict};
use pleach_coordinator::journal::Record;
use pleach_coordinator::plan::TaskId;
use pleach_coordinator::text::some_of;
use pleach_meter::Spend;

use crate::run_status::RunStatus;

/// Roughly how many intervals the timeline keeps.
const MAX_INTERVALS: u64 = 4000;
/// Roughly how many points each curve keeps.
const MAX_POINTS: u64 = 300;

/// Times are in milliseconds from the start of the run.
#[derive(Default)]
pub struct History {
    pub duration: u64,
    pub lanes: BTreeMap<Lane, Vec<Interval>>,
    pub passing: Vec<(u64, usize)>,
    pub spend: Vec<(u64, Spend)>,
    /// What each task was held for when the user approved it.
    pub approvals: Vec<(TaskId, Setback)>,
    /// The intervals that have started but not ended.
    open_intervals: BTreeMap<IntervalOwner, (Lane, Interval)>,
    /// Neighbouring intervals that together are shorter than this are merged.
    merge_below: u64,
}

/// A row of the timeline, which stands for one slot. Workers sort before gates.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Worker(usize),
    Gate(usize),
}

/// A period in which a slot did one thing.
pub struct Interval {
    pub name: String,
    pub activity: Activity,
    pub start: u64,
    pub end: u64,
    /// How many later intervals were merged into this one.
    pub merged: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Planning,
    Agent,
    Tests,
    Review,
    /// Any activity that ended in a failure.
    Failed,
}

/// Connects the event that ends an interval to the event that started it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum IntervalOwner {
    Planner,
    Task(TaskId),
    Test(u64),
}

impl History {
    pub fn replay(
        status: &RunStatus,
        records: impl Iterator<Item = Result<Record>>,
    ) -> Result<History> {
        let start = status.state.started_at;
        let duration = status.end_time().saturating_sub(start).max(1);
        let limits = &status.state.terms.limits;
        let slots = (limits.workers + limits.gate_slots) as u64;
        let merge_below = duration.saturating_mul(slots) / MAX_INTERVALS;
        let mut history = History { duration, merge_below, ..History::default() };

        let mut state = RunState::new(status.state.run.clone(), start);
        let since_start = |at: u64| at.saturating_sub(start).min(duration);
        for record in records {
            let Record { at, event, .. } = record?;
            // Work that the previous lead left open ended with that lead's last event.
            if matches!(event, Event::LeadStarted(_)) {
                history.close_all(since_start(state.last_event_at));
            }
            history.record_event(since_start(at), &event, &state);
            state.apply(at, &event);
            history.sample_curves(since_start(at), &state);
        }
        history.close_all(duration);
        history.sample_curves(duration, &status.state);
        Ok(history)
    }

    fn record_event(&mut self, at: u64, event: &Event, state_before: &RunState) {
        match event {
            Event::PlanningStarted { slot, .. } => {
                let lane = Lane::Worker(*slot);
                self.open(IntervalOwner::Planner, lane, "planner", Activity::Planning, at);
            }
            Event::Started { task, slot, step } => {
                let activity = match step {
                    Step::Agent => Activity::Agent,
                    Step::Review => Activity::Review,
                    Step::Check | Step::Gate => Activity::Tests,
                };
                let owner = IntervalOwner::Task(task.clone());
                self.open(owner, Lane::Worker(*slot), task, activity, at);
            }
            Event::TestStarted { test, slot, batch } => {
                let name = match batch.and_then(|batch| state_before.queue.batch(batch)) {
                    Some(batch) => some_of(&batch.tasks, 3),
                    None => state_before.run.into.clone(),
                };
                self.open(
                    IntervalOwner::Test(*test),
                    Lane::Gate(*slot),
                    &name,
                    Activity::Tests,
                    at,
                );
            }
            Event::ProbeStarted { test, slot, tasks } => {
                let name = format!("probe of {}", some_of(tasks, 3));
                self.open(
                    IntervalOwner::Test(*test),
                    Lane::Gate(*slot),
                    &name,
                    Activity::Tests,
                    at,
                );
            }
            Event::Planned { .. } | Event::NotPlanned { .. } => {
                self.close(&IntervalOwner::Planner, at, false);
            }
            Event::Reported { task, report } => {
                let has_failed = matches!(report, Report::Setback(_) | Report::Lost(_));
                self.close(&IntervalOwner::Task(task.clone()), at, has_failed);
            }
            Event::TestEnded { test, verdict } => {
                let has_failed = !matches!(verdict, None | Some(Verdict::Pass(_)));
                self.close(&IntervalOwner::Test(*test), at, has_failed);
            }
            Event::Approved { task: id } => {
                if let Some(task) = state_before.board.get(id)
                    && let Some(setback) = &task.setback
                {
                    self.approvals.push((id.clone(), setback.clone()));
                }
            }
            _ => {}
        }
    }

    fn open(&mut self, owner: IntervalOwner, lane: Lane, name: &str, activity: Activity, at: u64) {
        let interval = Interval { name: name.to_owned(), activity, start: at, end: at, merged: 0 };
        self.open_intervals.insert(owner, (lane, interval));
    }

    fn close(&mut self, owner: &IntervalOwner, at: u64, has_failed: bool) {
        let Some((lane, mut interval)) = self.open_intervals.remove(owner) else { return };
        interval.end = at;
        if has_failed {
            interval.activity = Activity::Failed;
        }
        self.add_to_lane(lane, interval);
    }

    fn close_all(&mut self, at: u64) {
        for (lane, interval) in std::mem::take(&mut self.open_intervals).into_values() {
            self.add_to_lane(lane, Interval { end: at, ..interval });
        }
    }

    fn add_to_lane(&mut self, lane: Lane, interval: Interval) {
        let intervals = self.lanes.entry(lane).or_default();
        match intervals.last_mut() {
            Some(last) if interval.end.saturating_sub(last.start) < self.merge_below => {
                last.end = interval.end;
                last.merged += 1;
            }
            _ => intervals.push(interval),
        }
    }

    fn sample_curves(&mut self, at: u64, state: &RunState) {
        let period = self.duration / MAX_POINTS + 1;
        add_point(&mut self.spend, period, at, state.spend);
        if let Some(tally) = state.queue.score.as_ref().and_then(|score| score.tally) {
            add_point(&mut self.passing, period, at, tally.passed);
        }
    }
}

/// Adds a point to a curve, which keeps its first point and then one point in each period.
fn add_point<T: PartialEq>(points: &mut Vec<(u64, T)>, period: u64, at: u64, value: T) {
    match points.as_mut_slice() {
        [.., (_, last_value)] if *last_value == value => {}
        [_first, .., (last_at, last_value)] if *last_at / period >= at / period => {
            *last_value = value;
        }
        _ => points.push((at, value)),
    }
}
