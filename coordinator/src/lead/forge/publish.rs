//! Writes to the forge: pushes commits that have passed, opens pull requests, and replies.

use pleach_forge::PullText;
use pleach_git::Oid;

use super::{ForgePoller, MARK, Result};
use crate::Problem;
use crate::core::{ForgeFact, Phase, PullState, Pulls, SubmissionKind, Task, TaskState};
use crate::lead::submission::{merge_submission, submission_events};
use crate::plan::TaskId;
use crate::text::clip_at_word;

const MAX_TITLE_CHARACTERS: usize = 72;

impl ForgePoller {
    pub(super) fn publish(&mut self, name: &TaskId) -> Result<()> {
        // A commit must not go to a pull request that has just been merged or closed.
        if self.pull(name).unpushed().is_some() {
            self.read_state(name)?;
        }
        if self.pull(name).state != PullState::Open {
            return Ok(());
        }
        if self.push(name)? {
            self.open_or_describe(name)?;
        }
        let state = self.state();
        let mut tasks: Vec<TaskId> = state.pulls.unanswered.iter().cloned().collect();
        tasks.retain(|task| state.pull_name(task) == &**name);
        for task in tasks {
            self.reply(name, &task)?;
        }
        Ok(())
    }

    /// Returns whether the remote now has all that has passed.
    fn push(&mut self, name: &TaskId) -> Result<bool> {
        let branch = self.branch_of(name);
        let head = self.branches.get(&branch).cloned();
        if let Some(commit) = self.pull(name).unpushed().cloned() {
            match &head {
                // An earlier lead pushed it, and died before it could say so.
                Some(head) if self.repo.contains(head, &commit)? => {}
                Some(head) if !self.repo.contains(&commit, head)? => {
                    self.note_head(name, head)?;
                    self.merge_in(name, head)?;
                    return Ok(false);
                }
                _ => {
                    self.repo.push(&self.remote, &commit, &branch)?;
                    self.branches.insert(branch.clone(), commit.clone());
                }
            }
            self.record(ForgeFact::Pushed { pull: name.clone(), commit })?;
        }
        if let Some(head) = self.branches.get(&branch).cloned() {
            self.note_head(name, &head)?;
            // The run's agents should build on a person's commits from now on.
            if **name == *Pulls::OF_RUN && !self.repo.contains(&self.state().queue.tip, &head)? {
                self.merge_in(name, &head)?;
            }
        }
        Ok(true)
    }

    fn note_head(&mut self, name: &TaskId, head: &Oid) -> Result<()> {
        if self.pull(name).head.as_ref() == Some(head) {
            return Ok(());
        }
        self.record(ForgeFact::HeadMoved { pull: name.clone(), head: head.clone() })
    }

    /// Has a commit merged into a pull request's work, through the gate.
    pub(super) fn merge_in(&mut self, name: &TaskId, commit: &Oid) -> Result<()> {
        let state = self.state();
        if let Some(task) = state.board.get(name) {
            if task.state() == TaskState::Landed && !state.pulls.outdated.contains(name) {
                self.record(ForgeFact::Outdated { task: name.clone(), commit: commit.clone() })?;
            }
            return Ok(());
        }
        let id = format!("merge-{}", commit.short());
        match state.board.get(&id).map(|task| &task.phase) {
            Some(Phase::Stopped(reason)) => Err(Problem::plain(format!(
                "the pull request needs {id}, which did not land: {}",
                reason.text
            ))
            .into()),
            Some(_) => Ok(()),
            None => {
                let submission =
                    merge_submission(&self.repo, SubmissionKind::Pushed, commit, &state.queue.tip)?;
                for event in submission_events(&self.repo, state, &[submission])? {
                    self.record_event(event)?;
                }
                Ok(())
            }
        }
    }

