//! The configuration of a run, checked against this machine before a token is spent.

use pleach_git::{Oid, Repo};
use pleach_meter::Cap;
use pleach_worker::protocol::{Agent, Harness, Policy};

use super::{checkout_paths, live_check, preflight, rule};
use crate::core::{RunState, Terms};
use crate::home::Home;
use crate::lead::{RunMode, RunRequest};
use crate::plan::{Plan, TaskSpec};
use crate::settings::{self, Crew, Layer, Rule, Settings, crew};
use crate::{Problem, Result};

const SETTINGS_DIFFER: &str = "pleach.toml here differs from the one that this run keeps, and is not used; \
     to use it, run `pleach resume --reload-settings`";

const SETTINGS_ADOPTED: &str = "the release that began this run stored only its rule, so all other settings are this checkout's; \
     to take the rule from here too, run `pleach resume --reload-settings`";

const LOOSER_TEST_EDITS: &str = "gate.test_edits in pleach.toml is not used, since a repository can only \
     make that rule stricter; to loosen it, give --test-edits";

pub(super) struct RunConfig {
    pub settings: Settings,
    /// The part that is journalled.
    pub terms: Terms,
    pub crew: Crew,
    /// What the sandbox allows.
    pub policy: Policy,
    /// The built-in agent's settings and extensions.
    pub harness: Harness,
    pub signs_commits: bool,
    /// What the start-up lines should tell the user.
    pub notes: Vec<String>,
}

impl RunConfig {
    pub fn for_new_run(
        repo: &Repo,
        request: &RunRequest,
        settings: Settings,
        origin: &Oid,
        plan: Option<&Plan>,
    ) -> Result<RunConfig> {
        let plan = plan.cloned().unwrap_or_default();
        let from_plan = Rule { test: plan.test, setup: plan.setup, ..Rule::default() };
        let rule = match request.order {
            RunMode::ProposeCommands { .. } => Rule::default(),
            _ => rule::resolve(repo, origin, &settings.all, &from_plan)?,
        };
        let terms = new_terms(request, &settings, rule);
        let tasks: Vec<&TaskSpec> = plan.tasks.iter().map(|task| &**task).collect();
        let mut config = RunConfig::check(repo, request, origin, settings, terms, &tasks)?;
        if config.settings.all.gate.test.is_none() && from_plan.test.is_none() {
            config.notes.extend(rule::passed_over(repo, origin, &config.terms.rule)?);
        }
        Ok(config)
    }

    /// The run keeps the rule and the project's settings that it has journalled, from whichever
    /// folder it is resumed. Only the request's flags change them, unless it asks for a reload.
    pub fn for_resumed_run(
        repo: &Repo,
        request: &RunRequest,
        state: &RunState,
    ) -> Result<RunConfig> {
        let earlier = &state.terms;
        let origin = &state.run.origin;
        let reloads = matches!(request.order, RunMode::ResumeReloading);
        let flags = request.flags.over(&earlier.flags)?;
        let project = match &earlier.project {
            Some(journalled) if !reloads => journalled.clone(),
            _ => settings::read_project_file(repo)?,
        };
        let mut settings = Settings::with_project(project, &flags, request.ignores_user_file)?;
        if earlier.forge.as_ref().is_some_and(|forge| forge.has_own_target) {
            settings.flag_test_edits_by_default();
        }
        let mut terms = earlier.clone();
        terms.flags = flags;
        if reloads {
            terms.rule = rule::resolve(repo, origin, &settings.all, &earlier.rule)?;
            terms.until_green = settings.all.until_green.unwrap_or(false);
        } else {
            terms.rule = earlier.rule.overridden_by(&request.flags, repo)?;
            terms.until_green = request.flags.until_green.unwrap_or(earlier.until_green);
        }
        terms.seeks_gains &= terms.rule.score.is_some();
        if state.has_pull_per_task() && terms.rule.score.is_some() {
            return Err(super::forge::no_common_branch("a score"));
        }
        let tasks: Vec<&TaskSpec> =
            state.board.tasks().filter(|task| !task.has_no_agent).map(|task| &*task.spec).collect();
        let mut config = RunConfig::check(repo, request, origin, settings, terms, &tasks)?;

        if earlier.project.is_none() && !reloads {
            config.notes.push(SETTINGS_ADOPTED.to_owned());
        }
        let file_here = settings::read_project_file(repo);
        if !file_here.is_ok_and(|file| file.is_same_as(&config.settings.project)) {
            config.notes.push(SETTINGS_DIFFER.to_owned());
        }
        Ok(config)
    }

