//! What needs a person, each with the command to type.

use anstyle::Style;
use pleach_coordinator::core::{Reason, ReasonCode, Task};
use pleach_coordinator::text::some_of;

use super::summary::stopped;
use super::workers::{Pulse, Worker, workers};
use super::{advice, after_attempts, obstacle, span, style};
use crate::sight::Sight;
use crate::terminal::{BAD, BOLD, DIM, Row, cell, wrap};

struct Need {
    style: Style,
    what: String,
    mend: String,
}

/// As many needs as fit in `height` rows, the most pressing first. The first is never left out.
pub fn needs(sight: &Sight, width: usize, height: usize) -> Vec<Row> {
    let of_run = dead_lead(sight).into_iter().chain(run_obstacle(sight)).chain(stalls(sight));
    let mut tasks: Vec<_> = stopped(&sight.state).collect();
    tasks.sort_by_key(|(task, _)| task.state());
    let of_tasks = tasks.into_iter().map(|(task, reason)| of_task(sight, task, reason, width));
    let mut needs = of_run.collect::<Vec<_>>().into_iter().chain(of_tasks);
    let mut rows = Vec::new();
    while let Some(need) = needs.next() {
        let (more, left) = (need.rows(width), needs.size_hint().0);
        if !rows.is_empty() && rows.len() + more.len() + usize::from(left > 0) > height {
            let text = format!("and {} more; `pleach status --json` has them all", left + 1);
            rows.push(Row::of(DIM, text));
            break;
        }
        rows.extend(more);
    }
    rows
}

impl Need {
    fn rows(&self, width: usize) -> Vec<Row> {
        let what = wrap(&self.what, width).into_iter();
        let what = what.map(|row| Row::of(self.style, cell(&row, width)));
        let mend = self.mend.lines().flat_map(|mend| wrap(mend, width.saturating_sub(2)));
        what.chain(mend.map(|row| Row::of(BOLD, format!("  {row}")))).collect()
    }
}

fn dead_lead(sight: &Sight) -> Option<Need> {
    (!sight.lead_is_alive && sight.state.exit_code.is_none()).then(|| Need {
        style: BAD,
        what: format!(
            "The lead is dead, so nothing is running. It was last heard from {} ago.",
            span(sight.state.last_event_at, sight.now)
        ),
        mend: "pleach resume".into(),
    })
}

fn run_obstacle(sight: &Sight) -> Option<Need> {
    let problem = obstacle(&sight.state, &sight.files)?;
    Some(Need { style: BAD, what: problem.cause, mend: problem.mend.unwrap_or_default() })
}

fn stalls(sight: &Sight) -> Option<Need> {
    let stalled: Vec<_> =
        workers(sight).into_iter().filter(|worker| worker.pulse == Some(Pulse::Stalled)).collect();
    let Worker { id, quiet, task, .. } = stalled.first()?;
    let ids: Vec<_> = stalled.iter().map(|worker| &worker.id).collect();
    let restart = match task {
        Some(_) => format!("pleach stop {id}, then pleach retry {id}"),
        None => "pleach stop, then pleach resume".into(),
    };
    Some(Need {
        style: BAD,
        what: format!(
            "{} stalled: no word from agent or model for {}",
            some_of(&ids, 3),
            (*quiet)?
        ),
        mend: restart,
    })
}

fn of_task(sight: &Sight, task: &Task, reason: &Reason, width: usize) -> Need {
    let id = &task.spec.id;
    let mend = advice(sight, id, reason.code).unwrap_or_default();
    let attempts = after_attempts(task);
    let what = format!("{id} {}{attempts}: {}", task.state().name(), reason.text);
    // A question can be answered only by one who has read it.
    let room = if reason.code == ReasonCode::Question { 2 * width } else { width };
    Need { style: style(task.state()), what: cell(&what, room), mend }
}
