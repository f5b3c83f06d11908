//! The summary that ends `run` and `resume`: the result, what needs the user, and the next step.

use pleach_coordinator::core::{Phase, PullState, Reason, ReasonCode, RunState, Task, TaskState};
use pleach_coordinator::text::{counted, some_of};
use pleach_text::shell;

use super::advice::{advice_with_next_step, prove_command, raise_caps_command};
use super::format::{
    attempts_suffix, elapsed, flaky_line, format_run_spend, join_sections, landed_where,
    short_path, state_style, tests_line,
};
use super::{obstacle, pulls, score};
use crate::exit_code;
use crate::run_status::{RunOutcome, RunStatus};
use crate::terminal::{BAD, BOLD, DIM, WIDTH, one_line, paint, wrap};

const MAX_MISSED_REVIEWS: usize = 10;
const MAX_GAPS: usize = 5;
const MAX_ASSUMPTIONS: usize = 20;
const MAX_STOPPED_TASKS: usize = 20;

pub fn summary(status: &RunStatus) -> String {
    let mut sections =
        vec![totals(status), pulls::lines(&status.state), remarks(status), problems(status)];
    if let Some(next) = next_step(status) {
        sections.push(vec![next]);
    }
    format!("\n{}", join_sections(&sections))
}

/// How each of these tasks stands, with the next step for any that has stopped.
pub fn outcomes(status: &RunStatus, ids: &[String]) -> String {
    let mut lines = Vec::new();
    for task in ids.iter().filter_map(|id| status.state.board.get(id)) {
        let id = paint(BOLD, &task.spec.id);
        match &task.phase {
            Phase::Landed { commit } => {
                lines.push(format!("{id} {}, as {}", landed_where(&status.state), commit.short()))
            }
            Phase::Stopped(reason) => {
                lines.extend(stopped_task_lines(status, task, reason));
                lines.extend(
                    advice_with_next_step(status, &task.spec.id, reason.code)
                        .map(|command| format!("Next: {command}")),
                );
            }
            _ => lines.push(format!(
                "{id} is still {}. See {}",
                task.state().name(),
                status.command("status")
            )),
        }
    }
    lines.join("\n")
}

pub(super) fn headline(status: &RunStatus) -> String {
    let state = &status.state;
    let phase = RunOutcome::of(status).name();
    let time = elapsed(state.started_at, status.end_time());
    let landed = state.count(TaskState::Landed);
    let tasks = counted(state.board.tasks().len(), "task");
    format!(
        "Run {}, {phase} after {time}: {landed} of {tasks} {}",
        state.run.id,
        landed_where(state)
    )
}

fn totals(status: &RunStatus) -> Vec<String> {
    let state = &status.state;
    let mut lines = vec![paint(BOLD, headline(status))];
    if let Some(tests) = tests_line(state) {
        lines.push(tests);
    }
    lines.extend(score::lines(state));
    let turned_down: Vec<_> = state
        .board
        .tasks()
        .filter(|task| task.has_given_up_on_gain())
        .map(|task| &task.spec.id)
        .collect();
    if !turned_down.is_empty() {
        lines.push(format!("No gain: {}", some_of(&turned_down, 6)));
    }
    if let Some(flaky) = flaky_line(state) {
        lines.push(flaky);
    }
    if state.spend.tokens.total() > 0 {
        lines.push(format!("Spent: {}", format_run_spend(state)));
    }
    let has_edited =
        |task: &&Task| task.state() == TaskState::Landed && !task.test_edits.is_empty();
    let editors: Vec<_> =
        state.board.tasks().filter(has_edited).map(|task| &task.spec.id).collect();
    if !editors.is_empty() {
        lines.push(format!(
            "Edited your tests: {} (see {})",
            some_of(&editors, 3),
            status.command("report")
        ));
    }
    for task_state in
        [TaskState::Skipped, TaskState::Dropped, TaskState::Queued, TaskState::Waiting]
    {
        let tasks = state.board.tasks().filter(|task| task.state() == task_state);
        let ids: Vec<_> = tasks.map(|task| &task.spec.id).collect();
        if !ids.is_empty() {
            lines.push(format!("Left {}: {}", task_state.name(), some_of(&ids, 6)));
        }
    }
    lines
}

/// What agents left undone, the reviews that did not happen, and what agents assumed instead of asking.
fn remarks(status: &RunStatus) -> Vec<String> {
    let state = &status.state;
    let mut gaps = Vec::new();
    let mut missed_reviews = Vec::new();
    let mut assumptions = Vec::new();
    for task in state.board.tasks() {
        let id = &task.spec.id;
        if task.state() == TaskState::Landed {
            gaps.extend(
                task.missing().iter().map(|gap| format!("{id} says it left undone: {gap}")),
            );
        }
        if let Some(why) = &task.missed_review {
            missed_reviews.push(format!("{id} was not reviewed: {why}"));
        }
        for assumption in &task.assumptions {
            assumptions.push(format!("{id} assumed: {assumption}"));
        }
    }
    if gaps.len() > MAX_GAPS {
        let more = gaps.split_off(MAX_GAPS).len();
        let report = status.command("report");
        gaps.push(format!(
            "and {more} more left undone; `{report} --format markdown` has them all"
        ));
    }
    missed_reviews.truncate(MAX_MISSED_REVIEWS);
    assumptions.truncate(MAX_ASSUMPTIONS);
    gaps.iter()
        .chain(&missed_reviews)
        .chain(&assumptions)
        .flat_map(|remark| wrap(remark, WIDTH))
        .collect()
}