    fn open_or_describe(&mut self, name: &TaskId) -> Result<()> {
        let pull = self.pull(name);
        let revision = self.state().pull_revision(name);
        if pull.described == revision {
            return Ok(());
        }
        let text = self.text_of(name)?;
        if let Some(number) = pull.number {
            self.forge.set_body(number, &text.body)?;
        } else {
            let branch = self.branch_of(name);
            let opened = match self.forge.find_pull_request(&branch)? {
                Some(found)
                    if found.number > pull.follows
                        || found.state() == pleach_forge::PullState::Open =>
                {
                    self.forge.set_body(found.number, &text.body)?
                }
                _ => self.forge.open_pull_request(&branch, &self.base_of(name), &text)?,
            };
            self.record(ForgeFact::Opened {
                pull: name.clone(),
                number: opened.number,
                url: opened.url,
            })?;
        }
        self.record(ForgeFact::Described { pull: name.clone(), revision })
    }

    fn text_of(&self, name: &str) -> Result<PullText> {
        let state = self.state();
        let own_task = state.board.get(name);
        let tasks: Vec<&Task> = match own_task {
            Some(task) => vec![task],
            None => state
                .board
                .tasks()
                .filter(|task| task.state() == TaskState::Landed || task.landed_before.is_some())
                .collect(),
        };
        let goal = state.run.goal.as_deref().and_then(|goal| goal.lines().next());
        let title = match (goal, state.board.tasks().len(), tasks.first()) {
            (Some(goal), ..) if own_task.is_none() => clip_at_word(goal, MAX_TITLE_CHARACTERS),
            (_, count, Some(task)) if own_task.is_some() || count == 1 => task.spec.title(),
            _ => format!("The work of pleach run {}", state.run.id),
        };

        let mut paragraphs = vec![format!("{MARK} -->")];
        if let Some(describe) = self.describe {
            paragraphs.push(describe(&self.files, own_task.map(|task| &*task.spec.id))?);
        }
        let below: Vec<String> =
            state.open_pulls_below(name).iter().map(|number| format!("#{number}")).collect();
        if !below.is_empty() {
            paragraphs
                .push(format!("It builds on {}, which should be merged first.", below.join(", ")));
        }
        for number in tasks.iter().filter_map(|task| task.issue) {
            paragraphs.push(super::issues::closing_line(number));
        }
        Ok(PullText { title, body: paragraphs.join("\n\n") })
    }

    /// Says what came of a task's feedback, once its fix has been pushed.
    fn reply(&mut self, name: &str, id: &TaskId) -> Result<()> {
        let state = self.state();
        let pull = self.pull(name);
        let (Some(task), Some(number)) = (state.board.get(id), pull.number) else { return Ok(()) };
        if !state.can_reply(id) {
            return Ok(());
        }
        let messages = task.messages.len();
        let mark = format!("{MARK} reply {id} {messages} -->");
        if !self.forge.comments(number)?.iter().any(|comment| comment.body.starts_with(&mark)) {
            self.forge.add_comment(number, &format!("{mark}\n{}", reply_text(task)))?;
        }
        self.record(ForgeFact::Replied { task: id.clone(), messages })
    }
}

fn reply_text(task: &Task) -> String {
    let id = &task.spec.id;
    let outcome = match &task.phase {
        Phase::Landed { commit } if task.landed_before.as_ref() == Some(commit) => {
            format!("`{id}` has changed nothing.")
        }
        Phase::Landed { commit } => {
            format!("`{id}` has pushed {}, and the tests pass.", commit.short())
        }
        // The reason is left out, since it can name files and folders of this machine.
        _ => {
            let why = match task.state() {
                TaskState::Failed => "its fix did not pass the tests",
                TaskState::Capped => "it has reached its spending cap",
                TaskState::Held => "it waits for an answer from the person who runs pleach",
                _ => "it has been given up",
            };
            return format!(
                "`{id}` has pushed nothing, since {why}. Its earlier work is unchanged."
            );
        }
    };
    let summary = task.hand_off_summary();
    if summary.is_empty() {
        return outcome;
    }
    // An indented block keeps the agent's words from mentioning people or making links.
    let lines: Vec<String> =
        summary.split(['\n', '\r']).map(|line| format!("    {line}")).collect();
    format!("{outcome} Its agent says:\n\n{}", lines.join("\n"))
}
