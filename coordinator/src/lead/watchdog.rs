//! What the lead checks as time passes: the clock, the disk, the repository, and the git operation that a
//! landing waits for.

use std::path::Path;

use super::context::Context;
use crate::amount::Size;
use crate::core::{Event, Reason, ReasonCode, RunState};
use crate::{disk, journal};

/// It goes by the wall clock, so that a laptop's sleep does not lengthen any wait.
pub(super) fn check(state: &RunState, context: &Context) -> Option<Event> {
    let now = journal::now();
    if state.resting_until.is_some_and(|until| until <= now) {
        return Some(Event::Rested);
    }
    if state.paused.is_some() {
        return None;
    }
    if !context.files.journal().exists() {
        let text = "the repository has been moved or deleted";
        return Some(Event::Paused { reason: Reason::new(ReasonCode::GitFailed, text) });
    }
    // If git fails here, it will in the landing too, which reports it.
    if state.queue.postponed.is_some()
        && !matches!(context.repo.operation_on(&state.run.into), Ok(Some(_)))
    {
        return Some(Event::LandingUnblocked);
    }
    let floor = context.settings.free_disk();
    let reason = past_deadline(state, now)
        .or_else(|| short_of_disk(context.slots.dir(), floor))
        .or_else(|| short_of_disk(context.files.dir(), floor))?;
    Some(Event::Paused { reason })
}

fn past_deadline(state: &RunState, now: u64) -> Option<Reason> {
    let deadline = state.terms.limits.deadline?;
    let elapsed = now.saturating_sub(state.lead_started_at);
    if u128::from(elapsed) < deadline.0.as_millis() {
        return None;
    }
    Some(Reason::new(ReasonCode::Deadline, format!("the deadline of {deadline} has passed")))
}

/// Stopping early leaves room to save the work, and keeps a full disk from looking like a failed test.
fn short_of_disk(dir: &Path, floor: Size) -> Option<Reason> {
    let free = disk::free(dir)?;
    if free >= floor {
        return None;
    }
    let text = format!(
        "only {free} is free on the disk of {}, and caps.free_disk asks for {floor}; pleach's files there take {}",
        dir.display(),
        disk::size_of(dir)
    );
    Some(Reason::new(ReasonCode::DiskFull, text))
}
