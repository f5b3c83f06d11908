//! Puts a task's work before the user's commit hooks, in the task's own slot.

use std::path::Path;
use std::sync::Arc;

use pleach_git::{HookProgram, Oid};
use pleach_prompts::lead::Setback as Words;
use pleach_worker::protocol::{HooksJob, Job, JobKind, Outcome, Ran};
use tokio_util::sync::CancellationToken;

use super::attempt::Assignment;
use super::context::{Context, blocking};
use super::session::{self, Client};
use super::{logs, message};
use crate::core::{ReasonCode, Report, Setback, Work};
use crate::text::{clip, tail};
use crate::{Problem, Result};

const MOST_OUTPUT_BYTES: usize = 4000;

/// Moves `work` on to what the hooks make of it. Returns a report if it can go no further.
pub(super) async fn apply(
    assignment: &Assignment,
    work: &mut Work,
    context: &Arc<Context>,
    cancel: &CancellationToken,
) -> Result<Option<Report>> {
    let (task, repo) = (&assignment.task, &context.repo);
    let hooks = blocking(|| repo.commit_hooks())?;
    if hooks.is_empty() {
        return Ok(None);
    }
    // Husky's hooks, in `.husky/_`, call the scripts one folder up.
    let file = hooks.iter().find_map(|(_, program)| match program {
        HookProgram::File(file) => Some(file),
        HookProgram::Command { .. } => None,
    });
    let folder = file.and_then(|file| file.ancestors().skip(1).find(|dir| !dir.ends_with("_")));
    let draft = message::draft(&task.spec, message::subject_in(&task.summary));
    let mut may_repeat = true;
    let message = loop {
        let job = Job {
            commit: work.commit.clone(),
            setup: assignment.rule.setup.clone(),
            task: Some(assignment.tag()),
            failure_log: None,
            kind: JobKind::Hooks(HooksJob {
                hooks: hooks.clone(),
                folder: folder.map(Path::to_owned),
                base: work.base.clone(),
                branch: assignment.branch.clone(),
                message: draft.clone(),
                time_limit: context.settings.test_time(),
            }),
        };
        let client = Some(Client::of_check(task.spec.id.clone()));
        let outcome = session::run(context, assignment.slot, job, client, cancel).await;
        let (commit, verdict) = match outcome.map_err(Problem::plain)? {
            Outcome::Hooked { commit, message } => (commit, message),
            Outcome::Cancelled => return Ok(Some(Report::CutShort)),
            _ => return Err(Problem::plain("its worker did not run the commit hooks")),
        };
        let was_reformatted = std::mem::replace(&mut work.commit, commit) != work.commit;
        match verdict {
            Ok(message) => break message,
            // Many formatters fail in order to say that they have mended something.
            Err(_) if was_reformatted && may_repeat => may_repeat = false,
            Err(ran) => {
                let setback = blocking(|| refusal(assignment, &work.commit, &ran, &draft, context));
                return Ok(Some(Report::Setback(Setback { work: Some(work.clone()), ..setback })));
            }
        }
    };
    let message = if message.trim().is_empty() { draft } else { message };
    work.commit =
        blocking(|| message::attach(repo, &task.spec, &assignment.branch, &work.commit, &message))?;
    Ok(None)
}

fn refusal(
    assignment: &Assignment,
    commit: &Oid,
    ran: &Ran,
    draft: &str,
    context: &Context,
) -> Setback {
    let (hook, output) = (&ran.command, ran.output.trim());
    let last_line = output.lines().last().map_or(ran.exit.to_string(), |line| clip(line, 200));
    let words = Words::HookRefused {
        hook,
        exit: &ran.exit.to_string(),
        subject: draft.lines().next().filter(|_| hook.ends_with("-msg")),
        output: Some(tail(output, MOST_OUTPUT_BYTES).to_owned()),
    };
    let log = logs::of_own_check(&assignment.task.spec.id, commit);
    let is_logged = std::fs::write(context.files.log(&log), &ran.output).is_ok();
    let summary = format!("the {hook} hook refused it: {last_line}");
    Setback {
        log: is_logged.then_some(log),
        ..Setback::new(ReasonCode::HookRefused, summary, words)
    }
}
