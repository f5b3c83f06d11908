//! Everything that can happen in a run. This is the journal's format: add to it, and change nothing.

use std::sync::Arc;

use pleach_git::{LeftOut, Oid};
use pleach_locks::{Claim, PathPattern};
use pleach_meter::Fact;
use serde::{Deserialize, Serialize};

use super::{
    Built, ForgeFact, PlannerFailure, ProbeKind, Reason, Report, Run, Setback, Step, Submission,
    Terms, Verdict,
};
use crate::plan::{Plan, TaskId, TaskSpec};
use crate::settings::{Layer, Limits};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStarted(Run),
    /// A lead has started or resumed the run. Whatever an earlier lead had under way is over.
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
    /// The locks that people and other programs hold, and that a task waits for.
    LocksSeen {
        outside: Vec<Claim>,
    },
    /// A worker says what it is doing now.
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
    /// One attempt of the planner failed. The core decides whether it gets another.
    PlannerFailed {
        failure: PlannerFailure,
    },
    /// The planner tries again, in the same round.
    PlannerRetried {
        slot: usize,
    },
    /// The round ended without a plan. If there is no reason, the planner was cut short.
    NotPlanned {
        reason: Option<Reason>,
    },

    /// A task takes its next step in a worker's slot.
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
    /// A working task has locked more paths. These are all that it now holds.
    Claimed {
        task: TaskId,
        paths: Vec<PathPattern>,
    },
    /// All that the task's agent has made and that is not in its commit.
    FilesLeftOut {
        task: TaskId,
        files: Vec<LeftOut>,
    },
    /// A task's step has ended.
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
    /// The task waits to take its pending step, at no cost in attempts. The step was lost,
    /// cancelled or flaky, or can't start now.
    Excused {
        task: TaskId,
    },
    /// The task's agent must work again.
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
    /// The agent finished before it had all its messages. It works again, at no cost in attempts.
    Recalled {
        task: TaskId,
    },
    /// A person gave a stopped task a new set of attempts.
    Retried {
        task: TaskId,
        /// Check the task's branch as it stands, without running the agent.
        as_is: bool,
    },
    StopAsked {
        task: TaskId,
    },
    Added {
        task: Arc<TaskSpec>,
    },
    /// A person added the tasks of a plan, which may depend on each other.
    PlanAdded {
        tasks: Vec<Arc<TaskSpec>>,
    },
    Submitted(Arc<Submission>),
    /// The task is given up, and no longer counts against the run.
    Dropped {
        task: TaskId,
        why: String,
    },
    Set {
        limits: Box<Limits>,
        flags: Box<Layer>,
    },
    /// A person allowed the edits or the command that the task was held for.
    Approved {
        task: TaskId,
    },

    /// The edits of the user's tests that a task's work now has, and that the rule lets land.
    TestsEdited {
        task: TaskId,
        edits: Vec<String>,
    },

    Forge(ForgeFact),
    /// Under `--pr task`, this takes the place of landing: the commit may be pushed.
    Offered {
        task: TaskId,
        commit: Oid,
    },
    /// A task that has landed has feedback to deal with, or a commit to merge in.
    Reopened {
        task: TaskId,
    },
    /// A task that was reopened has changed nothing, and counts as landed again.
    LeftAsItWas {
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
    /// A gate slot tests a batch, or the target itself if `batch` is `None`.
    TestStarted {
        test: u64,
        slot: usize,
        batch: Option<u64>,
    },
    /// A test's slot or worker failed. The core decides whether that counts as a failure.
    TestLost {
        test: u64,
        failure: Setback,
    },
    /// If there is no verdict, the test was cut short.
    TestEnded {
        test: u64,
        verdict: Option<Verdict>,
    },
    /// The stored results of this commit can't be read, so it must be tested again.
    BaselineLost {
        commit: Oid,
    },
    /// The first batch is red, so the search for its shortest red prefix begins.
    BatchFailed {
        batch: u64,
    },
    /// The tasks of the red batch are tested in independent groups, in place of that search.
    ScreeningStarted {
        probes: ProbeKind,
    },
    /// A gate slot tests these tasks on the tip, to find out whether a culprit is among them. It
    /// ends as any test does, but nothing lands on its word.
    ProbeStarted {
        test: u64,
        slot: usize,
        tasks: Vec<TaskId>,
    },
    ScreeningEnded,
    /// The task has skipped its own check and failed the gate, so it gets that check after all.
    Unqueued {
        task: TaskId,
    },
    /// The task's only real conflicts are in lock files, which are regenerated before its next check.
    Relocking {
        task: TaskId,
    },
    /// These tests failed and then passed on the same code.
    Flaked {
        tests: Vec<String>,
    },
    LandingStarted {
        batch: u64,
    },
    /// The batch passed under an earlier lead, so it is built and tested again before it lands.
    PassExpired {
        batch: u64,
    },
    Landed {
        commit: Oid,
        tasks: Vec<TaskId>,
    },
    /// These tasks of the first batch can't land, because the user's checkout is in the way.
    LandingRefused {
        tasks: Vec<TaskId>,
        reason: Reason,
    },
    /// The first batch waits until the user has finished a git operation on the target.
    LandingPostponed {
        reason: Reason,
    },
    LandingUnblocked,
    /// A landing failed, and was rolled back. The core decides whether it is tried again.
    LandingFailed {
        reason: Reason,
    },
    /// Someone else moved the target.
    TargetMoved {
        tip: Oid,
        /// The new commits change no test, so the old results stand as the baseline.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        keeps_baseline: bool,
    },
    /// A task that had landed was reset away or reverted.
    TakenOffTarget {
        task: TaskId,
    },
    /// Git has a landing of which the journal knew nothing.
    FoundOnTarget {
        task: TaskId,
        commit: Oid,
    },
    /// Git could not build or land a batch.
    QueueFailed {
        reason: Reason,
    },
}

/// What has happened to a remote slot's machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LaunchNews {
    /// The slot waits for a machine. The text is the launcher's.
    Waiting(String),
    /// The slot is running. The text describes its sandbox.
    Ready(String),
    CalledOff,
    Lost(String),
}
