//! Tests the readers of every runner's results.
//!
//! The fixtures are what the real runners printed for small projects, with paths shortened:
//! cargo 1.95, nextest 0.9, pytest 9.2, Go 1.26, Node 20, Jest 30, bun 1.3,
//! Minitest 5, test-unit 3.5, RSpec 3.12 and Perl's Test::More.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pleach_worker::protocol::Exit;

use super::*;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/gate/results/fixtures")
}

fn fixture(name: &str) -> String {
    fs::read_to_string(fixtures().join(name)).unwrap()
}

fn printing(output: &str) -> CommandResult {
    CommandResult {
        command: "make test".into(),
        exit: Exit::Code(1),
        output: output.into(),
        reports: vec![],
        report_paths: vec![],
    }
}

fn writing(report: &str) -> CommandResult {
    CommandResult { reports: vec![report.into()], ..printing("") }
}

fn results(name: &str) -> Results {
    let ran = if name.ends_with(".xml") { writing } else { printing };
    read(&ran(&fixture(name))).unwrap_or_else(|| panic!("{name} was not recognised"))
}

/// "passed failed skipped", then "quiet" if some tests are unnamed and "stopped" if the run ended early.
fn totals(results: &Results) -> String {
    let Tally { passed, failed, skipped } = results.tally;
    let quiet = if results.lists_every_test { "" } else { " quiet" };
    let stopped = if results.stopped_early { " stopped" } else { "" };
    format!("{passed} {failed} {skipped}{quiet}{stopped}")
}

fn totals_of(output: &str) -> String {
    read(&printing(output)).as_ref().map_or("none".into(), totals)
}

/// A line for each test and load error, sorted.
fn listing(results: &Results) -> String {
    let line = |sign: &str, test: &Test| {
        format!("{sign} [{}] {}  {}", test.scope, test.name, test.reason).trim_end().to_owned()
    };
    let tests = results.tests.iter().map(|test| line(&format!("{:?}", test.outcome), test));
    let mut lines: Vec<_> =
        tests.chain(results.load_errors.iter().map(|error| line("Unloaded", error))).collect();
    lines.sort();
    lines.join("\n")
}

#[test]
fn every_fixture_is_read_as_expected() {
    let expected = fixture("expected");
    let mut entries = 0;
    for entry in expected.trim_end().split("\n\n") {
        let (name, _) = entry.split_once(':').unwrap();
        let results = results(name);
        assert_eq!(
            format!("{name}: {}\n{}", totals(&results), listing(&results)).trim_end(),
            entry
        );
        entries += 1;
    }
    // All but that file itself and go-quiet.txt.
    assert_eq!(entries + 2, fs::read_dir(fixtures()).unwrap().count());
}

#[test]
fn several_runners_in_a_row_are_gathered_in_any_order() {
    let names = [
        "cargo.txt",
        "pytest-v.txt",
        "unittest-3.8.txt",
        "go-v.txt",
        "node.tap",
        "perl.tap",
        "nextest.txt",
        "node-spec.txt",
        "jest-verbose.txt",
        "go-json.txt",
        "pytest-q.txt",
    ];
    for (first, second) in names.iter().flat_map(|first| names.map(|second| (first, second))) {
        let both = read(&printing(&(fixture(first) + &fixture(second)))).unwrap();
        let apart = results(first).merge(results(second));
        assert_eq!(totals(&both), totals(&apart), "{first} then {second}");
        assert_eq!(listing(&both), listing(&apart), "{first} then {second}");
    }
}

#[test]
fn another_runners_output_inside_a_failure_is_not_results() {
    let inner = ["perl.tap", "go-v.txt", "unittest-3.13.txt", "pytest-v.txt", "cargo-exit.txt"];
    for (name, printed) in
        [("cargo.txt", "test fake ... ok\n"), ("pytest-v.txt", "===== 9 passed in 0.01s =====\n")]
    {
        let outer = read(&printing(&fixture(name).replace(printed, &inner.map(fixture).concat())));
        assert_eq!(totals(&outer.unwrap()), totals(&results(name)), "{name}");
    }
}

#[test]
fn line_ends_and_colours_change_nothing() {
    for name in ["cargo.txt", "pytest-v.txt", "unittest-3.13.txt", "go-v.txt", "node.tap"] {
        let coloured = fixture(name).replace('\n', "\x1b[0m\r\n\x1b[1;32m");
        assert_eq!(read(&printing(&coloured)), Some(results(name)), "{name}");
    }
}

#[test]
fn an_escape_that_is_never_closed_hides_no_later_line() {
    let output = format!("\x1b]0;a window's title\n{}", fixture("cargo.txt"));
    assert_eq!(read(&printing(&output)), Some(results("cargo.txt")));
}

