//! What a person can say to a run. It is an event like any other, so it needs no live lead.

use crate::core::{Event, Phase, State, Task, TaskState};
use crate::home::RunFiles;
use crate::journal::Journal;
use crate::text::suggest;
use crate::{Problem, Result};

/// Allows the refused edits of a held task, and those alone. Its work must still pass the gate.
pub fn approve(files: &RunFiles, id: &str) -> Result<State> {
    say(files, |state| {
        let task = find(state, id)?;
        match &task.phase {
            Phase::Stopped(reason) if reason.code.can_be_approved() => {
                Ok(Event::Approved { task: task.spec.id.clone() })
            }
            _ => Err(Problem::new(
                format!("{id} has nothing that waits for approval: it is {}", task.state().name()),
                format!("See `pleach why {id}`."),
            )),
        }
    })
}

/// Gives a stopped task a new set of attempts, from its saved work.
pub fn retry(files: &RunFiles, id: &str) -> Result<State> {
    say(files, |state| {
        let task = find(state, id)?;
        match &task.phase {
            Phase::Stopped(reason) if task.state() == TaskState::Skipped => Err(Problem::new(
                format!("{id} was skipped: {}", reason.text),
                "Retry that task instead.",
            )),
            Phase::Stopped(_) => Ok(Event::Retried { task: task.spec.id.clone() }),
            _ => Err(Problem::new(
                format!("{id} has not stopped: it is {}", task.state().name()),
                format!("See `pleach why {id}`."),
            )),
        }
    })
}

/// Passes a message to a task's agent, at its next step. It also answers a question.
pub fn tell(files: &RunFiles, id: &str, text: &str) -> Result<State> {
    say(files, |state| {
        let task = find(state, id)?;
        match task.state() {
            _ if text.trim().is_empty() => {
                Err(Problem::new("the message is empty", "Say what the agent should know."))
            }
            TaskState::Queued | TaskState::Landed => Err(Problem::new(
                format!("{id} is {}, so its agent has finished", task.state().name()),
                "Make the change a task of its own.",
            )),
            _ => Ok(Event::Told { task: task.spec.id.clone(), text: text.trim().to_owned() }),
        }
    })
}

pub fn find<'a>(state: &'a State, id: &str) -> Result<&'a Task> {
    state.board.get(id).ok_or_else(|| {
        let ids: Vec<_> = state.board.tasks().map(|task| &*task.spec.id).collect();
        let mend =
            if ids.is_empty() { "It has no tasks yet.".to_owned() } else { suggest(id, &ids) };
        Problem::new(format!("run {} has no task `{id}`", state.run.id), mend)
    })
}

/// Checks a command against the run as it stands, and records it in the same transaction.
fn say(files: &RunFiles, command: impl FnOnce(&State) -> Result<Event>) -> Result<State> {
    let mut journal = Journal::open(&files.journal())?;
    journal.begin(|_, _| {})?;
    journal.record(&command(journal.state())?)?;
    journal.commit()?;
    files.ring();
    Ok(journal.into_state())
}
