//! What a person can say to a run. It is an event like any other, so it needs no live lead.

use std::sync::Arc;

use pleach_git::Repo;
use serde_json::json;

use crate::core::{Event, Phase, State, Task, TaskState};
use crate::home::RunFiles;
use crate::journal::Journal;
use crate::plan::{self, TaskSpec};
use crate::settings::{Layer, Settings};
use crate::text::suggest;
use crate::{Problem, Result};

const SETTABLE: [&str; 7] =
    ["workers", "worker_tokens", "run_tokens", "worker_usd", "run_usd", "attempts", "deadline"];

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

/// Gives a stopped task a new set of attempts, from its saved work. `as_is` sends its branch to the
/// check as it stands, as after a person has finished it.
pub fn retry(files: &RunFiles, id: &str, as_is: bool) -> Result<State> {
    say(files, |state| {
        let task = find(state, id)?;
        match &task.phase {
            Phase::Stopped(reason) if task.state() == TaskState::Skipped => Err(Problem::new(
                format!("{id} was skipped: {}", reason.text),
                "Retry that task instead.",
            )),
            Phase::Stopped(_) => Ok(Event::Retried { task: task.spec.id.clone(), as_is }),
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
                "Make the change a task of its own, with `pleach add`.",
            )),
            _ => Ok(Event::Told { task: task.spec.id.clone(), text: text.trim().to_owned() }),
        }
    })
}

/// Stops one task, with its work saved.
pub fn stop_task(files: &RunFiles, id: &str) -> Result<State> {
    say(files, |state| {
        let task = find(state, id)?;
        let is_landing =
            state.queue.landing().is_some_and(|batch| batch.tasks.contains(&task.spec.id));
        match task.state() {
            TaskState::Waiting | TaskState::Working | TaskState::Queued if !is_landing => {
                Ok(Event::StopAsked { task: task.spec.id.clone() })
            }
            other => Err(Problem::plain(format!(
                "{id} can't be stopped: it is {}",
                if is_landing { "landing" } else { other.name() }
            ))),
        }
    })
}

pub fn stop_run(files: &RunFiles) -> Result<State> {
    say(files, |_| Ok(Event::Interrupted))
}

/// Adds a task, with an id made from its first words.
pub fn add(files: &RunFiles, prompt: &str, after: &[String]) -> Result<State> {
    say(files, |state| {
        if prompt.trim().is_empty() {
            return Err(Problem::new("the task is empty", "Say what should be done."));
        }
        let after =
            after.iter().map(|id| Ok(find(state, id)?.spec.id.clone())).collect::<Result<_>>()?;
        let id = plan::new_id(prompt, |id| {
            state.board.tasks().any(|task| task.spec.id.eq_ignore_ascii_case(id))
        });
        Ok(Event::Added {
            task: Arc::new(TaskSpec {
                id,
                prompt: prompt.trim().to_owned(),
                after,
                ..TaskSpec::default()
            }),
        })
    })
}

/// Changes the number of workers, or a cap. It lasts as a flag would.
pub fn set(repo: &Repo, files: &RunFiles, key: &str, value: &str) -> Result<State> {
    let path: Vec<_> = key.trim_start_matches("caps.").split('.').collect();
    let key = path.last().unwrap_or(&key).replace('-', "_");
    let number = value.parse::<u32>().map_or(json!(value), |number| json!(number));
    let change = match path[..] {
        ["workers"] => json!({"workers": number}),
        [_] if SETTABLE.contains(&key.as_str()) => json!({"caps": {&key: number}}),
        ["roles", role, "worker_tokens" | "worker_usd"] => json!({"roles": {role: {&key: number}}}),
        _ => {
            return Err(Problem::new(
                format!("`{}` can't be set during a run", path.join(".")),
                suggest(&key, &SETTABLE),
            ));
        }
    };
    let change: Layer = serde_json::from_value(change)
        .map_err(|error| Problem::plain(format!("`{key}` can't be {value}: {error}")))?;
    say(files, |state| {
        if key.ends_with("_usd") && state.spend.usd().is_none() && state.spend.tokens.total() > 0 {
            return Err(Problem::new(
                "the price of this run's model is not known",
                "Cap tokens instead.",
            ));
        }
        if let Some(role) =
            change.roles.keys().find(|role| !state.terms.limits.role_caps.contains_key(*role))
        {
            let known: Vec<_> = state.terms.limits.role_caps.keys().map(String::as_str).collect();
            return Err(Problem::new(
                format!("this run has no role `{role}`"),
                suggest(role, &known),
            ));
        }
        let flags = change.over(&state.terms.flags)?;
        let limits = Settings::load(repo, &flags, false)?.limits();
        Ok(Event::Set { limits: Box::new(limits), flags: Box::new(flags) })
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
