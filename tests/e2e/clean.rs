//! Cleaning never destroys work.

use std::process::Stdio;

use crate::support::{Project, task};

fn slot(project: &Project) -> String {
    project.sh("echo $HOME/.local/state/pleach/*/worker-1/tree")
}

#[test]
fn clean_removes_the_worktrees_keeps_unlanded_work_and_can_be_repeated() {
    let project = Project::confined_simple();
    let commits_twice = "git checkout -q --detach; for n in 1 2; do echo $n >> broken; git add -A; git commit -qm $n; done";
    project.run_tasks(&[task("good", "touch good"), task("bad", commits_twice)], &[]).exits(1);
    project.git("branch pleach/1/mine");

    project.pleach(&["clean", "--dry-run"]).exits(0).says(&["Would remove the worktree"]);
    assert_eq!(project.git("worktree list").lines().count(), 4);
    project
        .pleach(&["clean"])
        .exits(0)
        .says(&["Removed the worktree", "Kept the branch pleach/1/bad"]);
    project.pleach(&["clean"]).exits(0);
    assert_eq!(project.git("worktree list").lines().count(), 1);
    assert_eq!(
        project.sh("ls $HOME/.local/state/pleach; git branch --format='%(refname:short)' | xargs"),
        "main pleach/1/bad pleach/1/mine"
    );
    assert!(project.saved("bad", "broken").starts_with("1\n2"));

    project
        .pleach(&["clean", "--unlanded"])
        .exits(0)
        .says(&["Deleted the branch pleach/1/bad (was"]);
    assert_eq!(project.sh("git branch --format='%(refname:short)' | xargs"), "main pleach/1/mine");
}

#[test]
fn what_a_person_left_in_a_slot_is_rescued_and_a_slot_in_use_is_left() {
    let project = Project::confined_simple();
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    let slot = slot(&project);
    project.sh(&format!(
        "cd {slot}; echo 1 > committed; git add committed; git commit -qm Mine; echo 2 > untracked"
    ));
    let mut writer =
        project.command("cat").current_dir(&slot).stdin(Stdio::piped()).spawn().unwrap();
    project.pleach(&["clean"]).exits(0).says(&["which is in use"]);
    drop(writer.stdin.take());
    writer.wait().unwrap();

    let said = project.pleach(&["clean"]).exits(0).stdout;
    let branch = said.split_whitespace().find(|word| word.starts_with("pleach/rescued/")).unwrap();
    assert_eq!(project.git(&format!("show {branch}^:committed {branch}:untracked")), "1\n2");
    assert!(!std::path::Path::new(&slot).exists());
}

#[test]
fn clean_saves_a_killed_runs_work_and_leaves_a_live_run_alone() {
    let project = Project::confined_and_tested_by(
        "case $PWD in */gate-*) test ! -e queued || cat $OUTSIDE/gate;; esac",
    );
    let (gate, busy) = (project.latch("gate"), project.latch("busy"));
    let run = project.start_tasks(
        &[task("queued", "touch queued"), task("busy", "echo kept > busy; cat $OUTSIDE/busy")],
        &[],
    );
    let _held = (gate.reached_once(), busy.reached_once());
    project.pleach(&["clean", "--unlanded"]).exits(2).says(&["another lead is already running"]);

    run.kill();
    project.pleach(&["clean"]).exits(0).says(&["Kept the branch pleach/1/queued"]);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.sh("cat queued busy"), "kept");
}

#[test]
fn a_landed_tasks_branch_is_kept_if_the_target_has_lost_its_commit() {
    let project = Project::confined_simple();
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0);
    project.sh(&format!("git branch pleach/1/a $(git -C {} rev-parse HEAD)", slot(&project)));
    project.pleach(&["clean", "--dry-run"]).exits(0).says(&["Would delete the branch pleach/1/a"]);
    project.git("reset -q --hard HEAD^");
    project.pleach(&["clean"]).exits(0).says(&["Kept the branch pleach/1/a"]);
}
