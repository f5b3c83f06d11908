//! Runs the user's commit hooks: on a candidate in its worker's slot, and once on the target as a trial.

use pleach_git::{Hook, HookProgram, Oid};
use pleach_prompts::lead::Setback as SetbackText;
use pleach_prompts::sandbox::DENIAL_START;
use pleach_worker::protocol::{CommandResult, Exit, HooksJob, Job, JobKind, Outcome};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::{Candidate, Gate, OwnCheck, TestRequest, hook_files, logs};
use crate::core::{ReasonCode, Setback, SlotId};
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
        let hooks =
            block_in_place(|| hook_files::hooks_for(&self.repo, &own.candidate.work.commit))?;
        if hooks.is_empty() {
            return Ok(HooksOutcome::Accepted);
        }
        let before = own.candidate.work.commit.clone();
        let draft = own.candidate.draft_message();
        let mut outcome = self.run_hooks_once(own, &hooks, &draft).await?;
        // Many formatters fail just to say that they have fixed something, and pass the second time.
        if matches!(outcome, HooksOutcome::Refused(_)) && own.candidate.work.commit != before {
            outcome = self.run_hooks_once(own, &hooks, &draft).await?;
        }
        // The agent can't fix what a hook dislikes in its task's prompt, so that is left out.
        if matches!(outcome, HooksOutcome::Refused(_))
            && hooks.iter().any(|(hook, _)| *hook != Hook::PreCommit)
            && let Some(message) = &own.candidate.plain_message
        {
            let draft = format!("{message}\n\n{}", own.candidate.trailer());
            outcome = self.run_hooks_once(own, &hooks, &draft).await?;
        }
        Ok(outcome)
    }

    /// Runs the hooks on an empty change to the target. Returns a setback if they would refuse any task.
    pub(super) async fn try_hooks(
        &self,
        request: &TestRequest,
        slot: SlotId,
        cancel: &CancellationToken,
    ) -> Result<Option<Setback>> {
        let commit = &request.commit;
        let hooks = block_in_place(|| hook_files::hooks_for(&self.repo, commit))?;
        if hooks.is_empty() {
            return Ok(None);
        }
        let message = block_in_place(|| self.repo.message(commit))?;
        let job = Job {
            commit: commit.clone(),
            setup: request.rule.setup.clone(),
            task: None,
            failure_log: None,
            kind: JobKind::Hooks(self.hooks_job(&hooks, commit, "", message)?),
        };
        let outcome = self.slots.run(slot, job, Client::Queue, cancel).await?;
        let Outcome::Hooked { message: Err(failed), .. } = outcome else { return Ok(None) };
        // An agent can write another message. It can also be its task to make a hook's checks pass.
        let may_refuse = failed.command != Hook::PreCommit.name() || request.rule.ratchet;
        if may_refuse && !matches!(failed.exit, Exit::Code(126 | 127) | Exit::NotStarted(_)) {
            return Ok(None);
        }
        let summary =
            format!("the {} hook refuses an empty commit: {}", failed.command, last_line(&failed));
        let log = logs::write(&self.files, logs::of_gate(commit), &failed.output);
        Ok(Some(Setback { log, ..Setback::new(ReasonCode::HookRefused, &summary, &summary) }))
    }

    fn hooks_job(
        &self,
        hooks: &[(Hook, HookProgram)],
        base: &Oid,
        branch: &str,
        message: String,
    ) -> Result<HooksJob> {
        Ok(HooksJob {
            hooks: hooks.to_vec(),
            folder: hook_files::folder(hooks),
            tools: hook_files::tools(hooks),
            base: base.clone(),
            branch: branch.to_owned(),
            message,
            git_settings: block_in_place(|| self.repo.hook_settings(pleach_worker::is_secret))?,
            time_limit: self.time_limit,
        })
    }

    async fn run_hooks_once(
        &self,
        own: &mut OwnCheck<'_>,
        hooks: &[(Hook, HookProgram)],
        draft: &str,
    ) -> Result<HooksOutcome> {
        let candidate = &mut own.candidate;
        let job = Job {
            commit: candidate.work.commit.clone(),
            setup: own.rule.setup.clone(),
            task: Some(own.tag.clone()),
            failure_log: None,
            kind: JobKind::Hooks(self.hooks_job(
                hooks,
                &candidate.work.base,
                &candidate.branch,
                draft.to_owned(),
            )?),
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
                let message = if message.trim().is_empty() { draft } else { &message };
                candidate.set_final_message(&self.repo, message)?;
                Ok(HooksOutcome::Accepted)
            }
            Err(failed_hook) => Ok(HooksOutcome::Refused(self.refusal(candidate, &failed_hook))),
        })
    }

    fn refusal(&self, candidate: &Candidate, failed_hook: &CommandResult) -> Setback {
        let hook = &failed_hook.command;
        let output = failed_hook.output.trim();
        let exit = failed_hook.exit.to_string();
        let judges_message = hook.ends_with("-msg");
        let text = SetbackText::HookRefused {
            hook,
            exit: &exit,
            subject: if judges_message { candidate.message.lines().next() } else { None },
            output: Some(tail(output, MAX_OUTPUT_BYTES).to_owned()),
        };
        let summary = format!("the {hook} hook refused it: {}", last_line(failed_hook));
        let log_name = logs::of_own_check(&candidate.id, &candidate.work.commit);
        Setback {
            log: logs::write(&self.files, log_name, &failed_hook.output),
            work: Some(candidate.work.clone()),
            ..Setback::new(ReasonCode::HookRefused, summary, text)
        }
    }
}

fn last_line(failed_hook: &CommandResult) -> String {
    // Husky and the sandbox each add a line after the hook's own.
    let is_added = |line: &str| line.starts_with("husky - ") || line.starts_with(DENIAL_START);
    match failed_hook.output.trim().lines().rfind(|line| !is_added(line) && !line.trim().is_empty())
    {
        Some(line) => clip(line, 200),
        None => failed_hook.exit.to_string(),
    }
}
