//! Runs one job, from checkout to outcome.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use crate::link::Link;
use crate::protocol::{
    AgentJob, CheckJob, EditJob, Ending, HooksJob, Job, JobKind, Outcome, Policy, SlotSpec,
};
use crate::records::{UnsavedWork, ignore_missing};
use crate::runner::{Command, Runner};
use crate::save::Saved;
use crate::setup::SetupOutcome;
use crate::slot::{Slot, SlotError, io_error_at};
use crate::{agents, check, hooks, setup, siblings};

/// Each slot gets a range of ports. All the ranges end below the ports that the kernel hands out.
const FIRST_PORT: usize = 10_000;
const PORTS_PER_SLOT: usize = 10;
const COMPOSE_VARIABLE: &str = "COMPOSE_PROJECT_NAME";

pub(crate) async fn run(
    slot: &Slot,
    job: &Job,
    link: &Link,
    cancel: &CancellationToken,
) -> Result<Outcome, SlotError> {
    setup::forget_if_replaced(slot, job)?;
    let borrowed_objects = slot.check_out(job)?;
    let running = RunningJob { slot, job, link, cancel, borrowed_objects };
    let runner = running.new_runner(slot.spec.policy.clone())?;
    if let Some(log) = &job.failure_log {
        write_failure_log(&runner, log);
    }

    if let Some(command) = &job.setup {
        link.report_activity("setting up");
        let setup = setup::run_if_needed(slot, &runner, command, job);
        let Some(outcome) = running.run_and_clean_up(&runner, setup).await else {
            return Ok(Outcome::Cancelled);
        };
        // If the job starts from an agent's earlier work, that work may have broken the set-up.
        // The job then goes on, so that the agent can fix it.
        if let SetupOutcome::Failed(mut result) = outcome?
            && job.commit == *job.base()
        {
            siblings::explain_failure(&slot.spec, &mut result);
            return Ok(Outcome::SetupFailed(result));
        }
    }

    match &job.kind {
        JobKind::Agent(agent) => running.run_agent(agent).await,
        JobKind::Hooks(hooks) => running.run_hooks(hooks).await,
        JobKind::Edit(edit) => running.run_edit(edit, &runner).await,
        JobKind::Check(check) => running.run_check(check, &runner).await,
    }
}

/// A job whose files are checked out.
struct RunningJob<'a> {
    slot: &'a Slot,
    job: &'a Job,
    link: &'a Link,
    cancel: &'a CancellationToken,
    /// The object folders that the worktree's submodules borrow.
    borrowed_objects: Vec<PathBuf>,
}

