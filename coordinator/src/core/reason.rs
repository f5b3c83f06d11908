//! Why a task or a run has stopped, or is waiting.

use pleach_meter::{Halt, Limit};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub code: ReasonCode,
    /// The explanation for people.
    pub text: String,
}

impl Reason {
    pub(crate) const UNDONE: &str = "you undid it";

    pub fn new(code: ReasonCode, text: impl Into<String>) -> Reason {
        Reason { code, text: text.into() }
    }

    pub(super) fn stopped_by_user() -> Reason {
        Reason::new(ReasonCode::Stopped, "you stopped it")
    }
}

/// The explanation for programs. These names are in `status --json` and in the journal, and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReasonCode {
    // A task's work was refused.
    NoChange,
    AgentFailed,
    WorkerLost,
    CheckFailed,
    GateFailed,
    Conflict,
    ConflictMarkers,
    TestsVanished,
    ReviewFailed,
    HookRefused,
    SubmoduleEdited,
    // A task needs a person.
    TestsEdited,
    ProtectedFile,
    MassDeletion,
    CommandApproval,
    Question,
    CheckoutInTheWay,
    Stopped,
    // A cap was reached.
    WorkerTokens,
    WorkerUsd,
    RunTokens,
    RunUsd,
    Deadline,
    // A task waits, or will never start.
    WaitsForTask,
    WaitsForLock,
    WaitsForSlot,
    DependencyFailed,
    // The run can't go on.
    TargetRed,
    CouldNotRun,
    GitFailed,
    LaunchFailed,
    DiskFull,
    NoPlan,
    NoProgress,
    BadKey,
    NoCredit,
    Quota,
    Overspent,
    ProviderUnreachable,
    UnknownModel,
    // A task's work was refused.
    FilesLeftOut,
    FlakyTest,
    // A task needs a person.
    HugeFile,
    NotOnTarget,
    ModelRefused,
    RequestRejected,
    // The run can't go on.
    AccountRefused,
    ForgeFailed,
    // A task was given up.
    Dropped,
    // A task's pull request has a comment or a failed check.
    Feedback,
    // A task's work was refused, though its tests pass.
    NoGain,
    ScoreWorse,
    ScoreFailed,
}

/// A task's state, as users know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Waiting,
    Working,
    Queued,
    Landed,
    Held,
    Capped,
    Failed,
    Skipped,
    Dropped,
}

impl TaskState {
    pub fn name(self) -> &'static str {
        match self {
            TaskState::Waiting => "waiting",
            TaskState::Working => "working",
            TaskState::Queued => "queued",
            TaskState::Landed => "landed",
            TaskState::Held => "held",
            TaskState::Capped => "capped",
            TaskState::Failed => "failed",
            TaskState::Skipped => "skipped",
            TaskState::Dropped => "dropped",
        }
    }
}

impl ReasonCode {
    /// The state of a task that stops for this reason.
    pub fn task_state(self) -> TaskState {
        use ReasonCode::*;
        match self {
            TestsEdited | ProtectedFile | MassDeletion | CommandApproval | Question
            | CheckoutInTheWay | Stopped | HugeFile | NotOnTarget | ModelRefused
            | RequestRejected => TaskState::Held,
            WorkerTokens | WorkerUsd | RunTokens | RunUsd | Deadline => TaskState::Capped,
            DependencyFailed => TaskState::Skipped,
            Dropped => TaskState::Dropped,
            _ => TaskState::Failed,
        }
    }

    /// Whether a person can allow what was refused for this reason.
    pub fn can_be_approved(self) -> bool {
        self.is_refused_edit() || self == ReasonCode::CommandApproval
    }

    /// Whether the agent itself has stopped, to wait for a person.
    pub fn is_agents_request(self) -> bool {
        matches!(self, ReasonCode::Question | ReasonCode::CommandApproval)
    }

    /// Whether it is the verdict of many runs, which one more round of them must not overturn.
    pub(crate) fn is_measured(self) -> bool {
        matches!(self, ReasonCode::NoGain | ReasonCode::ScoreWorse)
    }

    /// Whether the provider will not go on with the task's conversation.
    pub(crate) fn ends_conversation(self) -> bool {
        matches!(self, ReasonCode::ModelRefused | ReasonCode::RequestRejected)
    }

    /// Whether the task changed something that needs a person's approval.
    pub fn is_refused_edit(self) -> bool {
        matches!(
            self,
            ReasonCode::TestsEdited
                | ReasonCode::ProtectedFile
                | ReasonCode::MassDeletion
                | ReasonCode::HugeFile
        )
    }
}

impl From<Limit> for ReasonCode {
    fn from(limit: Limit) -> ReasonCode {
        match limit {
            Limit::WorkerTokens => ReasonCode::WorkerTokens,
            Limit::WorkerUsd => ReasonCode::WorkerUsd,
            Limit::RunTokens => ReasonCode::RunTokens,
            Limit::RunUsd => ReasonCode::RunUsd,
        }
    }
}

impl From<Halt> for ReasonCode {
    fn from(halt: Halt) -> ReasonCode {
        match halt {
            Halt::BadKey => ReasonCode::BadKey,
            Halt::NoCredit => ReasonCode::NoCredit,
            Halt::Quota => ReasonCode::Quota,
            Halt::Overspent => ReasonCode::Overspent,
            Halt::Unreachable => ReasonCode::ProviderUnreachable,
            Halt::Account => ReasonCode::AccountRefused,
            Halt::UnknownModel => ReasonCode::UnknownModel,
        }
    }
}
