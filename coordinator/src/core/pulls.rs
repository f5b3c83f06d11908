//! What a run knows of its forge: its pull requests, and the feedback that it has taken in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use super::{Reason, RunState, SubmissionKind, Task, TaskState};
use crate::plan::{TaskId, TaskSpec};
use crate::settings::PullMode;

/// How a run uses its forge. It is stored in the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForgeTerms {
    /// `None` if the run only reads issues, and pushes nothing.
    pub pull_requests: Option<PullMode>,
    /// The label of the issues that it takes as tasks.
    pub label: Option<String>,
    pub remote: String,
    /// The remote's branch that the pull requests ask to be merged into.
    pub base: String,
    /// The start of the name of each branch that it pushes. No other run, in any clone, has it.
    pub branch_prefix: String,
    /// The run's target is a branch of its own, made from the base, and not one of the user's.
    pub has_own_target: bool,
}

/// A fact about the forge. This is part of the journal's format.
///
/// `pull` names a pull request: by its task's id, or by [`Pulls::OF_RUN`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "snake_case")]
pub enum ForgeFact {
    IssueTaken {
        // `pleach events` has a `number` of its own.
        #[serde(rename = "issue")]
        number: u64,
        task: Arc<TaskSpec>,
    },
    BaseMoved {
        tip: Oid,
    },
    /// A task's next commit will be built on this.
    ParentChosen {
        task: TaskId,
        parent: PullParent,
    },
    /// This commit has passed the gate. It is pushed once its task has had its review, if any.
    CommitPassed {
        task: TaskId,
        commit: Oid,
    },
    Pushed {
        pull: TaskId,
        commit: Oid,
    },
    /// Someone else has moved the pull request's branch.
    HeadMoved {
        pull: TaskId,
        head: Oid,
    },
    /// A task's pull request must have this commit merged in.
    Outdated {
        task: TaskId,
        commit: Oid,
    },
    Opened {
        pull: TaskId,
        #[serde(rename = "pull_number")]
        number: u64,
        url: String,
    },
    /// Its body now describes this revision: see [`RunState::pull_revision`].
    Described {
        pull: TaskId,
        revision: String,
    },
    /// Every check on the newest push has a result, or none has appeared.
    ChecksEnded {
        pull: TaskId,
    },
    /// `key` names the comment, review or failed checks, so that each is taken in once.
    Feedback {
        key: String,
        task: TaskId,
        text: String,
        is_from_ci: bool,
    },
    /// The first `messages` of a task's messages have been answered.
    Replied {
        task: TaskId,
        messages: usize,
    },
    /// An issue or some feedback is not used. The user is told why, unless that is empty.
    PassedOver {
        key: String,
        why: String,
    },
    /// `into_base` is false if it was merged into the pull request that it was stacked on.
    Merged {
        pull: TaskId,
        head: Oid,
        into_base: bool,
        /// The newest push came just too late for the merge.
        lacks_last_push: bool,
    },
    Closed {
        pull: TaskId,
    },
    /// All has been read and written, with no error.
    InStep,
    /// The run goes on. If the trouble `is_lasting`, it does not wait for the forge at its end.
    Trouble {
        reason: Reason,
        is_lasting: bool,
    },
}

