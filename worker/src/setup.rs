//! Runs the project's set-up command in a slot, unless its last result is still valid.

use std::time::Duration;

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use crate::protocol::CommandResult;
use crate::records::Record;
use crate::runner::{Command, Runner};
use crate::slot::{Slot, SlotError};

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

/// Files that say which dependencies a project has.
const MANIFESTS: [&str; 19] = [
    "Cargo.lock",
    "Cargo.toml",
    "Gemfile",
    "Gemfile.lock",
    "Pipfile.lock",
    "composer.lock",
    "go.mod",
    "go.sum",
    "npm-shrinkwrap.json",
    "package-lock.json",
    "package.json",
    "pnpm-lock.yaml",
    "poetry.lock",
    "pom.xml",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "uv.lock",
    "yarn.lock",
];

pub(crate) enum SetupOutcome {
    Ready,
    Failed(CommandResult),
}

/// The last set-up that succeeded in a slot.
#[derive(Serialize, Deserialize)]
pub(crate) struct SetupRecord {
    command: String,
    commit: Oid,
    /// The untracked files and folders that the command left.
    made: Vec<String>,
}

impl Record for SetupRecord {
    const FILE_NAME: &str = "setup.json";
}

impl SetupRecord {
    /// The files and folders that the command left, as gitignore patterns.
    pub fn patterns(&self) -> impl Iterator<Item = String> {
        self.made.iter().map(|path| exact_pattern(path))
    }

    /// Whether this result can stand in for running `command` on `commit`.
    fn is_valid_for(&self, slot: &Slot, command: &str, commit: &Oid) -> bool {
        let exists = |path: &String| slot.worktree.dir().join(path).symlink_metadata().is_ok();
        if self.command != command || !self.made.iter().all(exists) {
            return false;
        }
        let is_input = |path: &str| is_manifest(path) || mentions(command, path);
        match slot.repo.changes(&self.commit, commit) {
            Ok(changes) => !changes.iter().any(|change| is_input(&change.path)),
            Err(error) => {
                tracing::debug!(%error, "could not compare with the commit of the last set-up");
                false
            }
        }
    }
}

/// Runs set-up on a fresh checkout of `commit`, unless its last result is still valid.
pub(crate) async fn run_if_needed(
    slot: &Slot,
    runner: &Runner,
    command: &str,
    commit: &Oid,
) -> Result<SetupOutcome, SlotError> {
    let dir = &slot.spec.dir;
    if SetupRecord::read(dir).is_some_and(|last| last.is_valid_for(slot, command, commit)) {
        return Ok(SetupOutcome::Ready);
    }
    SetupRecord::remove(dir)?;
    let finished = runner.run(Command::sh(command).with_network(), TIME_LIMIT).await;
    // Undo changes to tracked files, such as a lock file: they are neither work nor under test.
    slot.worktree.restore(commit)?;
    if !finished.exit.is_success() {
        return Ok(SetupOutcome::Failed(finished.into_result(command, Vec::new())));
    }
    let made = slot.worktree.untracked()?;
    SetupRecord { command: command.to_owned(), commit: commit.clone(), made }.write(dir)?;
    Ok(SetupOutcome::Ready)
}

fn is_manifest(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    MANIFESTS.contains(&name) || (path.contains("requirements") && name.ends_with(".txt"))
}

/// Whether `path` is one of the command's words, as `setup.sh` is in `sh ./setup.sh`.
/// Redirections count too, so this can't use `shell::commands`, which leaves them out.
fn mentions(command: &str, path: &str) -> bool {
    command.split([' ', ';', '\n']).any(|word| word.trim_start_matches("./") == path)
}

/// The gitignore pattern that matches only `path`.
fn exact_pattern(path: &str) -> String {
    let mut pattern = String::from("/");
    for c in path.chars() {
        if matches!(c, '*' | '?' | '[' | '\\' | ' ') {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern
}
