//! What can be told from a task's diff alone, before any test runs.

use pleach_git::{Change, Oid, Repo};
use pleach_prompts::lead::Setback as Words;

use super::protection::{self, Terms};
use super::{Contender, markers};
use crate::Result;
use crate::core::{ReasonCode, Rule, Setback, Work};
use crate::text::some_of;

const MOST_BREACHES_LISTED: usize = 20;

pub(crate) fn inspect(
    repo: &Repo,
    task: &Contender,
    origin: &Oid,
    rule: &Rule,
) -> Result<Option<Setback>> {
    let changes = repo.changes(&task.work.base, &task.work.commit)?;
    if changes.is_empty() {
        return Ok(Some(Setback::new(
            ReasonCode::NoChange,
            "the agent changed nothing",
            Words::NoChange,
        )));
    }
    match markers_left(repo, &task.work, changes)? {
        None => refused_edits(repo, task, origin, rule),
        found => Ok(found),
    }
}

/// Whether a commit has nothing yet that a test command could be expected to pass on.
pub(crate) fn is_new_project(
    repo: &Repo,
    commit: &Oid,
    test: Option<&str>,
    is_from_plan: bool,
) -> Result<bool> {
    let is_paperwork = |path: &String| {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        [".md", ".rst", ".pdf", ".gitignore", ".gitattributes"]
            .iter()
            .any(|end| name.ends_with(end))
            || ["readme", "licen", "pleach"].iter().any(|start| name.starts_with(start))
    };
    let files = repo.files(commit)?;
    let has_tests = || {
        files.iter().any(|path| protection::is_test_file(path))
            || test.is_some_and(|test| protection::names_existing_script(repo, commit, test))
    };
    Ok(test.is_none() || files.iter().all(is_paperwork) || (is_from_plan && !has_tests()))
}

fn markers_left(repo: &Repo, work: &Work, changes: Vec<Change>) -> Result<Option<Setback>> {
    let mut marked = Vec::new();
    for Change { path, .. } in changes {
        // Files that had markers before, such as a merge tool's fixtures, may keep them.
        let markers = count_markers(repo, &work.commit, &path)?;
        if markers > 0 && markers > count_markers(repo, &work.base, &path)? {
            marked.push(path);
        }
    }
    let files = some_of(&marked, 5);
    let summary = format!("conflict markers are left in {files}");
    Ok((!marked.is_empty()).then(|| {
        Setback::new(ReasonCode::ConflictMarkers, summary, Words::Markers { files: &files })
    }))
}

fn count_markers(repo: &Repo, commit: &Oid, path: &str) -> Result<usize> {
    let content = repo.read_file(commit, path)?.unwrap_or_default();
    Ok(markers::count(path, &String::from_utf8_lossy(&content)))
}

fn refused_edits(
    repo: &Repo,
    task: &Contender,
    origin: &Oid,
    rule: &Rule,
) -> Result<Option<Setback>> {
    let test = rule.test.as_deref().unwrap_or_default();
    let terms = Terms { origin, test, protect: &rule.protect, edits_tests: &task.spec.edits_tests };
    let mut breaches = protection::breaches(repo, &task.work, &terms)?;
    let mut paths: Vec<_> = breaches.iter().map(|breach| breach.path.clone()).collect();
    paths.sort();
    paths.dedup();
    let (mut refused, mut waivers) = (Vec::new(), Vec::new());
    for path in paths {
        // An approval is of these very lines, wherever later merges put them.
        let waiver =
            format!("{path} {}", repo.change_id(&task.work.base, &task.work.commit, &path)?);
        if !task.waived.contains(&waiver) {
            refused.push(path);
            waivers.push(waiver);
        }
    }
    breaches.retain(|breach| refused.contains(&breach.path));
    let is_protected = breaches.iter().any(|breach| breach.is_protected_file);
    let code = if is_protected { ReasonCode::ProtectedFile } else { ReasonCode::TestsEdited };
    let edits: Vec<_> = breaches.into_iter().map(|breach| breach.what).collect();
    let words = Words::EditsRefused { edits: &edits[..edits.len().min(MOST_BREACHES_LISTED)] };
    Ok((!edits.is_empty()).then(|| Setback {
        names: refused,
        waivers,
        ..Setback::new(code, some_of(&edits, 2), words)
    }))
}
