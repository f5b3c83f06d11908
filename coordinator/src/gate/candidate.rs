//! A candidate: a change that wants to land.

use std::collections::{BTreeSet, HashSet};

use pleach_git::{Oid, Repo};
use pleach_locks::PathPattern;

use super::Demand;
use crate::Result;
use crate::core::{Waiver, Work};
use crate::plan::{TRAILER, TaskId};
use crate::settings::{Rule, TestEdits};

#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub id: TaskId,
    /// One line, for the merge commit of a batch.
    pub title: String,
    /// Its commit message, without the trailer and before any hook has seen it.
    pub message: String,
    /// A message to try if a hook refuses that one. Its author can change all of it.
    pub plain_message: Option<String>,
    /// The branch that keeps its work.
    pub branch: String,
    pub work: Work,
    /// A command that must pass as well as the test command.
    pub check: Option<String>,
    /// The user's test files that it may change.
    pub edits_tests: Vec<PathPattern>,
    /// The task list that has an item with its id.
    pub list: Option<String>,
    /// Under the ratchet, the tests that it adds need not pass yet.
    pub adds_failing_tests: bool,
    pub waivers: BTreeSet<Waiver>,
    pub author: Author,
    /// What it must do to the score, if the run has one.
    pub demand: Demand,
    /// A commit whose history lands with it, as the second parent of a merge.
    pub merges: Option<Oid>,
    /// The target may simply move to `merges`, if that is ahead of it.
    pub may_fast_forward: bool,
    /// Its own rule for edits of tests, in place of the run's.
    pub test_edits: Option<TestEdits>,
}

/// Who wrote a candidate. Tests and protected files are guarded against agents, and not against people.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Author {
    Agent,
    Person,
    /// People wrote the commit that it merges, and an agent has worked on that merge.
    Both,
}

impl Candidate {
    /// The same candidate with another diff, such as the one that it has once it is merged.
    pub fn with_work(&self, work: Work) -> Candidate {
        Candidate { work, ..self.clone() }
    }

    pub(super) fn test_edits(&self, rule: &Rule) -> TestEdits {
        self.test_edits.unwrap_or(rule.test_edits)
    }

    /// The files that it changes, and that are just as people wrote them.
    pub(super) fn files_by_people(&self, repo: &Repo) -> Result<HashSet<String>> {
        let Work { base, commit } = &self.work;
        let changed = |from: &Oid| -> Result<HashSet<String>> {
            Ok(repo.changes(from, commit)?.into_iter().map(|change| change.path).collect())
        };
        match (self.author, &self.merges) {
            (Author::Person, _) => changed(base),
            (Author::Both, Some(merged)) => {
                let by_agent = changed(&repo.merge(base, merged)?.tree)?;
                Ok(&changed(base)? - &by_agent)
            }
            _ => Ok(HashSet::new()),
        }
    }

    pub(super) fn trailer(&self) -> String {
        format!("{TRAILER} {}", self.id)
    }

    pub(super) fn draft_message(&self) -> String {
        format!("{}\n\n{}", self.message, self.trailer())
    }

    /// The message with which it lands. If hooks have changed that, its last commit carries it.
    pub(super) fn final_message(&self, repo: &Repo) -> Result<String> {
        let last_message = repo.message(&self.work.commit)?;
        let trailer = self.trailer();
        let is_own_commit = self.merges.as_ref() != Some(&self.work.commit);
        if is_own_commit && last_message.lines().any(|line| line == trailer) {
            return Ok(last_message);
        }
        Ok(self.draft_message())
    }

    /// Makes this the message with which it lands, by adding an empty commit that carries it.
    pub(super) fn set_final_message(&mut self, repo: &Repo, message: &str) -> Result<()> {
        let message = repo.with_trailer(message, &self.trailer())?;
        if message == self.final_message(repo)? {
            return Ok(());
        }
        let tree = repo.tree_of(&self.work.commit)?;
        self.work.commit = repo.commit(&tree, &[&self.work.commit], &message)?;
        repo.move_task_branch(&self.branch, &self.work.commit)?;
        Ok(())
    }
}
