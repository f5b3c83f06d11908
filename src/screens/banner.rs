//! Prints the first lines of a run: what it will do, with which agents, and who pays.

use pleach_coordinator::core::{ForgeTerms, RunState};
use pleach_coordinator::settings::{AgentChoice, Crew, PullMode, RemoteSlots};
use pleach_coordinator::text::counted;
use pleach_worker::protocol::Policy;

use super::format::format_cap;
use crate::terminal::{self, BOLD, one_line, paint};

pub(super) fn print(state: &RunState, crew: &Crew, policy: &Policy, notes: &[String]) {
    print_target_and_commands(state);
    if let Some(forge) = &state.terms.forge {
        print_field("forge", &describe_forge(forge));
    }
    print_agents(crew);
    let is_metered = crew.members().any(|(_, agent)| agent.model.is_some() || agent.has_login());
    if is_metered {
        print_field("caps", &describe_caps(state));
    }
    let remote = state.terms.remote.as_ref();
    if let Some(remote) = remote {
        print_field("remote", &remote.to_string());
    }
    let has_local_slots = remote.is_none_or(|remote| remote.slots != RemoteSlots::All);
    if has_local_slots {
        print_field("sandbox", &describe_sandbox(state, policy));
    }
    for note in notes {
        print_field("note", note);
    }
}

fn print_field(label: &str, text: &str) {
    let label = paint(BOLD, format_args!("{label:>7}"));
    terminal::print_progress(format_args!("{label} {}", one_line(text)));
}

fn print_target_and_commands(state: &RunState) {
    let rule = &state.terms.rule;
    let target = format!("{} at {}", state.run.into, state.queue.tip.short());
    if state.run.plan_only {
        print_field("plan", &format!("for {target}"));
    } else {
        let workers = counted(state.terms.limits.workers, "worker");
        let crew = if state.terms.has_no_agent { "no agent" } else { &workers };
        print_field("run", &format!("{}, into {target}, with {crew}", state.run.id));
        print_field("test", rule.test.as_deref().unwrap_or("none yet; the plan will give one"));
    }
    for measure in rule.measures() {
        let label = if rule.score.as_ref() == Some(measure) { "score" } else { "limit" };
        print_field(label, &format!("{} ({} is better)", measure.command, measure.better.name()));
    }
    if let Some(setup) = &rule.setup {
        print_field("setup", setup);
    }
}

fn describe_forge(forge: &ForgeTerms) -> String {
    let ForgeTerms { remote, base, branch_prefix, .. } = forge;
    let mut text = match forge.pull_requests {
        Some(PullMode::Run) => {
            format!("one pull request into {remote}'s {base}, from {branch_prefix}all")
        }
        Some(PullMode::Task) => {
            format!("a pull request into {remote}'s {base} for each task, from {branch_prefix}TASK")
        }
        None => format!("nothing is pushed to {remote}"),
    };
    if let Some(label) = &forge.label {
        text += &format!("; issues labelled {label} become tasks");
    }
    text
}

fn print_agents(crew: &Crew) {
    let has_several_roles = crew.members().count() > 1;
    for (role, agent) in crew.members() {
        let description = describe_agent(agent);
        if has_several_roles {
            print_field("agent", &format!("{role}: {description}"));
        } else {
            print_field("agent", &description);
        }
    }
}

fn describe_agent(agent: &AgentChoice) -> String {
    let name = agent.name();
    match &agent.model {
        Some(model) => {
            let billing = match model.provider.key_env() {
                Some(variable) => format!("billed to {variable}"),
                None if model.provider.has_key_command() => {
                    "with a key from its key_command".into()
                }
                None => "with no key".into(),
            };
            format!("{name}, with {}, {billing}", model.describe())
        }
        None if agent.has_login() => format!(
            "{name}, billed to its own login, which pleach never reads; \
             it gets its config folder and the network"
        ),
        None => "your command, with no model set, so whatever it spends is not metered".into(),
    }
}

fn describe_caps(state: &RunState) -> String {
    let worker_cap = format_cap(state.terms.limits.worker_cap);
    let run_cap = format_cap(state.terms.limits.run_cap);
    let mut text = format!("{worker_cap} for each worker; {run_cap} for the run");
    if state.terms.has_soft_cap {
        text += " (soft: by reported usage, so they can be exceeded)";
    }
    text
}

fn describe_sandbox(state: &RunState, policy: &Policy) -> String {
    let mut text = pleach_worker::sandbox::describe(policy);
    let blocks_network = policy.confinement.is_some() && !policy.network;
    if blocks_network && state.terms.has_soft_cap {
        text += "; agents on their own login have the network";
    }
    text
}
