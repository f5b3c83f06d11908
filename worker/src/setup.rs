//! Runs the project's set-up command in a slot, unless its last result is still valid.
//!
//! A check must give the answer that a fresh clone would, so it reuses a result only if that is
//! known to be the same. Nothing lands on an agent's or a hook's word, so their jobs reuse it more.

use std::collections::HashSet;
use std::time::Duration;

use pleach_git::Oid;
use serde::{Deserialize, Serialize};

use crate::generated;
use crate::protocol::{CommandResult, Job, JobKind};
use crate::records::Record;
use crate::runner::{Command, Runner};
use crate::slot::{Slot, SlotError};

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

/// The files that say which dependencies, tools and version a project has.
const MANIFESTS: &str = "Cargo.lock Cargo.toml rust-toolchain rust-toolchain.toml config.toml \
    Gemfile Gemfile.lock composer.lock go.mod go.sum go.work go.work.sum pom.xml \
    build.gradle build.gradle.kts libs.versions.toml CMakeLists.txt meson.build bun.lock bun.lockb \
    npm-shrinkwrap.json package-lock.json package.json pnpm-lock.yaml yarn.lock \
    Pipfile.lock poetry.lock pyproject.toml setup.cfg setup.py uv.lock uv.toml .python-version \
    __init__.py __about__.py _version.py version.py VERSION";

pub(crate) enum SetupOutcome {
    Ready,
    Failed(CommandResult),
}

/// The last set-up that ran in a slot.
#[derive(Serialize, Deserialize)]
pub(crate) struct SetupRecord {
    command: String,
    commit: Oid,
    /// The untracked files and folders that the command left.
    made: Vec<String>,
    #[serde(default)]
    has_failed: bool,
    /// It changed tracked files, which every checkout undoes.
    #[serde(default)]
    edits_tracked_files: bool,
    /// The worktree has a list of the files that it made, for saves to leave out.
    #[serde(default)]
    pub lists_its_files: bool,
}

impl Record for SetupRecord {
    const FILE_NAME: &str = "setup.json";
}

impl SetupRecord {
    /// The files and folders that the command left, as gitignore patterns.
    pub fn patterns(&self) -> impl Iterator<Item = String> {
        self.made.iter().map(|path| exact_pattern(path))
    }

    /// Whether this result can stand in for running `command` for the job.
    fn is_valid_for(&self, slot: &Slot, command: &str, job: &Job) -> bool {
        let exists = |path: &String| slot.worktree.dir().join(path).symlink_metadata().is_ok();
        let is_whole = !self.has_failed && self.lists_its_files && self.made.iter().all(exists);
        if self.command != command || !is_whole {
            return false;
        }
        let changes = match slot.repo.changes(&self.commit, &job.commit) {
            Ok(changes) => changes,
            Err(error) => {
                tracing::debug!(%error, "could not compare with the commit of the last set-up");
                return false;
            }
        };
        if let JobKind::Check(check) = &job.kind {
            let may_read_any_file = !check.setup_reads_only_manifests;
            if self.edits_tracked_files || (may_read_any_file && !changes.is_empty()) {
                return false;
            }
        }
        !changes.iter().any(|change| is_manifest(&change.path) || mentions(command, &change.path))
    }
}

/// Runs set-up on the job's fresh checkout, unless its last result is still valid.
pub(crate) async fn run_if_needed(
    slot: &Slot,
    runner: &Runner,
    command: &str,
    job: &Job,
) -> Result<SetupOutcome, SlotError> {
    let dir = &slot.spec.dir;
    let last = SetupRecord::read(dir);
    if last.as_ref().is_some_and(|last| last.is_valid_for(slot, command, job)) {
        return Ok(SetupOutcome::Ready);
    }
    let mut left_by_others: HashSet<String> = slot.worktree.untracked()?.into_iter().collect();
    for path in last.iter().flat_map(|last| &last.made) {
        left_by_others.remove(path);
    }
    SetupRecord::remove(dir)?;
    let shell = Command::sh(command).with_network().ignoring_users_shell();
    let finished = runner.run(shell, TIME_LIMIT).await;
    let edits_tracked_files = slot.worktree.record_setup_output(&generated::tool_output())?;
    // Changes to tracked files, such as a lock file, are not an agent's work. A check keeps them,
    // since the tests in a fresh clone would see them too.
    if !matches!(job.kind, JobKind::Check(_)) {
        slot.worktree.restore(&job.commit)?;
    }
    let mut made = slot.worktree.untracked()?;
    made.retain(|path| !left_by_others.contains(path));
    let has_failed = !finished.exit.is_success();
    let record = SetupRecord {
        command: command.to_owned(),
        commit: job.commit.clone(),
        made,
        has_failed,
        edits_tracked_files,
        lists_its_files: true,
    };
    record.write(dir)?;
    if has_failed {
        return Ok(SetupOutcome::Failed(finished.into_result(command, Vec::new())));
    }
    Ok(SetupOutcome::Ready)
}

fn is_manifest(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    MANIFESTS.split(' ').any(|manifest| manifest == name)
        || (path.contains("requirements") && name.ends_with(".txt"))
}

/// Forgets the last set-up unless the job has the same command, so that a reset removes its files.
pub(crate) fn forget_if_replaced(slot: &Slot, job: &Job) -> Result<(), SlotError> {
    if SetupRecord::read(&slot.spec.dir).is_some_and(|last| Some(last.command) != job.setup) {
        slot.worktree.forget_setup_output()?;
        SetupRecord::remove(&slot.spec.dir)?;
    }
    Ok(())
}

/// Whether the slot's last set-up changed tracked files.
pub(crate) fn has_edited_tracked_files(slot: &Slot) -> bool {
    SetupRecord::read(&slot.spec.dir).is_some_and(|last| last.edits_tracked_files)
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
