//! A request to the gate: one commit to test, and all that its verdict depends on except the results.

use std::collections::{BTreeMap, BTreeSet};

use pleach_git::Oid;

use super::Candidate;
use crate::settings::Rule;

/// Why a commit is tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// One candidate, in its worker's slot, before it is queued.
    OwnCheck,
    /// The merged commit of a batch. This is the only test that lets anything land.
    Batch,
    /// Some tasks of a red batch, to find out whether a culprit is among them.
    Probe,
    /// A commit of the target that has not passed before: its first, or one that a person made.
    NewTarget,
    /// A commit of the target that has passed before, to see whether it still does.
    TargetAgain,
}

#[derive(Clone, Debug)]
pub(crate) struct TestRequest {
    pub purpose: Purpose,
    pub commit: Oid,
    /// The commit whose results are the baseline for this one's.
    pub parent: Oid,
    /// `parent` is an earlier batch, whose own test may not have ended yet.
    pub parent_is_batch: bool,
    /// Where the target stood when the run began. The tests in it are the user's.
    pub origin: Oid,
    /// The changes between `parent` and `commit`. Empty for a test of the target.
    pub candidates: Vec<Candidate>,
    /// The checks of landed tasks, which must still pass.
    pub kept_checks: Vec<String>,
    pub rule: Rule,
    /// The commit is the first of a new project, so the test command need not work yet.
    pub is_blank_project: bool,
    /// The ids of the tests that are known to be flaky.
    pub flakes: BTreeSet<String>,
    /// The ids of the tests that have already failed on this same code.
    pub failed_before: Vec<String>,
    /// The commit on which each measure was best, by its command. For any other, it is `parent`.
    pub best: BTreeMap<String, Oid>,
}

impl TestRequest {
    /// The commands to run: first the test command, then the checks.
    pub(super) fn commands(&self) -> Vec<String> {
        let test = match self.purpose {
            Purpose::OwnCheck => self.rule.own_check_command(),
            _ => self.rule.test.as_ref(),
        };
        let checks = self.candidates.iter().filter_map(|candidate| candidate.check.as_ref());
        let mut commands = Vec::new();
        for command in test.into_iter().chain(checks).chain(&self.kept_checks) {
            if !commands.contains(command) {
                commands.push(command.clone());
            }
        }
        commands
    }

    pub(super) fn test_command(&self) -> &str {
        self.rule.test.as_deref().unwrap_or_default()
    }

    /// Whether the same tests run as for the baseline, so that one that is missing has vanished.
    pub(super) fn runs_whole_suite(&self) -> bool {
        if self.purpose != Purpose::OwnCheck {
            return true;
        }
        self.rule.held_out.is_none() && self.rule.own_check_command() == self.rule.test.as_ref()
    }

    /// Whether its output must not reach a worker, because held-out tests ran.
    pub(super) fn hides_output(&self) -> bool {
        matches!(self.purpose, Purpose::Batch | Purpose::Probe) && self.rule.held_out.is_some()
    }

    /// The candidate, if it is tested alone. Only then can its waivers excuse a test result: in a
    /// larger batch, they would cover the other candidates too.
    pub(super) fn sole_candidate(&self) -> Option<&Candidate> {
        match self.candidates.as_slice() {
            [candidate] => Some(candidate),
            _ => None,
        }
    }
}
