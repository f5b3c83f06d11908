//! `pleach submit`.

use super::branch_by;
use crate::support::{Project, TAP_RUNNER, task};

#[test]
fn a_branch_lands_with_its_commits_and_authors_and_is_not_moved() {
    let project = Project::confined_simple();
    let good = branch_by(&project, "Ann", "feature/good", "touch good");
    let bad = branch_by(&project, "Bob", "bad", "touch broken");
    project.commit(&[("later", "")]);

    project
        .pleach(&["submit", "feature/good", "bad"])
        .exits(1)
        .says(&["with no agent", "pleach submit bad --into main"]);
    assert_eq!(project.states(), ["feature-good landed", "bad failed gate_failed"]);
    assert_eq!(project.git("log -1 --format='%an %H' main -- good"), format!("Ann {good}"));
    assert_eq!(project.git("rev-parse feature/good bad"), format!("{good}\n{bad}"));
    project.assert_never_red("sh check.sh");
    project.pleach(&["diff", "feature"]).exits(0).says(&["b/good"]);

    project
        .pleach(&["submit", "feature/good"])
        .exits(0)
        .says(&["main already has all of feature/good"]);
    project.pleach(&["submit", "nothing"]).exits(2).says(&["no branch or commit `nothing`"]);
    project.pleach(&["submit", "main"]).exits(2).says(&["--into BRANCH"]);
    project.pleach(&["tell", "--run=1", "bad", "Fix it."]).exits(2).says(&["has no agent"]);
    project.pleach(&["resume", "--run=1"]).exits(1);
    assert_eq!(project.task("bad")["attempts"], 0);
}

#[test]
fn an_author_may_edit_tests_unless_the_usual_protection_is_asked_for() {
    let project = Project::tested_by(TAP_RUNNER);
    project.commit(&[
        ("tests/one.sh", "true"),
        ("tests/two.sh", "true"),
        ("tests/three.sh", "true"),
    ]);
    branch_by(&project, "Agent", "gutted", "rm tests/two.sh");
    branch_by(&project, "Ann", "tidied", "rm tests/one.sh; echo '# tidy' >> check.sh");

    project
        .pleach(&["submit", "gutted", "--test-edits=hold"])
        .exits(1)
        .says(&["pleach approve gutted"]);
    assert_eq!(project.states(), ["gutted held tests_edited"]);
    project.pleach(&["submit", "tidied"]).exits(0);
    project.pleach(&["approve", "--run=1", "gutted"]).exits(0).says(&["pleach resume --run 1"]);
    project.pleach(&["resume", "--run=1"]).exits(0);
    assert_eq!(project.sh("ls tests"), "three.sh");
}

#[test]
fn two_peoples_branches_and_four_agents_land_through_one_live_queue() {
    // Each of `left` and `right` passes alone, and they fail together.
    let project = Project::confined_and_tested_by("! test -e left -a -e right");
    let latch = project.latch("go");
    let agents = [
        task("a", "cat $OUTSIDE/go; touch a"),
        task("b", "touch b"),
        task("c", "touch c left"),
        task("d", "touch d").with("after = ['a']"),
    ];
    branch_by(&project, "Ann", "anns", "touch ann");
    branch_by(&project, "Bob", "bobs", "touch bob right");
    let mut run = project.start_tasks(&agents, &[]);
    let held = latch.reached_once();
    run.wait_for("c: landed");

    let (ann, bob) = (project.start(&["submit", "anns"]), project.start(&["submit", "bobs"]));
    ann.finish().exits(0).says(&["Queued anns in run 1", "anns landed on main"]);
    bob.finish().exits(1).says(&["bobs failed", "pleach why bobs"]);
    project.sh("git worktree add -q ../bob bobs; cd ../bob; git rm -q right; git -c user.name=Bob commit -qm Fix");
    project.pleach(&["submit", "bobs", "--detach"]).exits(0).says(&["pleach wait --run 1 bobs-2"]);
    drop(held);
    run.finish().exits(0);

    project.pleach(&["status", "--run=2"]).exits(2);
    assert_eq!(project.task("bobs")["state"], "dropped");
    assert_eq!(
        project.files("main"),
        ["a", "ann", "b", "bob", "c", "check.sh", "d", "left", "pleach.toml"]
    );
    assert_eq!(project.sh("git log --no-merges --format=%an main -- ann bob | sort"), "Ann\nBob");
    project.assert_never_red("sh check.sh");
}

#[test]
fn submissions_that_start_together_all_land() {
    let project = Project::simple();
    let names = ["one", "two", "three", "four"];
    for name in names {
        branch_by(&project, "Ann", name, &format!("touch {name}"));
    }
    for submit in names.map(|name| project.start(&["submit", name])) {
        submit.finish().exits(0);
    }
    assert_eq!(project.landed().len(), 4);
}

#[test]
fn a_submission_does_not_hide_a_run_that_has_work_left() {
    let project = Project::simple();
    project.with_attempts(1).run_tasks(&[task("a", "touch broken")], &[]).exits(1);
    branch_by(&project, "Ann", "good", "touch good");
    branch_by(&project, "Bob", "bad", "touch broken");
    project.pleach(&["submit", "good", "--detach"]).exits(0);
    project.pleach(&["wait", "--run=2"]).exits(0);
    project.pleach(&["submit", "bad"]).exits(1).says(&["pleach why --run 3 bad"]);
    assert_eq!(project.status()["run"]["id"], "1");
}
