//! Where a run starts from, and how its branches are named.

use pleach_git::{Oid, Repo};

use crate::Result;

/// Where a run would start: on the branch `into` if it exists, else on what is checked out.
pub(crate) fn starting_commit(repo: &Repo, into: Option<&str>) -> Result<Oid> {
    let named = into.map(|name| repo.branch_tip(name)).transpose()?.flatten();
    match named.or(repo.head()?) {
        Some(commit) => Ok(commit),
        None => Ok(repo.commit(&repo.empty_tree()?, &[], "Start the project")?),
    }
}

/// The folder of branch names for pleach's runs, and the highest run number in it.
/// Git can't have both a branch `pleach` and branches under `pleach/`.
pub(crate) fn branch_folder(repo: &Repo, into: &str) -> Result<(String, u64)> {
    let mut folder = "pleach".to_owned();
    loop {
        let branches = repo.branches_under(&folder)?;
        if folder != into && !branches.contains(&folder) {
            let numbers =
                branches.iter().filter_map(|branch| branch.split('/').nth(1)?.parse::<u32>().ok());
            return Ok((folder, numbers.max().unwrap_or(0).into()));
        }
        folder += "-runs";
    }
}
