//! A candidate: a change that wants to land.

use std::collections::BTreeSet;

use pleach_git::Repo;
use pleach_locks::PathPattern;

use crate::Result;
use crate::core::{Waiver, Work};
use crate::plan::{TRAILER, TaskId};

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
}

impl Candidate {
    /// The same candidate with another diff, such as the one that it has once it is merged.
    pub fn with_work(&self, work: Work) -> Candidate {
        Candidate { work, ..self.clone() }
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
        if last_message.lines().any(|line| line == trailer) {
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
