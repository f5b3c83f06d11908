//! The lead: the process that owns a run.
//!
//! One thread owns the journal. It records what effects report, asks the core what follows, commits,
//! and only then starts the effects of those decisions. Effects run as tokio tasks.

mod agent_run;
mod context;
mod dispatch;
mod effects;
mod forge;
mod locks;
mod notify;
mod planner;
mod probe;
mod queue;
mod start;
mod submission;
mod task;
mod watchdog;

use std::path::PathBuf;

use pleach_worker::protocol::Policy;

pub use crate::compat::lead::*;
pub use start::{Finding, Lead, detected_rule, doctor};
pub(crate) use start::{Target, choose_target};
pub(crate) use submission::{merge_submission, submission_events};

use crate::Result;
use crate::core::{Event, RunState, Submission};
use crate::home::RunFiles;
use crate::plan::Plan;
use crate::settings::{Crew, Layer, WithoutSandbox};

/// What the user asked for.
pub struct RunRequest {
    /// Any folder in the repository.
    pub dir: PathBuf,
    pub flags: Layer,
    /// The target branch, if not the current one.
    pub into: Option<String>,
    /// What to do: plan a goal, run a plan, or resume.
    pub order: RunMode,
    /// Asks whether the planner's plan may run. It may block.
    pub confirm: Option<Confirm>,
    /// The demo sets this, so that the user's own agents, keys and caps stay out of it.
    pub ignores_user_file: bool,
    pub without_sandbox: WithoutSandbox,
    /// The checks may reach the providers: a run tries their keys, and the doctor tries each model.
    pub checks_providers: bool,
    /// The number of the run to resume, if not the current one.
    pub run: Option<u64>,
    pub describe: Option<Describe>,
}

/// Writes a pull request's body in Markdown: for one task of a run, or for all of it.
pub type Describe = fn(&RunFiles, Option<&str>) -> Result<String>;

pub type Confirm = fn(&Plan) -> bool;

pub enum RunMode {
    /// Plan this goal, and run the plan. With no goal, the goal is to make the tests pass.
    Goal(Option<String>),
    /// Run this plan.
    Plan(Plan),
    /// Plan this goal, and stop there.
    PlanOnly(Option<String>),
    /// Have the planner write a plan that holds only `setup` and `test`. `failure` says how the
    /// last such commands failed.
    ProposeCommands { failure: Option<String> },
    /// Go on with the current run, under the rule and project settings that it started with.
    Resume,
    /// Go on with the current run, under the settings files as they are now.
    ResumeReloading,
    /// Put these through the gate. That needs no model.
    Submit(Vec<Submission>),
}

impl RunMode {
    fn is_plan_only(&self) -> bool {
        matches!(self, RunMode::PlanOnly(_) | RunMode::ProposeCommands { .. })
    }
}

/// Whoever shows the run to the user.
pub trait Observer {
    /// Called once, before anything is spent.
    fn starting(&mut self, state: &RunState, crew: &Crew, policy: &Policy, notes: &[String]);

    /// Called for each event, with the state that follows it.
    fn event(&mut self, event: &Event, state: &RunState);

    /// Called once those events are in the journal, where `status` would see them too.
    fn committed(&mut self);
}
