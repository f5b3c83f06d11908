//! How a run stands, what needs a person, and what to type next.

use std::path::Path;

use pleach_coordinator::core::{Phase, Reason, ReasonCode, State, Task, TaskState};
use pleach_coordinator::text::{counted, some_of};

use super::advice::{advice, raise_caps};
use super::{WIDTH, after_attempts, obstacle, shell_word, span, spending, style, test_lines};
use crate::sight::Sight;
use crate::terminal::{BAD, BOLD, DIM, line, paint, wrap};

/// What `run` and `resume` end with.
pub fn summary(sight: &Sight) -> String {
    let state = &sight.state;
    let mut head = vec![paint(BOLD, headline(sight))];
    head.extend(test_lines(state));
    if state.spend.tokens.total() > 0 {
        head.push(format!("Spent: {}", spending(state.spend, state.terms.limits.run_cap)));
    }
    for left in [TaskState::Skipped, TaskState::Queued, TaskState::Waiting] {
        let ids: Vec<_> = state
            .board
            .tasks()
            .filter(|task| task.state() == left)
            .map(|task| &task.spec.id)
            .collect();
        head.extend(
            (!ids.is_empty()).then(|| format!("Left {}: {}", left.name(), some_of(&ids, 6))),
        );
    }
    let sections = [head, remarks(state), needs_you(sight, 20), next_steps(sight)];
    sections
        .iter()
        .filter(|section| !section.is_empty())
        .map(|section| format!("\n{}", section.join("\n")))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Reviews that did not happen, and what agents decided where they would have liked to ask.
fn remarks(state: &State) -> Vec<String> {
    let unreviewed = state.board.tasks().filter_map(|task| {
        Some(format!("{} was not reviewed: {}", task.spec.id, task.missed_review.as_ref()?))
    });
    let assumed = state.board.tasks().flat_map(|task| {
        task.assumptions.iter().map(|text| format!("{} assumed: {text}", task.spec.id))
    });
    unreviewed.take(10).chain(assumed.take(20)).flat_map(|text| wrap(&text, WIDTH)).collect()
}

pub(super) fn headline(sight: &Sight) -> String {
    let state = &sight.state;
    let end = sight.end();
    let word = if state.exit_code == Some(130) { "stopped" } else { sight.run_state() };
    let (landed, tasks) =
        (state.count(TaskState::Landed), counted(state.board.tasks().len(), "task"));
    let (id, into, time) = (&state.run.id, line(&state.run.into), span(state.started_at, end));
    format!("Run {id}, {word} after {time}: {landed} of {tasks} landed on {into}")
}

/// The run's own obstacle, then the first `most` tasks that have stopped.
fn needs_you(sight: &Sight, most: usize) -> Vec<String> {
    let mut rows = Vec::new();
    if let Some(problem) = obstacle(&sight.state, &sight.files) {
        rows.extend(wrap(&problem.cause, WIDTH).iter().map(|row| paint(BAD, row)));
        rows.extend(
            problem.mend.iter().flat_map(|mend| mend.lines()).flat_map(|mend| wrap(mend, WIDTH)),
        );
    }
    let stopped: Vec<_> = stopped(&sight.state).collect();
    for (task, reason) in stopped.iter().take(most) {
        let attempts = after_attempts(task);
        rows.push(format!(
            "{} {}{attempts}",
            paint(BOLD, &task.spec.id),
            paint(style(task.state()), task.state().name())
        ));
        rows.extend(wrap(&reason.text, WIDTH - 2).iter().map(|row| format!("  {row}")));
        let log = task
            .setback
            .as_ref()
            .filter(|setback| setback.code == reason.code)
            .and_then(|setback| setback.log.as_ref());
        rows.extend(sight.branch(task).map(|branch| paint(DIM, format_args!("  work: {branch}"))));
        rows.extend(
            log.map(|log| paint(DIM, format_args!("  log:  {}", near(&sight.files.log(log))))),
        );
    }
    rows.extend(
        stopped
            .len()
            .checked_sub(most)
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more; `pleach status --json` has them all")),
    );
    rows
}

/// The commands to type, once the lead has ended.
pub(super) fn next_steps(sight: &Sight) -> Vec<String> {
    let state = &sight.state;
    let is_up_to_the_lead = sight.lead_is_alive
        && !stopped(state)
            .any(|(_, Reason { code, .. })| code.is_refused_edit() || code.is_agents_request());
    if is_up_to_the_lead || state.obstacle().is_some() {
        return Vec::new();
    }
    let all = || stopped(state).map(|(task, reason)| (&*task.spec.id, reason.code));
    let first = |is_wanted: fn(ReasonCode) -> bool| {
        all().find(|(_, code)| is_wanted(*code)).and_then(|(id, code)| advice(sight, id, code))
    };
    let is_unfinished =
        matches!(state.exit_code, None | Some(130)) || state.board.has_ready_tasks();
    let next = first(ReasonCode::can_be_approved)
        .or_else(|| first(|code| code == ReasonCode::Question))
        .or_else(|| raise_caps(state, sight.lead_is_alive, all()))
        .or_else(|| first(|code| code == ReasonCode::CheckoutInTheWay))
        .or_else(|| is_unfinished.then(|| "pleach resume".into()))
        .or_else(|| first(|_| true))
        .unwrap_or_else(|| {
            format!(
                "git log --oneline {}..{}",
                state.run.origin.short(),
                shell_word(&state.run.into)
            )
        });
    vec![format!("{} {next}", paint(BOLD, "Next:"))]
}

pub(super) fn stopped(state: &State) -> impl Iterator<Item = (&Task, &Reason)> {
    state.board.tasks().filter_map(|task| match &task.phase {
        Phase::Stopped(reason) if task.state() != TaskState::Skipped => Some((task, reason)),
        _ => None,
    })
}

/// A path as seen from the current folder, where that is shorter.
pub(super) fn near(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    line(&path.strip_prefix(here).unwrap_or(path).display().to_string())
}