#[test]
fn a_script_that_only_talks_of_tests_gives_no_results() {
    for output in [
        "",
        "ok\n",
        "ok - database\nnot ok - cache\nretry 1...\n",
        "1..10\n",
        "ok 200\nwait 1...\n",
        "\nrunning 3 tests\nall good\n",
        "build (release) ... ok\n",
        "  ✔ adds (3ms)\n\n  1 passing\n",
        "3 passed, 0 failed\nPASS\n",
        "   Compiling sums v0.1.0\nerror[E0425]: cannot find value `x`\n",
        &fixture("go-quiet.txt"),
    ] {
        assert_eq!(totals_of(output), "none", "{output}");
    }
}

#[test]
fn a_run_of_no_tests_has_an_empty_tally() {
    for output in [
        "\nrunning 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored; 0 measured\n",
        "\nno tests ran in 0.01s\n",
        &format!("\n{}\nRan 0 tests in 0.000s\n\nNO TESTS RAN\n", "-".repeat(70)),
        "1..0 # SKIP nothing to do\n",
    ] {
        assert_eq!(totals_of(output), "0 0 0", "{output}");
    }
    assert_eq!(totals(&read(&writing("<testsuites/>")).unwrap()), "0 0 0");
}

#[test]
fn tests_that_go_uncounted_or_are_cut_out_are_not_taken_for_all() {
    assert_eq!(totals_of(&(fixture("cargo.txt") + &fixture("go-quiet.txt"))), "11 4 1 quiet");
    let cut = fixture("cargo.txt") + &"x".repeat(1 << 20) + "\n[... 9 bytes left out ...]\n";
    assert_eq!(totals_of(&cut), "none");
}

#[test]
fn pytests_summary_names_tests_as_its_verbose_lines_do() {
    let ran = |results: Results| {
        let mut tests = results.tests;
        tests.retain(|test| test.outcome != Outcome::Skipped);
        tests.iter().map(|test| (test.id(), test.outcome)).collect::<BTreeSet<_>>()
    };
    assert_eq!(ran(results("pytest-rA.txt")), ran(results("pytest-v.txt")));

    let summary = |lines: &str| totals_of(&format!("== short test summary info ==\n{lines}"));
    assert_eq!(summary("FAILED t.py::a - no\n1 failed in 0.01s\n"), "0 1 0");
    let without_totals = "PASSED t.py::a\nFAILED t.py::b - no\n";
    assert_eq!(summary(without_totals), "1 1 0");
    assert_eq!(summary(&format!("{without_totals}{}", fixture("perl.tap"))), "none");
}

#[test]
fn tap_has_stopped_early_when_it_misses_its_plan() {
    for (output, expected) in [
        ("1..2\nok\nnot ok\n", "1 1 0"),
        ("ok 1 - a\nok\nok 2 - b\n", "2 0 0"),
        ("ok\n1..2\nok 1\nok 2\nok 1\nok 2 # TODO\n1..2\n", "3 0 1"),
        ("1..3\nok 1\nok 2\n", "2 0 0 stopped"),
        ("1..2\nok 1\n1..1\nok 1\n", "2 0 0 stopped"),
        ("TAP version 14\nok 1\n", "1 0 0 stopped"),
        ("ok 1\nBail out! no database\n", "1 0 0 stopped"),
        ("# Subtest: a\n    1..2\n    ok 1\nok 1 - a\n1..1\n", "2 0 0 stopped"),
    ] {
        assert_eq!(totals_of(output), expected, "{output}");
    }
}

#[test]
fn cargo_is_held_to_its_count_whatever_its_tests_start() {
    let around = |lines: &str| {
        totals_of(&format!(
            "     Running tests/ui.rs (target/debug/deps/ui-0123456789abcdef)\n\nrunning 2 tests\n\
             {lines}\ntest result: ok. 2 passed; 0 failed; 0 ignored; 0 measured\n"
        ))
    };
    assert_eq!(around("test a ... ok\n"), "2 0 0 stopped");
    assert_eq!(around("test ui/one.rs ... ok\ntest a ... ok\ntest b ... ok\n"), "2 0 0");
    let child = "\nrunning 1 test\ntest a ... FAILED\n\nfailures:\n\n---- a stdout ----\n\n\
                 failures:\n    a\n\ntest result: FAILED. 0 passed; 1 failed; 0 ignored\n";
    assert_eq!(around(&format!("{child}test a ... ok\ntest b ... ok\n")), "2 0 0");
}

#[test]
fn surefire_elements_are_understood() {
    let report = r#"<testsuite name="example.SumsTest" tests="4" failures="1" errors="1">
        <testcase name="flakes" classname="example.SumsTest"><flakyFailure message="once"/></testcase>
        <testcase name="raises" classname="example.SumsTest">
          <error type="E"><![CDATA[java.lang.IllegalStateException
            at example.SumsTest.raises(SumsTest.java:7)]]></error><rerunError message="again"/>
        </testcase>
        <testcase name="parses[Sum@0x7f13a565e210]" classname="example.SumsTest"><skipped/></testcase>
        <testcase name="" classname="example.StoreTest"><error message="a &lt; b"/></testcase>
      </testsuite>"#;
    assert_eq!(
        listing(&read(&writing(report)).unwrap()),
        "Failed [example.SumsTest] raises  java.lang.IllegalStateException\n\
         Passed [example.SumsTest] flakes\n\
         Skipped [example.SumsTest] parses[Sum@0x…]\n\
         Unloaded [] example.StoreTest  a < b"
    );
}

