//! Green, and a guest: what lands, in what shape, and what is left alone.

use crate::support::{Project, assert_has, task};

#[test]
fn of_two_that_clash_one_lands_and_the_target_is_never_red() {
    let test = "! test -e broken && ! { test -e left && test -e right; }";
    let project = Project::confined_and_tested_by(test);
    let tasks = [
        task("left", "echo l > left"),
        task("right", "echo r > right"),
        task("bad", "echo b > broken"),
        task("harmless", "echo h > harmless"),
    ];
    project
        .run_tasks(&tasks, &["--workers", "4"])
        .exits(1)
        .says(&["2 of 4 tasks landed", "Next: pleach why"]);

    project.assert_never_red(test);
    let (winner, loser) = if project.task("left")["state"] == "landed" {
        ("left", "right")
    } else {
        ("right", "left")
    };
    let mut landed = project.landed();
    landed.sort();
    assert_eq!(landed, ["harmless", winner]);
    assert_eq!(
        [&project.task(loser)["state"], &project.task("bad")["state"]],
        ["failed", "failed"]
    );
    assert_eq!(project.saved(loser, loser), loser[..1]);
    assert_eq!(project.saved("bad", "broken"), "b");
    assert_eq!(project.task("bad")["attempts"], 3);
    // The own check passed, so only a test of the merged commit can have caught this one.
    assert_has(&project.prompts(loser), &["once it was merged with the others' work"]);
}

#[test]
fn a_failure_goes_back_as_text_and_is_mended() {
    let project = Project::confined_and_tested_by(
        "test ! -e broken || { echo 'error: the widget is bent'; exit 1; }",
    );
    let script = r#"echo w > widget; if [ $PLEACH_ATTEMPT = 1 ]; then touch broken; else grep bent "$TMPDIR/failure.log"; rm broken; fi"#;
    project.run_tasks(&[task("widget", script)], &[]).exits(0);

    assert_has(
        &project.prompts("widget"),
        &["`sh check.sh` exited with code 1", "the widget is bent", "+++ b/widget"],
    );
    assert_eq!(project.task("widget")["attempts"], 2);
    assert_eq!(project.git("show --format= --name-only main"), "widget");
}

#[test]
fn conflicts_go_back_with_markers_and_cost_no_attempt() {
    let project = Project::confined_simple();
    project.commit(&[("list", "start\n")]);
    project.set_user_settings("gate.settle_conflicts = false");
    let script = "if grep -q '^<<<<<<<' list; then grep -v '^[<=>]' list > new; mv new list; else echo $PLEACH_TASK >> list; fi";
    let tasks = ["a", "b", "c", "d", "e", "f"].map(|id| task(id, script));
    project.run_tasks(&tasks, &["--workers", "6"]).exits(0);

    assert_eq!(project.sh("sort list | xargs"), "a b c d e f start");
    let order = project.landed();
    assert_has(
        &project.prompts(&order[1]),
        &[
            "merge conflict in list",
            "<conflict file=\"list\">\n<<<<<<<",
            &format!("Do {}.", order[0]),
        ],
    );
    assert_eq!(project.task(&order[1])["attempts"], 1);
}

#[test]
fn markers_left_in_a_file_never_land() {
    let project = Project::confined_simple();
    let script = "test -e list || echo $PLEACH_TASK > list";
    project
        .run_tasks(&[task("a", script), task("b", script)], &[])
        .exits(1)
        .says(&["conflict markers are left in list"]);
    assert_eq!(project.read("list").lines().count(), 1);
}

#[test]
fn an_agent_that_changed_nothing_has_not_done_its_task() {
    let project = Project::confined_simple();
    let before = project.git("rev-parse main");
    project.run_tasks(&[task("idle", "echo 'All done, and the tests pass!'")], &[]).exits(1);
    assert_eq!(project.states(), ["idle failed no_change"]);
    assert_eq!(project.git("rev-parse main"), before);
}

