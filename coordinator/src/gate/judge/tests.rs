//! One table for each rule of docs/gate.md that depends on test results.
//!
//! Each row gives the target's results, a candidate's diff and results, and the verdict. The
//! target's results go through `judge` too, to become the baseline.

use std::collections::BTreeSet;

use pleach_git::{ChangeKind, Oid};
use pleach_worker::protocol::{CommandResult, Exit};

use super::{Judgement, failed_setup, judge};
use crate::core::{Setback, Waiver, Work};
use crate::gate::baseline::Baseline;
use crate::gate::diff_facts::{DiffFacts, FileChange};
use crate::gate::{Candidate, Purpose, TestRequest};
use crate::settings::Rule;

const TEST: &str = "run-tests";
const CHECK: &str = "run-check";
const TEST_FILE: &str = "tests/test_a.py";
const ONE: &str = "def test_one(): pass\n";
const ONE_AND_TWO: &str = "def test_one(): pass\ndef test_two(): pass\n";

/// A commit to judge, and its baseline.
struct Case {
    request: TestRequest,
    baseline: Baseline,
    diffs: Vec<DiffFacts>,
    check_run: Option<CommandResult>,
}

fn oid(digit: &str) -> Oid {
    digit.repeat(40).try_into().unwrap()
}

fn ran(code: i32, output: &str) -> CommandResult {
    CommandResult {
        command: TEST.into(),
        exit: Exit::Code(code),
        output: output.into(),
        reports: Vec::new(),
        report_paths: Vec::new(),
    }
}

/// A runner that gives only an exit code.
fn exits(code: i32) -> CommandResult {
    ran(code, "")
}

/// A runner that names each test. `one` passes, `!one` fails, and `~one` is skipped.
fn named(tests: &str) -> CommandResult {
    let tests: Vec<_> = tests.split_whitespace().collect();
    let mut output = format!("TAP version 13\n1..{}\n", tests.len());
    for (index, test) in tests.iter().enumerate() {
        let number = index + 1;
        output += &match test.split_at(1) {
            ("!", name) => format!("not ok {number} - test_{name}\n# the secret reason\n"),
            ("~", name) => format!("ok {number} - test_{name} # SKIP\n"),
            _ => format!("ok {number} - test_{test}\n"),
        };
    }
    ran(i32::from(output.contains("not ok")), &output)
}

/// A runner that gives only totals.
fn totals(passed: usize, failed: usize) -> CommandResult {
    ran(i32::from(failed > 0), &format!("{failed} failed, {passed} passed in 0.01s\n"))
}

/// pytest, whose summary lines name each test's file.
fn pytest(code: i32, lines: &[&str], totals: &str) -> CommandResult {
    let heading =
        "=========================== short test summary info ============================";
    let lines = lines.join("\n");
    ran(code, &format!("{heading}\n{lines}\n========= {totals} in 0.01s =========\n"))
}

fn exiting(code: i32, ran: CommandResult) -> CommandResult {
    CommandResult { exit: Exit::Code(code), ..ran }
}

/// The run stops after its first test, though it had planned two.
fn cut_off(code: i32) -> CommandResult {
    ran(code, "TAP version 13\n1..2\nok 1 - test_one\n")
}

/// The first test of a target.
fn target() -> Case {
    let request = TestRequest {
        best: Default::default(),
        kept_checks: Vec::new(),
        purpose: Purpose::NewTarget,
        commit: oid("1"),
        parent: oid("1"),
        parent_is_batch: false,
        origin: Oid::try_from("0".repeat(40)).unwrap(),
        candidates: Vec::new(),
        rule: Rule { test: Some(TEST.into()), ..Rule::default() },
        is_blank_project: false,
        failed_before: Vec::new(),
        flakes: BTreeSet::new(),
    };
    Case { request, baseline: Baseline::default(), diffs: Vec::new(), check_run: None }
}

/// A batch of one candidate, on a target that gave these results.
fn after(results: CommandResult) -> Case {
    target().landed(results)
}

