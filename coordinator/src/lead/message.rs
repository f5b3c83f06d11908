//! The message with which a task's work lands.
//!
//! Where hooks have changed it, the last commit on the task's branch carries it.

use pleach_git::{Oid, Repo};

use crate::Result;
use crate::plan::{TRAILER, TaskSpec};
use crate::text::clip;

const MOST_BODY_CHARACTERS: usize = 2000;

/// The body is what the task asked for, which is also what a later conflict needs to know.
pub(super) fn draft(spec: &TaskSpec, subject: Option<&str>) -> String {
    let (title, prompt) = (spec.title(), spec.prompt.trim());
    let body = if prompt == title {
        String::new()
    } else {
        format!("{}\n\n", clip(prompt, MOST_BODY_CHARACTERS))
    };
    format!("{}\n\n{body}{}", subject.unwrap_or(&title), trailer(spec))
}

/// The subject that an agent offers in its last words, once a hook has refused the task's title.
pub(super) fn subject_in(summary: &str) -> Option<&str> {
    let offered = summary.lines().find_map(|line| line.trim().strip_prefix("Commit subject:"));
    offered.map(str::trim).filter(|subject| !subject.is_empty())
}

pub(super) fn of_work(repo: &Repo, spec: &TaskSpec, commit: &Oid) -> Result<String> {
    let (attached, trailer) = (repo.message(commit)?, trailer(spec));
    Ok(if attached.lines().any(|line| line == trailer) { attached } else { draft(spec, None) })
}

/// Has the work in `commit` land with `message`, and returns the branch's last commit.
pub(super) fn attach(
    repo: &Repo,
    spec: &TaskSpec,
    branch: &str,
    commit: &Oid,
    message: &str,
) -> Result<Oid> {
    let message = repo.with_trailer(message, &trailer(spec))?;
    if message == of_work(repo, spec, commit)? {
        return Ok(commit.clone());
    }
    let carrier = repo.commit(&repo.tree_of(commit)?, &[commit], &message)?;
    repo.set_branch(branch, &carrier)?;
    Ok(carrier)
}

fn trailer(spec: &TaskSpec) -> String {
    format!("{TRAILER} {}", spec.id)
}
