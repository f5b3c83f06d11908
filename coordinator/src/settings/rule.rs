//! The gate's rule: what a commit must do in order to land.

use std::path::{Path, PathBuf};

use pleach_git::Repo;
use pleach_locks::PathPattern;
use serde::{Deserialize, Serialize};

use super::{Layer, Measure};
use crate::project::filters;
use crate::{Problem, Result};

/// What happens when a task edits the user's tests without `edits_tests`. The strictest comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestEdits {
    /// The task waits for approval, unless it only adds to the tests.
    #[default]
    Hold,
    /// The edit lands if the original tests still pass on the new code.
    Prove,
    /// The edit lands, and reports list it.
    Flag,
}

/// It is journalled when a run starts, and never read from a worker's files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rule {
    /// The test command. `None` until the plan of a new project supplies it.
    pub test: Option<String>,
    /// The command for a worker's own check, in place of `test`.
    pub quick: Option<String>,
    /// The command that runs just the tests named in the file `$PLEACH_TESTS`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<String>,
    /// Every conflict goes back to its agent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leaves_conflicts: bool,
    /// The command that makes a worktree ready to build.
    pub setup: Option<String>,
    /// pleach would choose this very command, and so knows what it reads.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_setup_detected: bool,
    /// A glob for the results files that the test command writes.
    pub results: Option<String>,
    /// Files that no task may change without approval.
    pub protect: Vec<PathPattern>,
    #[serde(skip_serializing_if = "TestEdits::is_default")]
    pub test_edits: TestEdits,
    /// A folder of tests that only gate slots are shown.
    pub held_out: Option<PathBuf>,
    /// The target may be red, as long as no passing test is lost.
    pub ratchet: bool,
    /// The project has no tests yet, so the test command need not work before the first landing.
    pub new_project: bool,
    /// The number that each task must make better.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<Measure>,
    /// The numbers that no task may make worse.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<Measure>,
    /// How often one comparison of two commits may run a measure's command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_scoring_runs: Option<u16>,
}

impl TestEdits {
    fn is_default(&self) -> bool {
        *self == TestEdits::default()
    }
}

impl Rule {
    pub(crate) fn own_check_command(&self) -> Option<&String> {
        self.quick.as_ref().or(self.test.as_ref())
    }

    /// The score, and then the limits.
    pub fn measures(&self) -> impl Iterator<Item = &Measure> {
        self.score.iter().chain(&self.limits)
    }

    pub(crate) fn has_measures(&self) -> bool {
        self.measures().next().is_some()
    }

    /// Whether an own check would run and show just what the gate does. Held-out tests hide its output.
    pub(crate) fn has_one_test_command(&self) -> bool {
        self.quick.is_none() && self.held_out.is_none()
    }

    /// Whether there is a command for [`Rule::command_for`] to give.
    pub(crate) fn can_pick_tests(&self) -> bool {
        self.command_for(&[]).is_some()
    }

    /// The command that runs just the tests with these ids. An empty `only` turns that off.
    pub(crate) fn command_for(&self, tests: &[String]) -> Option<String> {
        match &self.only {
            Some(only) if only.trim().is_empty() => None,
            Some(only) => Some(only.clone()),
            None => filters::command_for(self.test.as_deref()?, tests),
        }
    }

    /// The settings with which another run tests as this one did.
    pub(crate) fn as_settings(&self) -> Layer {
        let mut settings = Layer { allow_red: Some(self.ratchet), ..Layer::default() };
        settings.gate.test = self.test.clone();
        settings.gate.results = self.results.clone();
        settings.gate.held_out = self.held_out.clone();
        settings.worktree.setup = self.setup.clone();
        settings
    }

    /// This rule, changed wherever `settings` sets something.
    pub(crate) fn overridden_by(&self, settings: &Layer, repo: &Repo) -> Result<Rule> {
        let gate = settings.gate.clone();
        let own = self.clone();
        let setup = settings.worktree.setup.clone().or(own.setup.clone());
        let held_out = match gate.held_out.or(own.held_out) {
            Some(folder) => Some(held_out_folder(repo, &folder)?),
            None => None,
        };
        let rule = Rule {
            test: gate.test.or(own.test),
            quick: gate.quick.or(own.quick),
            only: gate.only.or(own.only),
            leaves_conflicts: gate
                .settle_conflicts
                .map_or(own.leaves_conflicts, |settles| !settles),
            is_setup_detected: own.is_setup_detected && setup == own.setup,
            // An empty command turns set-up off.
            setup: setup.filter(|setup| !setup.trim().is_empty()),
            results: gate.results.or(own.results),
            protect: gate.protect.unwrap_or(own.protect),
            test_edits: gate.test_edits.unwrap_or(own.test_edits),
            held_out,
            ratchet: settings.allow_red.unwrap_or(own.ratchet)
                || settings.until_green == Some(true),
            new_project: own.new_project,
            score: settings.score.measure()?.or(own.score),
            limits: gate.limit.unwrap_or(own.limits),
            max_scoring_runs: settings.score.max_runs.or(own.max_scoring_runs),
        };
        if rule.measures().any(|measure| measure.command.trim().is_empty()) {
            return Err(Problem::new(
                "a scoring command is empty",
                "Give one that prints a number as its last line.",
            ));
        }
        Ok(rule)
    }
}

/// The folder's absolute path. It must lie outside the checkout, where no worker can see it.
fn held_out_folder(repo: &Repo, folder: &Path) -> Result<PathBuf> {
    if let Ok(absolute) = folder.canonicalize()
        && absolute.is_dir()
    {
        let overlaps_checkout = repo.checkout().is_some_and(|checkout| {
            absolute.starts_with(checkout) || checkout.starts_with(&absolute)
        });
        if !overlaps_checkout {
            return Ok(absolute);
        }
    }
    Err(Problem::new(
        format!(
            "the held-out tests at {} are not a folder outside the repository",
            folder.display()
        ),
        "Put them in one, laid out as they would be in the repository.",
    ))
}
