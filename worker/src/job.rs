//! One job, from checkout to outcome.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use crate::link::Link;
use crate::protocol::{AgentJob, Ending, HooksJob, Job, JobKind, Outcome, Policy, SlotSpec};
use crate::runner::Runner;
use crate::slot::{Slot, SlotError, Unsaved, at};
use crate::{agents, check, hooks, setup};

/// With these, the ranges of workers and gates end below the ports that the kernel hands out.
const FIRST_PORT: usize = 10_000;
const PORTS_PER_SLOT: usize = 10;

pub(crate) async fn run(
    slot: &Slot,
    job: &Job,
    link: &Link,
    cancel: &CancellationToken,
) -> Result<Outcome, SlotError> {
    let borrowed = slot.check_out(job)?;
    let runner_under = |mut policy: Policy, readable: Vec<PathBuf>| {
        policy.readable.extend(borrowed.iter().cloned().chain(readable));
        let spec = SlotSpec { policy, ..slot.spec.clone() };
        Runner::for_job(&spec, slot.worktree.dir(), environment(slot, job))
            .map_err(at(&slot.spec.dir))
    };
    let runner = runner_under(slot.spec.policy.clone(), Vec::new())?;
    if let Some(log) = &job.failure_log {
        // Only a new file will do: an old one could be a link that a command planted.
        _ = File::create_new(runner.temp_dir().join("failure.log"))
            .and_then(|mut file| file.write_all(log.as_bytes()));
    }
    if let Some(command) = &job.setup {
        link.activity("setting up");
        let failure =
            cancel.run_until_cancelled(setup::ensure(slot, &runner, command, &job.commit)).await;
        runner.end_all().await;
        match failure.transpose()? {
            None => return Ok(Outcome::Cancelled),
            // Where the agent's own work broke the set-up, it must get its turn to mend that.
            Some(Some(ran)) if job.commit == *job.base() => return Ok(Outcome::SetupFailed(ran)),
            Some(_) => {}
        }
    }
    match &job.kind {
        JobKind::Agent(agent) => {
            // What is let in for the agent, such as its login, is not for the set-up to see.
            let runner = runner_under(agents::policy(&agent.agent, &slot.spec.policy), Vec::new())?;
            work(slot, job, agent, &runner, link, cancel).await
        }
        JobKind::Hooks(hooks) => {
            let runner = runner_under(slot.spec.policy.clone(), hooks::readable(hooks))?;
            run_hooks(slot, job, hooks, &runner, link, cancel).await
        }
        JobKind::Check(check) => {
            if let Some(folder) = &check.held_out {
                check::lay_over(folder, runner.tree()).map_err(at(folder))?;
            }
            let results = cancel.run_until_cancelled(check::run(check, &runner, link)).await;
            runner.end_all().await;
            if slot.has_vanished() {
                return Err(SlotError::Vanished);
            }
            let results = results.transpose().map_err(at(runner.tree()))?;
            Ok(results.map_or(Outcome::Cancelled, Outcome::Checked))
        }
    }
}

/// Runs the agent, and saves its files however it ends.
async fn work(
    slot: &Slot,
    job: &Job,
    agent: &AgentJob,
    runner: &Runner,
    link: &Link,
    cancel: &CancellationToken,
) -> Result<Outcome, SlotError> {
    if let Some(product) = agent.product.as_ref().filter(|_| job.commit == agent.base) {
        _ = std::fs::remove_file(runner.tree().join(product));
    }
    let unsaved = Unsaved {
        start: job.commit.clone(),
        branch: agent.branch.clone(),
        product: agent.product.clone(),
    };
    slot.mark_unsaved(&unsaved)?;
    let ending = cancel.run_until_cancelled(agents::run(agent, runner, link)).await;
    runner.end_all().await;
    Ok(Outcome::Worked {
        commit: slot.save(&unsaved)?,
        ending: ending.unwrap_or(Ending::Cancelled),
    })
}

/// Runs the commit hooks, and saves what they make of the files unless they are cut short.
async fn run_hooks(
    slot: &Slot,
    job: &Job,
    hooks: &HooksJob,
    runner: &Runner,
    link: &Link,
    cancel: &CancellationToken,
) -> Result<Outcome, SlotError> {
    let message = cancel.run_until_cancelled(hooks::run(hooks, slot, runner, link)).await;
    runner.end_all().await;
    let Some(message) = message else { return Ok(Outcome::Cancelled) };
    let unsaved =
        Unsaved { start: job.commit.clone(), branch: Some(hooks.branch.clone()), product: None };
    Ok(Outcome::Hooked { commit: slot.save(&unsaved)?, message })
}

fn environment(slot: &Slot, job: &Job) -> Vec<(String, String)> {
    let port = FIRST_PORT + slot.spec.number * PORTS_PER_SLOT;
    let mut variables = vec![
        ("PLEACH_SLOT", slot.spec.number.to_string()),
        ("PORT", port.to_string()),
        ("PLEACH_PORTS", format!("{port}-{}", port + PORTS_PER_SLOT - 1)),
    ];
    if let Some(task) = &job.task {
        variables.extend([
            ("PLEACH_TASK", task.id.clone()),
            ("PLEACH_SEED", seed(&task.id).to_string()),
            ("PLEACH_ATTEMPT", task.attempt.to_string()),
        ]);
    }
    variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The same for all of a task's attempts, so that each task can keep to its own sample of a huge suite.
fn seed(task: &str) -> u32 {
    task.bytes()
        .fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
        >> 1
}
