//! Removing what pleach has made. Whether work has landed is asked of git at that moment.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use pleach_git::Repo;
use pleach_worker::Retired;

use crate::amount::Size;
use crate::core::Phase;
use crate::home::{Home, RunFiles};
use crate::journal::{self, Journal};
use crate::settings::Launcher;
use crate::{Problem, Result, branches};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Only say what would be done.
    pub dry_run: bool,
    /// Also delete the work that never landed, and the records of all runs.
    pub unlanded: bool,
}

#[derive(Debug)]
pub enum Step {
    RemovedSlot { dir: PathBuf, size: Size },
    SlotInUse { dir: PathBuf },
    Rescued { dir: PathBuf, branch: String },
    DeletedBranch { branch: String, at: pleach_git::Oid },
    KeptBranch { branch: String },
    RemovedRun { number: u64 },
    DeletedPod { name: String },
    Failed(Problem),
}

/// Tells `report` of each step as it is taken. One that fails does not stop the others.
pub fn clean(repo: &Repo, options: Options, mut report: impl FnMut(Step)) -> Result<()> {
    let home = Home::of(repo);
    let _no_lead_starts = home.become_lead()?;
    // A newer release's slots may hold work in a form that this one would not see.
    home.runs().iter().try_for_each(|run| journal::refuse_newer(&run.journal()))?;
    let (slots, (folder, _)) = (home.slots()?, branches::branch_folder(repo, "")?);
    let mut dirs: Vec<_> =
        fs::read_dir(&slots).into_iter().flatten().flatten().map(|slot| slot.path()).collect();
    dirs.retain(|dir| dir.join("lock").is_file());
    dirs.sort();
    for dir in dirs {
        let size = crate::disk::size_of(&dir);
        let retired = match options.dry_run {
            true if pleach_worker::slot_is_in_use(&dir) => Ok(Retired::InUse),
            true => Ok(Retired::Removed { rescued: None }),
            false => pleach_worker::retire_slot(repo, &dir, &format!("{folder}/rescued/")),
        };
        match retired {
            Ok(Retired::InUse) => report(Step::SlotInUse { dir }),
            Ok(Retired::Removed { rescued }) => {
                rescued
                    .into_iter()
                    .for_each(|branch| report(Step::Rescued { dir: dir.clone(), branch }));
                report(Step::RemovedSlot { dir, size });
            }
            Err(error) => report(Step::Failed(error.into())),
        }
    }
    _ = (!options.dry_run).then(|| fs::remove_dir(&slots));
    clean_pods(repo, options, &mut report).unwrap_or_else(|problem| report(Step::Failed(problem)));
    for run in home.runs() {
        clean_run(repo, &run, options, &mut report)
            .unwrap_or_else(|problem| report(Step::Failed(problem)));
    }
    Ok(())
}

/// Looks wherever a run has started pods. With no lead, none of them holds any work.
fn clean_pods(repo: &Repo, options: Options, report: &mut impl FnMut(Step)) -> Result<()> {
    let (home, mut places) = (Home::of(repo), BTreeMap::new());
    for journal in home.runs().iter().filter_map(|run| Journal::open(&run.journal()).ok()) {
        if let Some(Launcher::Kubernetes(cluster)) =
            journal.into_state().terms.remote.map(|remote| remote.launcher)
        {
            places.insert((cluster.context.clone(), cluster.namespace.clone()), cluster);
        }
    }
    for cluster in places.values() {
        let pods = cluster.pods_of(&home.owner()?);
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
    let is_on_target = |commit| {
        target.as_ref().is_some_and(|target| repo.contains(target, commit).unwrap_or(false))
    };
    for branch in repo.branches_under(state.run.branch_prefix.trim_end_matches('/'))? {
        let name = branch.strip_prefix(&state.run.branch_prefix).unwrap_or_default();
        // A branch that is named after none of the run's tasks is the user's own.
        let (Some(task), Some(at)) =
            (state.board.get(name.split('.').next().unwrap_or(name)), repo.branch_tip(&branch)?)
        else {
            continue;
        };
        let has_landed = match (&task.phase, &task.work) {
            (Phase::Landed { commit }, Some(work)) => work.commit == at && is_on_target(commit),
            _ => false,
        };
        let may_go = (has_landed || options.unlanded) && !repo.is_checked_out(&branch)?;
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
