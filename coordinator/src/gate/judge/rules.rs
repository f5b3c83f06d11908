//! The gate's rules. Each function is one rule, and returns a setback if the commit breaks it.

use pleach_worker::protocol::{CommandResult, Exit};

use super::comparison::Comparison;
use super::wording::Wording;
use crate::core::{Setback, Tally, Waiver};
use crate::gate::Purpose;
use crate::gate::baseline::BaselineTest;
use crate::gate::results::{self, Outcome, Test};

/// pytest exits with this code when it finds no tests.
const PYTEST_NO_TESTS: Exit = Exit::Code(5);

/// The setback for the first rule that the commit breaks. `all_runs` has the candidates' checks.
pub(super) fn first_broken(now: &Comparison, all_runs: &[CommandResult]) -> Option<Setback> {
    if now.check.purpose == Purpose::NewTarget {
        return target_must_be_usable(now);
    }
    let suite_failure = nothing_new_may_fail(now)
        .or_else(|| no_test_may_be_lost(now))
        .or_else(|| the_count_may_not_drop(now));
    if let Some(setback) = suite_failure {
        // The target runs the same command, so it might fail in the same way.
        return Some(Setback { doubts_target: true, ..setback });
    }
    each_check_must_pass(now, all_runs).or_else(|| some_test_must_pass(now))
}

/// Work can start from a target that is green, has no tests yet, or is red under the ratchet.
fn target_must_be_usable(now: &Comparison) -> Option<Setback> {
    let found_no_tests =
        now.ran.exit == PYTEST_NO_TESTS && now.results.is_some() && now.tally() == Tally::default();
    let has_no_tests_yet = now.failures() == 0 && (now.check.is_blank_project || found_no_tests);
    if now.exited_0() || has_no_tests_yet || now.may_be_red() {
        return None;
    }
    Some(now.wording().command_failed())
}

fn nothing_new_may_fail(now: &Comparison) -> Option<Setback> {
    if now.named_results.is_some() && (now.exited_0() || now.may_be_red()) {
        return no_named_test_may_fail(now);
    }
    if is_command_result_acceptable(now) {
        return None;
    }
    Some(now.wording().command_failed())
}

/// Tests that passed must still pass, and so must new ones. Known flaky tests may fail.
fn no_named_test_may_fail(now: &Comparison) -> Option<Setback> {
    let mut failing = now.pairing.broken();
    for &test in &now.pairing.new {
        if test.outcome == Outcome::Failed && must_new_test_pass(now, test) {
            failing.push(test);
        }
    }
    for error in now.load_errors() {
        if !now.baseline.load_errors.contains(&error.id()) && must_new_test_pass(now, error) {
            failing.push(error);
        }
    }
    failing.retain(|test| !now.check.flakes.contains(&test.id()));

    let fails_without_a_failed_test = now.baseline.green && !now.exited_0() && now.failures() == 0;
    if failing.is_empty() && !fails_without_a_failed_test {
        return None;
    }
    Some(now.wording().tests_failed(&failing))
}

fn must_new_test_pass(now: &Comparison, test: &Test) -> bool {
    if now.check.sole_candidate().is_some_and(|candidate| candidate.adds_failing_tests) {
        return false;
    }
    // A red suite can hide tests behind an error. Those may fail when they first run.
    now.baseline.green || now.diffs.iter().any(|diff| diff.adds_test(&test.name))
}

/// Judges the command as a whole, where its failures can't be compared one by one.
fn is_command_result_acceptable(now: &Comparison) -> bool {
    let Comparison { check, baseline, .. } = now;
    if check.candidates.is_empty() && !baseline.green && baseline.tests.is_empty() {
        // This is the target, which was red when it was accepted. It need only still run.
        return check.is_blank_project || !now.could_not_run();
    }
    if check.purpose == Purpose::OwnCheck && now.ran.command != baseline.command {
        // `gate.quick` has no baseline. Its failures may all be old ones, which the gate will tell.
        return now.exited_0() || (!baseline.green && now.may_be_red());
    }
    // Some green suites report failures, and exit 0 all the same. There may be no more of those.
    let tolerated_failures = if baseline.green { baseline.failures } else { 0 };
    now.exited_0() && now.failures() <= tolerated_failures
}

