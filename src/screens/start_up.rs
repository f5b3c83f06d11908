//! The lines with which a run starts: what it will do, with whom, and on whose bill.

use pleach_coordinator::amount::{Count, Dollars};
use pleach_coordinator::core::State;
use pleach_coordinator::settings::{AgentChoice, Crew, RemoteSlots};
use pleach_coordinator::text::counted;
use pleach_meter::Cap;
use pleach_worker::protocol::Policy;

use crate::terminal::{self, BOLD, line, paint};

pub(super) fn announce(state: &State, crew: &Crew, policy: &Policy, notes: &[String]) {
    let (limits, rule) = (&state.terms.limits, &state.terms.rule);
    let say = |label: &str, text: &str| {
        terminal::progress(format_args!(
            "{} {}",
            paint(BOLD, format_args!("{label:>7}")),
            line(text)
        ))
    };
    let place = format!("{} at {}", state.run.into, state.queue.tip.short());
    if state.run.plan_only {
        say("plan", &format!("for {place}"));
    } else {
        say(
            "run",
            &format!("{}, into {place}, with {}", state.run.id, counted(limits.workers, "worker")),
        );
        say("test", rule.test.as_deref().unwrap_or("none yet; the plan will give one"));
    }
    rule.setup.iter().for_each(|setup| say("setup", setup));
    for (role, member) in crew.members() {
        let role = if crew.members().count() > 1 { format!("{role}: ") } else { String::new() };
        say("agent", &format!("{role}{}", billing(member)));
    }
    if crew.members().any(|(_, member)| member.model.is_some() || member.has_login()) {
        let soft = if state.terms.has_soft_cap {
            " (soft: by reported usage, so they can be passed)"
        } else {
            ""
        };
        say(
            "caps",
            &format!(
                "{} for each worker; {} for the run{soft}",
                cap(limits.worker_cap),
                cap(limits.run_cap)
            ),
        );
    }
    let remote = state.terms.remote.as_ref();
    remote.iter().for_each(|remote| say("remote", &remote.to_string()));
    if remote.is_none_or(|remote| remote.slots != RemoteSlots::All) {
        let is_opened = state.terms.has_soft_cap && policy.confinement.is_some() && !policy.network;
        let login = if is_opened { "; agents on their own login have the network" } else { "" };
        say("sandbox", &(pleach_worker::sandbox::describe(policy) + login));
    }
    notes.iter().for_each(|note| say("note", note));
}

fn billing(member: &AgentChoice) -> String {
    let name = member.name();
    match &member.model {
        Some(model) => {
            let key = model
                .provider
                .key_env()
                .map_or("with no key".into(), |key| format!("billed to {key}"));
            format!("{name}, with {} at {}, {key}", model.name, model.provider.base_url())
        }
        None if member.has_login() => {
            format!(
                "{name}, billed to its own login, which pleach never reads; it gets its config folder and the network"
            )
        }
        None => "your command, with no model set, so whatever it spends is not metered".into(),
    }
}

pub(super) fn cap(cap: Cap) -> String {
    let tokens = cap.tokens.map(|tokens| format!("{} tokens", Count(tokens)));
    let parts: Vec<_> =
        tokens.into_iter().chain(cap.usd.map(|usd| Dollars(usd).to_string())).collect();
    if parts.is_empty() { "none".into() } else { parts.join(" and ") }
}
