//! What the planner of a later round is told of the run so far, within fixed bounds.

use std::cmp::Reverse;

use pleach_prompts::lead::Retrospect;

use crate::core::{Phase, RunState, Task, TaskState};
use crate::text::one_line;

const MAX_LANDED_TASKS: usize = 40;
const MAX_OTHER_TASKS: usize = 60;
const MAX_CONFLICTED_FILES: usize = 5;
const MAX_PATHS_PER_TASK: usize = 6;

pub(super) fn of(state: &RunState) -> Retrospect {
    use TaskState::*;
    Retrospect {
        landed_count: state.count(Landed),
        landed: newest_tasks(state, &[Landed], MAX_LANDED_TASKS),
        under_way: newest_tasks(state, &[Waiting, Working, Queued], MAX_OTHER_TASKS),
        stopped: newest_tasks(state, &[Held, Capped, Failed, Skipped], MAX_OTHER_TASKS),
        contested: often_conflicted_files(state),
        notes: state.notes.clone(),
        tests: None,
    }
}

/// One line for each of the newest tasks that are in one of these states.
fn newest_tasks(state: &RunState, states: &[TaskState], limit: usize) -> Vec<String> {
    let tasks: Vec<_> = state.board.tasks().filter(|task| states.contains(&task.state())).collect();
    let newest = &tasks[tasks.len().saturating_sub(limit)..];
    newest.iter().map(|task| describe(task, state)).collect()
}

fn often_conflicted_files(state: &RunState) -> Vec<(String, u32)> {
    let mut files: Vec<(String, u32)> = state.conflicts.clone().into_iter().collect();
    files.retain(|(_, count)| *count > 1);
    files.sort_by_key(|(_, count)| Reverse(*count));
    files.truncate(MAX_CONFLICTED_FILES);
    files
}

fn describe(task: &Task, state: &RunState) -> String {
    let mut parts = vec![format!("`{}`: {}", task.spec.id, task.spec.title())];
    match &task.phase {
        Phase::Landed { .. } => {}
        Phase::Stopped(reason) => {
            parts.push(format!("{}: {}", task.state().name(), one_line(&reason.text, 240)));
            let has_started = task.base.is_some();
            if has_started {
                parts.push(state.branch(&task.spec.id));
            }
        }
        _ => parts.extend(task.paths.iter().take(MAX_PATHS_PER_TASK).map(ToString::to_string)),
    }
    if !task.summary.trim().is_empty() {
        parts.push(one_line(&task.summary, 300));
    }
    parts.join(" | ")
}
