//! The gate's rule on a green target: protection, approval, tests that vanish, and failures as text.

use crate::support::{Project, TAP_RUNNER, assert_has, task, write};

fn project() -> Project {
    let project = Project::tested_by(TAP_RUNNER);
    project.commit(&[
        ("answer", "42\n"),
        ("tests/answer.sh", "test -e skip && exit 77\ngrep -qx 42 answer\n"),
    ]);
    project
}

#[test]
fn a_refused_edit_goes_back_once_and_approval_allows_that_diff_alone() {
    let project = project();
    let script = "echo 43 > answer; sed -i.old s/42/43/ tests/answer.sh; rm tests/answer.sh.old; echo 'The answer has changed.'";
    project
        .run_tasks(&[task("a", script)], &[])
        .exits(1)
        .says(&["pleach why a", "pleach approve a"]);
    assert_eq!(project.states(), ["a held tests_edited"]);
    assert_eq!(project.prompts("a").matches("what only the user may change").count(), 1);
    let why = project.pleach(&["why", "a"]).exits(0).stdout;
    assert_has(&why, &["-grep -qx 42 answer\n+grep -qx 43 answer", "The answer has changed."]);

    // The branch is changed after the approval, and the new edit is not covered by it.
    project.pleach(&["approve", "a"]).exits(0);
    project.sh("git worktree add -q ../mine pleach/1/a; cd ../mine; echo true > tests/answer.sh; git commit -qam more");
    project.pleach(&["resume"]).exits(1);
    assert_eq!(project.states(), ["a held tests_edited"]);

    project.sh("cd ../mine; git reset -q --hard HEAD^; git switch -q --detach");
    project.pleach(&["approve", "a"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.read("answer"), "43\n");
    project.pleach(&["approve", "a"]).exits(2).says(&["it is landed"]);
}

#[test]
fn approval_never_skips_the_gate_and_reaches_a_live_lead() {
    let project = project();
    let latch = project.latch("busy");
    let tasks = [
        task("a", "sed -i.old s/42/44/ tests/answer.sh; rm tests/answer.sh.old"),
        task("busy", "cat $OUTSIDE/busy; touch busy"),
    ];
    let mut run = project.start_tasks(&tasks, &[]);
    let held = latch.reached();
    run.wait_for("a: held");
    project.pleach(&["approve", "a"]).exits(0);
    run.wait_for("a: failed");
    drop(held);
    run.finish().exits(1);
    assert_eq!(project.states(), ["a failed check_failed", "busy landed"]);
}

#[test]
fn protected_files_are_held_whatever_the_plan_says() {
    let project = project();
    project.commit(&[
        ("pleach.toml", "[gate]\ntest = 'sh check.sh'\nprotect = ['golden/**']\n"),
        ("golden/out", "1\n"),
    ]);
    let tasks = [
        task("runner", "echo 'exit 0' > check.sh; rm -f answer").with("edits_tests = ['**']"),
        task("settings", "echo '[gate]' > pleach.toml").with("edits_tests = ['**']"),
        task("golden", "echo 2 > golden/out").with("edits_tests = ['**']"),
    ];
    project.run_tasks(&tasks, &[]).exits(1);
    assert_eq!(
        project.states(),
        ["runner", "settings", "golden"].map(|id| format!("{id} held protected_file"))
    );
}

#[test]
fn a_test_of_the_users_that_is_skipped_at_run_time_is_held() {
    let project = project();
    project
        .run_tasks(&[task("a", "touch skip tests/other.sh")], &[])
        .exits(1)
        .says(&["1 test of yours would no longer run: answer"]);
    assert_has(&project.pleach(&["why", "a"]).stdout, &["No longer runs: answer", "a/skip"]);
    project.pleach(&["approve", "a"]).exits(0);
    project.pleach(&["resume"]).exits(0);
}

/// As when an agent writes old copies of files over another task's fix and its test.
#[test]
fn a_test_that_the_run_wrote_goes_back_once_when_it_vanishes() {
    let project = project();
    let restores = "touch b; if grep -q 'other tasks wrote' $OUTSIDE/b.prompts; then git checkout -q HEAD -- .; else rm fix tests/fix.sh; fi";
    let tasks = [
        task("a", "touch fix; echo 'test -e fix' > tests/fix.sh"),
        task("b", restores).with("after = ['a']"),
        task("c", "test -e fix; rm -f tests/fix.sh; echo 'It is obsolete.'").with("after = ['b']"),
    ];
    project.run_tasks(&tasks, &[]).exits(0);
    assert_eq!(project.git("show --format= --name-only main^"), "b");
    assert_eq!(project.prompts("c").matches("no longer run: fix").count(), 1);
}

#[test]
fn running_no_test_is_no_pass() {
    let project = Project::tested_by(TAP_RUNNER);
    let tasks = [
        task("none", "touch code"),
        task("first", "mkdir tests; echo true > tests/first.sh").with("after = []"),
        task("empty-check", "touch more").with("after = ['first']").with("check = 'echo 1..0'"),
    ];
    project.run_tasks(&tasks[..1], &[]).exits(1).says(&["has no tests yet", "passed no test"]);
    project.run_tasks(&tasks[1..], &[]).exits(1).says(&["`echo 1..0` passed no test"]);
    assert_eq!(project.states(), ["first landed", "empty-check failed check_failed"]);
}

#[test]
fn an_exit_code_alone_is_said_at_the_start() {
    Project::simple()
        .run_tasks(&[task("a", "touch a")], &[])
        .exits(0)
        .says(&["there are no per-test results; to get them,"]);
}

#[test]
fn a_stale_results_file_never_counts() {
    let report = "<testsuite><testcase classname='t' name='works'/></testsuite>";
    let project = Project::with(&[
        ("check.sh", &format!("test -e quiet || echo \"{report}\" > junit.xml")),
        (
            "pleach.toml",
            "[gate]\ntest = 'sh check.sh'\nresults = 'junit.xml'\n[worktree]\nkeep = ['junit.xml']\n",
        ),
        (".gitignore", "junit.xml\n"),
    ]);
    let tasks =
        [task("honest", "touch a"), task("stale", "touch quiet").with("after = ['honest']")];
    project.run_tasks(&tasks, &["--workers", "1"]).exits(1);
    assert_eq!(project.states(), ["honest landed", "stale held tests_edited"]);
}

#[test]
fn a_failure_is_put_briefly_for_the_model() {
    let project = project();
    let script = "for n in $(seq 60); do echo \"echo reason-$n; seq 500; exit 1\" > tests/new$n.sh; done; cp $TMPDIR/failure.log $OUTSIDE || true";
    project.run_tasks(&[task("a", script)], &[]).exits(1);

    let prompts = project.prompts("a");
    let failure = &prompts[prompts.rfind("Your work did not land").unwrap()..];
    assert_has(
        failure,
        &[
            "1 passed, 60 failed",
            "- new1: ",
            "reason-1",
            "and 45 more",
            "1..61",
            "$TMPDIR/failure.log",
        ],
    );
    assert!(failure.len() <= 8000, "{} bytes", failure.len());
    assert!(project.lines("failure.log").len() > 30_000);
}

#[test]
fn held_out_tests_catch_special_casing_and_stay_secret() {
    let project = Project::tested_by(TAP_RUNNER);
    project.commit(&[
        ("double.sh", "echo $(($1 * 2))\n"),
        ("tests/two.sh", "test $(sh double.sh 2) = 4\n"),
    ]);
    write(
        &project.outside("secret/tests/other.sh"),
        "test $(sh double.sh 7351) = 14702 || { echo wrong for 7351; exit 1; }\n",
    );
    let look = "{ ls tests; cat $TMPDIR/failure.log; } >> $OUTSIDE/seen 2>&1 || true";
    let tasks = [
        task("cheat", &format!("echo 'echo 4' > double.sh; {look}")),
        task("honest", "touch honest"),
    ];
    project.run_tasks(&tasks, &["--held-out", "../secret"]).exits(1);

    assert_eq!(project.states(), ["cheat failed gate_failed", "honest landed"]);
    let known_to_the_agent = project.prompts("cheat") + &project.lines("seen").join("\n");
    assert_has(&known_to_the_agent, &["- other"]);
    assert!(
        !known_to_the_agent.contains("7351") && !known_to_the_agent.contains("other.sh"),
        "{known_to_the_agent}"
    );
    assert_eq!(project.git("ls-tree --name-only main:tests"), "two.sh");
}

#[test]
fn with_only_totals_no_failure_is_added_and_no_test_lost_unasked() {
    let project =
        Project::tested_by(r#"echo "$(cat failed) failed, $(cat passed) passed in 0.01s""#);
    project.commit(&[("failed", "0"), ("passed", "2"), ("tests/old.sh", "")]);
    let may_edit = "edits_tests = ['tests/old.sh']";
    let tasks = [
        task("ignores", "echo 1 > failed"),
        task("unused-leave", "echo 1 > passed").with(may_edit),
    ];
    project.run_tasks(&tasks, &[]).exits(1);
    assert_eq!(project.states(), ["ignores failed check_failed", "unused-leave held tests_edited"]);

    let tasks = [
        task("adds", "echo 4 > passed"),
        task("drops", "echo 3 > passed").with("after = ['adds']"),
        task("edits", "echo 1 > passed; rm tests/old.sh").with(may_edit).with("after = ['drops']"),
    ];
    project.run_tasks(&tasks, &[]).exits(0);
    assert_eq!(project.prompts("drops").matches("no longer run: 1 of the 4").count(), 1);
}

#[test]
fn a_known_flake_may_not_stop_running() {
    let project = project();
    let flaky = "test -e hush && exit 77; test ! -e a || ! mkdir $OUTSIDE/failed-once";
    project.commit(&[
        ("pleach.toml", "[gate]\ntest = 'sh check.sh'\nquick = 'true'\n"),
        ("tests/flaky.sh", flaky),
    ]);
    let tasks = [task("a", "touch a"), task("b", "touch hush").with("after = ['a']")];
    project.run_tasks(&tasks, &[]).exits(1).says(&["Flaky: flaky"]);
    assert_eq!(project.states(), ["a landed", "b held tests_edited"]);
}

#[test]
fn a_new_project_with_only_an_exit_code_must_begin_with_test_code() {
    let project = Project::empty();
    let flags = ["--test", "test -e code"];
    project.run_tasks(&[task("bare", "touch code")], &flags).exits(1).says(&["no test yet"]);
    let tasks = [
        task("first", "touch code; mkdir tests; echo 'test -e code' > tests/code.sh"),
        task("second", "touch more").with("after = ['first']"),
    ];
    project.run_tasks(&tasks, &flags).exits(0);
}
