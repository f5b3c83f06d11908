//! Conflicts that are settled without a model.

use crate::remote::plain_launcher;
use crate::support::{Project, assert_has, task};

#[test]
fn sixteen_tasks_that_append_to_two_files_need_one_agent_run_each() {
    let project = Project::confined_and_tested_by("sh -n functions.sh");
    project.commit(&[("functions.sh", "start() {\n    true\n}\n"), ("NEWS", "News\r\n")]);
    let script = r#"echo >> $OUTSIDE/agent-runs
        printf '\n%s() {\n    true\n}\n' $PLEACH_TASK >> functions.sh; printf '%s\r\n' $PLEACH_TASK >> NEWS"#;
    let tasks: Vec<_> = (0..16).map(|n| task(&format!("t{n}"), script)).collect();
    project.run_tasks(&tasks, &["--workers=16"]).exits(0);

    assert_eq!(project.lines("agent-runs").len(), 16);
    let (mut functions, mut news) = ("start() {\n    true\n}\n".to_owned(), "News\r\n".to_owned());
    for id in project.landed() {
        functions += &format!("\n{id}() {{\n    true\n}}\n");
        news += &format!("{id}\r\n");
    }
    assert_eq!((project.read("functions.sh"), project.read("NEWS")), (functions, news));
    project
        .pleach(&["report", "--format=markdown"])
        .exits(0)
        .says(&["NEWS, functions.sh (both sides' new lines kept)"]);
}

#[test]
fn a_settled_conflict_that_is_red_goes_back_as_a_conflict_and_costs_no_attempt() {
    let project = Project::tested_by("test $(grep -c '^port' settings) -le 1");
    project.commit(&[("settings", "host = a\n")]);
    let script = "if grep -q '^<<<<<<<' settings; then printf 'host = a\\nport = 3\\n' > settings
        else echo port = $PLEACH_TASK >> settings; fi";
    project.with_attempts(1).run_tasks(&[task("a", script), task("b", script)], &[]).exits(0);

    let second = &project.landed()[1];
    assert_has(
        &project.prompts(second),
        &["merge conflict in settings", "merged automatically", "<<<<<<<"],
    );
    assert_eq!(project.task(second)["attempts"], 1);
    assert!(
        !project
            .pleach(&["report", "--format=markdown"])
            .exits(0)
            .stdout
            .contains("new lines kept")
    );
    project.assert_never_red("test ! -e settings || sh check.sh");
}

#[test]
fn a_file_that_must_not_be_merged_is_left_to_the_agent() {
    let project = Project::simple();
    project.commit(&[("sums", "1\n"), (".gitattributes", "sums -merge\n")]);
    let tasks = ["a", "b"].map(|id| task(id, "echo $PLEACH_TASK >> sums"));
    project.run_tasks(&tasks, &[]).exits(0).says(&["conflicts with main in sums"]);
}

/// A stand-in for uv, whose lock file has the sorted lines of the manifest on one line.
fn locked_project(uv: &str) -> Project {
    let mut project =
        Project::tested_by("test \"$(sort pyproject.toml | xargs)\" = \"$(cat uv.lock)\"");
    project.commit(&[("pyproject.toml", "m\n"), ("uv.lock", "m\n")]);
    project.set_user_settings("worktree.setup = 'true'");
    project.add_program("uv", uv);
    project
}

const ADDS_A_DEPENDENCY: &str = "echo >> $OUTSIDE/agent-runs
    grep -qx $PLEACH_TASK pyproject.toml || echo $PLEACH_TASK >> pyproject.toml
    sed -i.old '/^[<=>]/d' pyproject.toml; rm pyproject.toml.old; sort pyproject.toml | xargs > uv.lock";

#[test]
fn a_lock_file_is_regenerated_on_local_and_remote_slots() {
    for is_remote in [false, true] {
        let mut project = locked_project("sort pyproject.toml | xargs > uv.lock; touch stray");
        let launcher = plain_launcher(&mut project);
        let flags: &[&str] = if is_remote { &[&launcher] } else { &[] };
        project.run_tasks(&["a", "b", "c"].map(|id| task(id, ADDS_A_DEPENDENCY)), flags).exits(0);

        assert_eq!(project.read("uv.lock"), "a b c m\n");
        assert_eq!(project.lines("agent-runs").len(), 3);
        assert!(!project.files("main").contains(&"stray".to_owned()));
        project.pleach(&["report", "--format=markdown"]).exits(0).says(&["(lock file regenerated"]);
        project.assert_never_red("test ! -e uv.lock || sh check.sh");
    }
}

#[test]
fn a_lock_file_that_can_not_be_regenerated_costs_no_attempt() {
    for (uv, told) in [
        ("echo no registry; exit 1", "no registry"),
        ("echo wrong > uv.lock", "merged automatically"),
    ] {
        let project = locked_project(uv);
        project.run_tasks(&["a", "b"].map(|id| task(id, ADDS_A_DEPENDENCY)), &[]).exits(0);
        let second = &project.landed()[1];
        assert_has(&project.prompts(second), &["merge conflict in", "uv.lock", told]);
        assert_eq!(project.task(second)["attempts"], 1);
    }
}
