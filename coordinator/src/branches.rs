//! Where a run starts from, where its target stands, and how its branches are named.

use pleach_git::{Oid, Repo};

use crate::{Problem, Result};

/// Where a run would start: on the branch `into` if it exists, or else on what is checked out.
pub(crate) fn starting_commit(repo: &Repo, into: Option<&str>) -> Result<Oid> {
    if let Some(branch) = into
        && let Some(tip) = repo.branch_tip(branch)?
    {
        return Ok(tip);
    }
    match repo.head()? {
        Some(head) => Ok(head),
        None => Ok(repo.commit(&repo.empty_tree()?, &[], "Start the project")?),
    }
}

pub(crate) fn target_tip(repo: &Repo, target: &str) -> Result<Oid> {
    repo.branch_tip(target)?.ok_or_else(|| {
        Problem::new(
            format!("the target branch `{target}` is gone"),
            format!("Bring it back with `git branch {target} COMMIT`."),
        )
    })
}

/// The first part of the names of pleach's branches, and the highest run number under it.
///
/// It is `pleach`, unless a branch has that name: git can't have both `pleach` and `pleach/1`.
pub(crate) fn branch_folder(repo: &Repo, target: &str) -> Result<(String, u64)> {
    let mut folder = "pleach".to_owned();
    loop {
        let branches = repo.branches_under(&folder)?;
        if folder != target && !branches.contains(&folder) {
            let run_number = |branch: &String| branch.split('/').nth(1)?.parse::<u32>().ok();
            let highest = branches.iter().filter_map(run_number).max().unwrap_or(0);
            return Ok((folder, highest.into()));
        }
        folder += "-runs";
    }
}

/// The start of the name of a branch for work that belongs to no known task.
pub(crate) fn rescue_prefix(repo: &Repo) -> Result<String> {
    let (folder, _) = branch_folder(repo, "")?;
    Ok(format!("{folder}/rescued/"))
}
