//! Commits an agent's work, and names what is left out of the commit.

use std::path::Path;
use std::time::SystemTime;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use pleach_git::{LeftOut, Oid, Repo, WhyLeftOut, Worktree, WorktreePreview, is_generated_folder};

use crate::generated;
use crate::records::{KnownContents, Record, UnsavedWork};
use crate::slot::{self, SlotError};

/// The list goes into the journal and into prompts.
const MAX_NAMED: usize = 40;
const MAX_NAMED_PER_FOLDER: usize = 5;

/// An ignored folder can hold a whole build, so only this much of it is searched for new files.
const MAX_ENTRIES_SEARCHED: usize = 2000;

pub(crate) struct Saved {
    /// The starting commit, if nothing changed.
    pub commit: Oid,
    pub left_out: Vec<LeftOut>,
}

/// Saves the files, the stash and the side branches of a slot in which no command is running.
pub(crate) fn commit_work(
    repo: &Repo,
    dir: &Path,
    unsaved: &UnsavedWork,
) -> Result<Saved, SlotError> {
    let UnsavedWork { start, branch, product, restored } = unsaved;
    let patterns = generated::never_committed(dir);
    let (worktree, snapshot) = slot::snapshot(repo, dir, start, product.as_deref())?;
    let commit = repo.save_work(&snapshot.tree, start, branch.as_deref(), None)?;
    KnownContents { head: start.clone(), files: commit.clone() }.write(dir)?;

    let mut left_out = snapshot.left_out;
    // Only an agent's job has this record, and only its files are worth naming.
    if let Some(started) = UnsavedWork::written_at(dir) {
        left_out.retain(|file| {
            let was_there = matches!(file.why, WhyLeftOut::Included | WhyLeftOut::MadeBySetup);
            !was_there || was_written(&worktree.dir().join(&file.name), started)
        });
        left_out.extend(new_ignored_files(&worktree, &patterns, started)?);
    }
    if let Some(branch) = branch {
        match repo.save_side_work(&slot::view_dir(dir), branch, &commit) {
            Ok(kept) => {
                let mut used_up = restored.clone();
                used_up.retain(|(name, _)| !kept.iter().any(|work| work.name == *name));
                if !used_up.is_empty() {
                    repo.delete_branches(&used_up)?;
                }
                left_out.extend(kept);
            }
            Err(error) => {
                tracing::warn!(%error, "could not save an agent's stash and branches");
                left_out.push(LeftOut::new(b"its stash and branches", WhyLeftOut::Unreadable));
            }
        }
    }
    left_out.sort_by_key(|file| file.why);
    left_out.truncate(MAX_NAMED);
    Ok(Saved { commit, left_out })
}

/// If an agent is working on `branch` in this slot, its starting commit and its current files.
pub fn work_in_progress(repo: &Repo, dir: &Path, branch: &str) -> Option<(Oid, WorktreePreview)> {
    let unsaved = UnsavedWork::read(dir)?;
    if unsaved.branch.as_deref() != Some(branch) {
        return None;
    }
    let name = slot::worktree_name(dir);
    let left_out = generated::never_committed(dir);
    match WorktreePreview::of(repo, &name, &dir.join("tree"), &unsaved.start, &left_out) {
        Ok(files) => Some((unsaved.start, files)),
        Err(error) => {
            tracing::debug!(%error, "could not read a slot's work in progress");
            None
        }
    }
}

/// If an agent is working on a branch in this slot, the git tree of its current files.
pub(crate) fn current_tree(repo: &Repo, dir: &Path) -> Option<Oid> {
    let unsaved = UnsavedWork::read(dir)?;
    if unsaved.branch.is_none() || slot::has_vanished(dir) {
        return None;
    }
    let left_out = generated::never_committed(dir);
    Worktree::peek(repo, &slot::worktree_name(dir), &dir.join("tree"), &left_out)
        .inspect_err(|error| tracing::debug!(%error, "could not snapshot a slot that is in use"))
        .ok()
}

/// The ignored files that were written since the agent `started`. A cache is named as a whole.
fn new_ignored_files(
    worktree: &Worktree,
    patterns: &[String],
    started: SystemTime,
) -> Result<Vec<LeftOut>, SlotError> {
    let tree = worktree.dir();
    let ignored = worktree.ignored_paths(patterns)?;
    if ignored.is_empty() {
        return Ok(Vec::new());
    }
    let tool_output = matcher_for(tree, patterns);
    let mut named = Vec::new();
    for path in ignored {
        let limit = named.len() + MAX_NAMED_PER_FOLDER;
        let mut unvisited = vec![tree.join(path).components().as_path().to_owned()];
        for _ in 0..MAX_ENTRIES_SEARCHED {
            let Some(path) = unvisited.pop().filter(|_| named.len() < limit) else { break };
            let is_folder = path.is_dir() && !path.is_symlink();
            let is_generated = tool_output.matched(&path, is_folder).is_ignore()
                || (is_folder && is_generated_folder(&path));
            if is_folder && !is_generated {
                // A folder that can't be listed is ignored by git too, so it hides no work.
                unvisited.extend(path.read_dir().into_iter().flatten().flatten().map(|e| e.path()));
            } else if was_written(&path, started) {
                let slash = if is_folder { "/" } else { "" };
                let name = format!("{}{slash}", path.strip_prefix(tree).unwrap_or(&path).display());
                let why = if is_generated { WhyLeftOut::Generated } else { WhyLeftOut::Ignored };
                named.push(LeftOut { name, why });
            }
        }
    }
    Ok(named)
}

fn matcher_for(tree: &Path, patterns: &[String]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(tree);
    for pattern in patterns {
        if let Err(error) = builder.add_line(None, pattern) {
            tracing::debug!(%error, "skipped a pattern for generated files");
        }
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

fn was_written(path: &Path, since: SystemTime) -> bool {
    path.symlink_metadata().and_then(|file| file.modified()).is_ok_and(|modified| modified >= since)
}
