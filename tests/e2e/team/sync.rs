//! `pleach sync`.

use crate::support::{Project, TAP_RUNNER, assert_has};

/// A project whose `main` follows `origin`, with a teammate's clone in `../mate`.
fn with_origin() -> Project {
    let project = Project::tested_by(TAP_RUNNER);
    project.commit(&[("tests/one.sh", "true\n"), ("tests/two.sh", "true\n"), ("word", "old\n")]);
    project.sh("git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q
        git branch -qu origin/main; git clone -q ../origin ../mate");
    project
}

fn mate_pushes(project: &Project, script: &str) -> String {
    project.sh(&format!("cd ../mate; {script}; git add -A; git -c user.name=Mate commit -qm Theirs; git push -q; git rev-parse HEAD"))
}

#[test]
fn it_fetches_and_moves_forward_or_makes_a_real_merge() {
    let project = with_origin();
    project.pleach(&["sync"]).exits(0).says(&["main already has all of origin/main"]);
    let first = mate_pushes(&project, "rm tests/one.sh");
    project.pleach(&["sync"]).exits(0);
    assert_eq!(project.git("rev-parse main"), first);

    let ours = project.commit(&[("ours", "")]);
    let theirs = mate_pushes(&project, "touch theirs");
    project.pleach(&["sync"]).exits(0);
    assert_eq!(project.git("log -1 --format=%P main"), format!("{ours} {theirs}"));

    let merged = project.git("rev-parse main");
    let red = mate_pushes(&project, "echo false > tests/two.sh");
    project.pleach(&["sync", "origin/main"]).exits(1).says(&["two"]);
    assert_eq!(project.git("rev-parse main"), merged);
    assert_eq!(project.git("-C ../origin for-each-ref --format='%(objectname)'"), red);
    project.pleach(&["sync", "origin/gone"]).exits(2).says(&["origin/gone could not be fetched"]);
}

#[test]
fn a_conflict_is_refused_without_a_model_and_becomes_a_task_with_one() {
    let mut project = with_origin();
    // A key that is merely in the shell must not be spent.
    project.set_variable("ANTHROPIC_API_KEY", crate::support::KEY);
    project.set_variable("ANTHROPIC_BASE_URL", "http://127.0.0.1:9");
    let ours = project.commit(&[("word", "ours\n")]);
    let theirs =
        mate_pushes(&project, "echo theirs > word; rm tests/one.sh; echo true > tests/new.sh");
    project.pleach(&["sync"]).exits(1).says(&[
        "conflicts with main in word",
        "git merge origin/main",
        "--model",
    ]);
    assert_eq!(project.git("rev-parse main"), ours);

    // The teammate's edit of the tests needs no approval, and the agent's does.
    project.pleach(&["sync", "--agent-command", "echo both > word; rm -f tests/two.sh"]).exits(1);
    assert_eq!(project.states(), ["sync-origin-main held tests_edited"]);
    assert!(!project.task("sync-origin-main")["reason"].to_string().contains("one.sh"));
    project
        .pleach(&["sync", "--agent-command", "echo both > word; rm -f tests/new.sh"])
        .exits(1)
        .says(&["tests/new.sh"]);

    project
        .pleach(&["sync", "--agent-command", "cat > $OUTSIDE/prompt; echo both > word"])
        .exits(0);
    assert_has(&project.lines("prompt").join("\n"), &["origin/main merged", "<<<<<<<"]);
    assert_eq!(project.git("log -1 --format=%P main"), format!("{ours} {theirs}"));
    assert_eq!(project.read("word"), "both\n");
}
