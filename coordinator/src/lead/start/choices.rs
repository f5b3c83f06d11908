//! The settings of a run, checked against this machine before a token is spent.

use std::path::Path;

use pleach_git::{Oid, Repo};
use pleach_worker::protocol::{Agent, Harness, Policy};

use super::{preflight, target};
use crate::core::{Rule, Terms};
use crate::home::Home;
use crate::lead::{Order, Request};
use crate::plan::TaskSpec;
use crate::settings::{Crew, Layer, Settings, crew};
use crate::{Problem, Result};

pub(super) struct Choices {
    pub settings: Settings,
    pub crew: Crew,
    pub policy: Policy,
    pub harness: Harness,
    /// For the start-up lines.
    pub notes: Vec<String>,
    pub terms: Terms,
    pub signs_commits: bool,
}

impl Choices {
    pub fn check<'a>(
        repo: &Repo,
        request: &Request,
        flags: &Layer,
        origin: &Oid,
        fallback: &Rule,
        tasks: impl Iterator<Item = &'a TaskSpec> + Clone,
    ) -> Result<Choices> {
        let settings = Settings::load(repo, flags, request.ignores_user_file)?;
        let rule = settings.rule(repo, origin, fallback)?;
        let crew = crew(repo, request, &settings, &rule, origin, tasks)?;
        require_programs(repo, origin, &settings, &rule)?;
        let policy = policy(repo, request, &settings, &rule)?;
        let signs_commits = preflight::signs_commits(repo)?;
        let choices = Choices::of(repo, request, flags, origin, settings, (crew, rule, policy))?;
        Ok(Choices { signs_commits, ..choices })
    }

    /// Puts together the parts that have each been checked.
    pub fn of(
        repo: &Repo,
        request: &Request,
        flags: &Layer,
        origin: &Oid,
        settings: Settings,
        (crew, rule, mut policy): (Crew, Rule, Policy),
    ) -> Result<Choices> {
        let has_builtin =
            crew.members().any(|(_, member)| matches!(member.agent, Agent::Builtin { .. }));
        let (harness, notes) = has_builtin
            .then(|| settings.harness(repo, origin, &mut policy))
            .transpose()?
            .unwrap_or_default();
        let has_soft_cap = crew.members().any(|(_, member)| member.has_login());
        let (limits, has_reviewer) = (settings.limits(), crew.role(crew::REVIEWER).is_some());
        let until_green = settings.until_green() && !matches!(request.order, Order::PlanOnly(_));
        if until_green && limits.run_cap == Default::default() && limits.deadline.is_none() {
            let cause =
                "--until-green goes on for as long as it gains, so it needs a cap on the run";
            return Err(Problem::new(cause, "Add --run-usd, --run-tokens or --deadline."));
        }
        let terms = Terms {
            rule,
            limits,
            has_soft_cap,
            has_reviewer,
            until_green,
            remote: settings.remote.clone(),
            flags: flags.clone(),
        };
        Ok(Choices { signs_commits: false, settings, crew, policy, harness, notes, terms })
    }
}

/// The gate's rule as the project's committed files alone would make it.
pub fn detected_rule(repo: &Repo) -> Result<Rule> {
    let tip = target::starting_commit(repo, None)?;
    flags_alone(repo, &Layer::default())?.rule(repo, &tip, &Rule::default())
}

/// Settings from no file: with no checkout there is no `pleach.toml`.
pub(super) fn flags_alone(repo: &Repo, flags: &Layer) -> Result<Settings> {
    Settings::load(&Repo::at(repo.common_dir().to_owned()), flags, true)
}

pub(super) fn crew<'a>(
    repo: &Repo,
    request: &Request,
    settings: &Settings,
    rule: &Rule,
    origin: &Oid,
    tasks: impl Iterator<Item = &'a TaskSpec> + Clone,
) -> Result<Crew> {
    let crew = settings.crew(tasks)?;
    for (_, member) in crew.members() {
        match &member.agent {
            Agent::Builtin { .. } => {}
            _ if !settings.has_local_workers() => {}
            Agent::Outside { program, .. } => preflight::require_program("agent", program.name())?,
            Agent::Command { script, .. } => {
                preflight::require_program("agent", script)?;
                if rule.setup.is_none() && !matches!(request.order, Order::Resume) {
                    preflight::require_committed(repo, origin, script)?;
                }
            }
        }
    }
    require_meaningful(&request.flags, &crew)?;
    Ok(crew)
}

/// What slots need on this machine, or in order to start on others.
pub(super) fn require_programs(
    repo: &Repo,
    origin: &Oid,
    settings: &Settings,
    rule: &Rule,
) -> Result<()> {
    if let Some(remote) = &settings.remote {
        preflight::require_launchable(repo, origin, &remote.launcher)?;
    }
    // Set-up comes first, and may be what installs the test program.
    match (&rule.setup, &rule.test) {
        _ if !settings.has_local_slots() => Ok(()),
        (Some(setup), _) => preflight::require_program("set-up", setup),
        (None, Some(test)) => preflight::require_program("test", test),
        (None, None) => Ok(()),
    }
}

pub(super) fn policy(
    repo: &Repo,
    request: &Request,
    settings: &Settings,
    rule: &Rule,
) -> Result<Policy> {
    let checkout = repo.checkout().map(Path::to_owned);
    let hidden = checkout.into_iter().chain([Home::of(repo).slots()?]).chain(rule.held_out.clone());
    // A launcher may put a gate, with its held-out tests, on this very machine.
    let launched = settings.remote.as_ref().and_then(|_| pleach_worker::remote_slots_folder().ok());
    settings.policy(hidden.chain(launched).collect(), request.without_sandbox)
}

/// A flag that would do nothing must not leave the user believing that it protects them.
fn require_meaningful(flags: &Layer, crew: &Crew) -> Result<()> {
    if flags.agent_login.is_some() && !crew.members().any(|(_, member)| member.has_login()) {
        return Err(Problem::new(
            "--agent-login is given, but no agent that has a login",
            "Add --agent claude, codex or opencode.",
        ));
    }
    let unmetered = crew.members().map(|(_, member)| member).find(|member| member.model.is_none());
    match unmetered.filter(|_| flags.caps.worker_usd.or(flags.caps.run_usd).is_some()) {
        None => Ok(()),
        Some(member) => Err(Problem::new(
            "a dollar cap is set, but the agent's calls would not pass the meter",
            if member.has_login() {
                "Cap tokens instead."
            } else {
                "Name its model with --model, or leave the cap out."
            },
        )),
    }
}
