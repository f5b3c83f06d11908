//! All that can happen in a run. This is the journal's format: add to it, and change nothing.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use pleach_git::Oid;
use pleach_locks::{Claim, PathPattern};
use pleach_meter::{Cap, Fact};
use serde::{Deserialize, Serialize};

use super::{Reason, ReasonCode};
use crate::amount::Span;
use crate::plan::{Plan, TaskId, TaskSpec};
use crate::settings::{Layer, Remote};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStarted(Run),
    /// A lead took the run on. Whatever an earlier one had under way is over.
    LeadStarted(Box<Terms>),
    Paused {
        reason: Reason,
    },
    Interrupted,
    Finished {
        exit_code: u8,
    },
    Meter(Fact),
    /// The usage limit that the run was waiting out has been reset.
    Rested,
    /// The locks that others hold.
    LocksSeen {
        outside: Vec<Claim>,
    },
    Active {
        worker: TaskId,
        activity: String,
    },

    /// News of a remote slot's machine.
    Launch {
        slot: String,
        news: LaunchNews,
    },

    PlanningStarted {
        slot: usize,
        round: u32,
    },
    Planned {
        plan: Plan,
    },
    /// The planner ended without a plan. With no reason, it was cut short.
    NotPlanned {
        reason: Option<Reason>,
    },

    Started {
        task: TaskId,
        slot: usize,
        step: Step,
    },
    /// The agent has been told what to do next, so a restart need not say it again.
    Briefed {
        task: TaskId,
        base: Oid,
        agent: String,
    },
    Claimed {
        task: TaskId,
        paths: Vec<PathPattern>,
    },
    Reported {
        task: TaskId,
        report: Report,
    },
    Queued {
        task: TaskId,
    },
    /// The task's tests failed, but the target must pass them before the task is blamed.
    Suspected {
        task: TaskId,
    },
    /// The task will take its last step again, through no fault of its own.
    Excused {
        task: TaskId,
    },
    SentBack {
        task: TaskId,
        costs_attempt: bool,
    },
    Stopped {
        task: TaskId,
        reason: Reason,
    },

    /// The agent had a question, and decided it by itself.
    Assumed {
        task: TaskId,
        text: String,
    },
    /// A person has something to say to the task's agent.
    Told {
        task: TaskId,
        text: String,
    },
    /// The agent has been given this many of those messages.
    Heard {
        task: TaskId,
        messages: usize,
    },
    /// The agent finished without having heard them all, so it works again, at no cost.
    Recalled {
        task: TaskId,
    },
    /// A person gave a stopped task a new set of attempts.
    Retried {
        task: TaskId,
        /// Its branch goes to the check as it stands.
        as_is: bool,
    },
    StopAsked {
        task: TaskId,
    },
    Added {
        task: Arc<TaskSpec>,
    },
    Set {
        limits: Box<Limits>,
        flags: Box<Layer>,
    },
    /// A person allowed the edits or the command that the task was held for.
    Approved {
        task: TaskId,
    },

    BatchFormed {
        batch: u64,
        tasks: Vec<TaskId>,
    },
    BatchBuilt {
        batch: u64,
        built: Built,
    },
    /// A test of a batch or, with none, of the target itself.
    TestStarted {
        test: u64,
        slot: usize,
        batch: Option<u64>,
    },
    /// With no verdict, the test was cut short.
    TestEnded {
        test: u64,
        verdict: Option<Verdict>,
    },
    /// The first batch is red, so the search for its shortest red prefix begins.
    BatchFailed {
        batch: u64,
    },
    Flaked {
        tests: Vec<String>,
    },
    LandingStarted {
        batch: u64,
    },
    Landed {
        commit: Oid,
        tasks: Vec<TaskId>,
    },
    /// These tasks of the first batch can't land until a person makes room.
    LandingRefused {
        tasks: Vec<TaskId>,
        reason: Reason,
    },
    /// Someone else moved the target.
    TargetMoved {
        tip: Oid,
    },
    /// Git could not build or land a batch.
    QueueFailed {
        reason: Reason,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LaunchNews {
    /// In the engine's words.
    Waiting(String),
    /// With its sandbox, in words.
    Ready(String),
    CalledOff,
    Lost(String),
}

/// What never changes in a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub goal: Option<String>,
    /// The target branch.
    pub into: String,
    /// Where the target stood at the start.
    pub origin: Oid,
    /// A task's branch is this and its id.
    pub branch_prefix: String,
    /// The run ends with the plan, and starts no task.
    #[serde(default)]
    pub plan_only: bool,
    /// The target did not exist before the run.
    #[serde(default)]
    pub makes_target: bool,
}

