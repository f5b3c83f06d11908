//! Works out the gate's rule when a run starts.

use pleach_git::{Oid, Repo};

use crate::project::detect;
use crate::settings::{Layer, Rule};
use crate::{Result, branches, gate};

/// The gate's rule as the project's committed files alone would make it.
pub fn detected_rule(repo: &Repo) -> Result<Rule> {
    let tip = branches::starting_commit(repo, None)?;
    resolve(repo, &tip, &Layer::default(), &Rule::default())
}

/// Makes the rule from the settings. The test and set-up commands that they leave open come from
/// `fallback`, such as a plan's, or else from the project's files at `origin`.
pub(super) fn resolve(
    repo: &Repo,
    origin: &Oid,
    settings: &Layer,
    fallback: &Rule,
) -> Result<Rule> {
    let given_test = settings.gate.test.as_deref().or(fallback.test.as_deref());
    let detected = detect::commands(repo, origin, given_test)?;
    let is_test_from_plan = settings.gate.test.is_none() && detected.test.is_none();
    let commands = Rule {
        test: fallback.test.clone().or(detected.test),
        setup: fallback.setup.clone().or(detected.setup.clone()),
        results: detected.results,
        ..Rule::default()
    };
    let mut rule = commands.overridden_by(settings, repo)?;
    rule.is_setup_detected = rule.setup.is_some() && rule.setup == detected.setup;
    rule.new_project = fallback.new_project
        || gate::is_new_project(repo, origin, rule.test.as_deref(), is_test_from_plan)?;
    Ok(rule)
}

/// Says which manifests a detected test command does not use. It is `None` for any other command.
pub(super) fn passed_over(repo: &Repo, origin: &Oid, rule: &Rule) -> Result<Option<String>> {
    let detected = detect::commands(repo, origin, None)?;
    Ok(if detected.test == rule.test { detected.passed_over } else { None })
}
