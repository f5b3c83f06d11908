//! The agents that can do a task: the built-in one, or any program.

mod builtin;
mod extensions;
mod guides;
mod outside;
mod program;
mod relay;
#[cfg(test)]
mod rig;
#[cfg(test)]
mod tests;
mod tools;
mod wire;

pub use outside::policy;

use crate::link::Link;
use crate::protocol::{Agent, AgentJob, Ending};
use crate::runner::{Runner, within};

const HEADLINE_CHARS: usize = 100;

/// Runs the job's agent until it ends or its time is up. Dropping the future cancels it.
pub async fn run(job: &AgentJob, runner: &Runner, link: &Link) -> Ending {
    let work = async {
        match &job.agent {
            Agent::Builtin { model } => builtin::run(job, model, runner, link).await,
            Agent::Outside { program, billing } => {
                outside::run(job, *program, billing, runner, link).await
            }
            Agent::Command { script, model } => {
                program::run(
                    script,
                    model.as_ref(),
                    job.prompt.as_deref().unwrap_or_default(),
                    runner,
                    link,
                )
                .await
            }
        }
    };
    within(job.time_limit, work).await.unwrap_or_else(|| Ending::GaveUp {
        why: format!("the agent reached its time limit of {} s", job.time_limit.as_secs()),
    })
}

/// The start of a text's first line, without colours or anything else that would upset a terminal.
fn headline(text: &str) -> String {
    let mut chars = text.trim().lines().next().unwrap_or_default().chars();
    let visible = std::iter::from_fn(|| match chars.next()? {
        '\x1b' => chars.find(char::is_ascii_alphabetic).map(|_| None),
        '\t' => Some(Some(' ')),
        c => Some(Some(c).filter(|c| !c.is_control())),
    });
    visible.flatten().take(HEADLINE_CHARS).collect()
}
