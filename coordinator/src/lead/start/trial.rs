//! The doctor's trial: one test of the target in a fresh slot, outside any run.

use std::path::Path;
use std::sync::Arc;

use crossbeam::channel::Receiver;
use pleach_git::{Oid, Repo};
use pleach_worker::Retired;
use tokio_util::sync::CancellationToken;

use super::config::RunConfig;
use super::services::Services;
use crate::core::{Event, Run, SlotId, Verdict};
use crate::home::RunFiles;
use crate::journal::{Input, Journal};
use crate::lead::queue;
use crate::{Problem, Result, branches, disk};

/// A run's gates count from 1, so no run has used this slot.
pub(super) const SLOT: SlotId = SlotId::Gate(0);

pub(super) fn test_target(
    repo: &Repo,
    config: RunConfig,
    target: &str,
    tip: &Oid,
    files: &RunFiles,
) -> Result<Verdict> {
    let run = Run {
        id: files.number.to_string(),
        goal: None,
        into: target.to_owned(),
        origin: tip.clone(),
        branch_prefix: String::new(),
        plan_only: true,
        makes_target: false,
    };
    let started = Event::LeadStarted(Box::new(config.terms.clone()));
    let state = Journal::create(&files.journal(), run, &[started])?.into_state();
    let repo = Repo::discover(repo.checkout().unwrap_or(repo.common_dir()))?;
    let Services { context, inputs, runtime, .. } =
        Services::start(repo, files.clone(), config, None, &state)?;

    let cancel = CancellationToken::new();
    let request = queue::test_request_for(&state, None);
    let test = queue::test(Arc::clone(&context), 1, request, SLOT, cancel.clone());
    let inbox = context.inbox.clone();
    runtime.spawn(async move { inbox.report(test.await) });
    let verdict = wait_for_verdict(&inputs, &cancel);
    runtime.block_on(context.slots.shut_down());
    verdict
}

fn wait_for_verdict(inputs: &Receiver<Input>, cancel: &CancellationToken) -> Result<Verdict> {
    let mut why_cancelled = "interrupted".to_owned();
    for input in inputs {
        match input {
            Input::Fact(Event::TestEnded { verdict: Some(verdict), .. }) => return Ok(verdict),
            Input::Fact(Event::TestLost { failure, .. }) if !cancel.is_cancelled() => {
                return Ok(Verdict::CouldNotRun(failure));
            }
            Input::Fact(Event::TestEnded { .. } | Event::TestLost { .. }) => break,
            Input::Fact(Event::Paused { reason }) => {
                why_cancelled = reason.text;
                cancel.cancel();
            }
            Input::Signal => cancel.cancel(),
            _ => {}
        }
    }
    Err(Problem::plain(why_cancelled))
}

/// Removes the trial's slot. What the tests left in it is nobody's work, so no branch keeps it.
pub(super) fn remove_slot(repo: &Repo, slot: &Path) -> Result<()> {
    if !slot.exists() {
        return Ok(());
    }
    let (folder, _) = branches::branch_folder(repo, "")?;
    let rescued = match pleach_worker::retire_slot(repo, slot, &format!("{folder}/trial/"))? {
        Retired::Removed { rescued } => rescued,
        Retired::SetAside { .. } => None,
        Retired::InUse => {
            let cause = format!("a process is still at work in {}", slot.display());
            return Err(Problem::new(cause, "End it, then run `pleach clean`."));
        }
    };
    if let Some(branch) = rescued
        && let Some(tip) = repo.branch_tip(&branch)?
    {
        repo.delete_branches(&[(branch, tip)])?;
    }
    if let Some(slots) = slot.parent() {
        disk::remove_if_empty(slots);
    }
    Ok(())
}
