//! The agents that can do a task: the built-in one, or any program.

mod builtin;
mod extensions;
#[cfg(test)]
mod fixtures;
mod guides;
mod image;
mod model_trial;
mod outside;
mod program;
mod relay;
#[cfg(test)]
mod tests;
mod tools;
mod wire;

pub use model_trial::try_model;
pub use outside::policy;

use pleach_prompts::agent::GiveUpReason;

use crate::link::Link;
use crate::protocol::{Agent, AgentJob, Ending};
use crate::runner::{Runner, timeout_awake};

const MAX_HEADLINE_CHARS: usize = 100;

/// Runs the job's agent until it ends or its time is up. Dropping the future cancels it.
pub async fn run(job: &AgentJob, runner: &Runner, link: &Link) -> Ending {
    match timeout_awake(job.time_limit, run_agent(job, runner, link)).await {
        Some(ending) => ending,
        None => give_up(GiveUpReason::TimeLimit { seconds: job.time_limit.as_secs() }),
    }
}

async fn run_agent(job: &AgentJob, runner: &Runner, link: &Link) -> Ending {
    match &job.agent {
        Agent::Builtin { model } => builtin::run(job, model, runner, link).await,
        Agent::Outside { program, billing } => {
            outside::run(job, *program, billing, runner, link).await
        }
        Agent::Command { script, model } => {
            let prompt = job.prompt.as_deref().unwrap_or_default();
            program::run(script, model.as_ref(), prompt, runner, link).await
        }
    }
}

fn give_up(reason: GiveUpReason) -> Ending {
    Ending::GaveUp { why: reason.to_string() }
}

/// The start of a text's first line, without escape sequences or control characters.
fn headline(text: &str) -> String {
    let first_line = text.trim().lines().next().unwrap_or_default();
    let plain = pleach_text::strip_ansi(first_line).replace('\t', " ");
    plain.chars().filter(|c| !c.is_control()).take(MAX_HEADLINE_CHARS).collect()
}
