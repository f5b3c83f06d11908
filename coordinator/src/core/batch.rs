//! A batch: queued tasks that are merged, tested and landed as one commit.

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use super::{Score, Setback, Work};
use crate::plan::TaskId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub number: u64,
    /// The commit that it is built on: the target's tip, or the batch before it.
    pub parent: Oid,
    pub tasks: Vec<TaskId>,
    /// The merged commit. `None` while it is being built.
    pub commit: Option<Oid>,
    pub(super) status: BatchStatus,
    /// The commit that each task has become, in the order of `tasks`.
    pub(super) task_commits: Vec<Oid>,
    /// Tasks that did not fit on top of this batch, and wait for its verdict.
    pub(super) deferred: Vec<TaskId>,
    /// How often the slot or worker that tested it has failed.
    pub(super) losses: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum BatchStatus {
    Building,
    Untested,
    Testing {
        test: u64,
    },
    Passed {
        score: Score,
        /// The newest test that had started when this one ended.
        newest_test: u64,
    },
    Failed {
        test: u64,
        failure: Setback,
    },
}

impl Batch {
    pub(super) fn new(number: u64, parent: Oid, tasks: Vec<TaskId>) -> Batch {
        Batch {
            number,
            parent,
            tasks,
            commit: None,
            status: BatchStatus::Building,
            task_commits: Vec::new(),
            deferred: Vec::new(),
            losses: 0,
        }
    }

    /// Each task's change as it was merged into the batch. Empty until the batch is built.
    pub(crate) fn merged_work(&self) -> Vec<(&TaskId, Work)> {
        let mut merged = Vec::new();
        let mut base = &self.parent;
        for (task, commit) in self.tasks.iter().zip(&self.task_commits) {
            merged.push((task, Work { base: base.clone(), commit: commit.clone() }));
            base = commit;
        }
        merged
    }

    pub(super) fn is_under_test(&self, number: u64) -> bool {
        matches!(self.status, BatchStatus::Testing { test } if test == number)
    }

    pub(super) fn has_verdict(&self) -> bool {
        matches!(self.status, BatchStatus::Passed { .. } | BatchStatus::Failed { .. })
    }
}
