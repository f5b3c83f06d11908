//! The logs of test runs: their names, and how their number stays bounded.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::io;

use pleach_git::Oid;

use crate::home::RunFiles;

/// It can't clash with a task's logs, because no task's id has a `+`.
const GATE_PREFIX: &str = "gate+";

/// The newest logs are kept even if nothing refers to them yet: the queue may be about to.
const NEWEST_KEPT: usize = 50;

pub(super) fn of_own_check(task: &str, commit: &Oid) -> String {
    format!("{task}.{}.log", commit.short())
}

pub(crate) fn of_gate(commit: &Oid) -> String {
    format!("{GATE_PREFIX}{}.log", commit.short())
}

/// The summary of what is still red on a commit that passed under the ratchet.
pub(crate) fn of_red_suite(commit: &Oid) -> String {
    format!("{GATE_PREFIX}{}.md", commit.short())
}

pub(crate) fn is_of_gate(name: &str) -> bool {
    name.starts_with(GATE_PREFIX)
}

/// Returns the name if the log was written. A verdict stands without its log.
pub(super) fn write(files: &RunFiles, name: String, text: &str) -> Option<String> {
    if let Err(error) = fs::write(files.log(&name), text) {
        tracing::warn!(name, %error, "could not write a test log");
        return None;
    }
    Some(name)
}

/// `None` if there is no such log, or it can't be read.
pub(crate) fn read(files: &RunFiles, name: &str) -> Option<String> {
    match fs::read_to_string(files.log(name)) {
        Ok(text) => Some(text),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => {
            tracing::warn!(name, %error, "could not read a test log");
            None
        }
    }
}

/// Once there are many logs, removes the old ones that are not `in_use`.
pub(crate) fn prune(files: &RunFiles, in_use: impl Iterator<Item = String>) -> io::Result<()> {
    let mut logs: Vec<DirEntry> = fs::read_dir(files.log(""))?.collect::<io::Result<_>>()?;
    if logs.len() <= 2 * NEWEST_KEPT {
        return Ok(());
    }
    let in_use: HashSet<String> = in_use.collect();
    logs.sort_by_cached_key(|log| Reverse(log.metadata().and_then(|file| file.modified()).ok()));
    for log in &logs[NEWEST_KEPT..] {
        if !in_use.contains(&*log.file_name().to_string_lossy()) {
            fs::remove_file(log.path())?;
        }
    }
    Ok(())
}
