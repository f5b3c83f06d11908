//! Makes submissions tasks of a run.

use std::sync::Arc;

use pleach_git::{Oid, Repo};
use pleach_prompts::forge::Forge as ForgeText;

use super::task::candidate_of;
use crate::core::{Event, RunState, Submission, SubmissionKind, Task, TaskState, Work};
use crate::plan::{self, TaskSpec};
use crate::{Problem, Result, gate};

/// A submission that merges `commit`, with its history, into a target that stands at `tip`.
pub(crate) fn merge_submission(
    repo: &Repo,
    kind: SubmissionKind,
    commit: &Oid,
    tip: &Oid,
) -> Result<Submission> {
    let (name, id) = match &kind {
        SubmissionKind::Branch(name) => (name.as_str(), name.clone()),
        SubmissionKind::Sync(name) => (name.as_str(), format!("sync-{name}")),
        _ => (commit.short(), format!("merge-{}", commit.short())),
    };
    let Some(base) = repo.merge_base(tip, commit)? else {
        return Err(Problem::new(
            format!("{name} has no history in common with the target"),
            "If this is a shallow clone, run `git fetch --unshallow`.",
        ));
    };
    let task = TaskSpec {
        id: id.into(),
        title: Some(format!("Merge {name}")),
        prompt: ForgeText::Merge { name }.to_string(),
        ..TaskSpec::default()
    };
    Ok(Submission {
        task: Arc::new(task),
        changes_tests: gate::changes_tests(repo, &base, commit)?,
        work: Work { base, commit: commit.clone() },
        kind,
        test_edits: None,
    })
}

/// The events that queue these submissions. Each gets an id that is free, and a branch of the run's.
pub(crate) fn submission_events(
    repo: &Repo,
    state: &RunState,
    submissions: &[Submission],
) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    let mut new_ids = Vec::new();
    for submission in submissions {
        let is_taken = |id: &str| {
            let mut ids = state.board.tasks().map(|task| &task.spec.id).chain(&new_ids);
            ids.any(|other| other.eq_ignore_ascii_case(id))
        };
        let id = plan::new_id(&submission.task.id, is_taken);
        new_ids.push(id.clone());
        let spec = Arc::new(TaskSpec { id: id.clone(), ..(*submission.task).clone() });
        let submission = Arc::new(Submission { task: spec, ..submission.clone() });

        for earlier in state.board.tasks() {
            let is_same = earlier.submission.as_ref().is_some_and(|it| it.kind == submission.kind);
            if is_same && matches!(earlier.state(), TaskState::Failed | TaskState::Held) {
                events.push(Event::Dropped {
                    task: earlier.spec.id.clone(),
                    why: format!("{id} has taken its place"),
                });
            }
        }
        repo.set_branch(&state.branch(&id), &submission.work.commit)?;
        let task = Task::of_submission(&submission);
        let candidate = candidate_of(&task, state.branch(&id), submission.work.clone());
        let edits =
            gate::allowed_test_edits(repo, &candidate, &state.run.origin, &state.terms.rule)?;
        events.push(Event::Submitted(submission));
        if !edits.is_empty() {
            events.push(Event::TestsEdited { task: id, edits });
        }
    }
    Ok(events)
}