fn ratchet_after(results: CommandResult) -> Case {
    target().with(|request| request.rule.ratchet = true).landed(results)
}

fn blank_project() -> Case {
    target().with(|request| request.is_blank_project = true)
}

impl Case {
    fn with(mut self, change: impl FnOnce(&mut TestRequest)) -> Case {
        change(&mut self.request);
        self
    }

    /// The next batch, once this commit has passed with these results.
    fn landed(self, results: CommandResult) -> Case {
        let Judgement::Pass { baseline, .. } = self.judge(results) else { panic!("it must pass") };
        let request = TestRequest {
            purpose: Purpose::Batch,
            commit: oid("2"),
            candidates: Vec::new(),
            is_blank_project: false,
            ..self.request
        };
        Case { request, baseline, diffs: Vec::new(), check_run: None }.and_another_candidate()
    }

    fn and_another_candidate(mut self) -> Case {
        self.request.candidates.push(Candidate {
            author: crate::gate::Author::Agent,
            demand: crate::gate::Demand::Gain,
            merges: None,
            may_fast_forward: false,
            test_edits: None,
            id: "task".into(),
            title: String::new(),
            plain_message: None,
            list: None,
            message: String::new(),
            branch: String::new(),
            work: Work { base: oid("1"), commit: oid("2") },
            check: None,
            edits_tests: Vec::new(),
            adds_failing_tests: false,
            waivers: BTreeSet::new(),
        });
        self.diffs.push(DiffFacts::default());
        self
    }

