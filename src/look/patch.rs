//! A task's change, read from git as it is written, and byte for byte.

use std::io::{BufRead, BufReader};
use std::ops::ControlFlow;
use std::process::{Command, Stdio};

use pleach_coordinator::core::{Phase, Task, TaskState};
use pleach_coordinator::{Problem, Result};
use pleach_git::Oid;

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
    pub(super) fn patch(
        &self,
        task: &Task,
        binaries: Binaries,
        mut each: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let Some(commits) = self.commits(task)? else { return Ok(()) };
        let mut git = Command::new("git")
            .arg("--git-dir")
            .arg(self.repo.common_dir())
            .args(["-c", "core.fsmonitor=false", "-c", "core.quotePath=false"])
            .args(["diff-tree", "-r", "-p", "-M", "--root", "--no-commit-id"])
            .args((binaries == Binaries::Whole).then_some("--binary"))
            .args(commits.iter().map(Oid::as_str))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(pleach_git::Error::Missing)?;
        let mut was_cut_short = false;
        if let Some(mut patch) = git.stdout.take().map(BufReader::new) {
            let mut row = Vec::new();
            while !was_cut_short && patch.read_until(b'\n', &mut row).map_err(Problem::plain)? > 0 {
                was_cut_short = each(&row).is_break();
                row.clear();
            }
        }
        let ended = git.wait_with_output().map_err(Problem::plain)?;
        if was_cut_short || ended.status.success() {
            return Ok(());
        }
        let why = String::from_utf8_lossy(&ended.stderr);
        Err(Problem::plain(format!("git can't show {}: {}", task.spec.id, why.trim())))
    }

    /// The commit that landed, or else the two between which the task's branch grew.
    fn commits(&self, task: &Task) -> Result<Option<Vec<Oid>>> {
        if let Phase::Landed { commit } = &task.phase {
            return Ok(Some(vec![commit.clone()]));
        }
        let branch = self.state.branch(&task.spec.id);
        let Some(tip) = self.repo.branch_tip(&branch)? else { return Ok(None) };
        let fork = self.repo.merge_base(&tip, &self.state.queue.tip)?;
        Ok(fork.or(task.base.clone()).map(|base| vec![base, tip]))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Binaries {
    Named,
    /// So that `git apply` can make them.
    Whole,
}

pub(super) fn no_change(task: &Task) -> String {
    let id = &task.spec.id;
    match task.state() {
        TaskState::Working => {
            format!("{id} has nothing saved yet; its files are saved when its agent stops.")
        }
        _ if task.attempts == 0 => format!("{id} has not started."),
        _ => format!("{id} has no saved change."),
    }
}
