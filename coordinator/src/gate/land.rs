//! Landing: moving the target to the very commit that passed.

use pleach_git::{Landing, Oid, Repo};

use super::judge::Passed;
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
        let (blocked, why) = match self.repo.land(target, passed.parent(), passed.commit())? {
            Landing::Landed => {
                delete_branches(&self.repo, candidates);
                return Ok(LandingOutcome::Landed);
            }
            Landing::Moved(tip) => return Ok(LandingOutcome::TargetMoved(tip)),
            Landing::Busy { checkout, why } => {
                (ids_of(candidates), format!("{} can't be moved on: {why}", checkout.display()))
            }
            Landing::InTheWay { checkout, files } => {
                let count = counted(files.len(), "uncommitted file");
                let names = some_of(&files, 5);
                let why = format!("it would overwrite {count} in {}: {names}", checkout.display());
                (self.candidates_that_change(&files, candidates)?, why)
            }
        };
        let reason = Reason::new(ReasonCode::CheckoutInTheWay, why);
        Ok(LandingOutcome::Blocked { candidates: blocked, reason })
    }

    /// Those that change any of these files or, if none does by itself, all of them.
    fn candidates_that_change(
        &self,
        files: &[String],
        candidates: &[Candidate],
    ) -> Result<Vec<TaskId>> {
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

/// Cleans up after a lead that died while it landed `commit` on `parent`. Returns whether it landed.
pub(crate) fn recover_landing(
    repo: &Repo,
    target: &str,
    parent: &Oid,
    commit: &Oid,
    candidates: &[Candidate],
) -> Result<bool> {
    let tip = target_tip(repo, target)?;
    if tip == *parent {
        repo.undo_half_landing(target, parent, commit)?;
    }
    let has_landed = repo.contains(&tip, commit)?;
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
