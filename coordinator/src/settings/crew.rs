//! Assigns an agent to each role: who plans, who works, who takes a task's last attempt, and who reviews.

use std::collections::BTreeMap;

use pleach_meter::Cap;

use super::layer::Role;
use super::{AgentChoice, AgentKind, Settings};
use crate::plan::TaskSpec;
use crate::text::suggest;
use crate::{Problem, Result};

pub(crate) const PLANNER: &str = "planner";
pub(crate) const WORKER: &str = crate::plan::DEFAULT_ROLE;
const LAST_ATTEMPT: &str = "last_attempt";
pub(crate) const REVIEWER: &str = "reviewer";

/// The roles that pleach assigns itself, and that a task can't name.
const RESERVED_ROLES: [&str; 3] = [PLANNER, LAST_ATTEMPT, REVIEWER];

/// Every agent that a run may start. All are checked before any money is spent.
#[derive(Clone, Default)]
pub struct Crew {
    /// `None` in a run that only puts people's commits through the gate.
    worker: Option<AgentChoice>,
    /// Every choice other than the plain worker's.
    others: BTreeMap<RoleKey, AgentChoice>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RoleKey {
    role: String,
    /// The agent that a task names in place of the role's own.
    agent_override: Option<AgentKind>,
}

impl RoleKey {
    fn for_role(name: &str) -> RoleKey {
        RoleKey { role: name.to_owned(), agent_override: None }
    }

    fn for_task(task: &TaskSpec) -> RoleKey {
        RoleKey { role: task.role().to_owned(), agent_override: task.agent }
    }
}

impl Crew {
    /// The agent of a role other than the worker's, if the settings define that role.
    pub(crate) fn role(&self, name: &str) -> Option<&AgentChoice> {
        self.others.get(&RoleKey::for_role(name))
    }

    pub(crate) fn planner(&self) -> Result<&AgentChoice> {
        self.role_or_worker(&RoleKey::for_role(PLANNER))
    }

    pub(crate) fn for_task(&self, task: &TaskSpec, is_last_attempt: bool) -> Result<&AgentChoice> {
        if is_last_attempt && let Some(choice) = self.role(LAST_ATTEMPT) {
            return Ok(choice);
        }
        self.role_or_worker(&RoleKey::for_task(task))
    }

    fn role_or_worker(&self, key: &RoleKey) -> Result<&AgentChoice> {
        let choice = self.others.get(key).or(self.worker.as_ref());
        choice.ok_or_else(|| Problem::plain("this run has no agent"))
    }

    /// Each agent with the name of its role, the worker first.
    pub fn members(&self) -> impl Iterator<Item = (&str, &AgentChoice)> {
        let others = self.others.iter().map(|(key, choice)| (key.role.as_str(), choice));
        self.worker.iter().map(|worker| (WORKER, worker)).chain(others)
    }

    /// The name and the instructions of each role that a task may name, other than the worker's.
    pub(crate) fn task_roles(&self) -> Vec<(String, String)> {
        let mut roles = Vec::new();
        for (key, choice) in &self.others {
            if key.agent_override.is_none() && !RESERVED_ROLES.contains(&key.role.as_str()) {
                roles.push((key.role.clone(), choice.instructions.clone().unwrap_or_default()));
            }
        }
        roles
    }

    /// Refuses a task that names an unknown role.
    pub(crate) fn require_role(&self, task: &TaskSpec) -> Result<()> {
        let roles = self.task_roles();
        let mut known: Vec<&str> = roles.iter().map(|(name, _)| name.as_str()).collect();
        known.push(WORKER);
        if !known.contains(&task.role()) {
            let cause = format!("`{}` has the unknown role `{}`", task.id, task.role());
            return Err(Problem::new(cause, suggest(task.role(), &known)));
        }
        Ok(())
    }
}

impl Settings {
    /// Chooses an agent for each role in the settings, and for each task that names its own.
    pub(crate) fn crew<'a>(
        &self,
        tasks: impl Iterator<Item = &'a TaskSpec> + Clone,
    ) -> Result<Crew> {
        let worker = self.choose_agent(&self.role_settings(WORKER))?;
        let mut crew = Crew { worker: Some(worker), others: BTreeMap::new() };

        for (name, role) in &self.all.roles {
            if name != WORKER {
                crew.others.insert(RoleKey::for_role(name), self.choose_agent(role)?);
            }
        }
        // A role for workers must not apply to the planner, which keeps the run's agent and model.
        if self.all.roles.contains_key(WORKER) && !self.all.roles.contains_key(PLANNER) {
            crew.others.insert(RoleKey::for_role(PLANNER), self.choose_agent(&Role::default())?);
        }

        for task in tasks {
            crew.require_role(task)?;
            let key = RoleKey::for_task(task);
            if task.agent.is_none() || crew.others.contains_key(&key) {
                continue;
            }
            let role =
                Role { agent: task.agent, agent_command: None, ..self.role_settings(task.role()) };
            crew.others.insert(key, self.choose_agent(&role)?);
        }
        Ok(crew)
    }

    fn role_settings(&self, name: &str) -> Role {
        self.all.roles.get(name).cloned().unwrap_or_default()
    }

    /// The caps that roles set for themselves. Where a role sets none, the worker cap applies.
    pub(super) fn role_caps(&self) -> BTreeMap<String, Cap> {
        let mut caps = BTreeMap::new();
        for (name, role) in &self.all.roles {
            let tokens = role.worker_tokens.map(|count| count.0);
            let usd = role.worker_usd.map(|dollars| dollars.0);
            caps.insert(name.clone(), Cap { tokens, usd });
        }
        caps
    }
}
