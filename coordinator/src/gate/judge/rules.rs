//! The gate's rules. Each function is one rule, and returns a setback if the commit breaks it.

use pleach_worker::protocol::{CommandResult, Exit};

use super::comparison::Comparison;
use super::wording::Wording;
use crate::core::{Setback, Tally, Waiver};
use crate::gate::baseline::BaselineTest;
use crate::gate::results::{self, Outcome, Test};
use crate::gate::{Author, Purpose};

/// pytest exits with this code when it finds no tests.
const PYTEST_NO_TESTS: Exit = Exit::Code(5);

/// The setback for the first rule that the commit breaks. `all_runs` has the candidates' checks.
pub(super) fn first_broken(comparison: &Comparison, all_runs: &[CommandResult]) -> Option<Setback> {
    if comparison.request.purpose == Purpose::NewTarget {
        return target_must_be_usable(comparison);
    }
    let suite_failure = nothing_new_may_fail(comparison)
        .or_else(|| no_test_may_be_lost(comparison))
        .or_else(|| the_count_may_not_drop(comparison));
    if let Some(setback) = suite_failure {
        // The target runs the same command, so it might fail in the same way.
        return Some(Setback { doubts_target: true, ..setback });
    }
    each_check_must_pass(comparison, all_runs)
        .or_else(|| some_test_must_pass(comparison))
        .or_else(|| new_tests_may_not_be_flaky(comparison))
}

/// A flaky test guards nothing, so a candidate may not add one.
fn new_tests_may_not_be_flaky(comparison: &Comparison) -> Option<Setback> {
    let mut flaky = Vec::new();
    for test in &comparison.pairing.new {
        if test.outcome == Outcome::Passed
            && comparison.request.failed_before.contains(&test.id())
            && comparison.diffs.iter().any(|diff| diff.adds_test(&test.name))
        {
            flaky.push(test.id());
        }
    }
    if flaky.is_empty() { None } else { Some(comparison.wording().flaky_tests_added(flaky)) }
}

/// Work can start from a target that is green, has no tests yet, or is red under the ratchet.
fn target_must_be_usable(comparison: &Comparison) -> Option<Setback> {
    let found_no_tests = comparison.ran.exit == PYTEST_NO_TESTS
        && comparison.results.is_some()
        && comparison.tally() == Tally::default();
    let has_no_tests_yet =
        comparison.failures() == 0 && (comparison.request.is_blank_project || found_no_tests);
    if comparison.exited_0() || has_no_tests_yet || comparison.may_be_red() {
        return None;
    }
    Some(comparison.wording().command_failed())
}

fn nothing_new_may_fail(comparison: &Comparison) -> Option<Setback> {
    if comparison.named_results.is_some() && (comparison.exited_0() || comparison.may_be_red()) {
        return no_named_test_may_fail(comparison);
    }
    if is_command_result_acceptable(comparison) {
        return None;
    }
    Some(comparison.wording().command_failed())
}

/// Tests that passed must still pass, and so must new ones. Known flaky tests may fail.
fn no_named_test_may_fail(comparison: &Comparison) -> Option<Setback> {
    let mut failing = comparison.pairing.broken();
    for &test in &comparison.pairing.new {
        if test.outcome == Outcome::Failed && must_new_test_pass(comparison, test) {
            failing.push(test);
        }
    }
    for error in comparison.load_errors() {
        if !comparison.baseline.load_errors.contains(&error.id())
            && must_new_test_pass(comparison, error)
        {
            failing.push(error);
        }
    }
    failing.retain(|test| !comparison.request.flakes.contains(&test.id()));

    let fails_without_a_failed_test =
        comparison.baseline.green && !comparison.exited_0() && comparison.failures() == 0;
    if failing.is_empty() && !fails_without_a_failed_test {
        return None;
    }
    Some(comparison.wording().tests_failed(&failing))
}

fn must_new_test_pass(comparison: &Comparison, test: &Test) -> bool {
    if comparison.request.sole_candidate().is_some_and(|candidate| candidate.adds_failing_tests) {
        return false;
    }
    // A red suite can hide tests behind an error. Those may fail when they first run.
    comparison.baseline.green || comparison.diffs.iter().any(|diff| diff.adds_test(&test.name))
}

/// Judges the command as a whole, where its failures can't be compared one by one.
fn is_command_result_acceptable(comparison: &Comparison) -> bool {
    let Comparison { request, baseline, .. } = comparison;
    if request.candidates.is_empty() && !baseline.green && baseline.tests.is_empty() {
        // This is the target, which was red when it was accepted. It need only still run.
        return request.is_blank_project || !comparison.could_not_run();
    }
    if request.purpose == Purpose::OwnCheck && comparison.ran.command != baseline.command {
        // `gate.quick` has no baseline. Its failures may all be old ones, which the gate will tell.
        return comparison.exited_0() || (!baseline.green && comparison.may_be_red());
    }
    // Some green suites report failures, and exit 0 all the same. There may be no more of those.
    let tolerated_failures = if baseline.green { baseline.failures } else { 0 };
    comparison.exited_0() && comparison.failures() <= tolerated_failures
}

