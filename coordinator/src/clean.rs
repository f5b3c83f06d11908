//! Removing what pleach has made. Whether work has landed is asked of git at that moment.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use pleach_git::{Oid, Repo};
use pleach_worker::Retired;

use crate::amount::Size;
use crate::core::{Phase, PullState, RunState, Task};
use crate::home::{Home, RunFiles};
use crate::journal::{self, Journal};
use crate::settings::Launcher;
use crate::{Problem, Result, branches, disk};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Only say what would be done.
    pub dry_run: bool,
    /// Also delete the work that never landed, and the records of all runs.
    pub unlanded: bool,
}

#[derive(Debug)]
pub enum Step {
    RemovedSlot {
        dir: PathBuf,
        size: Size,
    },
    SlotInUse {
        dir: PathBuf,
    },
    Rescued {
        dir: PathBuf,
        branch: String,
    },
    DeletedBranch {
        branch: String,
        at: Oid,
    },
    KeptBranch {
        branch: String,
    },
    RemovedRun {
        number: u64,
    },
    DeletedPod {
        name: String,
    },
    Failed(Problem),
    /// The slot is gone, but its worktree had to be set aside.
    SetAside {
        dir: PathBuf,
        cause: String,
    },
    /// A worktree that was set aside.
    KeptFolder {
        dir: PathBuf,
    },
}

/// Tells `report` of each step as it is taken. One that fails does not stop the others.
pub fn clean(repo: &Repo, options: Options, mut report: impl FnMut(Step)) -> Result<()> {
    let home = Home::of(repo);
    let no_lead_starts = home.lock_start()?;
    let _lead = no_lead_starts.become_only_lead()?;
    // A newer release's slots may hold work in a form that this one would not see.
    for run in home.runs() {
        journal::refuse_newer(&run.journal())?;
    }
    if !options.dry_run {
        repo.wait_for_landing()?;
    }
    clean_slots(repo, options, &mut report)?;
    if let Err(problem) = clean_pods(repo, options, &mut report) {
        report(Step::Failed(problem));
    }
    for run in home.runs() {
        if let Err(problem) = clean_run(repo, &run, options, &mut report) {
            report(Step::Failed(problem));
        }
    }
    Ok(())
}

fn clean_slots(repo: &Repo, options: Options, report: &mut impl FnMut(Step)) -> Result<()> {
    let home = Home::of(repo);
    let slots = home.slots()?;
    let rescue_prefix = branches::rescue_prefix(repo)?;
    for dir in [pleach_worker::former_slots(repo, &slots), home.slot_dirs()?].concat() {
        let size = disk::size_of(&dir);
        let retired = if !options.dry_run {
            pleach_worker::retire_slot(repo, &dir, &rescue_prefix)
        } else if pleach_worker::slot_is_in_use(&dir) {
            Ok(Retired::InUse)
        } else {
            Ok(Retired::Removed { rescued: None })
        };
        match retired {
            Ok(Retired::InUse) => report(Step::SlotInUse { dir }),
            Ok(Retired::Removed { rescued }) => {
                if let Some(branch) = rescued {
                    report(Step::Rescued { dir: dir.clone(), branch });
                }
                report(Step::RemovedSlot { dir, size });
            }
            Ok(Retired::SetAside { cause, .. }) => report(Step::SetAside { dir, cause }),
            Err(error) => report(Step::Failed(error.into())),
        }
    }
    for dir in home.set_aside_dirs()? {
        let size = disk::size_of(&dir);
        if options.unlanded && (options.dry_run || pleach_git::remove_path(&dir).is_ok()) {
            report(Step::RemovedSlot { dir, size });
        } else {
            report(Step::KeptFolder { dir });
        }
    }
    if !options.dry_run {
        disk::remove_if_empty(&slots);
    }
    Ok(())
}

/// Deletes stray pods wherever a run has started any. With no lead, none of them holds any work.
fn clean_pods(repo: &Repo, options: Options, report: &mut impl FnMut(Step)) -> Result<()> {
    let home = Home::of(repo);
    let mut places = BTreeMap::new();
    for run in home.runs() {
        // `clean_run` reports a journal that can't be opened.
        if let Ok(journal) = Journal::open(&run.journal())
            && let Some(remote) = journal.into_state().terms.remote
            && let Launcher::Kubernetes(cluster) = remote.launcher
        {
            places.insert((cluster.context.clone(), cluster.namespace.clone()), cluster);
        }
    }
    for cluster in places.values() {
        let pods = cluster.list_pods(&home.owner()?);
        let pods = pods.map_err(|problem| {
            Problem::plain(format!("could not look for stray pods: {problem}"))
        })?;
        for name in pods {
            if !options.dry_run {
                cluster.delete(&name)?;
            }
            report(Step::DeletedPod { name });
        }
    }
    Ok(())
}

fn clean_run(
    repo: &Repo,
    run: &RunFiles,
    options: Options,
    report: &mut impl FnMut(Step),
) -> Result<()> {
    let state = Journal::open(&run.journal())?.into_state();
    let target = repo.branch_tip(&state.run.into)?;
    for branch in repo.branches_under(state.run.branch_prefix.trim_end_matches('/'))? {
        let name = branch.strip_prefix(&state.run.branch_prefix).unwrap_or_default();
        // A task's extra branches have a suffix after a dot.
        let id = name.split('.').next().unwrap_or(name);
        // A branch that is named after none of the run's tasks is the user's own.
        let Some(task) = state.board.get(id) else { continue };
        let Some(at) = repo.branch_tip(&branch)? else { continue };
        let is_unwanted = options.unlanded
            || is_in_merged_pull(&state, task, &at)
            || has_landed(repo, task, &at, target.as_ref());
        let may_go = is_unwanted && !repo.is_checked_out(&branch)?;
        if may_go && !options.dry_run {
            repo.delete_branches(&[(branch.clone(), at.clone())])?;
        }
        let is_gone = may_go && (options.dry_run || repo.branch_tip(&branch)?.is_none());
        report(if is_gone {
            Step::DeletedBranch { branch, at }
        } else {
            Step::KeptBranch { branch }
        });
    }
    if options.unlanded {
        if !options.dry_run {
            fs::remove_dir_all(run.dir()).map_err(Problem::at(run.dir()))?;
        }
        report(Step::RemovedRun { number: run.number });
    }
    Ok(())
}

/// Whether a task's branch stands at the work that landed, and that work is still on the target.
fn has_landed(repo: &Repo, task: &Task, branch_tip: &Oid, target: Option<&Oid>) -> bool {
    let (Phase::Landed { commit }, Some(work), Some(target)) = (&task.phase, &task.work, target)
    else {
        return false;
    };
    // If git can't tell, the branch is kept.
    work.commit == *branch_tip && matches!(repo.contains(target, commit), Ok(true))
}

/// Whether a branch stands at work that the task's own pull request has had merged.
fn is_in_merged_pull(state: &RunState, task: &Task, branch_tip: &Oid) -> bool {
    let (Some(pull), Some(work)) = (state.pulls.get(&task.spec.id), &task.work) else {
        return false;
    };
    pull.state == PullState::Merged
        && (work.commit == *branch_tip || pull.pushed.as_ref() == Some(branch_tip))
}
