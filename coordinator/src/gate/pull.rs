//! The gate for a task's own pull request: builds its next commit on its own parent, and tests that.

use std::collections::BTreeMap;

use pleach_git::{Oid, Repo};
use pleach_prompts::forge::Forge as ForgeText;
use tokio::task::block_in_place;

use super::merge::commit;
use super::{
    Author, Demand, Gate, MergeContext, OwnCheck, Purpose, TestOutcome, TestRequest, conflicts,
    diff_checks, merge,
};
use crate::core::{PullParent, ReasonCode, Setback, SlotId, Verdict, Work};
use crate::settings::Rule;
use crate::text::some_of;
use crate::{Problem, Result};

const MERGE_MESSAGE: &str = "Merge the branches that this work builds on";

pub(crate) enum PullOutcome {
    /// This very commit has passed, and may be pushed.
    Passed(Oid),
    Refused(Setback),
    Cancelled,
}

/// The commits that are not in the history of another of them, in their order.
pub(crate) fn reduce_heads(repo: &Repo, commits: &[Oid]) -> Result<Vec<Oid>> {
    let mut heads: Vec<Oid> = Vec::new();
    for commit in commits {
        let mut is_needed = !heads.contains(commit);
        for other in commits {
            is_needed = is_needed && (other == commit || !repo.contains(other, commit)?);
        }
        if is_needed {
            heads.push(commit.clone());
        }
    }
    Ok(heads)
}

/// Merges the heads. Conflicts that need a model are committed with their markers.
pub(crate) fn merge_heads(
    repo: &Repo,
    heads: Vec<Oid>,
    rule: &Rule,
    signs: bool,
) -> Result<PullParent> {
    let (first, others) = heads.split_first().ok_or_else(|| Problem::plain("it has no parent"))?;
    let mut merged = first.clone();
    let mut conflicts = Vec::new();
    for head in others {
        let merge = repo.merge(&merged, head)?;
        let mut settlement = None;
        if !merge.is_clean
            && !rule.leaves_conflicts
            && let Some(base) = repo.merge_base(&merged, head)?
        {
            // The later head is the base branch or another's work, so its lines come first.
            settlement =
                conflicts::settle(repo, &Work { base, commit: merged.clone() }, head, &merge)?;
        }
        let tree = match settlement {
            Some(settlement) if settlement.lock_files.is_empty() => settlement.tree,
            _ => {
                conflicts.extend(merge.conflicts);
                merge.tree
            }
        };
        merged = commit(repo, signs, &tree, &[&merged, head], MERGE_MESSAGE)?;
    }
    Ok(PullParent { commit: merged, heads, conflicts })
}

impl Gate {
    /// Builds the candidate on `parent` and tests it in `slot`. A candidate with no change of its own
    /// only brings its pull request up to date.
    pub async fn test_pull(
        &self,
        own: &OwnCheck<'_>,
        parent: &PullParent,
        context: &MergeContext<'_>,
        slot: SlotId,
    ) -> Result<PullOutcome> {
        let commit = match block_in_place(|| self.build_pull(own, parent, context))? {
            Ok(commit) => commit,
            Err(setback) => return Ok(PullOutcome::Refused(setback)),
        };
        let test = own.rule.test.as_deref().unwrap_or_default();
        let has_baseline =
            |commit: &Oid| block_in_place(|| self.baselines.read(commit, test)).is_some();
        let mut candidate = own.candidate.clone();
        let mut base = &parent.commit;
        if commit == parent.commit {
            // The merge is judged as other people's change to a head that has passed.
            base = parent
                .heads
                .iter()
                .find(|head| has_baseline(head))
                .or(parent.heads.first())
                .unwrap_or(base);
            candidate.author = Author::Person;
            candidate.demand = Demand::Nothing;
        }
        candidate.work = Work { base: base.clone(), commit: commit.clone() };

        let of_base = TestRequest {
            purpose: Purpose::NewTarget,
            commit: base.clone(),
            parent: base.clone(),
            parent_is_batch: false,
            origin: own.origin.clone(),
            candidates: Vec::new(),
            kept_checks: Vec::new(),
            rule: own.rule.clone(),
            is_blank_project: false,
            flakes: own.flakes.clone(),
            failed_before: own.failed_before.clone(),
            best: BTreeMap::new(),
        };
        if !has_baseline(base) {
            // The base may be red, as after a person's commit. The task's own commit still may not.
            let rule = Rule { ratchet: true, limits: Vec::new(), ..own.rule.clone() };
            let outcome =
                self.test_for_pull(TestRequest { rule, ..of_base.clone() }, own, slot).await?;
            if !matches!(outcome, PullOutcome::Passed(_)) {
                return Ok(outcome);
            }
        }
        let request =
            TestRequest { purpose: Purpose::Batch, commit, candidates: vec![candidate], ..of_base };
        self.test_for_pull(request, own, slot).await
    }

    fn build_pull(
        &self,
        own: &OwnCheck,
        parent: &PullParent,
        context: &MergeContext,
    ) -> Result<std::result::Result<Oid, Setback>> {
        let repo = &self.repo;
        let candidate = &own.candidate;
        let mut built = parent.commit.clone();
        if repo.tree_of(&candidate.work.base)? != repo.tree_of(&candidate.work.commit)? {
            let batch = merge(repo, context, std::slice::from_ref(candidate))?;
            if let Some((_, setback)) = batch.conflicts.into_iter().chain(batch.refused).next() {
                return Ok(Err(setback));
            }
            built = batch.commit.ok_or_else(|| Problem::plain("its commit could not be built"))?;
        }
        let Some(first_head) = parent.heads.first().filter(|_| !parent.conflicts.is_empty()) else {
            return Ok(Ok(built));
        };
        let mut changes = repo.changes(first_head, &built)?;
        changes.retain(|change| parent.conflicts.contains(&change.path));
        let whole = Work { base: first_head.clone(), commit: built.clone() };
        if built == parent.commit
            || diff_checks::conflict_markers(repo, &whole, &changes)?.is_some()
        {
            let files = some_of(&parent.conflicts, 5);
            let summary = format!("merging what it builds on gives a conflict in {files}");
            let setback = Setback::new(
                ReasonCode::Conflict,
                summary,
                ForgeText::BranchesConflict { files: &files },
            );
            return Ok(Err(Setback { names: parent.conflicts.clone(), ..setback }));
        }
        // The commit with the markers stays out of the pull request's history.
        let heads: Vec<&Oid> = parent.heads.iter().collect();
        Ok(Ok(commit(
            repo,
            context.signs_commits,
            &repo.tree_of(&built)?,
            &heads,
            &repo.message(&built)?,
        )?))
    }

    async fn test_for_pull(
        &self,
        request: TestRequest,
        own: &OwnCheck<'_>,
        slot: SlotId,
    ) -> Result<PullOutcome> {
        let commit = request.commit.clone();
        let work = Some(own.candidate.work.clone());
        Ok(match self.test(request, slot, None, own.cancel).await? {
            TestOutcome::Judged(Verdict::Pass(_)) => {
                // Nothing lands on the target, so no proof is kept for that.
                self.take_pass(&commit);
                PullOutcome::Passed(commit)
            }
            TestOutcome::Judged(Verdict::Fail(setback)) => {
                PullOutcome::Refused(Setback { work, ..setback })
            }
            TestOutcome::Judged(Verdict::CouldNotRun(setback)) => {
                PullOutcome::Refused(Setback { work, could_not_run: true, ..setback })
            }
            TestOutcome::Cancelled | TestOutcome::BaselineLost => PullOutcome::Cancelled,
        })
    }
}