    /// Checks that this machine has the agents, programs and sandbox that the settings need.
    fn check(
        repo: &Repo,
        request: &RunRequest,
        origin: &Oid,
        settings: Settings,
        terms: Terms,
        tasks: &[&TaskSpec],
    ) -> Result<RunConfig> {
        let needs_agent = !terms.is_for_submissions || !tasks.is_empty();
        let mut crew = Crew::default();
        if needs_agent || settings.names_an_agent() {
            match checked_crew(repo, request, &settings, &terms.rule, origin, tasks) {
                Ok(checked) => crew = checked,
                Err(problem) if needs_agent => return Err(problem),
                Err(problem) => tracing::info!(%problem, "the submissions go on with no agent"),
            }
        }
        require_programs(repo, origin, &settings, &terms.rule)?;
        let policy = sandbox_policy(repo, request, &settings, &terms.rule)?;
        let signs_commits = preflight::signs_commits(repo)?;
        require_tests_of_the_slot(repo, origin, &settings, &terms.rule, &policy)?;
        preflight::require_open_files(&settings.limits())?;
        if request.checks_providers {
            live_check::require_valid_keys(&crew)?;
        }
        let mut config = RunConfig::assemble(repo, origin, settings, terms, crew, policy)?;
        if needs_agent {
            config.notes.extend(preflight::uncommitted_files_note(repo)?);
        }
        if config.settings.project.gate.test_edits > Some(config.terms.rule.test_edits) {
            config.notes.push(LOOSER_TEST_EDITS.to_owned());
        }
        Ok(RunConfig { signs_commits, ..config })
    }

    /// Puts together parts that have each been checked, and fills in the rest of `terms` from them.
    pub fn assemble(
        repo: &Repo,
        origin: &Oid,
        settings: Settings,
        mut terms: Terms,
        crew: Crew,
        mut policy: Policy,
    ) -> Result<RunConfig> {
        let has_builtin_agent =
            crew.members().any(|(_, member)| matches!(member.agent, Agent::Builtin { .. }));
        let (harness, notes) = if has_builtin_agent {
            settings.harness(repo, origin, &mut policy)?
        } else {
            (Harness::default(), Vec::new())
        };
        terms.limits = settings.limits();
        if terms.limits.score_target.is_some() && terms.rule.score.is_none() {
            return Err(Problem::new(
                "a target is set for the score, but no command measures one",
                "Add --minimize CMD or --maximize CMD, or remove the target.",
            ));
        }
        terms.has_soft_cap = crew.members().any(|(_, member)| member.has_login());
        terms.has_reviewer = crew.role(crew::REVIEWER).is_some();
        terms.has_no_agent = crew.members().next().is_none();
        // The user's own file must not make `pleach submit` wait for ever.
        let keep_open =
            if terms.is_for_submissions { terms.flags.keep_open } else { settings.all.keep_open };
        terms.keeps_open = keep_open == Some(true);
        terms.remote = settings.remote.clone();
        terms.project = Some(settings.project.clone());

        let is_capped = terms.limits.run_cap != Cap::default() || terms.limits.deadline.is_some();
        if terms.plans_in_rounds() && !is_capped {
            let what =
                if terms.until_green { "--until-green" } else { "a run with a goal and a score" };
            return Err(Problem::new(
                format!(
                    "{what} keeps planning while it makes progress, so it needs a cap on the run"
                ),
                "Add --run-usd, --run-tokens or --deadline.",
            ));
        }
        Ok(RunConfig { settings, terms, crew, policy, harness, signs_commits: false, notes })
    }

    /// The values of providers' keys, and of every other variable whose name suggests a secret.
    pub fn secrets(&self) -> Vec<String> {
        let key_variables = self.settings.key_variables();
        let mut secrets = Vec::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            if key_variables.contains(&name) || pleach_worker::is_secret(&name) {
                secrets.push(value.to_string_lossy().trim().to_owned());
            }
        }
        secrets
    }
}

