//! Checks for changes that are more likely to be accidents than work.

use pleach_git::{Change, ChangeKind, Oid, Repo, SUBMODULE_EDITS};
use pleach_prompts::lead::Setback as SetbackText;

use super::{Candidate, markers};
use crate::Result;
use crate::amount::Size;
use crate::core::{ReasonCode, Setback, Waiver, Work};
use crate::text::some_of;

/// A smaller project is not checked for mass deletion: a few honest deletions would be most of it.
const MIN_PROJECT_FILES: usize = 20;

const MAX_DELETED_FILES_NAMED: usize = 20;

/// A larger file burdens every clone for ever, and GitHub refuses one of twice this size.
const MAX_FILE_SIZE: Size = Size(50 << 20);

/// Refuses a file that is huge, unless it was so before.
pub(super) fn huge_files(
    repo: &Repo,
    candidate: &Candidate,
    changes: &[Change],
) -> Result<Option<Setback>> {
    let work = &candidate.work;
    let mut names = Vec::new();
    let mut described = Vec::new();
    let mut needed_waivers = Vec::new();
    for Change { path, .. } in changes {
        let Some(file) = repo.find_file(&work.commit, path)? else { continue };
        if file.size <= MAX_FILE_SIZE.0 {
            continue;
        }
        let was_huge =
            repo.find_file(&work.base, path)?.is_some_and(|old| old.size > MAX_FILE_SIZE.0);
        let waiver = Waiver::Edit { path: path.clone(), change: file.id };
        if !was_huge && !candidate.waivers.contains(&waiver) {
            names.push(path.clone());
            described.push(format!("{path} ({})", Size(file.size)));
            needed_waivers.push(waiver);
        }
    }
    if names.is_empty() {
        return Ok(None);
    }
    let files = some_of(&described, 5);
    let summary = format!("it adds a huge file: {files}");
    let text = SetbackText::HugeFiles { files: &files };
    let setback = Setback { names, ..Setback::new(ReasonCode::HugeFile, summary, text) };
    Ok(Some(setback.waivable_by(needed_waivers)))
}

/// Refuses a change that deletes more than half of the project's files.
pub(super) fn mass_deletion(
    repo: &Repo,
    candidate: &Candidate,
    changes: &[Change],
) -> Result<Option<Setback>> {
    let deleted = paths_of(changes, ChangeKind::Deleted);
    // A moved file is deleted in one place and added in another, so it does not count.
    let lost = deleted.len().saturating_sub(paths_of(changes, ChangeKind::Added).len());
    let is_waived = candidate
        .waivers
        .iter()
        .any(|waiver| matches!(waiver, Waiver::MassDeletion { files } if lost <= *files));
    if is_waived || lost * 2 <= MIN_PROJECT_FILES {
        return Ok(None);
    }
    let files = repo.files(&candidate.work.base)?.len();
    if files < MIN_PROJECT_FILES || lost * 2 <= files {
        return Ok(None);
    }
    let summary = format!("it deletes {lost} of the project's {files} files");
    let text = SetbackText::MassDeletion { lost, files };
    let names = deleted.into_iter().take(MAX_DELETED_FILES_NAMED).map(str::to_owned).collect();
    let setback = Setback { names, ..Setback::new(ReasonCode::MassDeletion, summary, text) };
    Ok(Some(setback.waivable_by([Waiver::MassDeletion { files: lost }])))
}

/// Refuses the patch files in which a slot saves edits that were made inside a submodule.
pub(super) fn submodule_edits(changes: &[Change]) -> Option<Setback> {
    let mut patches = paths_of(changes, ChangeKind::Added);
    patches.retain(|path| path.ends_with(SUBMODULE_EDITS));
    if patches.is_empty() {
        return None;
    }
    let patches = some_of(&patches, 5);
    let summary = format!("edits inside a submodule can't land, and are kept in {patches}");
    let text = SetbackText::SubmoduleEdited { patches: &patches };
    Some(Setback::new(ReasonCode::SubmoduleEdited, summary, text))
}

/// Refuses new conflict markers. A file that had some before, such as a fixture, may keep them.
pub(super) fn conflict_markers(
    repo: &Repo,
    work: &Work,
    changes: &[Change],
) -> Result<Option<Setback>> {
    let mut marked = Vec::new();
    for Change { path, .. } in changes {
        let count = count_markers(repo, &work.commit, path)?;
        if count > 0 && count > count_markers(repo, &work.base, path)? {
            marked.push(path);
        }
    }
    if marked.is_empty() {
        return Ok(None);
    }
    let files = some_of(&marked, 5);
    let summary = format!("conflict markers are left in {files}");
    let text = SetbackText::Markers { files: &files };
    Ok(Some(Setback::new(ReasonCode::ConflictMarkers, summary, text)))
}

fn count_markers(repo: &Repo, commit: &Oid, path: &str) -> Result<usize> {
    match repo.load_file(commit, path)? {
        Some(content) => Ok(markers::count(path, &pleach_text::from_output(&content))),
        None => Ok(0),
    }
}

fn paths_of(changes: &[Change], kind: ChangeKind) -> Vec<&str> {
    changes.iter().filter(|change| change.kind == kind).map(|change| change.path.as_str()).collect()
}
