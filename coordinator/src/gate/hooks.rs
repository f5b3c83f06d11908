//! Runs the user's commit hooks on a candidate, in its worker's slot.

use std::path::PathBuf;

use pleach_git::{Hook, HookProgram};
use pleach_prompts::lead::Setback as SetbackText;
use pleach_worker::protocol::{CommandResult, HooksJob, Job, JobKind, Outcome};
use tokio::task::block_in_place;

use super::{Candidate, Gate, OwnCheck, logs};
use crate::core::{ReasonCode, Setback};
use crate::slots::Client;
use crate::text::{clip, tail};
use crate::{Problem, Result};

const MAX_OUTPUT_BYTES: usize = 4000;

pub(super) enum HooksOutcome {
    Accepted,
    Refused(Setback),
    Cancelled,
}

impl Gate {
    /// Runs the hooks, and updates the candidate with whatever they make of its files and message.
    pub(super) async fn run_hooks(&self, own: &mut OwnCheck<'_>) -> Result<HooksOutcome> {
        let hooks = block_in_place(|| self.repo.commit_hooks())?;
        if hooks.is_empty() {
            return Ok(HooksOutcome::Accepted);
        }
        let before = own.candidate.work.commit.clone();
        let outcome = self.run_hooks_once(own, &hooks).await?;
        // Many formatters fail just to say that they have fixed something, and pass the second time.
        if matches!(outcome, HooksOutcome::Refused(_)) && own.candidate.work.commit != before {
            return self.run_hooks_once(own, &hooks).await;
        }
        Ok(outcome)
    }

    async fn run_hooks_once(
        &self,
        own: &mut OwnCheck<'_>,
        hooks: &[(Hook, HookProgram)],
    ) -> Result<HooksOutcome> {
        let candidate = &mut own.candidate;
        let draft = candidate.draft_message();
        let job = Job {
            commit: candidate.work.commit.clone(),
            setup: own.rule.setup.clone(),
            task: Some(own.tag.clone()),
            failure_log: None,
            kind: JobKind::Hooks(HooksJob {
                hooks: hooks.to_vec(),
                folder: hooks_folder(hooks),
                base: candidate.work.base.clone(),
                branch: candidate.branch.clone(),
                message: draft.clone(),
                git_settings: block_in_place(|| self.repo.hook_settings(pleach_worker::is_secret))?,
                time_limit: self.time_limit,
            }),
        };
        let client = Client::Check(candidate.id.clone());
        let (commit, answer) = match self.slots.run(own.slot, job, client, own.cancel).await? {
            Outcome::Hooked { commit, message } => (commit, message),
            Outcome::Cancelled => return Ok(HooksOutcome::Cancelled),
            _ => return Err(Problem::plain("its worker did not run the commit hooks")),
        };
        candidate.work.commit = commit;
        block_in_place(|| match answer {
            Ok(message) => {
                let message = if message.trim().is_empty() { draft } else { message };
                candidate.set_final_message(&self.repo, &message)?;
                Ok(HooksOutcome::Accepted)
            }
            Err(failed_hook) => Ok(HooksOutcome::Refused(self.refusal(candidate, &failed_hook))),
        })
    }

    fn refusal(&self, candidate: &Candidate, failed_hook: &CommandResult) -> Setback {
        let hook = &failed_hook.command;
        let output = failed_hook.output.trim();
        let exit = failed_hook.exit.to_string();
        let last_line = output.lines().last().map_or(exit.clone(), |line| clip(line, 200));
        let judges_message = hook.ends_with("-msg");
        let text = SetbackText::HookRefused {
            hook,
            exit: &exit,
            subject: if judges_message { candidate.message.lines().next() } else { None },
            output: Some(tail(output, MAX_OUTPUT_BYTES).to_owned()),
        };
        let summary = format!("the {hook} hook refused it: {last_line}");
        let log_name = logs::of_own_check(&candidate.id, &candidate.work.commit);
        Setback {
            log: logs::write(&self.files, log_name, &failed_hook.output),
            work: Some(candidate.work.clone()),
            ..Setback::new(ReasonCode::HookRefused, summary, text)
        }
    }
}

/// The folder that the sandbox must show for the hooks to run.
fn hooks_folder(hooks: &[(Hook, HookProgram)]) -> Option<PathBuf> {
    for (_, program) in hooks {
        if let HookProgram::File(file) = program {
            // Husky's hooks are in `.husky/_`, and call the scripts one folder up.
            let folder = file.ancestors().skip(1).find(|dir| !dir.ends_with("_"))?;
            return Some(folder.to_owned());
        }
    }
    None
}
