//! The agents that can do a task: the built-in one, or any program.

mod builtin;
mod conversation;
mod nudge;
mod program;
mod relay;
mod repeats;
#[cfg(test)]
mod rig;
#[cfg(test)]
mod tests;
mod tools;
mod wire;

use crate::link::Link;
use crate::protocol::{Agent, AgentJob, Ending};
use crate::runner::{Runner, within};

const MAX_STEPS: u32 = 500;
const HEADLINE_CHARS: usize = 100;

/// Runs the job's agent until it ends or its time is up. Dropping the future cancels it.
pub async fn run(job: &AgentJob, runner: &Runner, link: &Link) -> Ending {
    let prompt = job.prompt.as_deref();
    let work = async {
        match &job.agent {
            Agent::Builtin { model } => {
                builtin::run(model, &job.history, prompt, MAX_STEPS, runner, link).await
            }
            Agent::Command { script, model } => {
                program::run(script, model.as_ref(), prompt.unwrap_or_default(), runner, link).await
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
