//! The branch on which work lands. A run may have to make it, and takes it back if it can't start.

use pleach_git::{Oid, Repo};

pub(super) use crate::branches::{branch_folder, starting_commit};
use crate::core::State;
use crate::{Problem, Result};

/// The branch on which work will land, and where it stands.
pub(super) struct Target {
    pub name: String,
    pub tip: Oid,
    /// It has yet to be created.
    pub is_new: bool,
}

pub(super) fn choose(repo: &Repo, into: Option<&str>) -> Result<Target> {
    let name = into.map(str::to_owned).or(repo.current_branch()?).ok_or_else(|| {
        Problem::new(
            "no branch is checked out",
            "Switch to one, or name the branch to land on with --into BRANCH.",
        )
    })?;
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
