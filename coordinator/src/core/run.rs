//! What a run was started with. These types are stored in the journal.

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use super::{ForgeTerms, LeadNumber};
use crate::settings::{Layer, Limits, Remote, Rule};

/// What never changes in a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub goal: Option<String>,
    /// The target branch.
    pub into: String,
    /// Where the target stood at the start.
    pub origin: Oid,
    /// A task's branch is named by this prefix and the task's id.
    pub branch_prefix: String,
    /// The run ends with the plan, and starts no task.
    #[serde(default)]
    pub plan_only: bool,
    /// The target did not exist before the run.
    #[serde(default)]
    pub makes_target: bool,
}

/// The rule and limits that a run works under. Each lead takes them over from the one before.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub rule: Rule,
    pub limits: Limits,
    /// Some agent uses its own login, so the caps go by the usage that it reports.
    pub has_soft_cap: bool,
    pub has_reviewer: bool,
    /// The planner goes on until the suite passes and it has nothing left to plan.
    pub until_green: bool,
    /// The planner goes on until the score has stopped getting better.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub seeks_gains: bool,
    /// The planner is asked only for the project's set-up and test commands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proposes_commands: bool,
    /// An idle run waits for more work, and does not end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_open: bool,
    /// The run was started for submissions, so it needs no model.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_for_submissions: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_no_agent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forge: Option<ForgeTerms>,
    /// Tells this lead's slots from those of other leads in the repository.
    #[serde(skip_serializing_if = "LeadNumber::is_first")]
    pub lead: LeadNumber,
    pub remote: Option<Remote>,
    /// The flags given so far, which a later `resume` need not repeat.
    pub flags: Layer,
    /// The project's `pleach.toml` as it was at the start. Journal format 1 did not store it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<Layer>,
}

impl Terms {
    /// Whether the planner comes back, and answers for its own tasks.
    pub fn plans_in_rounds(&self) -> bool {
        self.until_green || self.seeks_gains
    }
}
