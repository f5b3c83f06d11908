//! Saves a task's files on its branch, without overwriting anyone else's work.

use crate::{Oid, Repo, Result};

impl Repo {
    /// Commits `tree` on top of `start`, and returns the commit, which is `start` if nothing changed.
    /// `earlier` is a previous save of the same work, which this one replaces.
    pub fn save_work(
        &self,
        tree: &Oid,
        start: &Oid,
        branch: Option<&str>,
        earlier: Option<&Oid>,
    ) -> Result<Oid> {
        let is_unchanged = *tree == self.tree_of(start)?;
        if is_unchanged && earlier.is_none() {
            return Ok(start.clone());
        }
        let commit = if is_unchanged {
            start.clone()
        } else {
            self.commit(tree, &[start], "Save work in progress")?
        };
        let Some(branch) = branch else { return Ok(commit) };

        if let Some(tip) = self.branch_tip(branch)?
            && Some(&tip) != earlier
        {
            let is_already_saved = self.tree_of(&tip)? == *tree && self.contains(&tip, start)?;
            if is_already_saved {
                return Ok(tip);
            }
            // The branch has other work if the task carried on elsewhere, or a person took it over.
            let has_other_work = !self.contains(start, &tip)?;
            if has_other_work {
                self.save_on_rescue_branch(branch, &commit, earlier)?;
                return Ok(commit);
            }
        }
        self.move_task_branch(branch, &commit)?;
        Ok(commit)
    }

    /// Moves a task's branch. If the user has it checked out, the commit gets a branch beside it.
    pub fn move_task_branch(&self, branch: &str, commit: &Oid) -> Result<()> {
        if self.branch_tip(branch)?.is_some() && self.is_checked_out(branch)? {
            return self.set_branch(&rescue_branch(branch, commit), commit);
        }
        self.set_branch(branch, commit)
    }

    /// Gives `commit` a branch beside the task's, and deletes that of the earlier save.
    fn save_on_rescue_branch(
        &self,
        branch: &str,
        commit: &Oid,
        earlier: Option<&Oid>,
    ) -> Result<()> {
        self.set_branch(&rescue_branch(branch, commit), commit)?;
        if let Some(earlier) = earlier
            && earlier != commit
        {
            self.delete_branches(&[(rescue_branch(branch, earlier), earlier.clone())])?;
        }
        Ok(())
    }
}

fn rescue_branch(branch: &str, commit: &Oid) -> String {
    format!("{branch}.rescued-{}", commit.short())
}
