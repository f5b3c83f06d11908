//! `--test-edits`, `approve` and `reject`.

use crate::support::{Project, TAP_RUNNER, Task, assert_has, task};

fn project() -> Project {
    let project = Project::tested_by(TAP_RUNNER);
    project.commit(&[
        ("word", "hello"),
        ("tests/greets.sh", "grep hello word"),
        ("tests/other.sh", "true"),
    ]);
    project.with_attempts(1);
    project
}

/// The original test still passes on its code.
fn loosens() -> Task {
    task("loosens", "echo 'grep . word' > tests/greets.sh; echo 'TEST EDIT: any word will do'")
}

/// The original test fails on its code.
fn changes() -> Task {
    task("changes", "echo bye > word; echo 'grep bye word' > tests/greets.sh")
}

#[test]
fn each_mode_lands_what_it_promises_and_tells_the_worker() {
    for (mode, lands, rule) in [
        ("hold", [false, false], "waits for their approval"),
        ("prove", [true, false], "original tests still pass"),
        ("flag", [true, true], "listed for a person"),
    ] {
        for ((task, id), lands) in
            [(loosens(), "loosens"), (changes(), "changes")].into_iter().zip(lands)
        {
            let project = project();
            project.run_tasks(&[task], &["--test-edits", mode]);
            let state = if lands { "landed" } else { "held tests_edited" };
            assert_eq!(project.states(), [format!("{id} {state}")], "{mode}");
            assert_has(&project.prompts(id), &[rule, "Never bend the code"]);
        }
    }
}

#[test]
fn a_held_task_suggests_prove_and_the_report_then_lists_its_edit_first() {
    let project = project();
    project.run_tasks(&[loosens()], &[]).exits(1).says(&["--test-edits prove"]);
    project
        .pleach(&["why", "loosens"])
        .says(&["pleach resume --test-edits prove", "pleach reject"]);
    project
        .pleach(&["resume", "--test-edits", "prove"])
        .exits(0)
        .says(&["Edited your tests: loosens"]);

    assert_eq!(project.task("loosens")["attempts"], 1);
    let report = project.pleach(&["report", "--format", "markdown"]).stdout;
    let first_list = report.split("\n#").nth(1).unwrap();
    assert_has(first_list, &["Edits of your tests", "tests/greets.sh", "any word will do"]);
}

#[test]
fn the_originals_keep_guarding_until_the_user_gives_them_up() {
    let project = project();
    let unrelated = task("unrelated", "touch a").with("after = ['loosens']");
    let breaks = task("breaks", "echo bye > word").with("after = ['unrelated']");
    project
        .run_tasks(&[loosens(), unrelated, breaks], &["--test-edits", "prove"])
        .says(&["original tests", "greets"]);
    assert_eq!(
        project.states(),
        ["loosens landed", "unrelated landed", "breaks held tests_edited"]
    );

    project.pleach(&["approve", "breaks"]).exits(0);
    project.pleach(&["resume"]).exits(0);
}

#[test]
fn a_renamed_test_lands_under_prove_and_flag() {
    for mode in ["prove", "flag"] {
        let project = project();
        let rename = task("a", "rm tests/greets.sh; echo 'grep -w hello word' > tests/says.sh");
        project.run_tasks(&[rename], &["--test-edits", mode]).exits(0);
    }
}

#[test]
fn several_tasks_are_approved_at_once_and_an_approved_edit_is_the_new_original() {
    let project = project();
    let other = task(
        "other",
        "touch new; echo 'test -e new' > tests/other.sh; rm word; echo 'true' > tests/greets.sh",
    );
    let later = task("later", "touch later").with("after = ['changes']");
    project.run_tasks(&[changes(), other, later], &["--test-edits", "prove"]).exits(1);
    project.pleach(&["approve", "changes", "later"]).exits(2).says(&["later has nothing"]);
    assert_eq!(project.task("changes")["state"], "held");

    project.pleach(&["approve", "changes", "other"]).exits(0);
    project.pleach(&["stop", "other"]).exits(0);
    project.pleach(&["resume"]);
    assert_eq!(project.landed(), ["changes", "later"]);
}

#[test]
fn a_rejected_edit_goes_back_with_the_reason() {
    let project = project();
    let script = "if grep -q 'Keep that' $OUTSIDE/a.prompts; then git checkout HEAD tests; touch a; else echo true > tests/greets.sh; fi";
    project.run_tasks(&[task("a", script)], &[]).exits(1);
    project.pleach(&["reject", "a", "Keep that test."]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.read("tests/greets.sh"), "grep hello word");
    project.pleach(&["reject", "a"]).exits(2);
}

#[test]
fn a_repository_can_only_make_the_rule_stricter() {
    for (users, repositorys) in [("hold", "flag"), ("flag", "hold")] {
        let project = project();
        project.set_user_settings(&format!("caps.attempts = 1\ngate.test_edits = '{users}'"));
        project.commit(&[(
            "pleach.toml",
            &format!("[gate]\ntest = 'sh check.sh'\ntest_edits = '{repositorys}'"),
        )]);
        let ended = project.run_tasks(&[loosens()], &[]).exits(1);
        assert_eq!(ended.stderr.contains("only make that rule stricter"), repositorys == "flag");
    }
}

#[test]
fn neither_a_commit_of_other_files_nor_an_unused_permission_ends_the_originals() {
    let project = project();
    let idle = task("idle", "touch a").with("after = ['loosens']\nedits_tests = ['tests']");
    let breaks = task("breaks", "echo bye > word").with("after = ['idle']");
    project.run_tasks(&[loosens(), idle, breaks], &["--test-edits", "prove"]).exits(1);
    project.commit(&[("README.md", "Words.")]);
    project.pleach(&["reject", "breaks"]).exits(0);
    project.pleach(&["resume"]).exits(1);
    assert_eq!(project.states(), ["loosens landed", "idle landed", "breaks held tests_edited"]);
}

#[test]
fn where_tests_go_unnamed_the_runs_own_are_no_originals_and_the_count_must_hold() {
    let project = Project::tested_by(
        r#"n=0; for test in tests/*; do sh $test; case $? in 0) n=$((n + 1));; 77) ;; *) exit 1;; esac; done
           printf 'running %s tests\n\ntest result: ok. %s passed; 0 failed; 0 ignored\n' $n $n"#,
    );
    project.commit(&[
        ("word", "hello"),
        ("code", "true"),
        ("tests/greets.sh", "grep -q hello word"),
        ("tests/code.sh", "sh code"),
    ]);
    let tasks = [
        task("adds", "echo 1 > new; echo 'grep -q 1 new' > tests/new.sh"),
        loosens().with("after = ['adds']"),
        task("updates", "echo 2 > new; echo 'grep -q 2 new' > tests/new.sh").with("after = ['loosens']"),
        task("skips", "echo 'exit 77' | tee code > new; echo 'sh new' > tests/new.sh; echo true > tests/greets.sh").with("after = ['updates']"),
    ];
    project
        .with_attempts(1)
        .run_tasks(&tasks, &["--test-edits", "prove"])
        .says(&["only 1 of 2 pass"]);
    assert_eq!(project.landed(), ["adds", "loosens", "updates"]);
}
