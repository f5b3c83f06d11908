//! One task, as the run knows it.

use std::collections::BTreeSet;
use std::sync::Arc;

use pleach_git::Oid;
use pleach_locks::PathPattern;
use serde::{Deserialize, Serialize};

use super::{Limits, Reason, ReasonCode, Report, Setback, Step, TaskState, Work};
use crate::plan::TaskSpec;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Waiting,
    Working {
        slot: usize,
    },
    Queued,
    /// Its tests failed, and the target is being checked. `red` is the number of the failed test.
    Suspected {
        red: u64,
    },
    Landed {
        commit: Oid,
    },
    Stopped(Reason),
}

/// `status` reads every task from the snapshot, so what is not set is left out of that.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub spec: Arc<TaskSpec>,
    pub phase: Phase,
    #[serde(skip_serializing_if = "is_default")]
    pub next: Step,
    /// The number of the current or last attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// Attempts that ended badly.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    /// The failures from before a person last asked for another try.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) forgiven: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub base: Option<Oid>,
    /// What passed the own check. The queue lands this commit, wherever the branch has gone since.
    #[serde(skip_serializing_if = "is_default")]
    pub work: Option<Work>,
    /// The agent's last word.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<Setback>,
    /// What the agent decided by itself, where it would have liked to ask.
    #[serde(skip_serializing_if = "is_default")]
    pub assumptions: Vec<String>,
    /// Why the reviewer gave no opinion, if it was asked and did not.
    #[serde(skip_serializing_if = "is_default")]
    pub missed_review: Option<String>,
    /// All that a person has said to it. The agent has been given the first `heard`.
    #[serde(skip_serializing_if = "is_default")]
    pub messages: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub heard: usize,
    /// Edits, commands and vanished tests that are allowed.
    #[serde(skip_serializing_if = "is_default")]
    pub waived: BTreeSet<String>,
    /// The agent whose conversation the transcript holds.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// Whether that conversation has been told of the latest setback.
    #[serde(skip_serializing_if = "is_default")]
    pub briefed: bool,
    /// Its own paths, and those that it claimed since.
    #[serde(skip_serializing_if = "is_default")]
    pub paths: Vec<PathPattern>,
    /// A person has asked for it to stop, and its slot has yet to report.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_to_stop: bool,
    /// The work is a person's own.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) skips_review: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) report: Option<Report>,
    /// The kinds of setback that it has been sent back for.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) warned: BTreeSet<ReasonCode>,
    #[serde(skip_serializing_if = "is_default")]
    pub losses_in_a_row: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) excuses: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) last_slot: Option<usize>,
    /// The length of the longest chain of tasks that starts with it.
    pub(super) height: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) unlanded_prerequisites: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) dependents: Vec<usize>,
}

impl Task {
    pub fn state(&self) -> TaskState {
        match &self.phase {
            Phase::Waiting => TaskState::Waiting,
            Phase::Working { .. } => TaskState::Working,
            Phase::Queued | Phase::Suspected { .. } => TaskState::Queued,
            Phase::Landed { .. } => TaskState::Landed,
            Phase::Stopped(reason) => reason.code.task_state(),
        }
    }

    /// How many more attempts it may fail before it stops.
    pub fn attempts_left(&self, limits: &Limits) -> u32 {
        limits.attempts.saturating_sub(self.failures - self.forgiven)
    }

    /// Whether it is held for something that its agent asked or did, and so can be told about.
    pub(super) fn is_held_for_its_agents_doing(&self) -> bool {
        matches!(&self.phase, Phase::Stopped(Reason { code, .. }) if code.is_agents_request() || code.is_refused_edit())
    }

    /// The files of the conflict that it is mending.
    pub(super) fn contested(&self) -> &[String] {
        match &self.setback {
            Some(setback) if setback.code == ReasonCode::Conflict => &setback.names,
            _ => &[],
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
