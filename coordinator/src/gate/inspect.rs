//! Inspection: what a candidate's diff alone shows, before any test runs.

use std::collections::BTreeSet;

use pleach_git::{Oid, Repo};
use pleach_prompts::lead::Setback as SetbackText;

use super::protection::{self, Violation};
use super::{Author, Candidate, diff_checks, originals};
use crate::Result;
use crate::core::{ReasonCode, Setback, Waiver, Work};
use crate::plan::checklist;
use crate::settings::{Rule, TestEdits};
use crate::text::clip;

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
    let by_people = candidate.files_by_people(repo)?;
    let mut changes = repo.changes(&candidate.work.base, &candidate.work.commit)?;
    changes.retain(|change| !by_people.contains(&change.path));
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

/// A candidate's edits of the user's tests and of protected files that nobody has approved.
#[derive(Default)]
pub(super) struct Edits {
    pub violations: Vec<Violation>,
    /// The waivers that would approve them.
    pub waivers: Vec<Waiver>,
    /// The files whose edits have been approved, or were made by a person.
    pub approved_paths: Vec<String>,
}

impl Edits {
    pub fn of(repo: &Repo, candidate: &Candidate, origin: &Oid, rule: &Rule) -> Result<Edits> {
        let work = &candidate.work;
        // pleach can't take an agent's ticks out of a list in JSON, so such a list is protected.
        let mut protect = rule.protect.clone();
        protect.extend(
            candidate
                .list
                .iter()
                .filter(|path| checklist::is_json(path))
                .filter_map(|path| path.parse().ok()),
        );
        let rules = protection::ProtectionRules {
            origin,
            test: rule.test.as_deref().unwrap_or_default(),
            scorers: &rule.measures().map(|measure| measure.command.as_str()).collect::<Vec<_>>(),
            protect: &protect,
            edits_tests: &candidate.edits_tests,
        };
        let mut edits = Edits {
            violations: protection::find_violations(repo, work, &rules)?,
            ..Edits::default()
        };
        // The tests that a merge brings are the user's too, though neither `origin` nor the base has them.
        if let (Author::Both, Some(merged)) = (candidate.author, &candidate.merges) {
            let base = repo.commit(&repo.merge(&work.base, merged)?.tree, &[], "Merge")?;
            let by_agent = Work { base, commit: work.commit.clone() };
            let rules = protection::ProtectionRules { origin: merged, ..rules };
            for violation in protection::find_violations(repo, &by_agent, &rules)? {
                if edits.violations.iter().all(|other| other.path != violation.path) {
                    edits.violations.push(violation);
                }
            }
        }
        let by_people = candidate.files_by_people(repo)?;
        for path in edits.paths() {
            if by_people.contains(&path) {
                edits.approved_paths.push(path);
                continue;
            }
            // An approval covers these exact lines, wherever a later merge puts them in the file.
            let change = repo.change_id(&work.base, &work.commit, &path)?;
            let waiver = Waiver::Edit { path: path.clone(), change };
            if candidate.waivers.contains(&waiver) {
                edits.approved_paths.push(path);
            } else {
                edits.waivers.push(waiver);
            }
        }
        edits
            .violations
            .retain(|violation| edits.approved_paths.binary_search(&violation.path).is_err());
        Ok(edits)
    }

    pub fn paths(&self) -> Vec<String> {
        let paths: BTreeSet<&String> =
            self.violations.iter().map(|violation| &violation.path).collect();
        paths.into_iter().cloned().collect()
    }

    pub fn messages(&self) -> Vec<String> {
        self.violations.iter().map(|violation| violation.message.clone()).collect()
    }
}

/// A candidate's edits of the user's tests that the rule lets land unapproved, if they pass.
pub(crate) fn allowed_test_edits(
    repo: &Repo,
    candidate: &Candidate,
    origin: &Oid,
    rule: &Rule,
) -> Result<Vec<String>> {
    if candidate.test_edits(rule) == TestEdits::Hold {
        return Ok(Vec::new());
    }
    Ok(Edits::of(repo, candidate, origin, rule)?.messages())
}

/// Refuses the edits that need approval under the rule, and lack it.
fn protected_edits(
    repo: &Repo,
    candidate: &Candidate,
    origin: &Oid,
    rule: &Rule,
) -> Result<Option<Setback>> {
    let edits = Edits::of(repo, candidate, origin, rule)?;
    if edits.violations.is_empty() {
        return Ok(None);
    }
    let has_protected_file = edits.violations.iter().any(|violation| violation.is_protected_file);
    let is_allowed = match candidate.test_edits(rule) {
        _ if has_protected_file => false,
        TestEdits::Hold => false,
        TestEdits::Prove => originals::can_be_restored(repo, candidate, origin, rule)?,
        TestEdits::Flag => true,
    };
    if is_allowed {
        return Ok(None);
    }
    let code = if has_protected_file { ReasonCode::ProtectedFile } else { ReasonCode::TestsEdited };
    let messages = edits.messages();
    let text =
        SetbackText::EditsRefused { edits: &messages[..messages.len().min(MAX_EDITS_LISTED)] };
    // Each message ends with what was done, so a long path must not get it cut short.
    let mut summary =
        messages.iter().take(2).map(|it| clip(it, 400)).collect::<Vec<_>>().join(", ");
    if messages.len() > 2 {
        summary += &format!(" and {} more", messages.len() - 2);
    }
    let setback = Setback { names: edits.paths(), ..Setback::new(code, summary, text) };
    Ok(Some(setback.waivable_by(edits.waivers)))
}
