//! `pleach undo`.

use super::branch_by;
use crate::support::{Project, TAP_RUNNER, task};

#[test]
fn it_reverts_a_task_under_its_runs_test_command_and_names_what_builds_on_it() {
    let project = Project::with(&[("check.sh", TAP_RUNNER), ("tests/first.sh", "true")]);
    let tasks = [
        task("lexer", "touch lexer; echo 'test -e lexer' > tests/lexer.sh"),
        task("parser", "touch parser; echo 'test -e lexer' > tests/parser.sh")
            .with("after = ['lexer']"),
        task("docs", "touch docs").with("after = ['parser']"),
    ];
    project.run_tasks(&tasks, &["--test", "sh check.sh"]).exits(0);

    project
        .pleach(&["undo", "lex"])
        .exits(1)
        .says(&["build on lexer", "parser (landed), docs (landed)"]);
    assert!(project.dir.join("lexer").exists());
    project.pleach(&["undo", "parser"]).exits(0);
    project.pleach(&["undo", "lexer"]).exits(0);
    assert_eq!(project.files("main"), ["check.sh", "docs", "tests/first.sh"]);
    project.assert_never_red("sh check.sh");

    project.pleach(&["undo", "lexer"]).exits(2).says(&["it is dropped"]);
    project.pleach(&["resume", "--run=1"]).exits(0).says(&["Left dropped: lexer, parser"]);
    assert!(!project.dir.join("lexer").exists());
}

#[test]
fn it_joins_a_live_run_and_takes_back_a_submitted_branch_too() {
    let project = Project::simple();
    branch_by(&project, "Ann", "anns", "touch ann");
    let mut run = project.start_tasks(&[task("a", "touch a")], &["--keep-open"]);
    run.wait_for("a: landed");
    project.pleach(&["submit", "anns"]).exits(0);
    project.pleach(&["undo", "a"]).exits(0).says(&["in run 1"]);
    project.pleach(&["undo", "anns"]).exits(0);
    assert_eq!(project.files("main"), ["check.sh", "pleach.toml"]);
    assert_eq!(
        project.states(),
        ["a dropped dropped", "anns dropped dropped", "undo-a landed", "undo-anns landed"]
    );
    project.sh("echo 'exit 1' > ../agents/a.sh");
    project.pleach(&["retry", "a"]).exits(0);
    project.pleach(&["wait", "a"]).exits(0);
    assert!(project.dir.join("a").exists());
    project.pleach(&["stop"]).exits(0);
    run.finish().exits(0);
}

#[test]
fn a_branch_that_was_undone_comes_back_by_undoing_the_revert() {
    let project = Project::simple();
    branch_by(&project, "Ann", "fix/it", "touch ann");
    project.pleach(&["submit", "fix/it"]).exits(0);
    project.pleach(&["why", "fix/it"]).exits(0).says(&["fix-it"]);
    project.pleach(&["undo", "fix-it"]).exits(0);

    project.pleach(&["retry", "fix-it"]).exits(2).says(&["add --run 1"]);
    project.pleach(&["retry", "--run=1", "fix-it"]).exits(2).says(&["pleach undo undo-fix-it"]);
    project.pleach(&["undo", "undo-fix-it"]).exits(0);
    assert!(project.dir.join("ann").exists());
}
