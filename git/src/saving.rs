//! Keeping a task's files on its branch, without overwriting anyone's work.

use crate::{Oid, Repo, Result};

impl Repo {
    /// Commits `tree` on top of `start`, and returns the commit. If nothing changed, that is `start`.
    /// `earlier` is a save of the same work, which this one replaces.
    pub fn save_work(
        &self,
        tree: &Oid,
        start: &Oid,
        branch: Option<&str>,
        earlier: Option<&Oid>,
    ) -> Result<Oid> {
        let commit = match *tree == self.tree_of(start)? {
            true if earlier.is_none() => return Ok(start.clone()),
            true => start.clone(),
            false => self.commit(tree, &[start], "Save work in progress")?,
        };
        let Some(branch) = branch else { return Ok(commit) };
        let beside = |commit: &Oid| format!("{branch}.rescued-{}", commit.short());
        match self.branch_tip(branch)?.filter(|tip| Some(tip) != earlier) {
            Some(tip) if self.tree_of(&tip)? == *tree && self.contains(&tip, start)? => {
                return Ok(tip);
            }
            // The task went on elsewhere, or a person took it over.
            Some(tip) if !self.contains(start, &tip)? => {
                self.set_branch(&beside(&commit), &commit)?;
                if let Some(earlier) = earlier.filter(|earlier| **earlier != commit) {
                    self.delete_branches(&[(beside(earlier), earlier.clone())])?;
                }
            }
            _ => self.set_branch(branch, &commit)?,
        }
        Ok(commit)
    }
}
