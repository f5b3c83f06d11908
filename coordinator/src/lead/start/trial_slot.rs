//! The doctor's trial: one test of the target in a fresh slot, outside any run.

use std::fs;
use std::path::Path;

use pleach_git::{Oid, Repo};
use pleach_worker::Retired;
use tokio_util::sync::CancellationToken;

use super::choices::Choices;
use super::stage::Stage;
use super::target;
use crate::core::{Event, Run, Verdict};
use crate::home::RunFiles;
use crate::journal::Journal;
use crate::lead::check::Trial;
use crate::lead::context::Input;
use crate::{Problem, Result};

/// A run's gates count from 1, so this one is always fresh.
pub(super) const GATE: usize = 0;

pub(super) fn baseline(
    repo: &Repo,
    choices: Choices,
    tip: &Oid,
    files: &RunFiles,
) -> Result<Verdict> {
    let run = Run {
        id: files.number.to_string(),
        goal: None,
        into: String::new(),
        origin: tip.clone(),
        branch_prefix: String::new(),
        plan_only: true,
        makes_target: false,
    };
    let started = Event::LeadStarted(Box::new(choices.terms.clone()));
    let state = Journal::create(&files.journal(), run, &[started])?.into_state();
    let repo = Repo::discover(repo.checkout().unwrap_or(repo.common_dir()))?;
    let Stage { context, inputs, runtime } =
        Stage::set(repo, files.clone(), choices, None, &state)?;

    let (cancel, inbox) = (CancellationToken::new(), context.inbox.clone());
    let test = Trial::at_gate(&state, None, GATE).test(1, context.clone(), cancel.clone());
    runtime.spawn(async move { inbox.report(test.await) });
    let mut why_not = "interrupted".to_owned();
    let verdict = inputs.iter().find_map(|input| match input {
        Input::Fact(Event::TestEnded { verdict, .. }, _) => Some(verdict),
        Input::Fact(Event::Paused { reason }, _) => {
            why_not = reason.text;
            cancel.cancel();
            None
        }
        Input::Signal => {
            cancel.cancel();
            None
        }
        _ => None,
    });
    runtime.block_on(context.pool.shut_down());
    verdict.flatten().ok_or_else(|| Problem::plain(why_not))
}

/// What the tests left in the slot is nobody's work, so no branch keeps it.
pub(super) fn remove_slot(repo: &Repo, slot: &Path) -> Result<()> {
    if !slot.exists() {
        return Ok(());
    }
    let (folder, _) = target::branch_folder(repo, "")?;
    match pleach_worker::retire_slot(repo, slot, &format!("{folder}/trial/"))? {
        Retired::InUse => {
            let cause = format!("a process is still at work in {}", slot.display());
            return Err(Problem::new(cause, "End it, then run `pleach clean`."));
        }
        Retired::Removed { rescued: None } => {}
        Retired::Removed { rescued: Some(branch) } => {
            repo.delete_branches(&Vec::from_iter(repo.branch_tip(&branch)?.map(|at| (branch, at))))?
        }
    }
    _ = slot.parent().map(fs::remove_dir);
    Ok(())
}
