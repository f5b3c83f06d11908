//! A flaky test guards nothing, so none is let in, and an old one is not excused for ever.

use crate::support::{Project, TAP_RUNNER, assert_has, task};

fn project() -> Project {
    let project = Project::confined_and_tested_by(TAP_RUNNER);
    project.commit(&[("tests/steady.sh", "true")]);
    project
}

#[test]
fn a_tasks_own_flaky_test_goes_back_to_it() {
    for slot in ["worker", "gate"] {
        let project = project();
        let test = format!("case $PWD in */{slot}-*) ! mkdir $OUTSIDE/once;; esac");
        let script = format!("echo '{test}' > tests/coin.sh");
        project.with_attempts(2).run_tasks(&[task("a", &script)], &[]).exits(1);
        assert_eq!(project.states(), ["a failed flaky_test"], "{slot}");
        assert_has(&project.prompts("a"), &["adds a flaky test", "coin"]);
    }
}

#[test]
fn a_flake_that_has_since_been_steady_guards_again_under_the_ratchet() {
    let project = project();
    project.commit(&[
        ("tests/old.sh", "false"),
        ("tests/shaky.sh", "test ! -e broken && ! { test -e t0 && mkdir $OUTSIDE/once; }"),
    ]);
    let mut tasks = vec![task("t0", "touch t0")];
    for (n, script) in [(1, "touch t1"), (2, "touch t2"), (3, "touch t3"), (4, "touch broken")] {
        tasks.push(task(&format!("t{n}"), script).with(&format!("after = ['t{}']", n - 1)));
    }
    project.with_attempts(1).run_tasks(&tasks, &["--allow-red"]).exits(1).says(&["flaky: shaky"]);
    assert_eq!(project.landed(), ["t0", "t1", "t2", "t3"]);
}
