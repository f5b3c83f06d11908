//! The commands that steer a run. Each appends an event to the journal, so it needs no live lead.

use std::sync::Arc;

use indexmap::IndexSet;
use pleach_git::Repo;
use pleach_prompts::lead::Rejection;
use serde_json::json;

use crate::core::{Event, Phase, RunState, SubmissionKind, Task, TaskState};
use crate::home::{Home, RunFiles};
use crate::journal::Journal;
use crate::plan::{self, Plan, TaskId, TaskSpec};
use crate::settings::{self, Layer, Settings};
use crate::text::{some_of, suggest};
use crate::{Problem, Result, on_target};

const SETTABLE: [&str; 7] =
    ["workers", "worker_tokens", "run_tokens", "worker_usd", "run_usd", "attempts", "deadline"];

/// Allows the refused edits of a held task, and those alone. Its work must still pass the gate.
pub fn approve(files: &RunFiles, id: &str) -> Result<RunState> {
    approve_all(files, &[id.to_owned()])
}

/// Like [`approve`], for several tasks. If one of them can't be approved, none is.
pub fn approve_all(files: &RunFiles, ids: &[String]) -> Result<RunState> {
    record_all(files, |state| {
        let mut events = Vec::new();
        for id in IndexSet::<&String>::from_iter(ids) {
            events.push(Event::Approved { task: held_for_approval(state, id)? });
        }
        Ok(events)
    })
}

/// Sends a task that waits for approval back to its agent, with the user's reason.
pub fn reject(files: &RunFiles, id: &str, reason: &str) -> Result<RunState> {
    record_all(files, |state| {
        let task = held_for_approval(state, id)?;
        require_agent(state, find(state, id)?)?;
        let text = Rejection { reason: reason.trim() }.to_string();
        Ok(vec![Event::Told { task: task.clone(), text }, Event::Retried { task, as_is: false }])
    })
}

fn held_for_approval(state: &RunState, id: &str) -> Result<TaskId> {
    let task = find(state, id)?;
    match &task.phase {
        Phase::Stopped(reason) if reason.code.can_be_approved() => Ok(task.spec.id.clone()),
        _ => Err(Problem::new(
            format!("{id} has nothing that waits for approval: it is {}", task.state().name()),
            format!("See `pleach why --run {} {id}`.", state.run.id),
        )),
    }
}

/// Gives a stopped task a new set of attempts, from its saved work. `as_is` sends its branch to the
/// check as it stands, as after a person has finished it.
pub fn retry(files: &RunFiles, id: &str, as_is: bool) -> Result<RunState> {
    record(files, |state| {
        let task = find(state, id)?;
        match &task.phase {
            Phase::Stopped(reason) if task.state() == TaskState::Skipped => Err(Problem::new(
                format!("{id} was skipped: {}", reason.text),
                "Retry that task instead.",
            )),
            Phase::Stopped(_) => {
                require_unmerged(&files.repository(), state, task)?;
                if task.state() == TaskState::Dropped {
                    on_target::restore_branch(&files.repository(), state, task)?;
                }
                Ok(Event::Retried { task: task.spec.id.clone(), as_is })
            }
            _ => Err(Problem::new(
                format!(
                    "only a task that has stopped can be retried, and the state of {id} is {}",
                    task.state().name()
                ),
                format!("See `pleach why --run {} {id}`.", state.run.id),
            )),
        }
    })
}

/// After a revert, git still counts a branch's commits as merged. A second merge would be empty.
fn require_unmerged(repo: &Repo, state: &RunState, task: &Task) -> Result<()> {
    if let Some(commit) = task.submission.as_ref().and_then(|it| it.merged_commit())
        && let Some(tip) = repo.branch_tip(&state.run.into)?
        && repo.contains(&tip, commit)?
    {
        let id = &task.spec.id;
        return Err(Problem::new(
            format!(
                "the commits of {id} are in the history of {}, so a merge would add nothing",
                state.run.into
            ),
            format!("To bring its change back, undo the revert: `pleach undo undo-{id}`."),
        ));
    }
    Ok(())
}

