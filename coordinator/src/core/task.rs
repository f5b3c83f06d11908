//! One task, as the run knows it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use pleach_git::{LeftOut, Oid};
use pleach_locks::PathPattern;
use pleach_prompts::lead::Setback as SetbackText;
use serde::{Deserialize, Serialize};

use super::{
    HandOff, Reason, ReasonCode, Report, Setback, Submission, SubmissionKind, TaskState, Try,
    Waiver, Work,
};
use crate::plan::TaskSpec;
use crate::settings::Limits;
use crate::text::some_of;

/// A conversation that has failed this often is more likely to mislead than to help.
const FAILURES_BEFORE_NEW_CONVERSATION: u32 = 2;

/// The wait after a crash doubles this many times at most, to about a minute.
const MAX_BACK_OFF_DOUBLINGS: u32 = 6;

/// Where a task is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Waiting,
    Working {
        slot: usize,
    },
    Queued,
    /// Its tests failed. It is blamed once the target has passed again.
    Suspected {
        /// The target must pass after the test with this number has started. 0 means no wait.
        red: u64,
    },
    Landed {
        commit: Oid,
    },
    Stopped(Reason),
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
    /// Wait in the merge queue.
    Gate,
}

impl Step {
    pub(super) fn needs_model(self) -> bool {
        matches!(self, Step::Agent | Step::Review)
    }
}

/// Fields at their default are left out of the snapshot, because `status` reads every task from it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub spec: Arc<TaskSpec>,
    pub phase: Phase,
    /// The user added it to the run, with `pleach add`.
    #[serde(skip_serializing_if = "is_default")]
    pub is_added_by_user: bool,
    /// The commits that it stands for, if a person made or asked for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submission: Option<Arc<Submission>>,
    /// It is a submission that no agent has taken over.
    #[serde(skip_serializing_if = "is_default")]
    pub has_no_agent: bool,
    /// The number of the issue that it comes from.
    #[serde(skip_serializing_if = "is_default")]
    pub issue: Option<u64>,
    /// The commit with which it had landed when it was last reopened.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) landed_before: Option<Oid>,
    /// Where its own branch stood then.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) landed_work: Option<Oid>,
    /// The edits of the user's tests that it had landed by then.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) landed_test_edits: Vec<String>,
    /// Its agent's account of the work that it landed first.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) first_summary: Option<String>,
    /// How often it has been sent the failures of a forge's CI.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) ci_failures: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub next: Step,
    /// The paths that it locks: those in the plan, and those that it has claimed since.
    #[serde(skip_serializing_if = "is_default")]
    pub paths: Vec<PathPattern>,

    /// The number of the current or last attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// How many attempts have failed.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    /// How many of those came before the user's last `retry`, and so no longer count.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) failures_before_retry: u32,
    /// How often in a row its worker or slot has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub losses_in_a_row: u32,
    /// How often in a row a failing provider has stopped its agent.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) interruptions_in_a_row: u32,
    /// How often in this attempt a failure was put down to known flaky tests.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) flakes_excused: u32,
    /// How often its own check has been run again since it first failed.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) reruns: u32,
    /// The failure that the current step is a rerun of, if it follows straight on from that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rerun_of: Option<Box<Setback>>,

    /// The commit of the target that its branch starts from.
    #[serde(skip_serializing_if = "is_default")]
    pub base: Option<Oid>,
    /// What passed the own check. The queue lands this commit, even if the branch moves later.
    #[serde(skip_serializing_if = "is_default")]
    pub work: Option<Work>,
    /// What its agent made that is not in its commit.
    #[serde(skip_serializing_if = "is_default")]
    pub left_out: Vec<LeftOut>,
    /// Its edits of the user's tests that need no approval under `prove` or `flag`, one on each line.
    #[serde(skip_serializing_if = "is_default")]
    pub test_edits: Vec<String>,
    /// `work` went straight to an idle gate, without the tests of its own check.
    #[serde(skip_serializing_if = "is_default")]
    pub is_untested: bool,
    /// The tests that failed when it did so, until its work changes.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) failed_untested: Option<Vec<String>>,
    /// The files in which its latest merge kept both sides' insertions.
    #[serde(skip_serializing_if = "is_default")]
    pub settled: Vec<String>,
    /// How many tasks had landed when it was last sent back with a conflict.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) landed_at_last_conflict: usize,
    /// The files of a conflict that was settled by regenerating lock files.
    #[serde(skip_serializing_if = "is_default")]
    pub relocked: Vec<String>,
    /// Its agent has asked for the target to be merged in.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) wants_pull: bool,
    /// How often it has asked for that in this attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) pulls: u32,
    /// Each time that its work was scored, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub tries: Vec<Try>,
    /// Why its work was last refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setback: Option<Setback>,
    /// The kinds of setback that it has been sent back for.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) sent_back_for: BTreeSet<ReasonCode>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) waivers: BTreeSet<Waiver>,
    /// The same waivers as text.
    #[serde(skip_serializing_if = "is_default")]
    pub waived: BTreeSet<String>,
    /// Why the reviewer gave no opinion, if it was asked and did not.
    #[serde(skip_serializing_if = "is_default")]
    pub missed_review: Option<String>,
    /// A person finished the work, so no model reviews it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) skips_review: bool,

    /// The agent whose conversation the transcript holds.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// Whether that conversation has been told of the latest setback.
    #[serde(skip_serializing_if = "is_default")]
    pub briefed: bool,
    /// The agent's last message, as [`HandOff`] writes it.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: String,
    /// What the agent decided by itself, where it would have liked to ask.
    #[serde(skip_serializing_if = "is_default")]
    pub assumptions: Vec<String>,
    /// Everything that the user has told it.
    #[serde(skip_serializing_if = "is_default")]
    pub messages: Vec<String>,
    /// How many of those messages the agent has been given.
    #[serde(skip_serializing_if = "is_default")]
    pub heard: usize,

    /// Why the user has asked it to stop, while its slot has not yet reported.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) stop_request: Option<Reason>,
    /// A report that the core has not yet decided on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) report: Option<Report>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) last_slot: Option<usize>,
    /// The length of the longest chain of tasks that starts with this one.
    pub(super) chain_length: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) unlanded_prerequisites: usize,
    /// The tasks that come after this one, as indexes into the board.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) dependents: Vec<usize>,
}

