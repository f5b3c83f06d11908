//! `submit`, `sync` and `undo`: each makes a submission, for the live run on its target or a new one.

use std::sync::Arc;
use std::time::Duration;

use pleach_git::{Oid, Remote, Repo};

use crate::core::{Event, Phase, RunState, Submission, SubmissionKind, Task, TaskState, Work};
use crate::home::{Home, RunFiles};
use crate::journal::Journal;
use crate::lead::{Target, choose_target, merge_submission, submission_events};
use crate::on_target::{self, REVERT_NOTE};
use crate::plan::{TaskId, TaskSpec};
use crate::settings::{Layer, TestEdits};
use crate::{Problem, Result, gate, steer};

/// How often to look whether a run that is ending has ended.
const ENDING_POLL: Duration = Duration::from_millis(100);

/// What a command wants to land.
pub struct Request {
    pub target: String,
    /// It is empty if the target has everything already.
    pub submissions: Vec<Submission>,
    /// What the user should be told first.
    pub notes: Vec<String>,
    /// The settings to use if it needs a run of its own, below the user's flags.
    pub settings: Layer,
}

impl Request {
    fn for_target(target: &Target) -> Request {
        Request {
            target: target.name.clone(),
            submissions: Vec::new(),
            notes: Vec::new(),
            settings: Layer::default(),
        }
    }

    fn add_merge(
        &mut self,
        repo: &Repo,
        kind: SubmissionKind,
        name: &str,
        commit: &Oid,
        tip: &Oid,
    ) -> Result<()> {
        if repo.contains(tip, commit)? {
            self.notes.push(format!("{} already has all of {name}.", self.target));
        } else if self.submissions.iter().all(|other| other.work.commit != *commit) {
            self.submissions.push(merge_submission(repo, kind, commit, tip)?);
        }
        Ok(())
    }
}

/// With `test_edits`, the branches are treated as an agent's work under that rule.
pub fn branches(
    repo: &Repo,
    into: Option<&str>,
    names: &[String],
    test_edits: Option<TestEdits>,
) -> Result<Request> {
    let target = choose_target(repo, into)?;
    let mut request = Request::for_target(&target);
    for name in names {
        if *name == target.name {
            return Err(Problem::new(
                format!("{name} is the target itself"),
                "Name the branch that it should land on with --into BRANCH.",
            ));
        }
        let commit = match repo.branch_tip(name)? {
            Some(commit) => commit,
            None => find_commit(repo, name)?,
        };
        request.add_merge(
            repo,
            SubmissionKind::Branch(name.clone()),
            name,
            &commit,
            &target.tip,
        )?;
    }
    for submission in &mut request.submissions {
        submission.test_edits = test_edits;
        // A rule of its own holds only for a submission that has a batch to itself.
        submission.changes_tests |= test_edits.is_some();
    }
    Ok(request)
}

/// Fetches `reference` if it is a remote's branch. With none, it is the branch that the target follows.
pub fn sync(repo: &Repo, into: Option<&str>, reference: Option<&str>) -> Result<Request> {
    let target = choose_target(repo, into)?;
    let name = match (reference, repo.upstream(&target.name)?) {
        (Some(reference), _) => reference.to_owned(),
        (None, Some((remote, branch))) if remote == "." => branch,
        (None, Some((remote, branch))) => format!("{remote}/{branch}"),
        (None, None) if repo.remote_url("origin")?.is_some() => format!("origin/{}", target.name),
        (None, None) => {
            let cause =
                format!("{} follows no branch, and there is no remote called origin", target.name);
            return Err(Problem::new(
                cause,
                "Name what to merge, as in `pleach sync upstream/main`.",
            ));
        }
    };
    let commit = match name.split_once('/') {
        Some((remote, branch))
            if repo.is_valid_branch_name(branch)? && repo.remote_url(remote)?.is_some() =>
        {
            let fetched =
                repo.fetch_branch(&Remote { name: remote.to_owned(), login: None }, branch);
            fetched.map_err(|error| {
                Problem::new(
                    format!("{name} could not be fetched: {error}"),
                    "Check that `git fetch` works here, or name another ref.",
                )
            })?
        }
        _ => find_commit(repo, &name)?,
    };
    let mut request = Request::for_target(&target);
    request.add_merge(repo, SubmissionKind::Sync(name.clone()), &name, &commit, &target.tip)?;
    Ok(request)
}