/// No test may stop running without a waiver, not even a flaky one.
fn no_test_may_be_lost(now: &Comparison) -> Option<Setback> {
    let lost = lost_tests(now);
    let ids = |tests: &[&BaselineTest]| tests.iter().map(|test| test.id()).collect::<Vec<_>>();
    if has_suite_broken(now, &lost) {
        return Some(now.wording().suite_broke(ids(&lost)));
    }
    let user_tests: Vec<_> = lost.iter().copied().filter(|test| test.is_users).collect();
    if !user_tests.is_empty() {
        return Some(now.wording().user_tests_lost(ids(&user_tests)));
    }
    if lost.is_empty() {
        return None;
    }
    if now.exited_0() || were_removed_on_purpose(now, &lost) {
        Some(now.wording().run_tests_lost(ids(&lost)))
    } else {
        Some(now.wording().suite_broke(ids(&lost)))
    }
}

/// The tests that no longer run, and that no waiver or `edits_tests` covers.
fn lost_tests<'a>(now: &Comparison<'a>) -> Vec<&'a BaselineTest> {
    if !now.check.runs_whole_suite() || has_only_totals(now) {
        return Vec::new();
    }
    let mut lost = now.pairing.lost();
    if let (Some(candidate), [diff]) = (now.check.sole_candidate(), now.diffs) {
        lost.retain(|test| {
            !candidate.waivers.contains(&Waiver::LostTest(test.id()))
                && !diff.may_edit_test(&test.name)
        });
    }
    lost
}

/// Whether the runner crashed or left early, or tests went missing because a file no longer loads.
fn has_suite_broken(now: &Comparison, lost: &[&BaselineTest]) -> bool {
    if now.stopped_early() {
        let newly_hides_the_stop = now.exited_0() && !now.baseline.stopped_early;
        if !lost.is_empty() || newly_hides_the_stop {
            return true;
        }
    }
    !now.exited_0() && !now.load_errors().is_empty() && !were_removed_on_purpose(now, lost)
}

fn were_removed_on_purpose(now: &Comparison, tests: &[&BaselineTest]) -> bool {
    tests.iter().all(|test| now.diffs.iter().any(|diff| diff.removes_test(&test.name)))
}

/// Where the runner gives only totals, the number of passing tests stands in for their names.
fn the_count_may_not_drop(now: &Comparison) -> Option<Setback> {
    if !now.check.runs_whole_suite() || !has_only_totals(now) {
        return None;
    }
    let mut may_lose_run_tests = now.check.candidates.is_empty();
    if let (Some(candidate), [diff]) = (now.check.sole_candidate(), now.diffs) {
        if diff.uses_edits_tests() || candidate.waivers.contains(&Waiver::FewerUserTests) {
            return None;
        }
        may_lose_run_tests = candidate.waivers.contains(&Waiver::FewerRunTests);
    }
    let passed = now.tally().passed;
    if passed < now.baseline.user_test_count {
        return Some(now.wording().fewer_user_tests(passed, now.baseline.user_test_count));
    }
    if passed < now.baseline.passed && !may_lose_run_tests {
        return Some(now.wording().fewer_run_tests(passed, now.baseline.passed));
    }
    None
}

fn has_only_totals(now: &Comparison) -> bool {
    if now.baseline.tests.is_empty() {
        return true;
    }
    // A runner that names only failures seemed to name every test, as long as none passed.
    let names_only_failures = now.results.is_some() && now.named_results.is_none();
    names_only_failures && now.baseline.passed == 0
}

/// Each candidate's `check` must exit 0. If it reports tests, at least one must pass.
fn each_check_must_pass(now: &Comparison, all_runs: &[CommandResult]) -> Option<Setback> {
    for candidate in &now.check.candidates {
        let Some(command) = &candidate.check else { continue };
        let Some(ran) = all_runs.iter().find(|ran| ran.command == *command) else { continue };
        let results = results::read(ran);
        let wording = Wording::new(now.check, ran, results.as_ref());
        if !ran.exit.is_success() {
            return Some(wording.command_failed());
        }
        if results.as_ref().is_some_and(|results| results.tally.passed == 0) {
            return Some(wording.no_test_passed());
        }
    }
    None
}

/// A test command that exits 0 proves nothing if it ran no test.
fn some_test_must_pass(now: &Comparison) -> Option<Setback> {
    if !now.check.runs_whole_suite() || now.check.candidates.is_empty() || !now.exited_0() {
        return None;
    }
    if now.results.is_some() {
        if now.tally().passed == 0 {
            return Some(now.wording().no_test_passed());
        }
    } else if now.baseline.awaits_tests && !now.diffs.iter().any(|diff| diff.brings_tests()) {
        // With only an exit code to go by, a new project's first landing must at least bring tests.
        return Some(now.wording().no_test_code());
    }
    None
}