impl Task {
    pub(crate) fn of_submission(submission: &Arc<Submission>) -> Task {
        Task {
            spec: submission.task.clone(),
            base: Some(submission.work.base.clone()),
            work: Some(submission.work.clone()),
            submission: Some(submission.clone()),
            has_no_agent: true,
            ..Task::default()
        }
    }

    pub fn state(&self) -> TaskState {
        match &self.phase {
            Phase::Waiting => TaskState::Waiting,
            Phase::Working { .. } => TaskState::Working,
            Phase::Queued | Phase::Suspected { .. } => TaskState::Queued,
            Phase::Landed { .. } => TaskState::Landed,
            Phase::Stopped(reason) => reason.code.task_state(),
        }
    }

    /// Whether its agent is an `--agent-command`, which gets a prompt only when it starts.
    pub fn runs_command(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.starts_with("command"))
    }

    /// Whether it had landed, and was put back to work by feedback or a conflict on its pull request.
    pub fn was_reopened(&self) -> bool {
        self.landed_before.is_some()
    }

    /// Its agent's account of the task itself, and not of a later fix.
    pub fn first_summary(&self) -> String {
        self.first_summary.clone().unwrap_or_else(|| self.hand_off_summary())
    }

    /// Its agent's own account of its latest work.
    pub(crate) fn hand_off_summary(&self) -> String {
        HandOff::parse(&self.summary).summary
    }

    /// What its agent says is not done. Nothing checks this.
    pub fn missing(&self) -> Vec<String> {
        HandOff::parse(&self.summary).missing
    }

    /// Why its agent has edited the user's tests, in the agent's words.
    pub fn why_tests_were_edited(&self) -> String {
        let hand_off = HandOff::parse(&self.summary);
        if hand_off.test_edits.is_empty() {
            hand_off.summary
        } else {
            hand_off.test_edits.join(" ")
        }
    }

    /// How many more attempts it may fail before it stops, counting the current one.
    pub fn attempts_left(&self, limits: &Limits) -> u32 {
        limits.attempts.saturating_sub(self.failures - self.failures_before_retry)
    }

    pub(crate) fn is_on_last_attempt(&self, limits: &Limits) -> bool {
        self.attempts_left(limits) <= 1
    }

    /// How long to wait before its agent starts. The cause of a crash often passes by itself.
    pub(crate) fn back_off(&self) -> Duration {
        let mut crashes = self.losses_in_a_row;
        if self.setback_code() == Some(ReasonCode::AgentFailed) {
            crashes += self.failures;
        }
        Duration::from_secs(2u64.pow(crashes.min(MAX_BACK_OFF_DOUBLINGS)) - 1)
    }

    /// The latest setback, unless the agent has already been told of it.
    pub(crate) fn untold_setback(&self) -> Option<&Setback> {
        if self.briefed { None } else { self.setback.as_ref() }
    }

    /// Whether the next attempt should start afresh, and not continue the agent's conversation.
    pub(crate) fn needs_new_conversation(&self) -> bool {
        let Some(setback) = self.untold_setback() else { return false };
        if matches!(setback.code, ReasonCode::Conflict | ReasonCode::Feedback)
            || setback.code.is_agents_request()
        {
            return false;
        }
        setback.code == ReasonCode::AgentFailed
            || setback.code.ends_conversation()
            || self.failures >= FAILURES_BEFORE_NEW_CONVERSATION
    }

    /// Whether it may lose or fail tests. Such a task gets a batch to itself, since the gate could
    /// not tell its results from those of the rest of a batch.
    pub(super) fn must_be_tested_alone(&self) -> bool {
        self.spec.adds_failing_tests
            || self.submission.as_ref().is_some_and(|submission| submission.changes_tests)
            || !self.spec.edits_tests.is_empty()
            || !self.test_edits.is_empty()
            || self.waivers.iter().any(Waiver::excuses_a_result)
    }

    /// Whether it has stopped because its idea does not help.
    pub fn has_given_up_on_gain(&self) -> bool {
        matches!(&self.phase, Phase::Stopped(reason) if reason.code == ReasonCode::NoGain)
    }

    /// A sync or an undo must land whatever it does to a score or a limit.
    pub(crate) fn is_exempt_from_measures(&self) -> bool {
        self.submission.as_ref().is_some_and(|it| !matches!(it.kind, SubmissionKind::Branch(_)))
    }

    /// Whether it may change what earlier tasks' checks test, so that those can't hold it back.
    pub(super) fn ends_kept_checks(&self) -> bool {
        self.must_be_tested_alone()
            || self.submission.is_some()
            || self.waivers.iter().any(|waiver| !matches!(waiver, Waiver::ToolCall(_)))
    }

    /// If its tests failed after pleach had settled a conflict for it: that conflict, with the failure.
    pub(super) fn failure_as_conflict(&self) -> Option<Setback> {
        let failure = self.setback.as_ref()?;
        let names = [self.settled.as_slice(), &self.relocked].concat();
        if names.is_empty()
            || !matches!(failure.code, ReasonCode::CheckFailed | ReasonCode::GateFailed)
        {
            return None;
        }
        let files = some_of(&names, 5);
        let summary = format!("it conflicts in {files}, and an automatic merge fails the tests");
        let text = SetbackText::SettledInVain { files: &files, failure: &failure.detail };
        Some(Setback {
            names,
            log: failure.log.clone(),
            ..Setback::new(ReasonCode::Conflict, summary, text)
        })
    }

    pub(super) fn has_unheard_messages(&self) -> bool {
        self.heard < self.messages.len()
    }

    /// Whether it is held for something that its agent asked or did, and so can put right.
    pub(super) fn is_held_for_its_agent(&self) -> bool {
        let Phase::Stopped(reason) = &self.phase else { return false };
        let code = reason.code;
        !self.has_no_agent
            && (code.is_agents_request() || code.is_refused_edit() || code.ends_conversation())
    }

    /// The files of the merge conflict that it is resolving.
    pub(super) fn conflicted_files(&self) -> &[String] {
        match &self.setback {
            Some(setback) if setback.code == ReasonCode::Conflict => &setback.names,
            _ => &[],
        }
    }

    pub(super) fn setback_code(&self) -> Option<ReasonCode> {
        self.setback.as_ref().map(|setback| setback.code)
    }

    /// Grants the waivers that the latest setback asks for.
    pub(super) fn waive_setback(&mut self) {
        if let Some(setback) = &self.setback {
            self.waivers.extend(setback.needed_waivers());
            self.waived.extend(setback.waivers.iter().cloned());
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