#[test]
fn a_tasks_own_check_must_pass_too() {
    let project = Project::confined_simple();
    let tasks = [
        task("yes", "touch yes").with("check = 'test -e yes'"),
        task("no", "touch other").with("check = 'test -e no'"),
    ];
    project.run_tasks(&tasks, &[]).exits(1);
    assert_eq!(project.states(), ["yes landed", "no failed check_failed"]);
}

#[test]
fn history_gains_a_commit_for_each_task_and_a_merge_for_each_batch() {
    let project = Project::confined_and_tested_by(
        "case $PWD in */gate-*) git rev-parse HEAD >> $OUTSIDE/gated; test ! -e first || cat $OUTSIDE/gate;; esac",
    );
    let (gate, later) = (project.latch("gate"), project.latch("later"));
    let tasks = [
        task("first", "touch first").with("title = 'Add the first'"),
        task(
            "second",
            "cat $OUTSIDE/later; touch second; git add -A; git commit -qm mine; touch more",
        ),
        task("third", "touch third"),
    ];
    let mut run = project.start_tasks(&tasks, &["--workers", "1"]);
    let held = gate.reached_once();
    drop(later.reached());
    run.wait_for("third: passed");
    drop(held);
    run.finish().exits(0);

    assert_eq!(
        project.git("log --first-parent --format=%s main"),
        "Merge 2 tasks\nAdd the first\nA commit by the user"
    );
    assert_eq!(project.git("log --format=%s main^..main^2"), "Do third.\nDo second.");
    assert_eq!(
        project.git("rev-list --first-parent --reverse main").lines().collect::<Vec<_>>(),
        project.lines("gated")
    );
    let second = project.task("second");
    assert_eq!(
        project.git(&format!("show --format= --name-only {}", second["commit"].as_str().unwrap())),
        "more\nsecond"
    );
    assert_eq!(project.git("branch --format='%(refname:short)'"), "main");
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn the_users_files_stash_and_config_stay_as_they_were() {
    let project = Project::confined_simple();
    project.commit(&[("mine", "1\n"), ("shared", "1\n")]);
    project.sh("git branch other; echo 2 > mine; git stash -q; echo 3 > mine; git add mine; echo 4 > mine; echo 5 > shared; echo 6 > new");
    let look =
        "cat mine shared new .git/config; git diff --cached; git stash list; git rev-parse other";
    let before = project.sh(look);
    let rude = "echo x > mine; git stash -q; git stash drop -q; git config user.name Agent; git branch -f other; touch rude";
    let tasks = [task("rude", rude), task("clash", "echo 7 > shared")];
    project.run_tasks(&tasks, &[]).exits(1).says(&[
        "would overwrite 1 uncommitted file",
        "shared",
        "pleach resume",
    ]);

    assert_eq!(project.sh(look), before);
    assert_eq!(project.states(), ["rude landed", "clash held checkout_in_the_way"]);
    project.git("checkout shared");
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.read("shared"), "7\n");
}

#[test]
fn work_can_land_on_a_new_branch_and_leave_the_checkout_alone() {
    let project = Project::confined_simple();
    let before = project.git("rev-parse main");
    project.run_tasks(&[task("a", "touch a")], &["--into", "nightly"]).exits(0);
    assert_eq!(project.git("rev-parse main nightly^"), format!("{before}\n{before}"));
    assert!(!project.dir.join("a").exists());
}

#[test]
fn stale_build_output_can_not_pass_the_gate() {
    let project = Project::confined_and_tested_by(
        "test -e built.out || cp source built.out; grep -q good built.out",
    );
    project.commit(&[("source", "good\n"), (".gitignore", "*.out\n")]);
    project.run_tasks(&[task("a", "echo good > built.out; echo bad > source")], &[]).exits(1);
    assert_eq!(project.states(), ["a failed gate_failed"]);
}

#[test]
fn work_in_a_nested_repository_is_kept_and_build_output_is_not() {
    let project = Project::confined_simple();
    let script =
        "git init -q app; echo code > app/main.py; mkdir __pycache__; touch __pycache__/main.pyc";
    project.run_tasks(&[task("app", script)], &[]).exits(0);
    assert_eq!(project.git("show --format= --name-only main"), "app/main.py");
}
