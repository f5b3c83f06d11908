//! What the lead keeps an eye on as time passes: the clock and the disk.

use std::path::Path;

use super::context::Context;
use crate::amount::{Size, Span};
use crate::core::{Event, Reason, ReasonCode, State};
use crate::{disk, journal};

/// The clock is the wall's, so that a laptop's sleep stretches no wait.
pub(super) fn look(state: &State, context: &Context) -> Option<Event> {
    let now = journal::now();
    if state.resting_until.is_some_and(|until| until <= now) {
        return Some(Event::Rested);
    }
    let is_past = |deadline: &Span| {
        u128::from(now.saturating_sub(state.lead_started_at)) >= deadline.0.as_millis()
    };
    let overdue = state.terms.limits.deadline.filter(is_past);
    let overdue = overdue.map(|deadline| {
        Reason::new(ReasonCode::Deadline, format!("the deadline of {deadline} has come"))
    });
    let floor = context.settings.free_disk();
    let reason = overdue.or_else(|| {
        [&context.slots, context.files.dir()].into_iter().find_map(|dir| short_of_disk(dir, floor))
    });
    reason.filter(|_| state.paused.is_none()).map(|reason| Event::Paused { reason })
}

/// Stopping early leaves room to save the work, and keeps a full disk from passing for a failed test.
fn short_of_disk(dir: &Path, floor: Size) -> Option<Reason> {
    let free = disk::free(dir)?;
    let text =
        format!("only {free} is free on the disk of {}, and the floor is {floor}", dir.display());
    (free < floor).then(|| {
        Reason::new(
            ReasonCode::DiskFull,
            format!("{text}; pleach's files there take {}", disk::size_of(dir)),
        )
    })
}
