//! The rule stays as the run began with it, applies to the merged commit, and is waived for one task only.

use crate::support::{PLEACH, Project, assert_has, task};

/// The checkout has an uncommitted `pleach.toml`, which protects `golden/` and caps the run.
fn held_for_a_protected_file() -> Project {
    let project = Project::with(&[("golden/x", "1\n")]);
    let settings =
        "[caps]\nattempts = 1\nrun_tokens = '1M'\n[gate]\ntest = 'true'\nprotect = ['golden/**']\n";
    project.write("pleach.toml", settings);
    project.run_tasks(&[task("a", "echo 2 > golden/x")], &[]).exits(1);
    assert_eq!(project.states(), ["a held protected_file"]);
    project
}

/// The limits in the run's last event that has any.
fn last_limits(project: &Project) -> serde_json::Value {
    let events = project.pleach(&["events"]).exits(0).stdout;
    let event = events.lines().rfind(|event| event.contains("\"limits\"")).unwrap();
    serde_json::from_str::<serde_json::Value>(event).unwrap()["limits"].take()
}

#[test]
fn steering_from_another_worktree_changes_neither_the_rule_nor_the_caps() {
    let project = held_for_a_protected_file();
    project.git("worktree add -q --detach ../other");
    let from_other =
        |command: &str| project.sh(&format!("cd ../other; {PLEACH} {command} 2>&1 || true"));

    from_other("set workers 2");
    assert_eq!(last_limits(&project)["run_cap"]["tokens"], 1_000_000);
    from_other("retry a --as-is");
    assert_has(&from_other("resume"), &["differs from the one that this run keeps"]);

    assert_eq!(project.states(), ["a held protected_file"]);
    assert_eq!(project.git("show main:golden/x"), "1");
    let limits = last_limits(&project);
    assert_eq!((&limits["workers"], &limits["run_cap"]["tokens"]), (&2.into(), &1_000_000.into()));
}

#[test]
fn edited_settings_change_the_rule_only_with_reload_settings() {
    let project = held_for_a_protected_file();
    project.write("pleach.toml", "[gate]\ntest = 'true'\n");
    project.set_user_settings("[gate]\nprotect = []\nquick = 'touch $OUTSIDE/quick'");

    project.pleach(&["retry", "a", "--as-is"]).exits(0);
    project.pleach(&["resume"]).exits(1).says(&["pleach resume --reload-settings"]);
    assert_eq!(project.states(), ["a held protected_file"]);

    project.pleach(&["retry", "a", "--as-is"]).exits(0);
    project.pleach(&["resume", "--reload-settings"]).exits(0);
    assert_eq!(project.read("golden/x"), "2\n");
    assert!(project.outside("quick").exists());
}

#[test]
fn an_edit_that_the_merge_carries_into_a_protected_file_is_held() {
    let data = "a line that is long enough for git to follow the file\n".repeat(9);
    let project = Project::with(&[
        ("data.txt", &data),
        ("pleach.toml", "[caps]\nattempts = 1\n[gate]\ntest = 'true'\nprotect = ['golden/**']\n"),
    ]);
    let latch = project.latch("working");
    let run = project.start_tasks(&[task("a", "echo more >> data.txt; cat $OUTSIDE/working")], &[]);
    let held = latch.reached_once();
    project.sh("mkdir golden; git mv data.txt golden; git commit -qm 'Move the data'");
    drop(held);

    run.finish().exits(1);
    assert_eq!(project.states(), ["a held protected_file"]);
    assert_eq!(project.read("golden/data.txt"), data);
    project.pleach(&["why", "a"]).exits(0).says(&["golden/data.txt", "+more"]);

    project.pleach(&["approve", "a"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.read("golden/data.txt"), data + "more\n");
}

#[test]
fn one_tasks_permission_to_drop_a_test_does_not_cover_the_task_queued_with_it() {
    // The runner gives only totals. A file called `hide` makes it leave out a test.
    let runner = r#"[ ! -e first ] || cat $OUTSIDE/gate
        count=$(ls tests | wc -l); [ ! -e hide ] || count=$((count - 1))
        echo "0 failed, $count passed in 0.01s""#;
    let project = Project::tested_by(runner);
    let settings = "[caps]\nattempts = 1\n[gate]\ntest = 'sh check.sh'\nquick = 'true'\n";
    project.commit(&[
        ("pleach.toml", settings),
        ("tests/a", "a"),
        ("tests/b", "b"),
        ("tests/c", "c"),
    ]);
    let gate = project.latch("gate");
    let later = ["allowed", "sneaky"].map(|name| (name, project.latch(name)));
    let tasks = [
        task("first", "touch first"),
        task("allowed", "cat $OUTSIDE/allowed; rm tests/a").with("edits_tests = ['tests/a']"),
        task("sneaky", "cat $OUTSIDE/sneaky; touch hide"),
    ];
    let mut run = project.start_tasks(&tasks, &[]);
    let busy = gate.reached_once();
    for (name, latch) in later {
        latch.reached_once();
        run.wait_for(&format!("{name}: passed its own check"));
    }
    drop(busy);

    run.finish().exits(1);
    assert_eq!(project.states(), ["first landed", "allowed landed", "sneaky held tests_edited"]);
}
