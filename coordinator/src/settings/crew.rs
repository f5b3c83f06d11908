//! Roles: who plans, who works, who takes a task's last attempt, and who reviews.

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

/// Every agent that a run may start, each checked before the first is paid.
#[derive(Clone)]
pub struct Crew {
    worker: AgentChoice,
    /// The other roles, and the pairs of a role and an agent that tasks name.
    others: BTreeMap<(String, Option<AgentKind>), AgentChoice>,
}

impl Crew {
    pub(crate) fn role(&self, name: &str) -> Option<&AgentChoice> {
        self.others.get(&(name.to_owned(), None))
    }

    pub(crate) fn planner(&self) -> &AgentChoice {
        self.role(PLANNER).unwrap_or(&self.worker)
    }

    pub(crate) fn for_task(&self, task: &TaskSpec, is_last_attempt: bool) -> &AgentChoice {
        let usual = self.others.get(&(task.role().to_owned(), task.agent));
        self.role(LAST_ATTEMPT).filter(|_| is_last_attempt).or(usual).unwrap_or(&self.worker)
    }

    /// Each member, and what it is called in the start-up lines.
    pub fn members(&self) -> impl Iterator<Item = (&str, &AgentChoice)> {
        std::iter::once((WORKER, &self.worker))
            .chain(self.others.iter().map(|((role, _), agent)| (role.as_str(), agent)))
    }

    /// The roles that a plan may give its tasks, each with its own instructions.
    pub(crate) fn task_roles(&self) -> Vec<(String, String)> {
        let roles = self.others.iter().filter(|((role, agent), _)| {
            agent.is_none() && ![PLANNER, LAST_ATTEMPT, REVIEWER].contains(&&**role)
        });
        roles
            .map(|((role, _), choice)| {
                (role.clone(), choice.instructions.clone().unwrap_or_default())
            })
            .collect()
    }

    pub(crate) fn require_role(&self, task: &TaskSpec) -> Result<()> {
        let roles = self.task_roles();
        let known: Vec<_> = roles.iter().map(|(role, _)| role.as_str()).chain([WORKER]).collect();
        if known.contains(&task.role()) {
            return Ok(());
        }
        Err(Problem::new(
            format!("`{}` has the unknown role `{}`", task.id, task.role()),
            suggest(task.role(), &known),
        ))
    }
}

impl Settings {
    pub(crate) fn crew<'a>(
        &self,
        tasks: impl Iterator<Item = &'a TaskSpec> + Clone,
    ) -> Result<Crew> {
        let role = |name: &str| self.all.roles.get(name).cloned().unwrap_or_default();
        let mut crew = Crew { worker: self.agent(&role(WORKER))?, others: BTreeMap::new() };
        // With a role for workers, the planner still gets the run's own agent and model.
        let planner = self.all.roles.contains_key(WORKER).then_some(PLANNER);
        for name in
            self.all.roles.keys().map(String::as_str).chain(planner).filter(|name| *name != WORKER)
        {
            crew.others.insert((name.to_owned(), None), self.agent(&role(name))?);
        }
        for task in tasks {
            crew.require_role(task)?;
            let key = (task.role().to_owned(), task.agent);
            if task.agent.is_some() && !crew.others.contains_key(&key) {
                crew.others.insert(
                    key,
                    self.agent(&Role {
                        agent: task.agent,
                        agent_command: None,
                        ..role(task.role())
                    })?,
                );
            }
        }
        Ok(crew)
    }

    /// The caps that roles set for themselves. What one leaves open is `worker_cap`'s.
    pub(super) fn role_caps(&self) -> BTreeMap<String, Cap> {
        let cap = |role: &Role| Cap {
            tokens: role.worker_tokens.map(|cap| cap.0),
            usd: role.worker_usd.map(|cap| cap.0),
        };
        self.all.roles.iter().map(|(name, role)| (name.clone(), cap(role))).collect()
    }
}