impl RunningJob<'_> {
    /// Runs the agent, and saves its files however it ends.
    async fn run_agent(&self, agent: &AgentJob) -> Result<Outcome, SlotError> {
        // The agent has its own runner, so that set-up never sees what only it may, such as its login.
        let runner = self.new_runner(agents::policy(&agent.agent, &self.slot.spec.policy))?;
        // `product` is the one file that a planner or reviewer writes. Delete any copy from the base
        // commit, so that it is not mistaken for new output.
        if let Some(product) = &agent.product
            && self.job.commit == agent.base
            && let Err(error) = ignore_missing(fs::remove_file(runner.tree().join(product)))
        {
            tracing::warn!(product, %error, "could not remove an old copy of the job's product");
        }
        let mut restored = Vec::new();
        if let Some(branch) = &agent.branch
            && agent.has_run_before
        {
            restored = self.slot.repo.restore_side_work(&self.slot.view_dir(), branch)?;
        }
        let unsaved = UnsavedWork {
            start: self.job.commit.clone(),
            branch: agent.branch.clone(),
            product: agent.product.clone(),
            restored,
        };
        unsaved.write_with_link(&self.slot.spec.dir)?;

        let ending = self.run_and_clean_up(&runner, agents::run(agent, &runner, self.link)).await;
        let Saved { commit, left_out } = self.slot.save(&unsaved)?;
        Ok(Outcome::Worked { commit, ending: ending.unwrap_or(Ending::Cancelled), left_out })
    }

    /// Runs the commit hooks, and saves their changes to the files unless the job is cancelled.
    async fn run_hooks(&self, hooks: &HooksJob) -> Result<Outcome, SlotError> {
        let mut policy = self.slot.spec.policy.clone();
        policy.readable.extend(hooks::paths_to_read(hooks));
        let runner = self.new_runner(policy)?;

        let work = hooks::run(hooks, self.slot, &runner, self.link);
        let Some(message) = self.run_and_clean_up(&runner, work).await else {
            return Ok(Outcome::Cancelled);
        };
        let unsaved = UnsavedWork {
            start: self.job.commit.clone(),
            branch: Some(hooks.branch.clone()).filter(|name| !name.is_empty()),
            product: None,
            restored: Vec::new(),
        };
        Ok(Outcome::Hooked { commit: self.slot.save(&unsaved)?.commit, message })
    }

    async fn run_edit(&self, edit: &EditJob, runner: &Runner) -> Result<Outcome, SlotError> {
        self.link.report_activity(edit.command.clone());
        let command = Command::sh(&edit.command).with_network().ignoring_users_shell();
        let Some(finished) =
            self.run_and_clean_up(runner, runner.run(command, edit.time_limit)).await
        else {
            return Ok(Outcome::Cancelled);
        };
        let unsaved = UnsavedWork {
            start: self.job.commit.clone(),
            branch: None,
            product: None,
            restored: Vec::new(),
        };
        let result = finished.into_result(&edit.command, Vec::new());
        Ok(Outcome::Edited { commit: self.slot.save(&unsaved)?.commit, result })
    }

    async fn run_check(&self, check: &CheckJob, runner: &Runner) -> Result<Outcome, SlotError> {
        if let Some(folder) = &check.held_out {
            check::copy_over(folder, runner.tree()).map_err(io_error_at(folder))?;
        }
        let results = self.run_and_clean_up(runner, check::run(check, runner, self.link)).await;
        if self.slot.has_vanished() {
            return Err(SlotError::Vanished);
        }
        // Left in place, set-up's changes would look like a person's work when the slot is removed.
        if self.job.setup.is_some() && setup::has_edited_tracked_files(self.slot) {
            self.slot.worktree.restore_folder_modes(&self.slot.repo, &self.job.commit)?;
            self.slot.worktree.restore(&self.job.commit)?;
        }
        let Some(results) = results else { return Ok(Outcome::Cancelled) };
        let mut results = results.map_err(io_error_at(runner.tree()))?;
        for result in &mut results {
            siblings::explain_failure(&self.slot.spec, result);
        }
        Ok(Outcome::Checked(results))
    }

    /// Awaits `work`, then ends every process that it left. Returns `None` if the job was cancelled.
    async fn run_and_clean_up<T>(
        &self,
        runner: &Runner,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let result = self.cancel.run_until_cancelled(work).await;
        runner.kill_all().await;
        result
    }

    fn new_runner(&self, mut policy: Policy) -> Result<Runner, SlotError> {
        policy.readable.extend_from_slice(&self.borrowed_objects);
        let spec = SlotSpec { policy, ..self.slot.spec.clone() };
        Runner::for_job(&spec, self.slot.worktree.dir(), self.variables())
            .map_err(io_error_at(&spec.dir))
    }

    /// The environment variables that tell commands which slot and task they run for.
    fn variables(&self) -> Vec<(String, String)> {
        let number = self.slot.spec.number;
        let first_port = FIRST_PORT + number * PORTS_PER_SLOT;
        let last_port = first_port + PORTS_PER_SLOT - 1;
        let mut variables = vec![
            ("PLEACH_SLOT", number.to_string()),
            // Only the gate splits the suite.
            ("PLEACH_SHARD", "1".to_owned()),
            ("PLEACH_SHARDS", "1".to_owned()),
            ("PORT", first_port.to_string()),
            ("PLEACH_PORTS", format!("{first_port}-{last_port}")),
        ];
        // Docker Compose would name its project after the folder, which is `tree` in every slot.
        if std::env::var_os(COMPOSE_VARIABLE).is_none() {
            let slot_hash = seed(&self.slot.spec.dir.to_string_lossy());
            variables.push((COMPOSE_VARIABLE, format!("pleach-{number}-{slot_hash:x}")));
        }
        if let JobKind::Hooks(hooks) = &self.job.kind
            && let Some(cache) = hooks.tools.iter().find(|folder| folder.ends_with("pre-commit"))
        {
            variables.push(("PRE_COMMIT_HOME", cache.display().to_string()));
        }
        if let Some(task) = &self.job.task {
            variables.extend([
                ("PLEACH_TASK", task.id.clone()),
                ("PLEACH_SEED", seed(&task.id).to_string()),
                ("PLEACH_ATTEMPT", task.attempt.to_string()),
            ]);
        }
        variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

fn write_failure_log(runner: &Runner, log: &str) {
    // The file must be new, because an existing one could be a link that a command planted.
    let written = File::create_new(runner.temp_dir().join("failure.log"))
        .and_then(|mut file| file.write_all(log.as_bytes()));
    if let Err(error) = written {
        tracing::warn!(%error, "could not write failure.log");
    }
}

/// A 31-bit FNV-1a hash of a task's id. It is the same in every attempt, so that a task can keep
/// to its own sample of a huge suite.
fn seed(task_id: &str) -> u32 {
    const FNV_OFFSET_BASIS: u32 = 0x811c_9dc5;
    const FNV_PRIME: u32 = 0x0100_0193;
    let mut hash = FNV_OFFSET_BASIS;
    for byte in task_id.bytes() {
        hash = (hash ^ u32::from(byte)).wrapping_mul(FNV_PRIME);
    }
    hash >> 1
}