/// Reverts a task of the run with this number, or else of the newest run that has such a task.
pub fn undo(repo: &Repo, run: Option<u64>, id: &str) -> Result<Request> {
    let state = on_target::as_in_git(repo, run_with_task(&Home::of(repo), run, id)?)?;
    let task = steer::find(&state, id)?;
    let id = &task.spec.id;
    let Phase::Landed { commit } = &task.phase else {
        let cause = format!("{id} is not on {}: it is {}", state.run.into, task.state().name());
        if task.state() == TaskState::Dropped {
            return Err(Problem::plain(cause));
        }
        return Err(Problem::new(
            cause,
            format!("To give it up, run `pleach drop --run {} {id}`.", state.run.id),
        ));
    };
    if state.has_pull_per_task() {
        return Err(Problem::new(
            format!("{id} has a pull request of its own"),
            "Close or revert that.",
        ));
    }
    let is_sync = task
        .submission
        .as_ref()
        .is_some_and(|it| matches!(it.kind, SubmissionKind::Sync(_) | SubmissionKind::Pushed));
    let Some(parent) =
        repo.first_parent(commit)?.filter(|_| !is_sync && task.landed_before.is_none())
    else {
        return Err(Problem::new(
            format!("{id} is not one change that can be undone"),
            "Revert the commits at fault on a branch, and submit that.",
        ));
    };
    let subject = repo.message(commit)?.lines().next().unwrap_or_default().to_owned();
    let spec = TaskSpec {
        id: format!("undo-{id}").into(),
        title: Some(format!("Revert \"{subject}\"")),
        prompt: format!("{REVERT_NOTE}{commit}."),
        ..TaskSpec::default()
    };
    let reverted = repo.commit(&repo.tree_of(&parent)?, &[commit], &spec.title())?;
    let submission = Submission {
        task: Arc::new(spec),
        kind: SubmissionKind::Undo { run: state.run.id.clone(), task: id.clone() },
        changes_tests: gate::changes_tests(repo, commit, &reverted)?,
        work: Work { base: commit.clone(), commit: reverted },
        test_edits: None,
    };
    Ok(Request {
        target: state.run.into.clone(),
        submissions: vec![submission],
        notes: note_on_dependents(&state, task).into_iter().collect(),
        settings: state.terms.rule.as_settings(),
    })
}

/// Queues the request in the live run on its target, and returns that run and the new tasks.
/// `None` if there is no such run. One that is ending is waited for.
pub fn join(repo: &Repo, request: &Request) -> Result<Option<(RunFiles, Vec<TaskId>)>> {
    while let Some(files) = live_run_on(repo, &request.target)? {
        let mut ids = Vec::new();
        steer::record_all(&files, |state| {
            if state.has_pull_per_task() {
                let cause = format!(
                    "run {} gives each task a pull request, and lands nothing",
                    state.run.id
                );
                return Err(Problem::new(cause, "Name another branch with --into."));
            }
            let events = if state.is_open() {
                submission_events(repo, state, &request.submissions)?
            } else {
                Vec::new()
            };
            for event in &events {
                if let Event::Submitted(submission) = event {
                    ids.push(submission.task.id.clone());
                }
            }
            Ok(events)
        })?;
        if !ids.is_empty() {
            return Ok(Some((files, ids)));
        }
        std::thread::sleep(ENDING_POLL);
    }
    Ok(None)
}

/// The run whose live lead lands on this branch. A lead that is just starting is waited for.
pub fn live_run_on(repo: &Repo, target: &str) -> Result<Option<RunFiles>> {
    let home = Home::of(repo);
    let _no_lead_is_starting = home.lock_start()?;
    for files in home.runs() {
        if home.has_live_lead(&files)?
            && Journal::open(&files.journal())?.state().run.into == target
        {
            return Ok(Some(files));
        }
    }
    Ok(None)
}

fn find_commit(repo: &Repo, name: &str) -> Result<Oid> {
    repo.find_commit(name)?.ok_or_else(|| {
        Problem::new(
            format!("there is no branch or commit `{name}`"),
            "`git branch --all` lists the branches.",
        )
    })
}

fn run_with_task(home: &Home, run: Option<u64>, id: &str) -> Result<RunState> {
    if run.is_none() {
        for files in home.runs() {
            let state = Journal::open(&files.journal())?.into_state();
            if state.board.get(id).is_some() {
                return Ok(state);
            }
        }
    }
    Ok(home.open_run(run)?.1.into_state())
}

fn note_on_dependents(state: &RunState, task: &Task) -> Option<String> {
    let dependents: Vec<String> = state
        .board
        .built_on(task)
        .iter()
        .map(|other| format!("{} ({})", other.spec.id, other.state().name()))
        .collect();
    if dependents.is_empty() {
        return None;
    }
    Some(format!(
        "These tasks build on {}, and are not undone: {}.",
        task.spec.id,
        dependents.join(", ")
    ))
}