/// Passes a message to a task's agent, at its next step. It also answers a question.
pub fn tell(files: &RunFiles, id: &str, text: &str) -> Result<RunState> {
    record(files, |state| {
        let task = find(state, id)?;
        require_agent(state, task)?;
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

fn require_agent(state: &RunState, task: &Task) -> Result<()> {
    if task.has_no_agent {
        let id = &task.spec.id;
        return Err(Problem::new(
            format!("{id} was submitted, and has no agent"),
            format!(
                "Submit it again once it is fixed, or give it up with `pleach drop --run {} {id}`.",
                state.run.id
            ),
        ));
    }
    Ok(())
}

/// Gives a task up. Its branch stays, and it no longer counts against the run.
pub fn drop_task(files: &RunFiles, id: &str) -> Result<RunState> {
    record(files, |state| {
        let task = find(state, id)?;
        let is_landing =
            state.queue.landing().is_some_and(|batch| batch.tasks.contains(&task.spec.id));
        if is_landing || task.state() == TaskState::Landed {
            return Err(Problem::new(
                format!("{id} can't be dropped: it has landed"),
                format!("To take it back, run `pleach undo --run {} {id}`.", state.run.id),
            ));
        }
        Ok(Event::Dropped { task: task.spec.id.clone(), why: "you dropped it".into() })
    })
}

/// Adds the tasks of the plan file called `name`, which may come after the run's own.
/// Returns the run and that plan.
pub fn add_plan(files: &RunFiles, text: &str, name: &str) -> Result<(RunState, Plan)> {
    let mut added = Plan::default();
    let state = record(files, |state| {
        let earlier: Vec<TaskId> = state.board.tasks().map(|task| task.spec.id.clone()).collect();
        added = Plan::parse_continuation(text, name, Some(&earlier))?;
        let mut roles: Vec<&str> =
            state.terms.limits.role_caps.keys().map(String::as_str).collect();
        roles.push(plan::DEFAULT_ROLE);
        for task in &added.tasks {
            if !roles.contains(&task.role()) {
                let cause = format!(
                    "`{}` has the role `{}`, which this run does not",
                    task.id,
                    task.role()
                );
                return Err(Problem::new(cause, suggest(task.role(), &roles)));
            }
            // A lead checks its agents when it starts.
            if task.agent.is_some() && Home::of(&files.repository()).has_live_lead(files)? {
                let cause =
                    format!("`{}` names an agent, and a live run can't take on another", task.id);
                return Err(Problem::new(
                    cause,
                    "Run `pleach stop`, add the plan, then `pleach resume`.",
                ));
            }
        }
        Ok(Event::PlanAdded { tasks: added.tasks.clone() })
    })?;
    Ok((state, added))
}

/// Stops one task, with its work saved.
pub fn stop_task(files: &RunFiles, id: &str) -> Result<RunState> {
    record(files, |state| {
        let task = find(state, id)?;
        if state.queue.landing().is_some_and(|batch| batch.tasks.contains(&task.spec.id)) {
            return Err(Problem::plain(format!("{id} can't be stopped: it is landing")));
        }
        match task.state() {
            TaskState::Waiting | TaskState::Working | TaskState::Queued => {
                Ok(Event::StopAsked { task: task.spec.id.clone() })
            }
            other => {
                Err(Problem::plain(format!("{id} can't be stopped: its state is {}", other.name())))
            }
        }
    })
}

pub fn stop_run(files: &RunFiles) -> Result<RunState> {
    record(files, |_| Ok(Event::Interrupted))
}

/// Adds a task, with an id made from its first words.
pub fn add(files: &RunFiles, prompt: &str, after: &[String]) -> Result<RunState> {
    record(files, |state| {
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

/// Changes the number of workers, or a cap. Like a flag, the change lasts for the rest of the run.
pub fn set(repo: &Repo, files: &RunFiles, key: &str, value: &str) -> Result<RunState> {
    let change = parse_setting(key, value)?;
    record(files, |state| {
        let is_price_unknown = state.spend.usd().is_none() && state.spend.tokens.total() > 0;
        if is_price_unknown && key.replace('-', "_").ends_with("_usd") {
            return Err(Problem::new(
                "the price of this run's model is not known",
                "Cap tokens instead.",
            ));
        }
        let roles: Vec<_> = state.terms.limits.role_caps.keys().map(String::as_str).collect();
        for role in change.roles.keys() {
            if !roles.contains(&role.as_str()) {
                let cause = format!("this run has no role `{role}`");
                return Err(Problem::new(cause, suggest(role, &roles)));
            }
        }
        let flags = change.over(&state.terms.flags)?;
        let project = match &state.terms.project {
            Some(journalled) => journalled.clone(),
            None => settings::read_project_file(repo)?,
        };
        let limits = Settings::with_project(project, &flags, false)?.limits();
        Ok(Event::Set { limits: Box::new(limits), flags: Box::new(flags) })
    })
}

/// The layer of settings that sets just this key.
fn parse_setting(key: &str, value: &str) -> Result<Layer> {
    let path: Vec<_> = key.trim_start_matches("caps.").split('.').collect();
    let name = path.last().unwrap_or(&key).replace('-', "_");
    let parsed = match value.parse::<u32>() {
        Ok(number) => json!(number),
        Err(_) => json!(value),
    };
    let layer = match path[..] {
        ["workers"] => json!({"workers": parsed}),
        [_] if SETTABLE.contains(&name.as_str()) => json!({"caps": {&name: parsed}}),
        ["roles", role, "worker_tokens" | "worker_usd"] => {
            json!({"roles": {role: {&name: parsed}}})
        }
        _ => {
            let cause = format!("`{}` can't be set during a run", path.join("."));
            return Err(Problem::new(cause, suggest(&name, &SETTABLE)));
        }
    };
    serde_json::from_value(layer)
        .map_err(|error| Problem::plain(format!("`{name}` can't be {value}: {error}")))
}

/// The task with this id or of this submitted branch, or the only one whose id starts with it.
/// An error suggests the nearest.
pub fn find<'a>(state: &'a RunState, id: &str) -> Result<&'a Task> {
    if let Some(task) = state.board.get(id) {
        return Ok(task);
    }
    let branch = SubmissionKind::Branch(id.to_owned());
    let is_of_branch = |task: &&Task| task.submission.as_ref().is_some_and(|it| it.kind == branch);
    if let Some(task) = state.board.tasks().filter(is_of_branch).last() {
        return Ok(task);
    }
    let matching: Vec<&Task> =
        state.board.tasks().filter(|task| !id.is_empty() && task.spec.id.starts_with(id)).collect();
    match matching[..] {
        [task] => Ok(task),
        [] => {
            let ids: Vec<_> = state.board.tasks().map(|task| &*task.spec.id).collect();
            let fix =
                if ids.is_empty() { "It has no tasks yet.".to_owned() } else { suggest(id, &ids) };
            Err(Problem::new(format!("run {} has no task `{id}`", state.run.id), fix))
        }
        _ => {
            let ids: Vec<_> = matching.iter().map(|task| &task.spec.id).collect();
            Err(Problem::new(
                format!("`{id}` could be {}", some_of(&ids, 6)),
                "Type more of the id.",
            ))
        }
    }
}

fn record(files: &RunFiles, command: impl FnOnce(&RunState) -> Result<Event>) -> Result<RunState> {
    record_all(files, |state| Ok(vec![command(state)?]))
}

/// Checks a command against the run as it stands, and records it in the same transaction.
pub(crate) fn record_all(
    files: &RunFiles,
    command: impl FnOnce(&RunState) -> Result<Vec<Event>>,
) -> Result<RunState> {
    let mut journal = Journal::open(&files.journal())?;
    journal.begin(|_, _| {})?;
    let repo = files.repository();
    if let Some(tip) = repo.branch_tip(&journal.state().run.into)? {
        for event in on_target::catch_up(&repo, journal.state(), &tip)? {
            journal.upgrade()?;
            journal.record(&event)?;
        }
    }
    for event in command(journal.state())? {
        if matches!(event, Event::Dropped { .. } | Event::PlanAdded { .. } | Event::Submitted(_)) {
            journal.upgrade()?;
        }
        journal.record(&event)?;
    }
    journal.commit()?;
    files.wake_lead();
    Ok(journal.into_state())
}
