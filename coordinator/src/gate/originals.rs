//! `--test-edits prove`: runs the user's original tests on a commit's code.
//!
//! That takes a second commit, which has the new code and the old tests. It never lands.

use std::collections::HashSet;

use pleach_git::{Change, ChangeKind, Oid, Repo};
use pleach_worker::protocol::{CommandResult, Outcome, TaskTag};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::baseline::{Baseline, Originals};
use super::diff_facts::DiffFacts;
use super::inspect::Edits;
use super::protection::{is_test_file, with_test_code_of};
use super::{Candidate, Gate, Purpose, TestRequest, judge, results};
use crate::Result;
use crate::core::{Setback, SlotId, Waiver, Work};
use crate::settings::{Rule, TestEdits};

/// A build file or a module lists each new test file in these languages, so it can't be taken away.
const LISTED_EXTENSIONS: [&str; 7] = [".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".rs"];

pub(super) enum Proof {
    /// The originals that guard later commits, if any do.
    Passed(Option<Originals>),
    Failed(Box<Setback>, CommandResult),
    Cancelled,
}

impl Gate {
    /// Runs the original tests if the request's candidates, or earlier ones, have edited them.
    pub(super) async fn prove(
        &self,
        request: &TestRequest,
        baseline: &Baseline,
        diffs: &[DiffFacts],
        slot: SlotId,
        tag: Option<TaskTag>,
        cancel: &CancellationToken,
    ) -> Result<Proof> {
        let Some(originals) = originals_for(request, baseline, diffs) else {
            return Ok(Proof::Passed(None));
        };
        let commit = block_in_place(|| {
            let exempt = exempt_paths(&self.repo, request, &originals, diffs)?;
            with_tests_of(&self.repo, &request.commit, &originals.commit, &exempt)
        })?;
        // After an approval, the commit's own tests may be all that is left of the originals.
        if self.repo.tree_of(&commit)? == self.repo.tree_of(&request.commit)? {
            return Ok(Proof::Passed(None));
        }
        let suite_alone = TestRequest {
            commit: commit.clone(),
            candidates: Vec::new(),
            kept_checks: Vec::new(),
            ..request.clone()
        };
        let ran = match self.run_commands(&suite_alone, slot, tag, cancel).await? {
            Outcome::Checked(mut runs) if runs.len() == 1 => runs.remove(0),
            Outcome::SetupFailed(setup) => setup,
            _ => return Ok(Proof::Cancelled),
        };
        Ok(match judge::judge_originals(request, originals, &ran, diffs) {
            Ok(originals) => Proof::Passed(Some(Originals { commit, ..originals })),
            Err(setback) => Proof::Failed(setback, ran),
        })
    }
}

/// The originals that the request's commit must pass, if there are any.
fn originals_for(
    request: &TestRequest,
    baseline: &Baseline,
    diffs: &[DiffFacts],
) -> Option<Originals> {
    let drops_them =
        request.sole_candidate().is_some_and(|it| it.waivers.contains(&Waiver::FewerUserTests));
    // An own check that can't be compared leaves the proof to the gate.
    let is_comparable = request.purpose == Purpose::Batch
        || (request.runs_whole_suite() && !baseline.command.is_empty());
    let mode =
        request.sole_candidate().map_or(request.rule.test_edits, |it| it.test_edits(&request.rule));
    if mode == TestEdits::Flag || !is_comparable {
        return None;
    }
    if baseline.originals.is_some() && !drops_them {
        return baseline.originals.clone();
    }
    if !diffs.iter().any(DiffFacts::has_allowed_edits) {
        return None;
    }
    let mut tests = baseline.tests.clone();
    tests.retain(|test| test.is_users && test.outcome == results::Outcome::Passed);
    let passed = baseline.passed.min(baseline.user_test_count);
    Some(Originals { commit: request.parent.clone(), tests, passed })
}

/// The test files that stay as the request's commit has them: those whose edits are allowed.
fn exempt_paths(
    repo: &Repo,
    request: &TestRequest,
    originals: &Originals,
    diffs: &[DiffFacts],
) -> Result<HashSet<String>> {
    let mut paths = HashSet::new();
    for (candidate, diff) in request.candidates.iter().zip(diffs) {
        paths.extend(diff.edits.approved_paths.iter().cloned());
        paths.extend(candidate.files_by_people(repo)?);
        for Change { path, .. } in repo.changes(&candidate.work.base, &candidate.work.commit)? {
            if candidate.edits_tests.iter().any(|pattern| pattern.covers(&path)) {
                paths.insert(path);
            }
        }
    }
    // Where tests go unnamed, the failure of one that the run wrote can't be told from the user's.
    if originals.tests.is_empty() {
        let changes = repo.changes(&request.origin, &originals.commit)?.into_iter();
        paths.extend(
            changes.filter(|change| change.kind == ChangeKind::Added).map(|change| change.path),
        );
    }
    Ok(paths)
}

/// Whether putting the old tests back undoes each of the candidate's edits. It does not undo code
/// elsewhere that changes what tests do, such as a macro that replaces `assert!`.
pub(super) fn can_be_restored(
    repo: &Repo,
    candidate: &Candidate,
    origin: &Oid,
    rule: &Rule,
) -> Result<bool> {
    let Work { base, commit } = &candidate.work;
    let restored =
        Work { base: base.clone(), commit: with_tests_of(repo, commit, base, &HashSet::new())? };
    Ok(Edits::of(repo, &candidate.with_work(restored), origin, rule)?.violations.is_empty())
}

/// A commit with the code of `commit` and the tests of `source`, except in the `exempt` files.
fn with_tests_of(repo: &Repo, commit: &Oid, source: &Oid, exempt: &HashSet<String>) -> Result<Oid> {
    let mut edits = repo.edit_tree(commit);
    let mut test_files = Vec::new();
    for Change { path, kind } in repo.changes(source, commit)? {
        let is_listed = LISTED_EXTENSIONS.iter().any(|extension| path.ends_with(extension));
        if exempt.contains(&path) || (kind == ChangeKind::Added && is_listed) {
            continue;
        }
        if is_test_file(&path) {
            test_files.push(path);
        } else if let (Some(new), Some(old)) =
            (repo.load_file(commit, &path)?, repo.load_file(source, &path)?)
            && let Some(text) = with_test_code_of(&path, &new, &old)
        {
            edits.write(&path, text)?;
        }
    }
    edits.restore(source, &test_files)?;
    Ok(repo.commit(&edits.into_tree()?, &[commit], "Put the original tests back")?)
}
