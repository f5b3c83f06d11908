//! The project's set-up command, and when a slot needs it again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use crate::protocol::Ran;
use crate::runner::{Command, Runner};
use crate::slot::{self, Slot, SlotError};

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

/// The last set-up that ran to its end in a slot.
#[derive(Serialize, Deserialize)]
pub(crate) struct SetupRecord {
    command: String,
    commit: Oid,
    /// The untracked files and folders that it left.
    made: Vec<String>,
}

impl SetupRecord {
    pub fn read(slot_dir: &Path) -> Option<SetupRecord> {
        slot::read_record(&record_path(slot_dir))
    }

    /// What it made, as gitignore patterns.
    pub fn patterns(&self) -> impl Iterator<Item = String> {
        let literal = |c: char| "*?[\\ ".contains(c).then_some('\\').into_iter().chain([c]);
        self.made
            .iter()
            .map(move |path| std::iter::once('/').chain(path.chars().flat_map(literal)).collect())
    }

    fn still_holds(&self, slot: &Slot, command: &str, commit: &Oid) -> bool {
        let names = |path: &str| {
            command.split([' ', ';', '\n']).any(|word| word.trim_start_matches("./") == path)
        };
        let matters = |path: &str| is_manifest(path) || names(path);
        self.command == command
            && self
                .made
                .iter()
                .all(|path| slot.worktree.dir().join(path).symlink_metadata().is_ok())
            && slot
                .repo
                .changes(&self.commit, commit)
                .is_ok_and(|changes| !changes.iter().any(|change| matters(&change.path)))
    }
}

/// Runs set-up on a fresh checkout of `commit`, unless its last result still holds.
/// Returns the run if it failed.
pub(crate) async fn ensure(
    slot: &Slot,
    runner: &Runner,
    command: &str,
    commit: &Oid,
) -> Result<Option<Ran>, SlotError> {
    if SetupRecord::read(&slot.spec.dir).is_some_and(|last| last.still_holds(slot, command, commit))
    {
        return Ok(None);
    }
    let path = record_path(&slot.spec.dir);
    slot::remove_record(&path)?;
    let finished = runner.run(Command::sh(command).network(), TIME_LIMIT).await;
    // What it did to tracked files, such as a lock file, is neither an agent's work nor under test.
    slot.worktree.restore(commit)?;
    let command = command.to_owned();
    if !finished.exit.is_success() {
        return Ok(Some(Ran {
            command,
            exit: finished.exit,
            output: finished.output,
            reports: Vec::new(),
        }));
    }
    let made = slot.worktree.untracked()?;
    slot::write_record(&path, &SetupRecord { command, commit: commit.clone(), made })?;
    Ok(None)
}

fn is_manifest(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    MANIFESTS.contains(&name) || (path.contains("requirements") && name.ends_with(".txt"))
}

fn record_path(slot_dir: &Path) -> PathBuf {
    slot_dir.join("setup.json")
}
