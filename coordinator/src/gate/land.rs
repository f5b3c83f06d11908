//! Landing: moving the target to the very commit that passed.

use std::collections::HashSet;

use pleach_git::{Landing, Oid, Operation, Repo};

use super::judge::Passed;
use super::protection::changes_tests;
use super::{Candidate, Gate};
use crate::Result;
use crate::branches::target_tip;
use crate::core::{Reason, ReasonCode};
use crate::plan::TaskId;
use crate::text::{counted, some_of};

pub(crate) enum LandingOutcome {
    Landed,
    /// Someone else moved the target first, to this commit.
    TargetMoved(Oid),
    /// The user is in the middle of a git operation on the target.
    Postponed(Reason),
    /// Git failed, and all was rolled back.
    Failed(Reason),
    /// These candidates can't land until the user has dealt with their checkout.
    Blocked {
        candidates: Vec<TaskId>,
        reason: Reason,
    },
}

impl Gate {
    /// Moves the target from the passed commit's parent to that commit, or changes nothing.
    pub fn land(
        &self,
        target: &str,
        passed: Passed,
        candidates: &[Candidate],
    ) -> Result<LandingOutcome> {
        let in_the_way = |why: String| Reason::new(ReasonCode::CheckoutInTheWay, why);
        let outcome = match self.repo.land(target, passed.parent(), passed.commit())? {
            Landing::Landed => {
                delete_branches(&self.repo, candidates);
                return Ok(LandingOutcome::Landed);
            }
            Landing::Moved(tip) => LandingOutcome::TargetMoved(tip),
            Landing::Postponed(Operation { checkout, command }) => {
                let why = format!("landing waits for your `{command}` in {}", checkout.display());
                LandingOutcome::Postponed(in_the_way(why))
            }
            Landing::Busy { checkout, why } => {
                let why = format!("{} can't be moved on: {why}", checkout.display());
                LandingOutcome::Failed(in_the_way(why))
            }
            Landing::InTheWay { checkout, files } => {
                let count = counted(files.len(), "uncommitted file");
                let names = some_of(&files, 5);
                let why = format!("it would overwrite {count} in {}: {names}", checkout.display());
                let candidates = self.candidates_that_change(&files, candidates)?;
                LandingOutcome::Blocked { candidates, reason: in_the_way(why) }
            }
        };
        // The commit has still passed, and the core may try it again.
        self.passes().insert(passed.commit().clone(), passed);
        Ok(outcome)
    }

    /// Lets the results of `old` stand as the baseline of `new`, if the commits between them change
    /// no test. A batch can then be tested on `new` at once. Returns whether they do.
    pub fn carry_baseline(&self, old: &Oid, new: &Oid, test_command: &str) -> Result<bool> {
        let Some(baseline) = self.baselines.read(old, test_command) else { return Ok(false) };
        // Under the ratchet, a batch could be credited with failures that the new commits brought.
        if !baseline.green || !self.repo.contains(new, old)? {
            return Ok(false);
        }
        if changes_tests(&self.repo, old, new)? {
            return Ok(false);
        }
        self.baselines.store(new, &baseline)?;
        Ok(true)
    }

    /// Those that change any of these files or, if none does by itself, all of them.
    fn candidates_that_change(
        &self,
        files: &[String],
        candidates: &[Candidate],
    ) -> Result<Vec<TaskId>> {
        let files: HashSet<&String> = files.iter().collect();
        let mut ids = Vec::new();
        for candidate in candidates {
            let changes = self.repo.changes(&candidate.work.base, &candidate.work.commit)?;
            if changes.iter().any(|change| files.contains(&change.path)) {
                ids.push(candidate.id.clone());
            }
        }
        Ok(if ids.is_empty() { ids_of(candidates) } else { ids })
    }
}

/// Whether a lead that died while it landed `commit` got as far as moving the target.
pub(crate) fn recover_landing(
    repo: &Repo,
    target: &str,
    commit: &Oid,
    candidates: &[Candidate],
) -> Result<bool> {
    let has_landed = repo.contains(&target_tip(repo, target)?, commit)?;
    if has_landed {
        delete_branches(repo, candidates);
    }
    Ok(has_landed)
}

fn delete_branches(repo: &Repo, landed: &[Candidate]) {
    let mut branches = Vec::new();
    for candidate in landed {
        branches.push((candidate.branch.clone(), candidate.work.commit.clone()));
    }
    if let Err(error) = repo.delete_branches(&branches) {
        // A branch that stays behind does no harm, and `pleach clean` removes it.
        tracing::warn!(%error, "could not delete the branches of landed tasks");
    }
}

fn ids_of(candidates: &[Candidate]) -> Vec<TaskId> {
    candidates.iter().map(|candidate| candidate.id.clone()).collect()
}