/// The terms of a new run, as far as they are known before [`RunConfig::assemble`].
pub(super) fn new_terms(request: &RunRequest, settings: &Settings, rule: Rule) -> Terms {
    let is_plan_only = request.order.is_plan_only();
    let is_for_submissions = matches!(request.order, RunMode::Submit(_));
    Terms {
        seeks_gains: rule.score.is_some() && matches!(request.order, RunMode::Goal(_)),
        rule,
        proposes_commands: matches!(request.order, RunMode::ProposeCommands { .. }),
        until_green: settings.all.until_green == Some(true) && !is_plan_only && !is_for_submissions,
        is_for_submissions,
        flags: request.flags.clone(),
        ..Terms::default()
    }
}

/// The agents of every role, each checked for its key and its program.
pub(super) fn checked_crew(
    repo: &Repo,
    request: &RunRequest,
    settings: &Settings,
    rule: &Rule,
    origin: &Oid,
    tasks: &[&TaskSpec],
) -> Result<Crew> {
    let crew = settings.crew(tasks.iter().copied())?;
    let is_resumed = matches!(request.order, RunMode::Resume | RunMode::ResumeReloading);
    if settings.has_local_workers() {
        for (_, member) in crew.members() {
            match &member.agent {
                Agent::Builtin { .. } => {}
                Agent::Outside { program, .. } => {
                    preflight::require_program("agent", program.name())?
                }
                Agent::Command { script, .. } => {
                    preflight::require_program("agent", script)?;
                    // Set-up, or a task that has landed since, could make a script that `origin` lacks.
                    if rule.setup.is_none() && !is_resumed {
                        preflight::require_committed(repo, origin, script)?;
                    }
                }
            }
        }
    }
    refuse_useless_flags(&request.flags, &crew)?;
    Ok(crew)
}

/// Checks for the programs that slots need on this machine, or in order to start on others.
pub(super) fn require_programs(
    repo: &Repo,
    origin: &Oid,
    settings: &Settings,
    rule: &Rule,
) -> Result<()> {
    if let Some(remote) = &settings.remote {
        preflight::require_launchable(repo, origin, &remote.launcher)?;
    }
    if !settings.has_local_slots() {
        return Ok(());
    }
    // Set-up comes first, and may be what installs the test program.
    match (&rule.setup, &rule.test) {
        (Some(setup), _) => preflight::require_program("set-up", setup),
        (None, Some(test)) => preflight::require_program("test", test),
        (None, None) => Ok(()),
    }
}

/// Checks that tests with no sandbox would not reach into the user's checkout.
pub(super) fn require_tests_of_the_slot(
    repo: &Repo,
    origin: &Oid,
    settings: &Settings,
    rule: &Rule,
    policy: &Policy,
) -> Result<()> {
    if policy.confinement.is_some() || !settings.has_local_slots() {
        return Ok(());
    }
    checkout_paths::refuse_tests_of_the_checkout(repo, origin, rule)
}

pub(super) fn sandbox_policy(
    repo: &Repo,
    request: &RunRequest,
    settings: &Settings,
    rule: &Rule,
) -> Result<Policy> {
    let mut hidden = Vec::new();
    hidden.extend(repo.checkout().map(ToOwned::to_owned));
    hidden.push(Home::of(repo).slots()?);
    hidden.extend(rule.held_out.clone());
    // A launcher may put a gate, with its held-out tests, on this very machine.
    if settings.remote.is_some() {
        match pleach_worker::remote_slots_folder() {
            Ok(folder) => hidden.push(folder),
            Err(error) => tracing::debug!(%error, "this machine has no folder for launched slots"),
        }
    }
    settings.policy(hidden, request.without_sandbox)
}

/// A flag that would do nothing must not leave the user believing that it protects them.
fn refuse_useless_flags(flags: &Layer, crew: &Crew) -> Result<()> {
    if flags.agent_login.is_some() && !crew.members().any(|(_, member)| member.has_login()) {
        return Err(Problem::new(
            "--agent-login is given, but no agent that has a login",
            "Add --agent claude, codex or opencode.",
        ));
    }
    let has_dollar_cap = flags.caps.worker_usd.is_some() || flags.caps.run_usd.is_some();
    for (_, member) in crew.members() {
        if has_dollar_cap && member.model.is_none() {
            let fix = if member.has_login() {
                "Cap tokens instead."
            } else {
                "Name its model with --model, or leave the cap out."
            };
            let cause = "a dollar cap is set, but the agent's calls would not pass the meter";
            return Err(Problem::new(cause, fix));
        }
    }
    Ok(())
}
