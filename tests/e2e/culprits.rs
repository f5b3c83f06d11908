//! The gate's short cuts: finding culprits with only the failing tests, and not testing twice.

use crate::support::{Project, Task, assert_has, task};

/// Test `N` fails if the file `redN` exists, and `clash` if both `left` and `right` do. With the
/// file `garbled`, nothing runs. Each run adds its kind to `runs`.
const RUNNER: &str = r#"
if [ "$PLEACH_TESTS" ]; then kind=picked tests=$(cat $PLEACH_TESTS); else kind=whole tests="$(seq 0 63) clash order"; fi
echo $kind $PLEACH_SLOT >> $OUTSIDE/runs
if [ -e garbled ]; then echo 'syntax error'; exit 2; fi
count=0 status=0
for test in $tests; do
    count=$((count + 1))
    if [ -e red$test ] || [ $test = clash -a -e left -a -e right ] || [ $test$kind = orderwhole -a -e leak ]
    then echo "not ok $count - $test"; status=1
    else echo "ok $count - $test"
    fi
done
echo "1..$count"
exit $status"#;

fn project(gate: &str) -> Project {
    let settings = format!("[caps]\nattempts = 1\n[gate]\ntest = 'sh check.sh'\n{gate}");
    Project::with(&[("check.sh", RUNNER), ("pleach.toml", &settings)])
}

/// Task `tN` adds the file that `special` gives for N, or else a harmless one.
fn backlog(count: usize, special: &[(usize, &str)]) -> Vec<Task> {
    let mut tasks = Vec::new();
    for n in 0..count {
        let file =
            special.iter().find(|(number, _)| *number == n).map_or("$PLEACH_TASK", |it| it.1);
        tasks.push(task(&format!("t{n}"), &format!("touch {file}")));
    }
    tasks
}

fn not_landed(project: &Project) -> Vec<String> {
    project.states().into_iter().filter(|state| !state.ends_with("landed")).collect()
}

fn count_runs(project: &Project, kind: &str) -> usize {
    project.lines("runs").iter().filter(|run| run.starts_with(kind)).count()
}

#[test]
fn six_culprits_among_64_cost_one_more_run_of_the_whole_suite() {
    let project = project("quick = 'true'\nonly = 'sh check.sh'");
    let reds =
        [(3, "red3"), (9, "red9"), (10, "red10"), (30, "red30"), (52, "red52"), (63, "red63")];
    project.start_backlog(&backlog(64, &reds), &[]).finish().exits(1);

    assert_eq!(not_landed(&project), reds.map(|(n, _)| format!("t{n} failed gate_failed")));
    assert_eq!(count_runs(&project, "whole"), 4, "the target, `first`, the red batch, the rest");
    // A culprit is told of its own failure, and of no other task's.
    let why = project.pleach(&["why", "t30"]).exits(0).stdout;
    assert!(why.contains("a test fails: 30") && !why.contains("not ok 5 - 52"), "{why}");
    project.assert_never_red("sh check.sh");
}

#[test]
fn a_clash_a_compile_error_and_a_failure_that_needs_the_whole_suite_are_all_found() {
    let special = [(1, "left"), (4, "garbled"), (6, "leak"), (7, "red7"), (10, "right")];
    for gate in ["only = 'sh check.sh'", "only = 'sh check.sh'\nslots = 3", "slots = 3"] {
        let project = project(&format!("quick = 'true'\n{gate}"));
        project.start_backlog(&backlog(12, &special), &[]).finish().exits(1);
        let expected = [4, 6, 7, 10].map(|n| format!("t{n} failed gate_failed"));
        assert_eq!(not_landed(&project), expected, "{gate}");
        project.assert_never_red("sh check.sh");
    }
}

#[test]
fn a_wrong_command_for_picking_tests_lands_nothing_red_and_blames_nothing_good() {
    for only in ["true", "false", "no-such-program"] {
        let project = project(&format!("quick = 'true'\nonly = '{only}'"));
        project.start_backlog(&backlog(6, &[(4, "red4")]), &[]).finish().exits(1);
        assert_eq!(not_landed(&project), ["t4 failed gate_failed"], "{only}");
        project.assert_never_red("sh check.sh");
    }
}

#[test]
fn each_commit_of_a_chain_is_tested_once() {
    let project = project("");
    let mut tasks = vec![task("t0", "touch t0")];
    for n in 1..4 {
        tasks.push(
            task(&format!("t{n}"), "touch $PLEACH_TASK").with(&format!("after = ['t{}']", n - 1)),
        );
    }
    project.run_tasks(&tasks, &[]).exits(0);
    assert_eq!(project.lines("runs"), ["whole 2001"; 5], "only the gate's slot runs tests");
}

#[test]
fn work_that_fails_an_idle_gate_goes_back_as_from_its_own_check() {
    let project =
        Project::with(&[("check.sh", RUNNER), ("pleach.toml", "gate.test = 'sh check.sh'")]);
    let script = "touch a; if [ $PLEACH_ATTEMPT = 1 ]; then touch red5; else rm red5; fi";
    let tasks = [task("a", script), task("b", "touch b").with("after = ['a']")];
    project.run_tasks(&tasks, &[]).exits(0).says(&["gets its own check after all"]);
    assert_has(&project.prompts("a"), &["not ok 6 - 5"]);
    assert_eq!(project.task("a")["attempts"], 2);
    assert_eq!(project.status()["run"]["flakes"], serde_json::json!([]));
}
