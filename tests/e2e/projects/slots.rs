//! What tools expect of a checkout, and how results files are read.

use std::collections::BTreeSet;

use crate::support::{Project, TEST_SETTING, task};

#[test]
fn the_target_and_origin_can_be_compared_with() {
    let project = Project::tested_by(
        "set -e; git rev-parse origin/main; git diff --name-only main...HEAD >> $OUTSIDE/changed",
    );
    project.git("update-ref refs/remotes/origin/main main");
    project.run_tasks(&[task("a", "git symbolic-ref --short HEAD > a")], &[]).exits(0);
    assert_eq!(project.read("a"), "pleach/1/a\n");
    assert_eq!(project.lines("changed"), ["a", "a"]);
}

#[test]
fn each_slot_is_a_compose_project_of_its_own() {
    let project = Project::tested_by("echo $COMPOSE_PROJECT_NAME >> $OUTSIDE/names");
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    assert_eq!(BTreeSet::from_iter(project.lines("names")).len(), 2);
}

#[test]
fn a_merge_follows_the_targets_attributes_and_not_the_checkouts() {
    let project = Project::simple();
    project.git("branch older");
    project.commit(&[("NEWS", "# News\n"), (".gitattributes", "NEWS merge=union\n")]);
    project.git("switch -q older");
    let latches = [project.latch("a.began"), project.latch("b.began")];
    let tasks =
        ["a", "b"].map(|id| task(id, &format!("cat $OUTSIDE/{id}.began; echo {id} >> NEWS")));
    let run = project.start_tasks(&tasks, &["--into", "main", "--workers", "2"]);
    drop(latches.each_ref().map(|latch| latch.reached_once()));
    let ended = run.finish().exits(0);
    assert!(!ended.stderr.contains("conflict"), "{ended}");
    assert_eq!(project.git("show main:NEWS").lines().count(), 3);
}

#[test]
fn the_doctor_names_a_hidden_folder_in_the_path_and_the_way_to_avoid_it() {
    let mut project = Project::tested_by("! pwd | grep -F /.");
    project
        .pleach(&["doctor", "--agent-command", "true"])
        .says(&["hidden folder", "XDG_STATE_HOME"]);
    project.set_variable("XDG_STATE_HOME", project.home.join("state").to_str().unwrap());
    project.pleach(&["doctor", "--agent-command", "true"]).exits(0);
}

fn with_results(script: &str) -> Project {
    Project::with(&[
        ("check.sh", script),
        ("pleach.toml", &format!("{TEST_SETTING}results = 'out/*'")),
    ])
}

#[test]
fn a_results_file_may_be_tap_and_one_in_no_format_is_named() {
    let project = with_results(
        r"mkdir -p out; printf '1..1\nok 1 adds\n' > out/a.tap; echo '{}' > out/b.json",
    );
    project
        .run_tasks(&[task("a", "touch a")], &[])
        .exits(0)
        .says(&["out/b.json", "neither JUnit XML nor TAP"]);
    assert_eq!(project.status()["run"]["tests"]["passed"], 1);
}

#[test]
fn a_test_with_no_name_is_counted() {
    let project = with_results(
        r#"mkdir -p out; echo '<testsuite><testcase name="adds"/><testcase classname="" name=""/></testsuite>' > out/a.xml"#,
    );
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    assert_eq!(project.status()["run"]["tests"]["passed"], 2);
}

#[test]
fn the_users_workflow_is_protected_and_a_new_one_is_not() {
    let project = Project::simple();
    project.commit(&[
        (".github/workflows/ci.yml", "on: push\n"),
        (".pre-commit-config.yaml", "repos:"),
    ]);
    let unhook = task("unhook", "rm .pre-commit-config.yaml");
    let gut = task("gut", "echo > .github/workflows/ci.yml");
    let add = task("add", "echo 'on: push' > .github/workflows/docs.yml");
    project.with_attempts(1).run_tasks(&[gut, unhook, add], &["--test-edits", "flag"]);
    assert_eq!(
        project.states(),
        ["gut held protected_file", "unhook held protected_file", "add landed"]
    );
}
