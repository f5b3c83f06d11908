//! What effects report when they end. These types are stored in the journal.

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use super::{Measurement, Reason, ReasonCode};
use crate::plan::TaskId;

/// A change: the diff from `base` to `commit`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub base: Oid,
    pub commit: Oid,
}

impl Work {
    /// No change yet, starting from this commit.
    pub(crate) fn empty_at(commit: &Oid) -> Work {
        Work { base: commit.clone(), commit: commit.clone() }
    }
}

/// How a task's step in a worker's slot ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// The agent finished. `summary` is its last message, and decides nothing.
    Worked {
        summary: String,
    },
    /// The own check passed. If that took a rerun, `flaked` names the tests that failed before.
    Passed {
        work: Work,
        flaked: Option<Vec<String>>,
        /// The check left the tests to the gate, which was idle.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_untested: bool,
    },
    /// The agent has asked for the target to be merged in, and then goes on.
    Pulls,
    /// The reviewer raised no objection. If that is because it failed, `missed` says how.
    Reviewed {
        missed: Option<String>,
    },
    Setback(Setback),
    /// The step can't be taken until the user has done something.
    Blocked(Reason),
    /// The step was cancelled, or the meter refused a call.
    CutShort,
    /// The worker's process or slot failed.
    Lost(String),
    /// The agent gave up because the provider had failed its last call.
    Interrupted(String),
}

/// Why work was refused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setback {
    pub code: ReasonCode,
    /// One line, for people.
    pub summary: String,
    /// The full explanation, for the agent.
    pub detail: String,
    /// The name of the whole log, in the run's folder of logs.
    #[serde(default)]
    pub log: Option<String>,
    /// The tests that failed or vanished, or the files at fault.
    #[serde(default)]
    pub names: Vec<String>,
    /// What would have to be allowed for this same work to pass, as `Waiver` stores it.
    #[serde(default)]
    pub waivers: Vec<String>,
    /// The diff that was refused, unless the tests of a whole batch refused it.
    #[serde(default)]
    pub work: Option<Work>,
    /// The target might fail in the same way, so it must pass again before the task is blamed.
    #[serde(default)]
    pub doubts_target: bool,
    /// An own check failed because of the machine or the set-up, so no test of it was flaky.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub could_not_run: bool,
    /// It is a conflict that regenerating lock files can settle.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_relocking: bool,
    /// The score of the work, if it got as far as that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measurement: Option<Box<Measurement>>,
}

impl Setback {
    pub fn new(code: ReasonCode, summary: impl Into<String>, detail: impl ToString) -> Setback {
        Setback {
            code,
            summary: summary.into(),
            detail: detail.to_string(),
            log: None,
            names: Vec::new(),
            waivers: Vec::new(),
            work: None,
            doubts_target: false,
            could_not_run: false,
            needs_relocking: false,
            measurement: None,
        }
    }

    pub fn reason(&self) -> Reason {
        Reason::new(self.code, &self.summary)
    }
}

/// The gate's decision on one tested commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass(Score),
    Fail(Setback),
    /// The machine, the slot or the set-up failed, so the tests say nothing about the commit.
    CouldNotRun(Setback),
}

/// The results of a commit that passed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The test command exited 0. Under the ratchet, a commit can pass without that.
    pub green: bool,
    /// `None` where the runner gives only an exit code.
    pub tally: Option<Tally>,
    /// How to make the runner name every test, if it does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The known flaky tests that did not pass this time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsteady: Vec<String>,
    /// The results files of a new target that are in no known format.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<String>,
    /// One for the score, and one for each limit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measurements: Vec<Measurement>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

/// The result of merging a batch's tasks, one after another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Built {
    /// The commit to test and land. `None` if no task went in.
    pub commit: Option<Oid>,
    /// The tasks that went in, each with its own commit.
    pub tasks: Vec<(TaskId, Oid)>,
    /// Tasks that conflict with the target itself.
    pub conflicts: Vec<(TaskId, Setback)>,
    /// Tasks whose diff was refused once it was merged onto the target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<(TaskId, Setback)>,
    /// Tasks that don't fit on top of work which may yet fail. They wait for its verdict.
    pub deferred: Vec<TaskId>,
    /// The tasks whose conflicts were settled by keeping both sides' insertions, with those files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settled: Vec<(TaskId, Vec<String>)>,
}

/// Why one attempt of the planner gave no plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlannerFailure {
    /// The worker's process or slot failed.
    Lost(String),
    /// The planner gave up because the provider had failed its last call.
    Interrupted(String),
    /// The planner gave up, or its plan is not valid.
    Rejected {
        cause: String,
        fix: Option<String>,
        /// The planner's files, from which its next attempt starts.
        work: Work,
    },
}

impl PlannerFailure {
    pub(crate) fn cause(&self) -> &str {
        match self {
            PlannerFailure::Lost(cause)
            | PlannerFailure::Interrupted(cause)
            | PlannerFailure::Rejected { cause, .. } => cause,
        }
    }
}
