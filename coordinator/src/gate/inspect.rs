//! Inspection: what a candidate's diff alone shows, before any test runs.

use std::collections::BTreeSet;

use pleach_git::{Oid, Repo};
use pleach_prompts::lead::Setback as SetbackText;

use super::{Candidate, diff_checks, protection};
use crate::Result;
use crate::core::{ReasonCode, Setback, Waiver};
use crate::settings::Rule;
use crate::text::some_of;

const MAX_EDITS_LISTED: usize = 20;

/// The first reason to refuse the candidate's diff, if there is one.
///
/// `origin` is where the target stood when the run began. The tests in it are the user's.
pub(super) fn inspect(
    repo: &Repo,
    candidate: &Candidate,
    origin: &Oid,
    rule: &Rule,
) -> Result<Option<Setback>> {
    let changes = repo.changes(&candidate.work.base, &candidate.work.commit)?;
    let setback = if let Some(setback) = diff_checks::mass_deletion(repo, candidate, &changes)? {
        setback
    } else if let Some(setback) = diff_checks::huge_files(repo, candidate, &changes)? {
        setback
    } else if let Some(setback) = diff_checks::submodule_edits(&changes) {
        setback
    } else if let Some(setback) = diff_checks::conflict_markers(repo, &candidate.work, &changes)? {
        setback
    } else if let Some(setback) = protected_edits(repo, candidate, origin, rule)? {
        setback
    } else {
        return Ok(None);
    };
    Ok(Some(Setback { work: Some(candidate.work.clone()), ..setback }))
}

/// Refuses edits of the user's tests and of protected files, except those that have been approved.
fn protected_edits(
    repo: &Repo,
    candidate: &Candidate,
    origin: &Oid,
    rule: &Rule,
) -> Result<Option<Setback>> {
    let work = &candidate.work;
    let rules = protection::ProtectionRules {
        origin,
        test: rule.test.as_deref().unwrap_or_default(),
        protect: &rule.protect,
        edits_tests: &candidate.edits_tests,
    };
    let mut violations = protection::find_violations(repo, work, &rules)?;
    let paths: BTreeSet<String> =
        violations.iter().map(|violation| violation.path.clone()).collect();

    let mut refused_paths = Vec::new();
    let mut needed_waivers = Vec::new();
    for path in paths {
        // An approval covers these exact lines, wherever a later merge puts them in the file.
        let change = repo.change_id(&work.base, &work.commit, &path)?;
        let waiver = Waiver::Edit { path: path.clone(), change };
        if !candidate.waivers.contains(&waiver) {
            refused_paths.push(path);
            needed_waivers.push(waiver);
        }
    }
    violations.retain(|violation| refused_paths.binary_search(&violation.path).is_ok());
    if violations.is_empty() {
        return Ok(None);
    }

    let has_protected_file = violations.iter().any(|violation| violation.is_protected_file);
    let code = if has_protected_file { ReasonCode::ProtectedFile } else { ReasonCode::TestsEdited };
    let edits: Vec<String> = violations.into_iter().map(|violation| violation.message).collect();
    let text = SetbackText::EditsRefused { edits: &edits[..edits.len().min(MAX_EDITS_LISTED)] };
    let setback = Setback { names: refused_paths, ..Setback::new(code, some_of(&edits, 2), text) };
    Ok(Some(setback.waivable_by(needed_waivers)))
}