/// The run's own obstacle, and then the tasks that have stopped.
fn problems(status: &RunStatus) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(problem) = obstacle(&status.state, &status.files) {
        for line in wrap(&problem.cause, WIDTH) {
            lines.push(paint(BAD, line));
        }
        for paragraph in problem.mend.unwrap_or_default().lines() {
            lines.extend(wrap(paragraph, WIDTH));
        }
    }
    let stopped: Vec<_> = stopped_tasks(&status.state).collect();
    for (task, reason) in stopped.iter().take(MAX_STOPPED_TASKS) {
        lines.extend(stopped_task_lines(status, task, reason));
    }
    if stopped.len() > MAX_STOPPED_TASKS {
        let hidden = stopped.len() - MAX_STOPPED_TASKS;
        lines
            .push(format!("and {hidden} more; `{} --json` has them all", status.command("status")));
    }
    lines
}

fn stopped_task_lines(status: &RunStatus, task: &Task, reason: &Reason) -> Vec<String> {
    let id = paint(BOLD, &task.spec.id);
    let state = paint(state_style(task.state()), task.state().name());
    let mut lines = vec![format!("{id} {state}{}", attempts_suffix(task))];
    for line in wrap(&reason.text, WIDTH - 2) {
        lines.push(format!("  {line}"));
    }
    if task.was_reopened() {
        lines.push("  Its earlier work has passed, and stays in the pull request.".into());
    }
    if let Some(branch) = status.branch(task) {
        lines.push(paint(DIM, format_args!("  work: {branch}")));
    }
    if let Some(setback) = &task.setback
        && setback.code == reason.code
        && let Some(log) = &setback.log
    {
        lines.push(paint(DIM, format_args!("  log:  {}", short_path(&status.files.log(log)))));
    }
    lines
}

/// The "Next:" line, unless the lead needs no help or the run's obstacle has its own fix.
pub(super) fn next_step(status: &RunStatus) -> Option<String> {
    let state = &status.state;
    if state.obstacle().is_some() {
        return None;
    }
    let waits_for_user = stopped_tasks(state)
        .any(|(_, reason)| reason.code.is_refused_edit() || reason.code.is_agents_request());
    if status.lead_is_alive && !waits_for_user {
        return None;
    }
    let mut steps = format!("{} {}", paint(BOLD, "Next:"), next_command(status));
    if let Some(command) = stopped_tasks(state).find_map(|(_, why)| prove_command(status, why.code))
    {
        steps += &format!(
            "\nTo accept test edits whenever your old tests pass on the new code:\n  {command}"
        );
    }
    Some(steps)
}

/// The most useful command to type now. The cases are in order of priority.
fn next_command(status: &RunStatus) -> String {
    let state = &status.state;
    let stopped: Vec<_> =
        stopped_tasks(state).map(|(task, reason)| (&*task.spec.id, reason.code)).collect();
    let advice_for_first = |has_reason: fn(ReasonCode) -> bool| {
        let (id, code) = stopped.iter().find(|(_, code)| has_reason(*code))?;
        advice_with_next_step(status, id, *code)
    };
    if let Some(command) = advice_for_first(ReasonCode::can_be_approved) {
        return command;
    }
    if let Some(command) = advice_for_first(|code| code == ReasonCode::Question) {
        return command;
    }
    if let Some(command) = raise_caps_command(status, stopped.clone()) {
        return command;
    }
    if let Some(command) = advice_for_first(|code| code == ReasonCode::CheckoutInTheWay) {
        return command;
    }
    let was_interrupted = matches!(state.exit_code, None | Some(exit_code::INTERRUPTED));
    if was_interrupted || state.board.has_ready_tasks() {
        return status.command("resume");
    }
    if let Some(command) = advice_for_first(|_| true) {
        return command;
    }
    if state.pulls.iter().any(|(_, pull)| pull.state == PullState::Open) {
        return format!(
            "review and merge. To have comments dealt with: {}",
            status.command("resume")
        );
    }
    if state.queue.tip == state.run.origin {
        return status.command("report");
    }
    let target = shell::quote(&one_line(&state.run.into));
    format!("git log --oneline {}..{target}", state.run.origin.short())
}

/// Whether a task has stopped for a reason of its own. A planner's idea that does not help is no trouble.
pub fn needs_user(state: &RunState, task: &Task) -> bool {
    let is_turned_down =
        state.terms.seeks_gains && task.has_given_up_on_gain() && !task.is_added_by_user;
    matches!(task.state(), TaskState::Held | TaskState::Capped | TaskState::Failed)
        && !is_turned_down
}

pub(super) fn stopped_tasks(state: &RunState) -> impl Iterator<Item = (&Task, &Reason)> {
    state.board.tasks().filter_map(|task| match &task.phase {
        Phase::Stopped(reason) if needs_user(state, task) => Some((task, reason)),
        _ => None,
    })
}
