//! The own check: an early run of the gate on one candidate, in its worker's slot.
//!
//! It lands nothing. It finds most faults while the slot is warm, and keeps them out of batches.

use std::collections::{BTreeMap, BTreeSet};

use pleach_git::Oid;
use pleach_prompts::lead::Setback as SetbackText;
use pleach_worker::protocol::TaskTag;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::hooks::HooksOutcome;
use super::inspect::inspect;
use super::{Candidate, Gate, Purpose, TestOutcome, TestRequest};
use crate::Result;
use crate::core::{ReasonCode, Setback, SlotId, Verdict, Work};
use crate::settings::Rule;

pub(crate) struct OwnCheck<'a> {
    pub candidate: Candidate,
    pub kept_checks: Vec<String>,
    /// The gate is about to run the same tests on the same files, so they are left to it.
    pub skips_tests: bool,
    pub rule: &'a Rule,
    /// Where the target stood when the run began.
    pub origin: &'a Oid,
    pub flakes: &'a BTreeSet<String>,
    /// In a rerun, the tests that failed the first time.
    pub failed_before: Vec<String>,
    pub slot: SlotId,
    /// Tells the slot's commands which task and attempt they run for.
    pub tag: TaskTag,
    pub cancel: &'a CancellationToken,
}

pub(crate) enum OwnCheckOutcome {
    /// The work that passed, including whatever the commit hooks changed.
    Passed(Work),
    Refused(Setback),
    Cancelled,
}

impl Gate {
    /// Inspects the candidate, runs the user's commit hooks on it, and tests it.
    pub async fn own_check(&self, mut own: OwnCheck<'_>) -> Result<OwnCheckOutcome> {
        if let Some(setback) = self.inspect_own_diff(&own)? {
            return Ok(OwnCheckOutcome::Refused(setback));
        }
        let inspected = own.candidate.work.clone();
        match self.run_hooks(&mut own).await? {
            HooksOutcome::Accepted => {}
            HooksOutcome::Refused(setback) => return Ok(OwnCheckOutcome::Refused(setback)),
            HooksOutcome::Cancelled => return Ok(OwnCheckOutcome::Cancelled),
        }
        // A hook, such as a formatter, may have changed the files.
        if own.candidate.work != inspected
            && let Some(setback) = self.inspect_own_diff(&own)?
        {
            return Ok(OwnCheckOutcome::Refused(setback));
        }
        self.test_own_work(own).await
    }

    /// The last step of the own check by itself, which is all that a rerun repeats.
    pub async fn test_own_work(&self, own: OwnCheck<'_>) -> Result<OwnCheckOutcome> {
        let work = own.candidate.work.clone();
        if own.skips_tests {
            return Ok(OwnCheckOutcome::Passed(work));
        }
        let request = TestRequest {
            purpose: Purpose::OwnCheck,
            commit: work.commit.clone(),
            parent: work.base.clone(),
            parent_is_batch: false,
            origin: own.origin.clone(),
            candidates: vec![own.candidate],
            kept_checks: own.kept_checks,
            rule: own.rule.clone(),
            is_blank_project: false,
            flakes: own.flakes.clone(),
            failed_before: own.failed_before,
            best: BTreeMap::new(),
        };
        Ok(match self.test(request, own.slot, Some(own.tag), own.cancel).await? {
            TestOutcome::Judged(Verdict::Pass(_)) => OwnCheckOutcome::Passed(work),
            TestOutcome::Judged(Verdict::Fail(setback)) => {
                OwnCheckOutcome::Refused(Setback { work: Some(work), ..setback })
            }
            TestOutcome::Judged(Verdict::CouldNotRun(setback)) => {
                OwnCheckOutcome::Refused(Setback {
                    work: Some(work),
                    could_not_run: true,
                    ..setback
                })
            }
            TestOutcome::Cancelled | TestOutcome::BaselineLost => OwnCheckOutcome::Cancelled,
        })
    }

    /// An empty diff is refused only here. Once merged, it means that another task made the same change.
    fn inspect_own_diff(&self, own: &OwnCheck) -> Result<Option<Setback>> {
        block_in_place(|| {
            let work = &own.candidate.work;
            if self.repo.tree_of(&work.base)? == self.repo.tree_of(&work.commit)? {
                let summary = "the agent changed nothing";
                let setback = Setback::new(ReasonCode::NoChange, summary, SetbackText::NoChange);
                return Ok(Some(Setback { work: Some(work.clone()), ..setback }));
            }
            inspect(&self.repo, &own.candidate, own.origin, own.rule)
        })
    }
}
