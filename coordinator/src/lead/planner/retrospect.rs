//! What the planner of a later round is told of the run so far, within fixed bounds.

use pleach_prompts::lead::Retrospect;

use crate::core::{Phase, State, Task, TaskState};
use crate::text::one_line;

const MOST_LANDED: usize = 40;
const MOST_OF_OTHERS: usize = 60;
const MOST_FILES: usize = 5;

pub(super) fn of(state: &State) -> Retrospect {
    let newest = |states: &[TaskState], most: usize| {
        let mut tasks: Vec<_> =
            state.board.tasks().filter(|task| states.contains(&task.state())).collect();
        tasks.drain(..tasks.len().saturating_sub(most));
        tasks.into_iter().map(|task| line(task, state)).collect()
    };
    let mut contested: Vec<_> = state.conflicts.iter().filter(|(_, count)| **count > 1).collect();
    contested.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    Retrospect {
        landed_count: state.count(TaskState::Landed),
        landed: newest(&[TaskState::Landed], MOST_LANDED),
        under_way: newest(
            &[TaskState::Waiting, TaskState::Working, TaskState::Queued],
            MOST_OF_OTHERS,
        ),
        stopped: newest(
            &[TaskState::Held, TaskState::Capped, TaskState::Failed, TaskState::Skipped],
            MOST_OF_OTHERS,
        ),
        contested: contested
            .into_iter()
            .take(MOST_FILES)
            .map(|(file, count)| (file.clone(), *count))
            .collect(),
        notes: state.notes.clone(),
        tests: None,
    }
}

fn line(task: &Task, state: &State) -> String {
    let mut parts = vec![format!("`{}`: {}", task.spec.id, task.spec.title())];
    match &task.phase {
        Phase::Landed { .. } => {}
        Phase::Stopped(reason) => {
            parts.push(format!("{}: {}", task.state().name(), one_line(&reason.text, 240)));
            parts.extend(task.base.iter().map(|_| state.branch(&task.spec.id)));
        }
        _ => parts.extend(task.paths.iter().take(6).map(ToString::to_string)),
    }
    parts.extend((!task.summary.trim().is_empty()).then(|| one_line(&task.summary, 300)));
    parts.join(" | ")
}
