//! A target branch that a run has to make, and takes back if it can't start.

use pleach_git::Repo;

use crate::Result;
use crate::core::State;

/// Whether the branch is the run's own, with nothing on it yet.
pub(super) fn is_unused(state: &State) -> bool {
    state.run.makes_target && state.queue.tip == state.run.origin
}

pub(super) fn make(repo: &Repo, state: &State) -> Result<()> {
    if is_unused(state) && repo.branch_tip(&state.run.into)?.is_none() {
        repo.set_branch(&state.run.into, &state.run.origin)?;
    }
    Ok(())
}

pub(super) fn take_back(repo: &Repo, state: &State) -> Result<()> {
    let (branch, origin) = (&state.run.into, &state.run.origin);
    if !is_unused(state) || state.exit_code != Some(2) {
        return Ok(());
    }
    // With no files in its commit, a checkout that stands on the branch loses nothing.
    if repo.tree_of(origin)? == repo.empty_tree()? && repo.is_checked_out(branch)? {
        return Ok(repo.delete_branch_in_use(branch, origin)?);
    }
    Ok(repo.delete_branches(&[(branch.clone(), origin.clone())])?)
}
