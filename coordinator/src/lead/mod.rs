//! The lead: the process that owns a run.
//!
//! One thread owns the journal. It records what effects report, asks the core what follows, commits,
//! and only then starts the effects of those decisions. Effects run as tokio tasks.

mod alert;
mod attempt;
mod baselines;
mod briefing;
mod check;
mod claims;
mod context;
mod dispatch;
mod employ;
mod freight;
mod hooks;
mod landing;
mod launch;
mod logs;
mod message;
mod mishaps;
mod planner;
mod pool;
mod process;
mod review;
mod running;
mod session;
mod start;
mod watch;

use std::path::PathBuf;

use pleach_worker::protocol::Policy;

use crate::core::{Event, State};
use crate::plan::Plan;
use crate::settings::{Crew, Layer, WithoutSandbox};

pub(crate) use pool::Slot;
pub use start::{Finding, Lead, detected_rule, examine};

/// What the user asked for.
pub struct Request {
    /// Any folder in the repository.
    pub dir: PathBuf,
    pub flags: Layer,
    /// The target branch, if not the current one.
    pub into: Option<String>,
    pub order: Order,
    /// Asks whether a planner's plan may run. It may block.
    pub confirm: Option<Confirm>,
    /// For the demo, which the user's own agents, keys and caps must not reach.
    pub ignores_user_file: bool,
    pub without_sandbox: WithoutSandbox,
}

pub type Confirm = fn(&Plan) -> bool;

pub enum Order {
    /// With no goal, it is to make the tests pass.
    Goal(Option<String>),
    Plan(Plan),
    /// Ends with the plan.
    PlanOnly(Option<String>),
    Resume,
}

/// Whoever shows the run to the user.
pub trait Observer {
    /// Called once, before anything is spent.
    fn starting(&mut self, state: &State, crew: &Crew, policy: &Policy, notes: &[String]);

    /// Called for each event, with the state that follows it.
    fn event(&mut self, event: &Event, state: &State);

    /// Called once those events are in the journal, where `status` would see them too.
    fn committed(&mut self);
}
