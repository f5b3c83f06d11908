//! A submission: commits that a person has made or asked for, which go to the gate with no agent.

use std::sync::Arc;

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use super::{ReasonCode, Work};
use crate::plan::{TaskId, TaskSpec};
use crate::settings::TestEdits;

/// It is stored in the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submission {
    pub task: Arc<TaskSpec>,
    pub kind: SubmissionKind,
    pub work: Work,
    /// It may remove tests, and so gets a batch to itself.
    pub changes_tests: bool,
    /// The rule for its edits of tests, if it is to be treated as an agent's work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test_edits: Option<TestEdits>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubmissionKind {
    /// `pleach submit` of the branch with this name.
    Branch(String),
    /// `pleach sync` with this ref.
    Sync(String),
    /// Commits that someone has pushed to the run's pull request.
    Pushed,
    /// `pleach undo` of a task, which may be another run's.
    Undo { run: String, task: TaskId },
}

impl Submission {
    /// The commit that lands as a parent of a merge, with all of its history.
    pub(crate) fn merged_commit(&self) -> Option<&Oid> {
        match self.kind {
            SubmissionKind::Undo { .. } => None,
            _ => Some(&self.work.commit),
        }
    }

    /// Whether an agent takes it over after this setback. If not, it is its author's to fix.
    pub(super) fn goes_to_agent_for(&self, setback: ReasonCode) -> bool {
        match self.kind {
            SubmissionKind::Sync(_) => setback == ReasonCode::Conflict,
            SubmissionKind::Pushed => true,
            SubmissionKind::Branch(_) | SubmissionKind::Undo { .. } => false,
        }
    }
}
