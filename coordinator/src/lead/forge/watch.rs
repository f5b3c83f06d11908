//! Reads how each pull request stands: merged, closed, or in need of a new base or a merge.

use pleach_forge::{PullRequest, PullState};
use pleach_git::Oid;

use super::{ForgePoller, Result};
use crate::core::ForgeFact;
use crate::gate;
use crate::plan::TaskId;

impl ForgePoller {
    pub(super) fn watch(&mut self, name: &TaskId) -> Result<()> {
        let Some(open) = self.read_state(name)? else { return Ok(()) };
        let base = self.base_of(name);
        // A base that a person has chosen is left as it is.
        if open.base_branch() != base && open.base_branch().starts_with(&self.terms.branch_prefix) {
            self.forge.set_base(open.number, &base)?;
        }
        self.merge_base_if_in_conflict(name, &base)?;
        self.take_comments(name, open.number)?;
        self.take_reviews(name, open.number)?;
        // This comes last, because the run may end as soon as the checks have.
        self.take_checks(name)
    }

    /// Records a merge or a close. Returns the pull request if it is still open.
    pub(super) fn read_state(&mut self, name: &TaskId) -> Result<Option<PullRequest>> {
        let Some(number) = self.pull(name).number else { return Ok(None) };
        let found = self.forge.pull_request(number)?;
        match found.state() {
            PullState::Open => return Ok(Some(found)),
            PullState::Closed => self.record(ForgeFact::Closed { pull: name.clone() })?,
            PullState::Merged => self.record_merge(name, &found)?,
        }
        Ok(None)
    }

    fn record_merge(&mut self, name: &TaskId, merged: &PullRequest) -> Result<()> {
        // Later tasks build on the base from now on, so it must be seen to have this merge.
        self.fetch_branches()?;
        let pull = self.pull(name);
        let mut head = pull.head.clone();
        if let Ok(commit) = Oid::try_from(merged.head_commit().to_owned())
            && self.repo.has_commit(&commit)?
        {
            head = Some(commit);
        }
        let Some(head) = head else { return Ok(()) };
        if let Some(commit) = pull.unpushed().cloned()
            && self.repo.contains(&head, &commit)?
        {
            self.record(ForgeFact::Pushed { pull: name.clone(), commit })?;
        }
        let mut lacks_last_push = false;
        if let Some(pushed) = pull.pushed.as_ref().filter(|pushed| **pushed != head) {
            // A forge can be slow to name the newest head, so the base has the last word.
            let is_in_base = match self.branches.get(merged.base_branch()) {
                Some(base) => self.repo.contains(base, pushed)?,
                None => false,
            };
            lacks_last_push = !is_in_base && self.repo.contains(pushed, &head)?;
        }
        let into_base = !merged.base_branch().starts_with(&self.terms.branch_prefix);
        self.record(ForgeFact::Merged { pull: name.clone(), head, into_base, lacks_last_push })
    }

    /// A pull request that conflicts with its base can't be merged, so the base is merged into it.
    fn merge_base_if_in_conflict(&mut self, name: &TaskId, base: &str) -> Result<()> {
        let pull = self.pull(name);
        let (None, Some(head), Some(base)) =
            (pull.unpushed(), pull.head.clone(), self.branches.get(base).cloned())
        else {
            return Ok(());
        };
        let pair = (head, base);
        if self.clean_merges.contains(&pair) {
            return Ok(());
        }
        if !self.repo.merge(&pair.0, &pair.1)?.is_clean {
            let base = self.with_squashed_parents(&pair.0, &pair.1)?;
            return self.merge_in(name, &base);
        }
        self.clean_merges.retain(|(head, _)| *head != pair.0);
        self.clean_merges.insert(pair);
        Ok(())
    }

    /// A squash or a rebase puts a parent's change on the base without its commits, so git would
    /// take that change for a second, conflicting one. Returns the base with those commits as parents.
    fn with_squashed_parents(&mut self, head: &Oid, base: &Oid) -> Result<Oid> {
        let mut parents = vec![base.clone()];
        for merged in &self.state().pulls.merged_heads {
            if let Some(shared) = self.repo.merge_base(head, merged)?
                && !self.repo.contains(base, &shared)?
            {
                parents.push(merged.clone());
            }
        }
        if parents.len() == 1 {
            return Ok(base.clone());
        }
        if let Some(commit) = self.joined_bases.get(&parents) {
            return Ok(commit.clone());
        }
        let commit = gate::commit(
            &self.repo,
            self.signs_commits,
            &self.repo.tree_of(base)?,
            &parents.iter().collect::<Vec<_>>(),
            "Record that the base has the work that this builds on",
        )?;
        self.joined_bases.insert(parents, commit.clone());
        Ok(commit)
    }
}
