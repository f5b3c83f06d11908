//! `pleach runs`: one line for each run.

use pleach_coordinator::Result;
use pleach_coordinator::amount::{Count, Dollars};
use pleach_coordinator::core::TaskState;

use super::digest::outcome;
use crate::screens::span;
use crate::sight::Sight;
use crate::terminal::{BAD, DIM, cell, paint};

/// What is left of 80 columns beside the number and the gaps.
const ROOM: usize = 73;

/// A run that can't be read gets a line too, and hides no other.
pub fn runs(runs: impl Iterator<Item = (u64, Result<Sight>)>) -> String {
    let head = paint(DIM, "RUN  STATE           STARTED    TOOK   LANDED    SPENT  GOAL");
    let rows = runs.map(|(number, sight)| match sight {
        Ok(sight) => format!("{number:>3}  {}", row(&sight)),
        Err(problem) => {
            format!("{number:>3}  {}", paint(BAD, cell(&problem.cause, 75).trim_end()))
        }
    });
    [head].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

fn row(sight: &Sight) -> String {
    let state = &sight.state;
    let (ago, took) = (span(state.started_at, sight.now), span(state.started_at, sight.end()));
    let landed = format!("{}/{}", state.count(TaskState::Landed), state.board.tasks().len());
    let spent = match (state.spend.usd(), state.spend.tokens.total()) {
        (_, 0) => "-".to_owned(),
        (Some(usd), _) => Dollars(usd).to_string(),
        (None, tokens) => Count(tokens).to_string(),
    };
    let first_title = || state.board.tasks().next().map(|task| task.spec.title());
    let goal = state.run.goal.clone().or_else(first_title).unwrap_or_default();
    let facts = format!("{:<11} {ago:>7} ago {took:>7} {landed:>8} {spent:>8}", outcome(sight));
    let room = ROOM.saturating_sub(facts.len());
    format!("{facts}  {}", cell(&goal, room)).trim_end().to_owned()
}
