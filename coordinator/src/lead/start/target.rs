//! The branch on which work lands. A run may have to create it, and deletes it if it can't start.

use pleach_git::{Oid, Repo};

use crate::branches::{starting_commit, target_tip};
use crate::core::RunState;
use crate::{Problem, Result};

pub(crate) struct Target {
    pub name: String,
    pub tip: Oid,
    /// The branch does not exist yet.
    pub is_new: bool,
}

/// The branch `into`, or else the one that is checked out.
pub(crate) fn choose(repo: &Repo, into: Option<&str>) -> Result<Target> {
    let Some(name) = into.map(str::to_owned).or(repo.current_branch()?) else {
        return Err(Problem::new(
            "no branch is checked out",
            "Switch to one, or name the branch to land on with --into BRANCH.",
        ));
    };
    if into.is_some() && !repo.is_valid_branch_name(&name)? {
        return Err(Problem::new(
            format!("`{name}` can't be the name of a branch"),
            "Give --into another.",
        ));
    }
    if let Some(tip) = repo.branch_tip(&name)? {
        return Ok(Target { name, tip, is_new: false });
    }
    if let Some(clash) = repo.name_clash(&name)? {
        let cause = format!("a branch `{name}` can't be created, because {clash} exists");
        return Err(Problem::new(cause, "Give --into another name."));
    }
    Ok(Target { name, tip: starting_commit(repo, None)?, is_new: true })
}

/// Where a run's target stands now, or will once the run has created it.
pub(super) fn current_tip(repo: &Repo, state: &RunState) -> Result<Oid> {
    if is_new_and_unused(state) {
        return Ok(repo.branch_tip(&state.run.into)?.unwrap_or(state.run.origin.clone()));
    }
    target_tip(repo, &state.run.into)
}

pub(super) fn create_if_new(repo: &Repo, state: &RunState) -> Result<()> {
    if is_new_and_unused(state) && repo.branch_tip(&state.run.into)?.is_none() {
        repo.set_branch(&state.run.into, &state.run.origin)?;
    }
    Ok(())
}

/// Deletes a target that the run created, if the run then could not start.
pub(super) fn delete_if_unused(repo: &Repo, state: &RunState) -> Result<()> {
    if !is_new_and_unused(state) || state.exit_code != Some(2) {
        return Ok(());
    }
    let branch = &state.run.into;
    let origin = &state.run.origin;
    // In an empty repository the branch is checked out, but has no files that could be lost.
    if repo.tree_of(origin)? == repo.empty_tree()? && repo.is_checked_out(branch)? {
        return Ok(repo.delete_branch_in_use(branch, origin)?);
    }
    Ok(repo.delete_branches(&[(branch.clone(), origin.clone())])?)
}

fn is_new_and_unused(state: &RunState) -> bool {
    state.run.makes_target && state.queue.tip == state.run.origin
}