    /// Adds a file to the first candidate's diff.
    fn changes(mut self, path: &str, old: &str, new: &str) -> Case {
        let kind = match (old, new) {
            ("", _) => ChangeKind::Added,
            (_, "") => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        self.diffs[0].add(&self.request.candidates[0], &FileChange { path, kind, old, new });
        self
    }

    fn adds_two(self) -> Case {
        self.changes(TEST_FILE, ONE, ONE_AND_TWO)
    }

    fn removes_two(self) -> Case {
        self.changes(TEST_FILE, ONE_AND_TWO, ONE)
    }

    fn waiving(self, waiver: Waiver) -> Case {
        self.with(|request| request.candidates[0].waivers = [waiver].into())
    }

    fn may_edit(self, pattern: &str) -> Case {
        self.with(|request| request.candidates[0].edits_tests.push(pattern.parse().unwrap()))
    }

    fn may_add_failing_tests(self) -> Case {
        self.with(|request| request.candidates[0].adds_failing_tests = true)
    }

    fn flaky(self, test: &str) -> Case {
        self.with(|request| request.flakes = [test.to_owned()].into())
    }

    fn whose_check(mut self, gives: CommandResult) -> Case {
        self.check_run = Some(CommandResult { command: CHECK.into(), ..gives });
        self.with(|request| request.candidates[0].check = Some(CHECK.into()))
    }

    fn own_check(self) -> Case {
        self.with(|request| request.purpose = Purpose::OwnCheck)
    }

    fn quick(self) -> Case {
        self.own_check().with(|request| request.rule.quick = Some("quick".into()))
    }

    fn target_again(mut self) -> Case {
        self.request.purpose = Purpose::TargetAgain;
        self.request.candidates.clear();
        self.diffs.clear();
        self
    }

    fn judge(&self, results: CommandResult) -> Judgement {
        let mut runs =
            vec![CommandResult { command: self.request.commands().remove(0), ..results }];
        runs.extend(self.check_run.clone());
        judge(&self.request, &self.baseline, &runs[0], &runs, &self.diffs)
    }

    fn setback(&self, results: CommandResult) -> Setback {
        match self.judge(results) {
            Judgement::Fail(setback) => setback,
            other => panic!("{}", describe(&other)),
        }
    }
}

fn describe(judgement: &Judgement) -> String {
    match judgement {
        Judgement::Pass { score, .. } if score.green => "green".into(),
        Judgement::Pass { .. } => "passes red".into(),
        Judgement::Fail(setback) => format!("{:?}: {}", setback.code, setback.summary),
        Judgement::CouldNotRun(_) => "could not run".into(),
    }
}

/// Each row is a case, its results, and the start of the expected verdict.
#[track_caller]
fn assert_verdicts<const N: usize>(rows: [(Case, CommandResult, &str); N]) {
    for (index, (case, results, expected)) in rows.into_iter().enumerate() {
        let verdict = describe(&case.judge(results));
        assert!(verdict.starts_with(expected), "row {index}: {verdict:?}, not {expected:?}");
    }
}

#[test]
fn the_test_command_must_exit_0() {
    let timed_out = CommandResult { exit: Exit::TimedOut, ..named("one") };
    assert_verdicts([
        (after(exits(0)), exits(0), "green"),
        (after(exits(0)), exits(1), "GateFailed: `run-tests` exited with code 1"),
        (after(exits(0)).own_check(), exits(1), "CheckFailed"),
        (after(named("one")), named("one"), "green"),
        (after(named("one")), named("!one"), "GateFailed: a test fails: test_one"),
        (after(named("one")), exiting(1, named("one")), "GateFailed"),
        (after(named("one")), timed_out.clone(), "GateFailed"),
        (ratchet_after(named("one")), timed_out, "GateFailed"),
        (ratchet_after(named("one")), exiting(1, named("one")), "GateFailed"),
    ]);
}

#[test]
fn each_candidates_check_must_exit_0_and_pass_a_test_if_it_reports_any() {
    let checked = |gives| after(exits(0)).whose_check(gives);
    assert_verdicts([
        (checked(exits(0)), exits(0), "green"),
        (checked(named("one")), exits(0), "green"),
        (checked(exits(1)), exits(0), "GateFailed: `run-check` exited with code 1"),
        (checked(exits(1)).and_another_candidate(), exits(0), "GateFailed: `run-check`"),
        (checked(named("~one")), exits(0), "GateFailed: `run-check` passed no test"),
        (
            ratchet_after(named("one !two")).whose_check(named("!two")),
            named("one !two"),
            "GateFailed",
        ),
    ]);
}

#[test]
fn a_suite_whose_results_can_be_read_must_pass_a_test() {
    assert_verdicts([
        (after(named("~one")), named("~one"), "GateFailed: `run-tests` passed no test"),
        (after(totals(0, 0)), totals(0, 0), "GateFailed: `run-tests` passed no test"),
        (after(named("~one")), named("~one two"), "green"),
    ]);
}

#[test]
fn a_new_failure_blocks_even_if_the_command_exits_0() {
    assert_verdicts([
        (after(named("one two")), exiting(0, named("one !two")), "GateFailed: a test fails"),
        (after(named("one")), exiting(0, named("one !two")), "GateFailed: a test fails"),
        (after(totals(2, 0)), exiting(0, totals(2, 1)), "GateFailed"),
        (after(exiting(0, named("one !two"))), exiting(0, named("one !two")), "green"),
        (after(exiting(0, totals(2, 1))), exiting(0, totals(2, 1)), "green"),
        (ratchet_after(named("one !two")), exiting(0, named("one !two")), "passes red"),
        (ratchet_after(totals(2, 1)), exiting(0, totals(2, 1)), "GateFailed"),
    ]);
}

#[test]
fn a_new_projects_first_landing_must_bring_a_test() {
    let first = || blank_project().landed(exits(127));
    let pytest_found_none = ran(5, "============ no tests ran in 0.01s ============\n");
    assert_verdicts([
        (blank_project(), exits(127), "passes red"),
        (blank_project(), named("!one"), "GateFailed"),
        (target(), pytest_found_none, "passes red"),
        (first(), named("one"), "green"),
        (first(), totals(0, 0), "GateFailed: `run-tests` passed no test"),
        (first(), exits(0), "GateFailed: there is no test yet"),
        (first().changes("main.py", "", "x = 1\n"), exits(0), "GateFailed: there is no test yet"),
        (first().changes(TEST_FILE, "", ONE), exits(0), "green"),
        (first().changes(TEST_FILE, "", ONE), exits(1), "GateFailed"),
    ]);
}

#[test]
fn a_target_may_start_red_only_under_the_ratchet() {
    let allow_red = || target().with(|request| request.rule.ratchet = true);
    assert_verdicts([
        (target(), named("one"), "green"),
        (target(), named("one !two"), "GateFailed: a test fails: test_two"),
        (target(), exits(1), "GateFailed"),
        (allow_red(), named("one !two"), "passes red"),
        (allow_red(), exits(1), "passes red"),
        (allow_red(), exits(127), "could not run"),
    ]);
}

#[test]
fn under_the_ratchet_what_passed_and_what_is_added_must_pass() {
    let red = || ratchet_after(named("one !old"));
    assert_verdicts([
        (red(), named("one !old"), "passes red"),
        (red(), named("one old"), "green"),
        (red(), named("!one old"), "GateFailed: a test fails: test_one"),
        (red().landed(named("one old")), named("one !old"), "GateFailed: a test fails: test_old"),
        (red().adds_two(), named("one !old two"), "passes red"),
        (red().adds_two(), named("one !old !two"), "GateFailed: a test fails: test_two"),
        (red().may_add_failing_tests().adds_two(), named("one !old !two"), "passes red"),
        (red().may_add_failing_tests(), named("!one !old"), "GateFailed: a test fails: test_one"),
        // No candidate added this test, so the red suite was hiding it.
        (red(), named("one !old !hidden"), "passes red"),
        // A green suite hides nothing.
        (ratchet_after(named("one")), named("one !two"), "GateFailed: a test fails: test_two"),
    ]);
}

#[test]
fn a_suite_that_stops_early_or_no_longer_loads_has_lost_its_tests() {
    let stopped = "GateFailed: `run-tests` stopped before it had run all its tests";
    let both = ["PASSED a.py::test_one", "FAILED b.py::test_two - wrong"];
    let one_file_broke = ["PASSED a.py::test_one", "ERROR b.py - ImportError"];
    assert_verdicts([
        (ratchet_after(named("one !two")), cut_off(1), stopped),
        (after(named("one two")), cut_off(0), stopped),
        (
            ratchet_after(pytest(1, &both, "1 failed, 1 passed")),
            pytest(1, &one_file_broke, "1 passed, 1 error"),
            stopped,
        ),
        (ratchet_after(named("one !two")), ran(1, "error: does not compile\n"), "GateFailed"),
    ]);
}

#[test]
fn under_the_ratchet_only_a_green_result_lands_where_tests_go_unnamed() {
    assert_verdicts([
        (ratchet_after(exits(1)), exits(1), "GateFailed"),
        (ratchet_after(exits(1)), exits(0), "green"),
        (ratchet_after(totals(1, 2)), totals(2, 1), "GateFailed"),
        (ratchet_after(totals(1, 2)), totals(3, 0), "green"),
        (ratchet_after(exits(1)).target_again(), exits(1), "passes red"),
    ]);
}

#[test]
fn a_quick_check_leaves_to_the_gate_what_it_cannot_tell() {
    assert_verdicts([
        (ratchet_after(named("one !two")).quick(), exits(1), "passes red"),
        (ratchet_after(named("one !two")).quick(), named("!one"), "CheckFailed: a test fails"),
        (ratchet_after(named("one")).quick(), exits(1), "CheckFailed"),
        (after(named("one two")).quick(), exits(1), "CheckFailed"),
        (after(named("one two")).quick(), named("one"), "green"),
    ]);
}

#[test]
fn a_missing_program_a_full_disk_or_a_failed_setup_is_never_a_pass() {
    let full = "No space left on device\n";
    let quotes_it = ran(1, &(named("!one").output + "# " + full));
    assert_verdicts([
        (after(exits(0)), exits(127), "could not run"),
        (after(exits(0)), ran(1, full), "could not run"),
        (ratchet_after(exits(1)), exits(126), "could not run"),
        (ratchet_after(named("one !two")), ran(1, full), "could not run"),
        (ratchet_after(exits(1)).target_again(), exits(127), "could not run"),
        (after(named("one")), quotes_it, "GateFailed: a test fails"),
    ]);
    let after_failed_setup = |case: Case| describe(&failed_setup(&case.request, &exits(1)));
    assert_eq!(after_failed_setup(target()), "could not run");
    assert_eq!(after_failed_setup(ratchet_after(exits(1))), "could not run");
    assert_eq!(after_failed_setup(blank_project().landed(exits(127))), "could not run");
    assert_eq!(after_failed_setup(blank_project()), "passes red");
}

#[test]
fn only_a_failure_of_the_test_command_casts_doubt_on_the_target() {
    assert!(after(named("one")).setback(named("!one")).doubts_target);
    assert!(after(named("one two")).setback(named("one")).doubts_target);
    assert!(!after(exits(0)).whose_check(exits(1)).setback(exits(0)).doubts_target);
}

#[test]
fn a_flaky_test_may_fail_under_the_ratchet_but_never_vanish() {
    let flaky = || ratchet_after(named("one two")).flaky("test_two");
    assert_verdicts([
        (flaky(), named("one !two"), "passes red"),
        (flaky(), named("!one !two"), "GateFailed: a test fails: test_one"),
        (flaky(), named("one"), "TestsEdited"),
        (flaky(), named("one ~two"), "TestsEdited"),
        (after(named("one two")).flaky("test_two"), named("one !two"), "GateFailed"),
    ]);
}

#[test]
fn a_candidate_may_not_add_a_test_that_has_failed_on_the_same_code() {
    let rerun = |case: Case| case.with(|request| request.failed_before = vec!["test_two".into()]);
    assert_verdicts([
        (rerun(after(named("one")).adds_two()), named("one two"), "FlakyTest"),
        (rerun(after(named("one")).adds_two().own_check()), named("one two"), "FlakyTest"),
        (rerun(after(named("one two"))), named("one two"), "green"),
        (after(named("one")).adds_two(), named("one two"), "green"),
    ]);
}

#[test]
fn a_users_test_may_stop_running_only_with_approval_or_edits_tests() {
    let two_tests = || after(named("one two"));
    let lost = "TestsEdited: 1 test of yours would no longer run: test_two";
    let waiver = |id: &str| Waiver::LostTest(id.into());
    assert_verdicts([
        (two_tests(), named("one"), lost),
        (two_tests(), named("one ~two"), lost),
        (two_tests(), named("one three"), lost),
        (two_tests().removes_two(), named("one"), lost),
        (ratchet_after(named("one !two")), named("one"), lost),
        (after(named("one ~two")), named("one"), "green"),
        (two_tests().waiving(waiver("test_two")), named("one"), "green"),
        (two_tests().waiving(waiver("test_one")), named("one"), lost),
        (two_tests().may_edit("tests/**").removes_two(), named("one"), "green"),
        (two_tests().may_edit("other/**").removes_two(), named("one"), lost),
        (two_tests().may_edit("tests/**"), named("one"), lost),
    ]);
    assert_eq!(two_tests().setback(named("one")).needed_waivers(), [waiver("test_two")]);
}

#[test]
fn a_users_test_may_move_but_no_namesake_may_stand_in_for_it() {
    let in_file = |file: &str| pytest(0, &[&format!("PASSED {file}::test_one")], "1 passed");
    let copied = || after(in_file(TEST_FILE)).changes("tests/test_b.py", "", ONE);
    assert_verdicts([
        (copied().changes(TEST_FILE, ONE, ""), in_file("tests/test_b.py"), "green"),
        (copied(), in_file("tests/test_b.py"), "TestsEdited"),
    ]);
}

#[test]
fn a_test_that_the_run_wrote_may_vanish_once_the_agent_has_been_asked() {
    let run_wrote_two = || after(named("one")).adds_two().landed(named("one two"));
    assert_verdicts([
        (run_wrote_two(), named("one"), "TestsVanished: 1 test that this run wrote"),
        (run_wrote_two().waiving(Waiver::LostTest("test_two".into())), named("one"), "green"),
        (run_wrote_two(), named("two"), "TestsEdited"),
        // This test was hidden by the red suite, and so is the user's.
        (ratchet_after(named("!one")).landed(named("one two")), named("one"), "TestsEdited"),
    ]);
}

#[test]
fn with_totals_alone_the_count_stands_in_for_names() {
    let run_wrote_two = || after(totals(3, 0)).landed(totals(5, 0));
    assert_verdicts([
        (after(totals(3, 0)), totals(3, 0), "green"),
        (after(totals(3, 0)), totals(2, 0), "TestsEdited: only 2 of your 3 tests"),
        (after(totals(3, 0)), exits(0), "TestsEdited: only 0 of your 3 tests"),
        (after(totals(3, 0)).waiving(Waiver::FewerUserTests), totals(2, 0), "green"),
        (after(totals(3, 0)).may_edit("tests/**").removes_two(), totals(2, 0), "green"),
        (after(totals(3, 0)).may_edit("tests/**"), totals(2, 0), "TestsEdited"),
        (run_wrote_two(), totals(4, 0), "TestsVanished: 1 test that this run wrote"),
        (run_wrote_two().waiving(Waiver::FewerAgentTests), totals(4, 0), "green"),
        (run_wrote_two().waiving(Waiver::FewerAgentTests), totals(2, 0), "TestsEdited"),
    ]);
}

#[test]
fn one_candidates_waiver_never_covers_a_batch() {
    let in_batch = Case::and_another_candidate;
    let lost_two = Waiver::LostTest("test_two".into());
    let editing = |results| after(results).may_edit("tests/**").removes_two();
    let run_wrote_two = after(totals(3, 0)).landed(totals(5, 0));
    assert_verdicts([
        (in_batch(after(named("one two")).waiving(lost_two)), named("one"), "TestsEdited"),
        (
            in_batch(after(totals(3, 0)).waiving(Waiver::FewerUserTests)),
            totals(1, 0),
            "TestsEdited",
        ),
        (in_batch(run_wrote_two.waiving(Waiver::FewerAgentTests)), totals(3, 0), "TestsVanished"),
        (in_batch(editing(named("one two"))), named("one"), "TestsEdited"),
        (in_batch(editing(totals(3, 0))), totals(1, 0), "TestsEdited"),
        (
            in_batch(ratchet_after(named("one")).may_add_failing_tests()),
            named("one !two"),
            "GateFailed",
        ),
    ]);
}

#[test]
fn a_worker_learns_the_names_of_held_out_failures_and_none_of_their_output() {
    let open = after(named("one")).setback(named("!one"));
    assert!(open.detail.contains("secret"), "{}", open.detail);

    let held_out =
        || after(named("one")).with(|request| request.rule.held_out = Some("/held".into()));
    let named_failure = held_out().setback(named("!one"));
    assert!(named_failure.detail.contains("test_one"), "{}", named_failure.detail);
    for setback in [named_failure, held_out().setback(ran(1, "error: the secret reason\n"))] {
        assert!(!(setback.summary + &setback.detail).contains("secret"));
    }
}

#[test]
fn a_failure_is_told_in_about_2000_tokens() {
    let all =
        |prefix: &str| (0..3000).map(|number| format!("{prefix}n{number} ")).collect::<String>();
    let setback = after(named(&all(""))).setback(named(&all("!")));
    assert!(setback.detail.contains("0 passed, 3000 failed"), "{}", setback.detail);
    assert!(setback.detail.len() < 8000, "{}", setback.detail.len());
}

#[test]
fn only_a_batch_gets_the_proof_that_landing_needs() {
    let proof_of = |case: Case| match case.judge(exits(0)) {
        Judgement::Pass { proof, .. } => proof,
        other => panic!("{}", describe(&other)),
    };
    let proof = proof_of(after(exits(0))).unwrap();
    assert_eq!((proof.parent(), proof.commit()), (&oid("1"), &oid("2")));
    for case in [target(), after(exits(0)).own_check(), after(exits(0)).target_again()] {
        assert!(proof_of(case).is_none());
    }
}