/// What one lead works under.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub rule: Rule,
    pub limits: Limits,
    /// Some agent is on its own login, so the caps go by what it reports.
    pub has_soft_cap: bool,
    pub has_reviewer: bool,
    /// The planner goes on until the suite passes and it has nothing left.
    pub until_green: bool,
    pub remote: Option<Remote>,
    /// The flags given so far, which a later `resume` need not repeat.
    pub flags: Layer,
}

/// What the gate demands. It never comes from a worker's tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rule {
    /// `None` until the plan of a new project supplies it.
    pub test: Option<String>,
    pub quick: Option<String>,
    pub setup: Option<String>,
    pub results: Option<String>,
    pub protect: Vec<PathPattern>,
    /// A folder of tests that only gate slots are shown.
    pub held_out: Option<PathBuf>,
    /// The target may be red, so long as no passing test is lost.
    pub ratchet: bool,
    /// The project has no tests yet, so the test command need not work before the first landing.
    pub new_project: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub workers: usize,
    pub gate_slots: usize,
    pub attempts: u32,
    pub reruns: u32,
    pub rounds_without_gain: u32,
    /// Counted from the start of the lead.
    pub deadline: Option<Span>,
    pub worker_cap: Cap,
    /// What roles have in place of `worker_cap`.
    pub role_caps: BTreeMap<String, Cap>,
    pub run_cap: Cap,
    pub cache_read_weight: f64,
    /// A provider's usage limit ends the run, which would otherwise wait for its reset.
    pub stops_at_usage_limit: bool,
}

/// What a task needs next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    #[default]
    Agent,
    /// The worker's own check.
    Check,
    Review,
    Gate,
}

impl Step {
    pub(super) fn needs_model(self) -> bool {
        matches!(self, Step::Agent | Step::Review)
    }
}

/// A task's change: the diff from `base` to `commit`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub base: Oid,
    pub commit: Oid,
}

/// How a step in a worker's slot ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// The agent finished. `summary` is its own word, and decides nothing.
    Worked {
        summary: String,
    },
    /// The own check passed, after these tests had failed once if it took a rerun.
    Passed {
        work: Work,
        flaked: Option<Vec<String>>,
    },
    /// The reviewer raised no objection. If that is because it failed, `missed` says how.
    Reviewed {
        missed: Option<String>,
    },
    Setback(Setback),
    /// Cancelled, or refused by the meter.
    CutShort,
    /// The worker's process or slot failed.
    Lost(String),
}

/// Why a task's work was turned down.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setback {
    pub code: ReasonCode,
    /// One line, for people.
    pub summary: String,
    /// For the agent.
    pub detail: String,
    /// The name of the whole log, in the run's folder of logs.
    #[serde(default)]
    pub log: Option<String>,
    /// The tests that failed or vanished, or the files at fault.
    #[serde(default)]
    pub names: Vec<String>,
    /// What would have to be allowed for this same work to pass.
    #[serde(default)]
    pub waivers: Vec<String>,
    /// The work that was refused, where that was before the queue.
    #[serde(default)]
    pub work: Option<Work>,
    /// The test command itself failed, which the target might do too.
    #[serde(default)]
    pub doubts_target: bool,
}

impl Setback {
    pub fn new(code: ReasonCode, summary: impl Into<String>, detail: impl ToString) -> Setback {
        let (summary, detail) = (summary.into(), detail.to_string());
        let (names, waivers) = (Vec::new(), Vec::new());
        Setback {
            code,
            summary,
            detail,
            log: None,
            names,
            waivers,
            work: None,
            doubts_target: false,
        }
    }

    pub fn reason(&self) -> Reason {
        Reason::new(self.code, &self.summary)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass(Score),
    Fail(Setback),
    CouldNotRun(Setback),
}

/// How a commit that met the rule did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The test command exited 0. Under the ratchet, a commit can pass without that.
    pub green: bool,
    /// Absent where only an exit code can be had.
    pub tally: Option<Tally>,
    /// Where the runner does not name every test: what would make it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

/// A batch's tasks, replayed one after another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Built {
    /// The commit to test and land. Absent if no task went in.
    pub commit: Option<Oid>,
    /// The tasks that went in, each with its own commit.
    pub tasks: Vec<(TaskId, Oid)>,
    /// Tasks that conflict with the target itself.
    pub conflicts: Vec<(TaskId, Setback)>,
    /// Tasks that conflict with work that may yet fail, and so wait for its verdict.
    pub deferred: Vec<TaskId>,
}
