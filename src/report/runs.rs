//! `pleach runs`: lists the runs, one on each line.

use pleach_coordinator::Result;
use pleach_coordinator::amount::{Count, Dollars};
use pleach_coordinator::core::{RunState, TaskState};

use crate::run_status::{RunOutcome, RunStatus};
use crate::screens::elapsed;
use crate::terminal::{BAD, DIM, WIDTH, paint, truncate, wrap};

const HEADING: &str = "RUN  STATE           STARTED    TOOK   LANDED    SPENT  GOAL";

/// The columns that are left after a run's number and the gap that follows it.
const TEXT_WIDTH: usize = WIDTH - 5;

/// A run that can't be read gets its error, and the other runs are still listed.
pub fn list_runs(runs: impl Iterator<Item = (u64, Result<RunStatus>)>) -> String {
    let mut lines = vec![paint(DIM, HEADING)];
    for (number, status) in runs {
        let text = match status {
            Ok(status) => describe_run(&status),
            Err(problem) => paint(BAD, wrap(&problem.cause, TEXT_WIDTH).join("\n     ")),
        };
        lines.push(format!("{number:>3}  {text}"));
    }
    lines.join("\n")
}

fn describe_run(status: &RunStatus) -> String {
    let state = &status.state;
    let outcome = RunOutcome::of(status).name();
    let age = elapsed(state.started_at, status.now);
    let duration = elapsed(state.started_at, status.end_time());
    let landed = format!("{}/{}", state.count(TaskState::Landed), state.board.tasks().len());
    let spent = short_spend(state);
    let figures = format!("{outcome:<11} {age:>7} ago {duration:>7} {landed:>8} {spent:>8}  ");
    let goal = truncate(&goal_or_first_title(state), TEXT_WIDTH.saturating_sub(figures.len()));
    format!("{figures}{goal}").trim_end().to_owned()
}

fn short_spend(state: &RunState) -> String {
    let tokens = state.spend.tokens.total();
    if tokens == 0 {
        return "-".to_owned();
    }
    match state.spend.usd() {
        Some(usd) => Dollars(usd).to_string(),
        None => Count(tokens).to_string(),
    }
}

fn goal_or_first_title(state: &RunState) -> String {
    match &state.run.goal {
        Some(goal) => goal.clone(),
        None => state.board.tasks().next().map(|task| task.spec.title()).unwrap_or_default(),
    }
}