#[test]
fn a_report_that_is_not_whole_has_stopped_early() {
    let whole = fixture("nextest.xml");
    let hiding = r#"<testsuite failures="1"><testcase name="a"/></testsuite>"#;
    for report in ["", "<", &whole[..whole.len() / 2], &whole.replace("</testsuites>", ""), hiding]
    {
        assert!(read(&writing(report)).unwrap().stopped_early, "{report}");
    }
    let gave_up =
        CommandResult { output: fixture("pytest-x.txt"), ..writing(&fixture("pytest.xml")) };
    assert_eq!(totals(&read(&gave_up).unwrap()), "4 5 2 stopped");
    let other_xml = CommandResult { output: fixture("perl.tap"), ..writing("<coverage/>") };
    assert_eq!(read(&other_xml), Some(results("perl.tap")));
}

#[test]
fn mangled_output_never_panics_and_reasons_stay_short() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut paths: Vec<_> =
        fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let long = "é ".repeat(300);
    let fragments =
        ["é", "\n", "[", "]", "::", " ... ", "    ", "99999999999999999999", "\x1b[", &long];
    for path in paths.iter().cycle().take(paths.len() * 10) {
        let mut text = fs::read_to_string(path).unwrap();
        for _ in 0..20 {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..20));
            text.replace_range(start..end, random.choice(fragments).unwrap());
        }
        for results in [printing(&text), writing(&text)].iter().filter_map(read) {
            let mut reasons = results.tests.iter().map(|test| &test.reason);
            assert!(
                reasons.all(|reason| reason.chars().count() <= 201 && !reason.contains('\n')),
                "{text}"
            );
        }
    }
}

#[test]
fn the_hint_fits_the_runner() {
    let hint_for = |command: &str| hint(&CommandResult { command: command.into(), ..printing("") });
    assert!(hint_for("python -m pytest").starts_with("add -v to the pytest command"));
    assert!(hint_for("cargo test -q").contains("without -q"));
    assert!(hint_for("./check").contains("gate.results"));
    assert_eq!(hint(&printing(&fixture("go-quiet.txt"))), "add -v to the go test command");
}

#[test]
fn the_first_error_is_the_cause() {
    for (before, cause, after) in [
        (
            "   Compiling thiserror v2\nwarning: unused: Error: x\n",
            "error[E0425]: no `x`",
            "\nerror: could not compile",
        ),
        ("test error::not_found ... ok\nok 2 - error: not found\n", "2 checks failed", "\nbye"),
        ("Traceback:\n  File \"errors.py\"\n    fail()\n", "KeyError: 'user'", "\n"),
        ("t.py::test_error PASSED\n", "sh: 1: pytest: not found", "\nmake: *** Error 127"),
        ("", "\x1b[31merror\x1b[0m: linking failed", "\nlater"),
        ("starting\n", "the last word", "\ntest error ... ok\n\n"),
    ] {
        assert_eq!(first_error(&format!("{before}{cause}{after}")), Some(cause));
    }
    assert_eq!(first_error(" \n"), None);
    let gradle =
        "FAILURE: Build failed.\n\n* What went wrong:\nA problem occurred.\n> No JDK\n\n* Try:";
    assert_eq!(first_error(gradle), Some("> No JDK"));
}

#[test]
fn the_line_that_names_a_passing_test_is_kept_of_a_huge_output() {
    let pattern = regex::Regex::new(RESULT_LINES).unwrap();
    for entry in fixture("expected").trim_end().split("\n\n") {
        let (name, _) = entry.split_once(':').unwrap();
        if name.ends_with(".xml") {
            continue;
        }
        let output = fixture(name);
        let output = output::without_colours(&output);
        let kept: Vec<_> =
            output.lines().filter(|line| pattern.is_match(line.trim_end())).collect();
        for test in results(name).tests.iter().filter(|test| test.outcome == Outcome::Passed) {
            // The reader makes such names up.
            if test.name.starts_with('(') {
                continue;
            }
            let word =
                test.name.rsplit(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty());
            assert!(kept.iter().any(|line| line.contains(word.unwrap())), "{name}: {}", test.name);
        }
    }
    assert!(!pattern.is_match("2026-01-01 12:00:00 ERROR the server said no"));
}

#[test]
fn every_status_of_nextest_is_read() {
    let output = "    Starting 5 tests across 1 binary
        PASS [   0.004s] (1/5) (cached) app a
        PASS (cached) app b
TIMEOUT-PASS [  60.001s] (3/5) app c
 SLOW + LEAK [  61.000s] (4/5) app d
 FAIL + LEAK [   0.104s] (5/5) app e
     Summary [  61.000s] 5 tests run: 4 passed (1 slow, 1 leaky), 1 failed, 0 skipped\n";
    assert_eq!(totals_of(output), "4 1 0");
}
