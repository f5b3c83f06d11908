//! What the forge's news does to a run.

use pleach_git::Oid;
use pleach_prompts::forge::Forge as ForgeText;

use crate::core::{ForgeFact, Phase, PullState, Pulls, ReasonCode, RunState, Setback, Step};
use crate::plan::TaskId;
use crate::settings::PullMode;

impl RunState {
    pub(super) fn forge_reported(&mut self, fact: &ForgeFact) {
        let pulls = &mut self.pulls;
        match fact {
            ForgeFact::IssueTaken { number, task } => {
                pulls.passed_over.remove(&*task.id);
                pulls.passed_over.remove(Pulls::NO_ISSUES);
                self.added(std::slice::from_ref(task));
                self.edit(&task.id, |task| task.issue = Some(*number));
            }
            ForgeFact::BaseMoved { tip } => pulls.base_tip = Some(tip.clone()),
            ForgeFact::ParentChosen { task, parent } => {
                pulls.entry(task).parent = Some(parent.clone())
            }
            ForgeFact::CommitPassed { task, commit } => {
                pulls.entry(task).tested = Some(commit.clone())
            }
            ForgeFact::Pushed { pull, commit } => {
                let pull = pulls.entry(pull);
                pull.pushed = Some(commit.clone());
                pull.head = Some(commit.clone());
                pull.pushed_at = self.last_event_at;
                pull.is_checking = true;
            }
            ForgeFact::HeadMoved { pull, head } => pulls.entry(pull).head = Some(head.clone()),
            ForgeFact::Outdated { task, commit } => {
                pulls.entry(task).must_include.push(commit.clone());
                pulls.outdated.insert(task.clone());
            }
            ForgeFact::Opened { pull, number, url } => {
                let pull = pulls.entry(pull);
                pull.number = Some(*number);
                pull.url = Some(url.clone());
            }
            ForgeFact::Described { pull, revision } => {
                pulls.entry(pull).described = revision.clone()
            }
            ForgeFact::ChecksEnded { pull } => pulls.entry(pull).is_checking = false,
            ForgeFact::Feedback { key, task, text, is_from_ci } => {
                pulls.seen.insert(key.clone());
                pulls.unanswered.insert(task.clone());
                self.edit(task, |task| task.ci_failures += u32::from(*is_from_ci));
                self.told(task, text);
            }
            ForgeFact::Replied { task, messages } => {
                if self.board.get(task).is_some_and(|task| task.messages.len() == *messages) {
                    pulls.unanswered.remove(task);
                }
            }
            ForgeFact::PassedOver { key, why } => {
                pulls.seen.insert(key.clone());
                if !why.is_empty() {
                    pulls.passed_over.insert(key.clone(), why.clone());
                }
            }
            ForgeFact::Merged { pull, head, into_base, lacks_last_push } => {
                self.forget_feedback_on(pull);
                if *into_base {
                    self.pulls.merged_heads.push(head.clone());
                }
                let pull = self.pulls.entry(pull);
                pull.state = PullState::Merged;
                pull.head = Some(head.clone());
                pull.is_on_base = *into_base;
                if *lacks_last_push {
                    pull.pushed = None;
                }
                pull.follow_if_merged();
            }
            ForgeFact::Closed { pull } => {
                pulls.entry(pull).state = PullState::Closed;
                self.forget_feedback_on(pull);
                self.dropped(pull, "its pull request was closed");
            }
            ForgeFact::InStep => {
                pulls.has_read_forge = true;
                pulls.trouble = None;
                pulls.is_trouble_lasting = false;
            }
            ForgeFact::Trouble { reason, is_lasting } => {
                pulls.trouble = Some(reason.clone());
                pulls.is_trouble_lasting = *is_lasting;
            }
        }
    }

    /// Under `--pr run`, has the target pushed if it has passed and has anything new.
    pub(super) fn offer_target(&mut self) {
        if self.pull_mode() == Some(PullMode::Run)
            && let Some(commit) = &self.queue.last_passed
            && *commit != self.run.origin
        {
            self.pulls.offer(Pulls::OF_RUN, commit);
        }
    }

    pub(super) fn offered(&mut self, id: &TaskId, commit: &Oid) {
        self.pulls.offer(id, commit);
        self.pulls.entry(id).must_include.clear();
        self.board.set_phase(id, Phase::Landed { commit: commit.clone() });
        self.edit(id, |task| task.setback = None);
        self.rounds.tasks_ended += 1;
    }

    /// Offers the work of a task whose pull request was closed once more. Returns false for any other task.
    pub(super) fn offer_again(&mut self, id: &TaskId) -> bool {
        let Some(pull) = self.pulls.all.get_mut(id).filter(|pull| pull.state == PullState::Closed)
        else {
            return false;
        };
        let Some(commit) = pull.passed.clone() else { return false };
        pull.start_again();
        self.offered(id, &commit);
        self.board.unskip_dependents(id);
        true
    }

    /// Puts a landed task back to work, with new attempts and under the cap that it had.
    pub(super) fn reopened(&mut self, id: &TaskId) {
        self.pulls.outdated.remove(id);
        let Some(task) = self.board.get_mut(id) else { return };
        let Phase::Landed { commit } = &task.phase else { return };
        task.landed_before = Some(commit.clone());
        task.first_summary = Some(task.first_summary());
        task.landed_work = task.work.as_ref().map(|work| work.commit.clone());
        task.landed_test_edits = task.test_edits.clone();
        task.base = None;
        task.submission = None;
        task.failures_before_retry = task.failures;
        task.sent_back_for.clear();
        task.briefed = false;
        if task.has_unheard_messages() {
            task.setback = Some(Setback::new(ReasonCode::Feedback, "", ForgeText::Reopened));
            task.next = Step::Agent;
        } else {
            task.next = Step::Check;
        }
        self.await_next_step(id);
    }

    pub(super) fn left_as_it_was(&mut self, id: &TaskId) {
        let Some(task) = self.board.get_mut(id) else { return };
        let Some(commit) = task.landed_before.clone() else { return };
        task.setback = None;
        self.board.set_phase(id, Phase::Landed { commit });
    }

    /// No reply can be made on a pull request that has been merged or closed.
    fn forget_feedback_on(&mut self, pull: &str) {
        self.pulls.outdated.remove(pull);
        self.pulls.unanswered.retain(|task| pull != Pulls::OF_RUN && **task != *pull);
    }
}
