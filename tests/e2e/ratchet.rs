//! A target that starts red: no test that passes is ever lost.

use serde_json::json;

use crate::support::{Project, TAP_RUNNER, task};

/// Of the tests `one`, `two` and `three`, each passes if its file exists. Only the first does.
fn project() -> Project {
    let project = Project::tested_by(&format!(
        "test -e typo && {{ echo 'error: does not compile'; exit 2; }}\n{TAP_RUNNER}"
    ));
    ["one", "two", "three"]
        .iter()
        .for_each(|name| project.write(&format!("tests/{name}.sh"), format!("test -e {name}\n")));
    project.commit(&[("one", "")]);
    project
}

#[test]
fn without_the_flag_the_run_stops_with_the_first_error() {
    project()
        .run_tasks(&[task("two", "touch two")], &[])
        .exits(2)
        .says(&["2 tests fail, first three", "--allow-red"]);
}

#[test]
fn gains_land_and_losses_do_not() {
    let project = project();
    let tasks = [
        task("gain", "touch two"),
        task("trade", "touch three; rm -f one"),
        task("typo", "touch typo"),
        task("own-failing", "echo false > tests/mine.sh"),
        task("conformance", "echo false > tests/future.sh").with("adds_failing_tests = true"),
        task("hide", "rm -f tests/three.sh"),
    ];
    project
        .run_tasks(&tasks, &["--allow-red"])
        .exits(1)
        .says(&["main is red (1 passing, 2 failing)"]);

    let failed = ["trade", "typo", "own-failing"].map(|id| format!("{id} failed check_failed"));
    assert_eq!(
        project.states(),
        [
            "gain landed",
            &failed[0],
            &failed[1],
            &failed[2],
            "conformance landed",
            "hide held tests_edited"
        ]
    );
    let run = &project.status()["run"];
    assert_eq!(
        (&run["green"], &run["tests"]),
        (&json!(false), &json!({"passed": 2, "failed": 2, "skipped": 0}))
    );
}

#[test]
fn a_gain_is_kept_across_a_restart() {
    let project = project();
    let latch = project.latch("later");
    let tasks = [
        task("gain", "touch two"),
        task("undo", "cat $OUTSIDE/later; rm -f two; touch three").with("after = ['gain']"),
    ];
    let run = project.start_tasks(&tasks, &["--allow-red"]);
    let _held = latch.reached_once();
    run.kill();
    project.pleach(&["resume"]).exits(1).says(&["a test fails: two"]);
    assert_eq!(project.landed(), ["gain"]);
}

#[test]
fn tests_that_come_into_view_may_fail_and_are_the_users() {
    let project = project();
    project.commit(&[("typo", ""), ("tests/three.sh", "test -e skip && exit 77; test -e three\n")]);
    let tasks = [
        task("still-broken", "touch other"),
        task("compiles", "rm typo").with("after = []"),
        task("skips", "touch skip").with("after = ['compiles']"),
    ];
    project.run_tasks(&tasks[..1], &["--allow-red"]).exits(1);
    project.run_tasks(&tasks[1..], &["--allow-red"]).exits(1);
    assert_eq!(project.states(), ["compiles landed", "skips held tests_edited"]);
}

#[test]
fn with_only_an_exit_code_only_green_lands() {
    let project = Project::simple();
    project.commit(&[("broken", "")]);
    let tasks = [task("still-red", "touch a"), task("green", "rm broken")];
    project
        .run_tasks(&tasks[..1], &["--allow-red"])
        .exits(1)
        .says(&["only a green result can land", "gate.results"]);
    assert_eq!(project.states(), ["still-red failed check_failed"]);
    project.run_tasks(&tasks[1..], &["--allow-red"]).exits(0);
}

#[test]
fn a_suite_that_stops_early_has_lost_its_tests() {
    let project = Project::tested_by(
        "echo 1..3; echo 'not ok 1 - red'; test -e crash && exit 1; echo 'ok 2 - a'; echo 'ok 3 - b'; exit 1",
    );
    project
        .run_tasks(&[task("a", "touch crash")], &["--allow-red"])
        .exits(1)
        .says(&["stopped before it had run all its tests"]);
    assert_eq!(project.states(), ["a failed check_failed"]);
}

#[test]
fn a_missing_test_program_is_not_an_old_failure() {
    Project::tested_by("no-such-runner")
        .run_tasks(&[task("a", "touch a")], &["--allow-red"])
        .exits(2)
        .says(&["code 127"]);
}

#[test]
fn a_quick_command_that_names_no_tests_leaves_the_verdict_to_the_gate() {
    let project = project();
    let settings = "[gate]\ntest = 'sh check.sh'\nquick = 'sh check.sh > /dev/null'\n";
    project.commit(&[("pleach.toml", settings)]);
    let tasks = [task("gain", "touch two"), task("loss", "rm -f one")];
    project.run_tasks(&tasks, &["--allow-red"]).exits(1);
    assert_eq!(project.states(), ["gain landed", "loss failed gate_failed"]);
}

#[test]
fn an_old_failure_may_speak_of_a_full_disk() {
    let project = project();
    project.commit(&[("tests/disk.sh", "echo No space left on device; exit 1\n")]);
    project.run_tasks(&[task("gain", "touch two")], &["--allow-red"]).exits(0);
}

#[test]
fn a_hidden_exit_code_does_not_make_the_target_green() {
    let project = Project::tested_by("printf '1..2\\nok 1 - a\\nnot ok 2 - b\\n'; test -e ignore");
    project.run_tasks(&[task("a", "touch ignore")], &["--allow-red"]).exits(0);
    assert_eq!(project.status()["run"]["green"], false);
}

#[test]
fn results_of_the_target_that_cannot_be_read_are_made_again_and_never_taken_as_empty() {
    for damage in ["echo > $file", "echo {} > $file", "rm $file"] {
        let project = project();
        project.set_user_settings("[caps]\nattempts = 1");
        project.run_tasks(&[task("trade", "touch two; rm one")], &["--allow-red"]).exits(1);
        project.sh(&format!("for file in .git/pleach/runs/1/results/*; do {damage}; done"));

        project.pleach(&["retry", "trade", "--as-is"]).exits(0);
        project.pleach(&["resume"]).exits(1).says(&["can't be read, so it is tested again"]);
        assert_eq!(project.states(), ["trade failed gate_failed"]);
        project.assert_never_red("test -e one || test ! -e tests");
    }
}

#[test]
fn a_failure_before_a_restart_does_not_make_a_test_flaky() {
    let project = project();
    // The test `service` fails while the service is down. Its second failure waits at a latch.
    let service =
        "[ -e $OUTSIDE/down ] || exit 0; mkdir $OUTSIDE/once || cat $OUTSIDE/rerun; exit 1";
    project.commit(&[("tests/service.sh", service)]);
    let rerun = project.latch("rerun");
    let run = project.start_tasks(&[task("a", "touch a $OUTSIDE/down")], &["--allow-red"]);
    let _held = rerun.reached_once();
    run.kill();

    project.sh("rm $OUTSIDE/down");
    let resumed = project.pleach(&["resume"]).exits(0);
    assert!(!resumed.stderr.contains("flaky"), "{resumed}");
    assert_eq!(project.task("a")["attempts"], 1);
}
