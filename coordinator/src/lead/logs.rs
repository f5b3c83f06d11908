//! The names of test logs, and how their number stays bounded.

use std::collections::HashSet;
use std::fs;

use pleach_git::Oid;

use crate::core::State;
use crate::home::RunFiles;

/// No task's id has a `+`.
const GATE: &str = "gate+";

/// Kept beside those that are still referred to, since the queue may be about to blame one of them.
const NEWEST_KEPT: usize = 50;

pub(super) fn of_own_check(task: &str, commit: &Oid) -> String {
    format!("{task}.{}.log", commit.short())
}

pub(super) fn of_gate(commit: &Oid) -> String {
    format!("{GATE}{}.log", commit.short())
}

/// What is red on a commit that passed under the ratchet.
pub(super) fn digest(commit: &Oid) -> String {
    format!("{GATE}{}.md", commit.short())
}

pub(super) fn is_of_gate(log: &str) -> bool {
    log.starts_with(GATE)
}

pub(super) fn prune(files: &RunFiles, state: &State) {
    let mut logs: Vec<_> = fs::read_dir(files.log("")).into_iter().flatten().flatten().collect();
    if logs.len() <= 2 * NEWEST_KEPT {
        return;
    }
    let of_tasks = state.board.tasks().filter_map(|task| task.setback.as_ref()?.log.clone());
    let wanted: HashSet<_> =
        of_tasks.chain([of_gate(&state.queue.tip), digest(&state.queue.tip)]).collect();
    logs.sort_by_cached_key(|log| {
        std::cmp::Reverse(log.metadata().and_then(|file| file.modified()).ok())
    });
    for log in logs
        .iter()
        .skip(NEWEST_KEPT)
        .filter(|log| !wanted.contains(&*log.file_name().to_string_lossy()))
    {
        _ = fs::remove_file(log.path());
    }
}
