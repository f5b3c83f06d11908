//! When a task that has landed must work again, for the sake of its pull request.

use crate::core::{Event, RunState, TaskState};

pub(super) fn reopen_task(state: &RunState) -> Option<Event> {
    let pulls = &state.pulls;
    for id in pulls.unanswered.iter().chain(&pulls.outdated) {
        let Some(task) = state.board.get(id) else { continue };
        let has_work = task.has_unheard_messages() || pulls.outdated.contains(id);
        if has_work && task.state() == TaskState::Landed {
            return Some(Event::Reopened { task: id.clone() });
        }
    }
    None
}