/// The commit on which a task's work is built, under `--pr task`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullParent {
    /// The one head, or the merge of them all.
    pub commit: Oid,
    pub heads: Vec<Oid>,
    /// The files in which `commit` has conflict markers.
    pub conflicts: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pulls {
    pub(super) all: BTreeMap<TaskId, Pull>,
    /// Where the remote's base branch was last seen.
    pub(crate) base_tip: Option<Oid>,
    /// The last heads of the pull requests that have been merged into the base.
    pub(crate) merged_heads: Vec<Oid>,
    /// The keys of the feedback and the issues that have been dealt with.
    pub(crate) seen: BTreeSet<String>,
    /// Why issues and feedback were not used, by their keys.
    pub passed_over: BTreeMap<String, String>,
    /// The tasks whose feedback has had no reply yet.
    pub(crate) unanswered: BTreeSet<TaskId>,
    /// The tasks whose pull requests lack a commit that they must have.
    pub(crate) outdated: BTreeSet<TaskId>,
    pub trouble: Option<Reason>,
    pub(crate) is_trouble_lasting: bool,
    /// The current lead has read all that the forge has.
    pub(crate) has_read_forge: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pull {
    pub number: Option<u64>,
    pub url: Option<String>,
    pub state: PullState,
    /// The newest commit that has passed the gate, and may be pushed.
    pub(crate) passed: Option<Oid>,
    /// The newest commit that the forge is known to have got from us.
    pub(crate) pushed: Option<Oid>,
    pub(crate) pushed_at: u64,
    /// Where its branch was last seen.
    pub(crate) head: Option<Oid>,
    /// The forge's CI has not finished with the newest push.
    pub is_checking: bool,
    pub(crate) described: String,
    /// The number of the merged or closed pull request that this one follows, from the same branch.
    pub(crate) follows: u64,
    pub(crate) parent: Option<PullParent>,
    /// A commit that has passed the gate, while its task is still being reviewed.
    pub(super) tested: Option<Oid>,
    pub(super) must_include: Vec<Oid>,
    pub(super) is_on_base: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    #[default]
    Open,
    Merged,
    Closed,
}

impl Pulls {
    /// The name of the whole run's pull request. No task can have it.
    pub const OF_RUN: &str = "all.tasks";

    /// The key of the note that no issue has the label.
    pub(crate) const NO_ISSUES: &str = "no-issues";

    pub fn get(&self, name: &str) -> Option<&Pull> {
        self.all.get(name)
    }

    /// The pull requests that have a commit, with their names.
    pub fn iter(&self) -> impl Iterator<Item = (&TaskId, &Pull)> {
        self.all.iter().filter(|(_, pull)| pull.passed.is_some())
    }

    /// Whether work has passed the gate, and is in no pull request yet.
    pub fn has_unpublished_work(&self) -> bool {
        self.iter().any(|(_, pull)| {
            pull.state == PullState::Open && (pull.unpushed().is_some() || pull.number.is_none())
        })
    }

    pub(super) fn entry(&mut self, name: &str) -> &mut Pull {
        self.all.entry(name.into()).or_default()
    }

    /// Has a commit pushed. If the pull request has been merged, the commit gets a new one.
    pub(super) fn offer(&mut self, name: &str, commit: &Oid) {
        let pull = self.entry(name);
        if pull.passed.as_ref() == Some(commit) {
            return;
        }
        pull.passed = Some(commit.clone());
        pull.follow_if_merged();
        // The run must not end before this commit has had its try.
        self.is_trouble_lasting = false;
    }
}

impl Pull {
    /// The commit that is still to be pushed, if there is one.
    pub(crate) fn unpushed(&self) -> Option<&Oid> {
        self.passed.as_ref().filter(|passed| Some(*passed) != self.pushed.as_ref())
    }

    pub(super) fn follow_if_merged(&mut self) {
        if self.state == PullState::Merged && self.unpushed().is_some() {
            self.start_again();
        }
    }

    /// Has its commit offered in a new pull request.
    pub(super) fn start_again(&mut self) {
        *self = Pull {
            passed: self.passed.take(),
            follows: self.number.unwrap_or(0),
            ..Pull::default()
        };
    }

    fn heads(&self) -> impl Iterator<Item = &Oid> {
        self.head.iter().chain(self.unpushed())
    }
}

impl RunState {
    pub fn pull_mode(&self) -> Option<PullMode> {
        self.terms.forge.as_ref()?.pull_requests
    }

    /// The branch that the run's work is meant for: its target, or the base of its pull requests.
    pub fn destination(&self) -> &str {
        match &self.terms.forge {
            Some(forge) if forge.has_own_target => &forge.base,
            _ => &self.run.into,
        }
    }

    /// Whether each task has a pull request of its own, and none lands on the target.
    pub fn has_pull_per_task(&self) -> bool {
        self.pull_mode() == Some(PullMode::Task)
    }

    /// The commit whose tests are the user's. Tasks with their own pull requests follow the remote's base.
    pub(crate) fn users_commit(&self) -> &Oid {
        match &self.pulls.base_tip {
            Some(base) if self.has_pull_per_task() => base,
            _ => &self.run.origin,
        }
    }

    /// The name of the pull request that has a task's work.
    pub fn pull_name<'a>(&self, task: &'a str) -> &'a str {
        if self.has_pull_per_task() { task } else { Pulls::OF_RUN }
    }

    /// A text that changes whenever a pull request's body must.
    pub(crate) fn pull_revision(&self, name: &str) -> String {
        let Some(pull) = self.pulls.get(name) else { return String::new() };
        let commit = pull.pushed.as_ref().map_or("", Oid::as_str);
        if self.has_pull_per_task() {
            return format!("{commit} {:?}", self.open_pulls_below(name));
        }
        let counts = [TaskState::Held, TaskState::Capped, TaskState::Failed, TaskState::Dropped]
            .map(|state| self.count(state));
        format!("{commit} {} {counts:?}", self.board.tasks().len())
    }

    /// The numbers of the open pull requests of the tasks that this one comes after.
    pub(crate) fn open_pulls_below(&self, name: &str) -> Vec<u64> {
        let Some(task) = self.board.get(name) else { return Vec::new() };
        let pulls = task.spec.after.iter().filter_map(|id| self.pulls.get(id));
        pulls.filter(|pull| pull.state == PullState::Open).filter_map(|pull| pull.number).collect()
    }

    /// The commits that a task's next commit must have in its history. Some may contain others.
    pub(crate) fn pull_heads(&self, task: &TaskSpec) -> Vec<Oid> {
        let base = self.users_commit();
        let mut heads = Vec::new();
        if let Some(own) = self.pulls.get(&task.id).filter(|own| own.passed.is_some()) {
            heads.extend(own.heads().chain(&own.must_include));
            return heads.into_iter().cloned().collect();
        }
        for id in &task.after {
            match self.pulls.get(id).filter(|pull| pull.passed.is_some() && !pull.is_on_base) {
                Some(pull) => heads.extend(pull.heads()),
                None => heads.push(base),
            }
        }
        if heads.is_empty() {
            heads.push(base);
        }
        heads.into_iter().cloned().collect()
    }

    /// The open pull request that this task's is stacked on, if any.
    pub(crate) fn stacked_on(&self, task: &str) -> Option<&TaskId> {
        let mut before: Vec<&TaskId> = self.board.get(task)?.spec.after.iter().collect();
        while let Some(id) = before.pop() {
            match self.pulls.get(id) {
                Some(pull) if pull.passed.is_some() && pull.state == PullState::Open => {
                    return Some(id);
                }
                Some(pull) if !pull.is_on_base => before.extend(&self.board.get(id)?.spec.after),
                _ => {}
            }
        }
        None
    }

    /// Whether a task has dealt with all of its feedback, as far as it can.
    pub(crate) fn can_reply(&self, id: &str) -> bool {
        let Some(task) = self.board.get(id) else { return false };
        let Some(pull) =
            self.pulls.get(self.pull_name(id)).filter(|pull| pull.state == PullState::Open)
        else {
            return false;
        };
        match task.state() {
            TaskState::Landed => !task.has_unheard_messages() && pull.unpushed().is_none(),
            TaskState::Waiting | TaskState::Working | TaskState::Queued => false,
            _ => true,
        }
    }

    /// Whether a commit, a body or a reply is still to be written to the forge.
    pub(crate) fn has_news_for_forge(&self) -> bool {
        let is_behind = |(name, pull): (&TaskId, &Pull)| {
            pull.unpushed().is_some() || pull.described != self.pull_revision(name)
        };
        self.pulls.unanswered.iter().any(|id| self.can_reply(id))
            || self.followed_pulls().any(is_behind)
    }

    /// Whether the forge is still to be read or written, or a check there is still running.
    pub(super) fn waits_for_forge(&self) -> bool {
        if self.terms.forge.is_none() || self.pulls.is_trouble_lasting {
            return false;
        }
        !self.pulls.has_read_forge
            || self.has_news_for_forge()
            || self.followed_pulls().any(|(_, pull)| pull.is_checking)
    }

    /// The open pull requests, but for those that wait for a task: their own, or one that merges a commit in.
    fn followed_pulls(&self) -> impl Iterator<Item = (&TaskId, &Pull)> {
        let is_pending_merge = |task: &Task| {
            task.state() == TaskState::Waiting
                && task.submission.as_ref().is_some_and(|it| it.kind == SubmissionKind::Pushed)
        };
        let waits_for_no_task = move |name: &str| match self.board.get(name) {
            Some(task) => task.state() == TaskState::Landed,
            None => !self.board.tasks().any(is_pending_merge),
        };
        self.pulls
            .iter()
            .filter(move |(name, pull)| pull.state == PullState::Open && waits_for_no_task(name))
    }
}
