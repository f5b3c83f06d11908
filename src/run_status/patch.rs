//! Reads a task's change from git as a patch.

use std::ops::ControlFlow;

use pleach_coordinator::Result;
use pleach_coordinator::core::{Phase, Task, TaskState};
use pleach_coordinator::home::Home;
use pleach_git::{Binaries, Oid, WorktreePreview};

use super::RunStatus;
use crate::terminal;

const MAX_PREVIEW_BYTES: usize = 1 << 20;

impl RunStatus {
    /// The start of a task's patch as sanitized text, or a sentence that says why there is none.
    pub fn patch_preview(&self, task: &Task) -> Result<String> {
        let mut text = String::new();
        self.stream_patch(task, Binaries::Named, |line| {
            text += &terminal::sanitize(&pleach_text::from_output(line));
            if text.len() < MAX_PREVIEW_BYTES {
                return ControlFlow::Continue(());
            }
            text += &format!("… `{} {}` has the rest", self.command("diff"), task.spec.id);
            ControlFlow::Break(())
        })?;
        Ok(if text.is_empty() { no_change_message(task) } else { text })
    }

    /// Calls `on_line` with the exact bytes of each line of a task's patch, line end included.
    pub fn stream_patch(
        &self,
        task: &Task,
        binaries: Binaries,
        on_line: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        if let Some(submission) = task
            .submission
            .as_ref()
            .filter(|_| task.has_no_agent || task.state() == TaskState::Landed)
        {
            let work = &submission.work;
            return Ok(self.repo.patch(
                &[work.base.clone(), work.commit.clone()],
                binaries,
                on_line,
            )?);
        }
        if let Phase::Landed { commit } = &task.phase {
            return Ok(self.repo.patch(std::slice::from_ref(commit), binaries, on_line)?);
        }
        let branch = self.state.branch(&task.spec.id);
        if let Some((start, snapshot)) = self.worktree_snapshot(task, &branch) {
            if let Some(base) = self.patch_base(task, &start)? {
                snapshot.repo.patch(&[base, snapshot.tree.clone()], binaries, on_line)?;
            }
        } else if let Some(tip) = self.repo.branch_tip(&branch)?
            && let Some(base) = self.patch_base(task, &tip)?
        {
            self.repo.patch(&[base, tip], binaries, on_line)?;
        }
        Ok(())
    }

    /// Where `commit` forked from the target or, if they share no history, where the task began.
    fn patch_base(&self, task: &Task, commit: &Oid) -> Result<Option<Oid>> {
        // A task with a pull request of its own does not start from the target.
        if self.state.has_pull_per_task() {
            return Ok(task.base.clone());
        }
        let fork_point = self.repo.merge_base(commit, &self.state.queue.tip)?;
        Ok(fork_point.or_else(|| task.base.clone()))
    }

    /// The commit from which a working task's slot started, and the files now in the slot.
    /// A slot on another machine has no snapshot.
    fn worktree_snapshot(&self, task: &Task, branch: &str) -> Option<(Oid, WorktreePreview)> {
        let Phase::Working { slot } = task.phase else { return None };
        match Home::of(&self.repo).worker_slot_of(self.state.terms.lead, slot) {
            Ok(dir) => pleach_worker::work_in_progress(&self.repo, &dir, branch),
            Err(error) => {
                tracing::debug!(slot, %error, "could not find a worker's slot");
                None
            }
        }
    }
}

pub fn no_change_message(task: &Task) -> String {
    let id = &task.spec.id;
    if task.state() == TaskState::Working {
        format!("{id} has no change to show yet.")
    } else if task.attempts == 0 {
        format!("{id} has not started.")
    } else {
        format!("{id} has no saved change.")
    }
}
