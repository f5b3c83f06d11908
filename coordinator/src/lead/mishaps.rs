//! Changes that are more likely to be accidents than work.

use pleach_git::{Change, ChangeKind, Repo, SUBMODULE_EDITS};
use pleach_prompts::lead::Setback as Words;

use crate::Result;
use crate::core::{ReasonCode, Setback};
use crate::gate::Contender;
use crate::text::some_of;

/// In a smaller project, a few honest deletions are most of it.
const FEWEST_FILES: usize = 20;

pub(super) fn find(repo: &Repo, task: &Contender) -> Result<Option<Setback>> {
    let changes = repo.changes(&task.work.base, &task.work.commit)?;
    Ok(mass_deletion(repo, task, &changes)?.or_else(|| submodule_edits(&changes)))
}

fn mass_deletion(repo: &Repo, task: &Contender, changes: &[Change]) -> Result<Option<Setback>> {
    let deleted = paths(changes, ChangeKind::Deleted);
    // A file that has moved is deleted in one place and added in another.
    let lost = deleted.clone().count().saturating_sub(paths(changes, ChangeKind::Added).count());
    let waiver = format!("delete {lost} files");
    if lost * 2 <= FEWEST_FILES || task.waived.contains(&waiver) {
        return Ok(None);
    }
    let files = repo.files(&task.work.base)?.len();
    let summary = format!("it deletes {lost} of the project's {files} files");
    Ok((files >= FEWEST_FILES && lost * 2 > files).then(|| Setback {
        names: deleted.take(FEWEST_FILES).map(str::to_owned).collect(),
        waivers: vec![waiver],
        ..Setback::new(ReasonCode::MassDeletion, summary, Words::MassDeletion { lost, files })
    }))
}

fn submodule_edits(changes: &[Change]) -> Option<Setback> {
    let patches: Vec<_> =
        paths(changes, ChangeKind::Added).filter(|path| path.ends_with(SUBMODULE_EDITS)).collect();
    let names = some_of(&patches, 5);
    let summary = format!("edits inside a submodule can't land, and are kept in {names}");
    let words = Words::SubmoduleEdited { patches: &names };
    (!patches.is_empty()).then(|| Setback::new(ReasonCode::SubmoduleEdited, summary, words))
}

fn paths(changes: &[Change], kind: ChangeKind) -> impl Iterator<Item = &str> + Clone {
    changes.iter().filter(move |change| change.kind == kind).map(|change| change.path.as_str())
}
