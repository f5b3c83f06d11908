//! A task's change, read from git as it is written, and byte for byte.

use std::ops::ControlFlow;

use pleach_coordinator::Result;
use pleach_coordinator::core::{Phase, Task, TaskState};
use pleach_coordinator::home::Home;
use pleach_git::{Binaries, Glimpse, Oid};

use super::Sight;
use crate::terminal;

/// As much of a patch as a screen keeps.
const MOST_BYTES_SHOWN: usize = 1 << 20;

impl Sight {
    /// The start of a task's change as harmless text, or a sentence on why there is none.
    pub fn diff(&self, task: &Task) -> Result<String> {
        let mut text = String::new();
        self.patch(task, Binaries::Named, |row| {
            text += &terminal::lines(&String::from_utf8_lossy(row));
            if text.len() < MOST_BYTES_SHOWN {
                return ControlFlow::Continue(());
            }
            text += &format!("… `pleach diff {}` has the rest", task.spec.id);
            ControlFlow::Break(())
        })?;
        Ok(if text.is_empty() { no_change(task) } else { text })
    }

    /// Shows each line of a task's change to `each`, with its line end.
    pub fn patch(
        &self,
        task: &Task,
        binaries: Binaries,
        each: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        if let Phase::Landed { commit } = &task.phase {
            return Ok(self.repo.patch(std::slice::from_ref(commit), binaries, each)?);
        }
        let branch = self.state.branch(&task.spec.id);
        let (repo, start, end);
        let glimpse = self.glimpse(task, &branch);
        if let Some((from, files)) = &glimpse {
            (repo, start, end) = (&files.repo, from.clone(), files.tree.clone());
        } else if let Some(tip) = self.repo.branch_tip(&branch)? {
            (repo, start, end) = (&self.repo, tip.clone(), tip);
        } else {
            return Ok(());
        }
        let fork = self.repo.merge_base(&start, &self.state.queue.tip)?;
        let Some(base) = fork.or(task.base.clone()) else { return Ok(()) };
        Ok(repo.patch(&[base, end], binaries, each)?)
    }

    /// What its agent has written so far, where that can be seen from here.
    fn glimpse(&self, task: &Task, branch: &str) -> Option<(Oid, Glimpse)> {
        let Phase::Working { slot } = task.phase else { return None };
        let dir = Home::of(&self.repo).worker_slot(slot).ok()?;
        pleach_worker::glimpse_slot(&self.repo, &dir, branch)
    }
}

pub fn no_change(task: &Task) -> String {
    let id = &task.spec.id;
    match task.state() {
        TaskState::Working => format!("{id} has no change to show yet."),
        _ if task.attempts == 0 => format!("{id} has not started."),
        _ => format!("{id} has no saved change."),
    }
}
