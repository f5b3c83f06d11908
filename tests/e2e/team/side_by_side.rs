//! One lead for each target branch.

use crate::support::{Project, task};

#[test]
fn runs_on_other_targets_have_their_own_slots_and_ports_and_share_locks() {
    let project = Project::confined_simple();
    let latch = project.latch("go");
    let note = "echo $PWD $PORT >> $OUTSIDE/places";
    let first = project.start_tasks(
        &[task("a", &format!("{note}; touch a; cat $OUTSIDE/go")).with("paths = ['shared']")],
        &[],
    );
    let held = latch.reached_once();

    project
        .run_tasks(&[task("x", "touch x")], &[])
        .exits(2)
        .says(&["another lead is already running", "on main"]);
    project.pleach(&["doctor", "--agent-command", "true"]).exits(0).says(&["trial"]);
    project.pleach(&["clean"]).exits(2).says(&["another lead is already running"]);
    let tasks = [
        task("b", &format!("{note}; touch b")),
        task("c", "touch shared").with("paths = ['shared']"),
    ];
    let mut second = project.start_tasks(&tasks, &["--into=next"]);
    second.wait_for("tasks wait for a");
    second.wait_for("b: landed");
    project.pleach(&["diff", "--run=1", "a"]).exits(0).says(&["b/a"]);
    project.pleach(&["resume", "--run=1"]).exits(2).says(&["on main"]);
    drop(held);
    first.finish().exits(0);
    second.finish().exits(0);

    assert_eq!(project.files("main"), ["a", "check.sh", "pleach.toml"]);
    assert_eq!(project.files("next"), ["b", "check.sh", "pleach.toml", "shared"]);
    let places = project.lines("places");
    let [(dir, port), (other_dir, other_port)] =
        [0, 1].map(|run| places[run].split_once(' ').unwrap());
    assert!(dir != other_dir && port != other_port, "{places:?}");
    project.pleach(&["clean"]).exits(0);
    assert_eq!(project.git("worktree list").lines().count(), 1);
}

#[test]
fn a_killed_second_lead_is_resumed_as_the_first_with_its_work() {
    let project = Project::simple();
    let (go, never) = (project.latch("go"), project.latch("never"));
    let first = project.start_tasks(&[task("a", "touch a; cat $OUTSIDE/go")], &[]);
    let held = go.reached_once();
    let script = "test -e half && touch whole || { touch half; cat $OUTSIDE/never; }";
    let second = project.start_tasks(&[task("b", script)], &["--into=next"]);
    let _stuck = never.reached();
    second.kill();
    drop(held);
    first.finish().exits(0);

    project.pleach(&["resume", "--run=2"]).exits(0);
    assert_eq!(project.files("next"), ["check.sh", "half", "pleach.toml", "whole"]);
}
