//! What to type for work that has stopped. Every screen gives the same advice.

use std::collections::BTreeSet;

use pleach_coordinator::amount::Count;
use pleach_coordinator::core::{ReasonCode, State, TaskState};

use crate::sight::Sight;

/// The command that lets a task go on, after the one that shows what is to be judged first.
pub fn advice(sight: &Sight, id: &str, code: ReasonCode) -> Option<String> {
    let command = command(sight, id, code)?;
    Some(if code.can_be_approved() {
        format!("pleach why {id}, and if you agree: {command}")
    } else if code.task_state() == TaskState::Failed {
        format!("pleach why {id}, and to try again: {command}")
    } else {
        command
    })
}

/// The command that lets a task go on. A skipped one needs none of its own.
pub(super) fn command(sight: &Sight, id: &str, code: ReasonCode) -> Option<String> {
    let retry = format!("pleach retry {id}");
    let go_on = if sight.lead_is_alive { &retry } else { "pleach resume" };
    Some(match code {
        ReasonCode::DependencyFailed => return None,
        ReasonCode::Question => format!("pleach tell {id} \"YOUR ANSWER\""),
        ReasonCode::CheckoutInTheWay => format!("commit or move what is in the way, then: {go_on}"),
        ReasonCode::Deadline => "pleach resume".into(),
        _ if code.can_be_approved() => format!("pleach approve {id}"),
        _ => raise_caps(&sight.state, sight.lead_is_alive, [(id, code)]).unwrap_or(retry),
    })
}

/// The commands that double each cap which stopped one of these workers, if any did.
pub(super) fn raise_caps<'a>(
    state: &State,
    lead_is_alive: bool,
    stopped: impl IntoIterator<Item = (&'a str, ReasonCode)>,
) -> Option<String> {
    let raises = stopped.into_iter().filter_map(|(id, code)| Raise::of(state, id, code));
    let raises = Some(raises.collect::<BTreeSet<_>>()).filter(|raises| !raises.is_empty())?;
    let (mut commands, mut resume) = (Vec::new(), "pleach resume".to_owned());
    for raise in raises {
        match raise.flag().filter(|_| !lead_is_alive) {
            Some(flag) => resume += &format!(" {flag}"),
            None => commands.push(format!("pleach set {} {}", raise.key(), raise.to)),
        }
    }
    commands.extend((!lead_is_alive).then_some(resume));
    Some(commands.join(" && "))
}

/// A cap, at twice what it is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Raise<'a> {
    role: Option<&'a str>,
    name: &'static str,
    pub to: String,
}

impl<'a> Raise<'a> {
    pub fn of(state: &'a State, worker: &str, code: ReasonCode) -> Option<Raise<'a>> {
        let (own, run) = (state.cap_of(worker), state.terms.limits.run_cap);
        let tokens = |cap: u64| Count(cap.saturating_mul(2)).to_string();
        let usd = |cap: f64| (cap * 2.0).to_string();
        let role = |in_dollars| state.capping_role(worker, in_dollars);
        let (role, name, to) = match code {
            ReasonCode::WorkerTokens => (role(false), "worker_tokens", tokens(own.tokens?)),
            ReasonCode::WorkerUsd => (role(true), "worker_usd", usd(own.usd?)),
            ReasonCode::RunTokens => (None, "run_tokens", tokens(run.tokens?)),
            ReasonCode::RunUsd => (None, "run_usd", usd(run.usd?)),
            _ => return None,
        };
        Some(Raise { role, name, to })
    }

    pub fn key(&self) -> String {
        let role = self.role.map(|role| format!("roles.{role}.")).unwrap_or_default();
        super::shell_word(&(role + self.name))
    }

    /// No flag reaches a role's own cap.
    pub fn flag(&self) -> Option<String> {
        self.role.is_none().then(|| format!("--{} {}", self.name.replace('_', "-"), self.to))
    }
}