/// No test may stop running without a waiver, not even a flaky one.
fn no_test_may_be_lost(comparison: &Comparison) -> Option<Setback> {
    let lost = lost_tests(comparison);
    let ids = |tests: &[&BaselineTest]| tests.iter().map(|test| test.id()).collect::<Vec<_>>();
    if has_suite_broken(comparison, &lost) {
        return Some(comparison.wording().suite_broke(ids(&lost)));
    }
    let user_tests: Vec<_> = lost.iter().copied().filter(|test| test.is_users).collect();
    if !user_tests.is_empty() {
        return Some(comparison.wording().user_tests_lost(ids(&user_tests)));
    }
    if lost.is_empty() {
        return None;
    }
    if comparison.exited_0() || were_removed_on_purpose(comparison, &lost) {
        Some(comparison.wording().agent_tests_lost(ids(&lost)))
    } else {
        Some(comparison.wording().suite_broke(ids(&lost)))
    }
}

/// The tests that no longer run, and that no waiver, approved edit or `edits_tests` covers.
fn lost_tests<'a>(comparison: &Comparison<'a>) -> Vec<&'a BaselineTest> {
    if !comparison.request.runs_whole_suite() || has_only_totals(comparison) {
        return Vec::new();
    }
    let mut lost = comparison.pairing.lost();
    if let (Some(candidate), [diff]) = (comparison.request.sole_candidate(), comparison.diffs) {
        lost.retain(|test| {
            let is_excused = candidate.waivers.contains(&Waiver::LostTest(test.id()))
                || candidate.author == Author::Person
                || diff.may_edit_test(&test.name)
                || diff.may_remove_test(&test.name)
                || (test.is_users && diff.has_allowed_edits());
            !is_excused
        });
    }
    lost
}

/// Whether the runner crashed or left early, or tests went missing because a file no longer loads.
fn has_suite_broken(comparison: &Comparison, lost: &[&BaselineTest]) -> bool {
    if comparison.stopped_early() {
        let newly_hides_the_stop = comparison.exited_0() && !comparison.baseline.stopped_early;
        if !lost.is_empty() || newly_hides_the_stop {
            return true;
        }
    }
    !comparison.exited_0()
        && !comparison.load_errors().is_empty()
        && !were_removed_on_purpose(comparison, lost)
}

fn were_removed_on_purpose(comparison: &Comparison, tests: &[&BaselineTest]) -> bool {
    tests.iter().all(|test| comparison.diffs.iter().any(|diff| diff.removes_test(&test.name)))
}

/// Where the runner gives only totals, the number of passing tests stands in for their names.
fn the_count_may_not_drop(comparison: &Comparison) -> Option<Setback> {
    if !comparison.request.runs_whole_suite() || !has_only_totals(comparison) {
        return None;
    }
    let mut may_lose_agent_tests = comparison.request.candidates.is_empty();
    if let (Some(candidate), [diff]) = (comparison.request.sole_candidate(), comparison.diffs) {
        if diff.uses_edits_tests()
            || diff.has_allowed_edits()
            || candidate.waivers.contains(&Waiver::FewerUserTests)
        {
            return None;
        }
        may_lose_agent_tests = candidate.waivers.contains(&Waiver::FewerAgentTests);
    }
    let passed = comparison.tally().passed;
    if passed < comparison.baseline.user_test_count {
        return Some(
            comparison.wording().fewer_user_tests(passed, comparison.baseline.user_test_count),
        );
    }
    if passed < comparison.baseline.passed && !may_lose_agent_tests {
        return Some(comparison.wording().fewer_agent_tests(passed, comparison.baseline.passed));
    }
    None
}

fn has_only_totals(comparison: &Comparison) -> bool {
    if comparison.baseline.tests.is_empty() {
        return true;
    }
    // A runner that names only failures seemed to name every test, as long as none passed.
    let names_only_failures = comparison.results.is_some() && comparison.named_results.is_none();
    names_only_failures && comparison.baseline.passed == 0
}

/// Each candidate's `check` must exit 0. If it reports tests, at least one must pass. The
/// checks that landed tasks have left must exit 0 too.
fn each_check_must_pass(comparison: &Comparison, all_runs: &[CommandResult]) -> Option<Setback> {
    for candidate in &comparison.request.candidates {
        let Some(command) = &candidate.check else { continue };
        let Some(ran) = all_runs.iter().find(|ran| ran.command == *command) else { continue };
        let results = results::read(ran);
        let wording = Wording::new(comparison.request, ran, results.as_ref());
        if !ran.exit.is_success() {
            return Some(wording.command_failed());
        }
        if results.as_ref().is_some_and(|results| results.tally.passed == 0) {
            return Some(wording.no_test_passed());
        }
    }
    for ran in all_runs {
        let is_kept = comparison.request.kept_checks.contains(&ran.command)
            && ran.command != comparison.ran.command;
        if is_kept && !ran.exit.is_success() {
            let results = results::read(ran);
            let setback = Wording::new(comparison.request, ran, results.as_ref()).command_failed();
            // It is another task's check and may be flaky, so it gets the reruns that the suite does.
            return Some(Setback { doubts_target: true, ..setback });
        }
    }
    None
}

/// A test command that exits 0 proves nothing if it ran no test.
fn some_test_must_pass(comparison: &Comparison) -> Option<Setback> {
    if !comparison.request.runs_whole_suite()
        || comparison.request.candidates.is_empty()
        || !comparison.exited_0()
    {
        return None;
    }
    if comparison.results.is_some() {
        if comparison.tally().passed == 0 {
            return Some(comparison.wording().no_test_passed());
        }
    } else if comparison.baseline.awaits_tests
        && !comparison.diffs.iter().any(|diff| diff.brings_tests())
    {
        // With only an exit code to go by, a new project's first landing must at least bring tests.
        return Some(comparison.wording().no_test_code());
    }
    None
}
