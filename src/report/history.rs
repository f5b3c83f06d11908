//! What only the order of events can tell: who worked when, and how tests and spend grew.
//!
//! Detail too fine to draw is merged as it is read, so a long journal takes no more memory.

use std::collections::BTreeMap;

use pleach_coordinator::Result;
use pleach_coordinator::core::{Event, Report, Setback, State, Step, TaskId, Verdict};
use pleach_coordinator::journal::Record;
use pleach_coordinator::text::some_of;
use pleach_meter::Spend;

use crate::sight::Sight;

/// About as many as are kept of the timeline's stints, and of each curve's points.
const MOST_STINTS: u64 = 4000;
const MOST_POINTS: u64 = 300;

/// Times are in milliseconds from the start of the run.
#[derive(Default)]
pub struct History {
    pub length: u64,
    pub lanes: BTreeMap<Lane, Vec<Stint>>,
    pub passing: Vec<(u64, usize)>,
    pub spend: Vec<(u64, Spend)>,
    /// What each task was held for when a person approved it.
    pub approvals: Vec<(TaskId, Setback)>,
    under_way: BTreeMap<Job, (Lane, Stint)>,
    /// Neighbouring stints that together are shorter than this become one.
    grain: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Worker(usize),
    Gate(usize),
}

pub struct Stint {
    pub name: String,
    pub kind: Kind,
    pub from: u64,
    pub to: u64,
    /// How many later stints were merged into it.
    pub others: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Planning,
    Agent,
    Tests,
    Review,
    TurnedDown,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    Planner,
    Task(TaskId),
    Test(u64),
}

impl History {
    pub fn replay(sight: &Sight, records: impl Iterator<Item = Result<Record>>) -> Result<History> {
        let (start, limits) = (sight.state.started_at, &sight.state.terms.limits);
        let length = sight.end().saturating_sub(start).max(1);
        let grain =
            length.saturating_mul((limits.workers + limits.gate_slots) as u64) / MOST_STINTS;
        let mut history = History { length, grain, ..History::default() };
        let mut state = State::new(sight.state.run.clone(), start);
        let since_start = |at: u64| at.saturating_sub(start).min(length);
        for record in records {
            let Record { at, event, .. } = record?;
            if matches!(event, Event::LeadStarted(_)) {
                history.end_all(since_start(state.last_event_at));
            }
            history.note(since_start(at), &event, &state);
            state.apply(at, &event);
            history.measure(since_start(at), &state);
        }
        history.end_all(length);
        history.measure(length, &sight.state);
        Ok(history)
    }

    /// `state` is the one before the event.
    fn note(&mut self, at: u64, event: &Event, state: &State) {
        let mut begin = |job, lane, name: &str, kind| {
            let stint = Stint { name: name.to_owned(), kind, from: at, to: at, others: 0 };
            self.under_way.insert(job, (lane, stint));
        };
        match event {
            Event::PlanningStarted { slot, .. } => {
                begin(Job::Planner, Lane::Worker(*slot), "planner", Kind::Planning)
            }
            Event::Started { task, slot, step } => {
                let kind = match step {
                    Step::Agent => Kind::Agent,
                    Step::Review => Kind::Review,
                    Step::Check | Step::Gate => Kind::Tests,
                };
                begin(Job::Task(task.clone()), Lane::Worker(*slot), task, kind)
            }
            Event::TestStarted { test, slot, batch } => {
                let batch = batch.and_then(|batch| state.queue.batch(batch));
                let name = batch.map_or(state.run.into.clone(), |batch| some_of(&batch.tasks, 3));
                begin(Job::Test(*test), Lane::Gate(*slot), &name, Kind::Tests)
            }
            Event::Planned { .. } | Event::NotPlanned { .. } => self.end(&Job::Planner, at, false),
            Event::Reported { task, report } => {
                let went_badly = matches!(report, Report::Setback(_) | Report::Lost(_));
                self.end(&Job::Task(task.clone()), at, went_badly)
            }
            Event::TestEnded { test, verdict } => {
                let went_badly = !matches!(verdict, None | Some(Verdict::Pass(_)));
                self.end(&Job::Test(*test), at, went_badly)
            }
            Event::Approved { task } => {
                let held_for = state.board.get(task).and_then(|task| task.setback.clone());
                self.approvals.extend(held_for.map(|setback| (task.clone(), setback)));
            }
            _ => {}
        }
    }

    fn end(&mut self, job: &Job, at: u64, went_badly: bool) {
        if let Some((lane, stint)) = self.under_way.remove(job) {
            let kind = if went_badly { Kind::TurnedDown } else { stint.kind };
            self.keep(lane, Stint { kind, to: at, ..stint });
        }
    }

    fn end_all(&mut self, at: u64) {
        for (lane, stint) in std::mem::take(&mut self.under_way).into_values() {
            self.keep(lane, Stint { to: at, ..stint });
        }
    }

    fn keep(&mut self, lane: Lane, stint: Stint) {
        let stints = self.lanes.entry(lane).or_default();
        match stints.last_mut().filter(|last| stint.to.saturating_sub(last.from) < self.grain) {
            Some(last) => (last.to, last.others) = (stint.to, last.others + 1),
            None => stints.push(stint),
        }
    }

    fn measure(&mut self, at: u64, state: &State) {
        let step = self.length / MOST_POINTS + 1;
        plot(&mut self.spend, step, at, state.spend);
        if let Some(tally) = state.queue.score.as_ref().and_then(|score| score.tally) {
            plot(&mut self.passing, step, at, tally.passed);
        }
    }
}

/// Keeps a curve's first point, and its last change in each `step` of time.
fn plot<T: PartialEq>(points: &mut Vec<(u64, T)>, step: u64, at: u64, value: T) {
    match points.as_mut_slice() {
        [.., (_, last)] if *last == value => {}
        [_, .., last] if last.0 / step >= at / step => last.1 = value,
        _ => points.push((at, value)),
    }
}
