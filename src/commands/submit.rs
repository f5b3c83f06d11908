//! `submit`, `sync` and `undo`: each joins the live run on its target, or leads a run of its own.

use pleach_coordinator::lead::{Lead, RunMode};
use pleach_coordinator::submit::{self, Request};
use pleach_coordinator::text::some_of;
use pleach_coordinator::{Problem, Result};
use pleach_git::Repo;

use super::{run, wait};
use crate::args::Options;
use crate::run_status::RunStatus;
use crate::{exit_code, terminal};

pub fn submit(branches: &[String], options: &Options) -> Result<u8> {
    let repo = crate::current_repo()?;
    let request = submit::branches(&repo, options.into.as_deref(), branches, options.test_edits)?;
    land(&repo, &request, options)
}

pub fn sync(reference: Option<&str>, options: &Options) -> Result<u8> {
    let repo = crate::current_repo()?;
    land(&repo, &submit::sync(&repo, options.into.as_deref(), reference)?, options)
}

pub fn undo(run: Option<u64>, task: &str, options: &Options) -> Result<u8> {
    let repo = crate::current_repo()?;
    let mut request = submit::undo(&repo, run, task)?;
    if let Some(into) = &options.into {
        request.target = into.clone();
    }
    land(&repo, &request, options)
}

fn land(repo: &Repo, request: &Request, options: &Options) -> Result<u8> {
    if options.pr.is_some() || options.issues.is_some() || options.until_green {
        return Err(Problem::new(
            "--pr, --issues and --until-green are for a run of agents",
            "Leave them out, or give them to `pleach run`.",
        ));
    }
    for note in &request.notes {
        terminal::print(terminal::one_line(note));
    }
    if request.submissions.is_empty() {
        return Ok(exit_code::SUCCESS);
    }
    loop {
        if let Some((files, ids)) = submit::join(repo, request)? {
            let ids: Vec<String> = ids.iter().map(ToString::to_string).collect();
            terminal::print_progress(format_args!(
                "Queued {} in run {}, whose settings apply.",
                some_of(&ids, 10),
                files.number
            ));
            if options.detach {
                terminal::print(format_args!(
                    "Next: pleach wait --run {} {}",
                    files.number,
                    ids.join(" ")
                ));
                return Ok(exit_code::SUCCESS);
            }
            return wait::run(Some(files.number), &ids, false);
        }
        match prepare_own_run(request, options) {
            Ok(lead) => return lead_own_run(lead, options),
            // Another lead has started in the meantime, so its queue is joined.
            Err(_) if submit::live_run_on(repo, &request.target)?.is_some() => {}
            Err(problem) => return Err(problem),
        }
    }
}

fn prepare_own_run(request: &Request, options: &Options) -> Result<Lead> {
    let mut own = run::build_request(
        crate::current_dir()?,
        RunMode::Submit(request.submissions.clone()),
        options,
    );
    own.into = Some(request.target.clone());
    own.flags = own.flags.over(&request.settings)?;
    own.checks_providers = false;
    Lead::prepare(own)
}

/// Others may join the run, and their work does not count towards this command's exit code.
fn lead_own_run(lead: Lead, options: &Options) -> Result<u8> {
    let number = lead.files().number;
    let ids: Vec<String> =
        lead.state().board.tasks().map(|task| task.spec.id.to_string()).collect();
    let code = run::lead_to_end(lead, crate::current_repo()?, options, None)?;
    if options.detach || code == exit_code::INTERRUPTED {
        return Ok(code);
    }
    Ok(wait::exit_code_of(&RunStatus::load(Some(number))?, &ids))
}
