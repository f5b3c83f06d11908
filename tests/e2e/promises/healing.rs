//! A slot is disposable, and its work is not.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Project, task};

const PARKS: &str = "test ! -e work || exit 0; echo precious > work; cat $OUTSIDE/parked";

/// The process id of the worker that serves the first slot.
fn first_worker(project: &Project, lead: u32) -> Pid {
    let lock = project.slot("worker-1/lock");
    let find = format!(
        "for pid in $(cat /proc/{lead}/task/*/children); do
            if ls -l /proc/$pid/fd | grep -q {}; then echo $pid; fi
        done",
        lock.display()
    );
    Pid::from_raw(project.sh(&find).parse().unwrap()).unwrap()
}

/// Ends a run as a power cut would, with an agent's file unsaved in its slot.
fn crashed() -> Project {
    let project = Project::confined_simple();
    let latch = project.latch("parked");
    let run = project.start_tasks(&[task("a", PARKS)], &[]);
    let _held = latch.reached_once();
    let worker = first_worker(&project, run.id());
    run.signal(Signal::STOP);
    kill_process(worker, Signal::KILL).unwrap();
    run.kill();
    project
}

fn branches_with_the_work(project: &Project) -> String {
    project.sh("for branch in $(git branch --format='%(refname:short)'); do
        if git grep -q precious $branch -- work; then echo $branch; fi; done")
}

#[test]
fn read_only_folders_fail_neither_the_next_task_nor_the_gate() {
    let lock_up = "mkdir -p cache/mod $TMPDIR/mod; touch cache/mod/x $TMPDIR/mod/x src/new
        chmod 555 cache/mod cache $TMPDIR/mod src";
    let project = Project::confined_and_tested_by(&format!(
        "set -e; chmod -Rf u+w cache $TMPDIR || true; touch src/probe; rm src/probe; case $PWD in */gate-*) {lock_up};; esac"
    ));
    project.commit(&[("src/old", "")]);
    let tasks = [
        task("a", lock_up),
        task("b", "touch src/b; rm -r cache; test ! -e $TMPDIR/mod").with("after = ['a']"),
    ];
    project.with_attempts(1).run_tasks(&tasks, &["--workers=1"]).exits(0);
    project.pleach(&["doctor", "--agent-command", "true"]).exits(0);
    project.pleach(&["clean"]).exits(0);
    assert_eq!(project.sh("ls $HOME/.local/state/pleach"), "");
}

#[test]
fn the_files_are_saved_whatever_a_power_cut_has_done_to_the_slots_records() {
    let (git_dir, slot) =
        (".git/worktrees/pleach-worker-1", "$(echo $HOME/.local/state/pleach/*/worker-1)");
    for (damage, branch) in [
        (format!(": > {git_dir}/index"), "pleach/1/a"),
        (format!("echo garbage > {git_dir}/index"), "pleach/1/a"),
        (format!(": > {git_dir}/HEAD"), "pleach/1/a"),
        (format!(": > {slot}/unsaved.json"), "pleach/1/a"),
        (
            format!(
                ": > {slot}/unsaved.json; rm {slot}/unsaved.link; : > {slot}/known.json; : > {git_dir}/HEAD"
            ),
            "pleach/rescued/",
        ),
    ] {
        let project = crashed();
        project.sh(&damage);
        project.with_attempts(1).run_tasks(&[task("b", "touch b")], &[]).exits(0);
        assert!(branches_with_the_work(&project).starts_with(branch), "{damage}");
        assert_eq!(project.git("show --format= --name-only main"), "b");
    }
}

#[test]
fn the_files_are_saved_if_the_repository_is_made_again_at_the_same_path() {
    let project = crashed();
    project.sh("rm -rf .git; git init -q -b main");
    project.commit(&[("another", "")]);
    project
        .with_attempts(1)
        .run_tasks(&[task("b", "touch b")], &[])
        .exits(0)
        .says(&["saved on pleach/rescued/"]);
    assert!(branches_with_the_work(&project).starts_with("pleach/rescued/"));
}

#[test]
fn a_moved_repository_finds_its_unsaved_work_and_a_copy_does_not_take_it() {
    let mut project = crashed();
    let moved = project.dir.with_file_name("moved");
    project.sh(&format!("cp -r . ../copy; cd ../copy; {} clean", project.program));
    std::fs::rename(&project.dir, &moved).unwrap();
    project.dir = moved;
    project.sh("rm $OUTSIDE/agents/a.sh; touch $OUTSIDE/agents/a.sh");
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.read("work"), "precious\n");
}

#[test]
fn files_that_can_not_be_saved_are_set_aside_and_block_nothing() {
    let project = crashed();
    project.sh("mkdir $(echo $HOME/.local/state/pleach/*/worker-1)/tree.copied");
    project.pleach(&["clean"]).exits(0).says(&["set-aside-", "may hold unsaved work"]);
    assert_eq!(project.sh("cat $HOME/.local/state/pleach/*/set-aside-*/work"), "precious");
    project.with_attempts(1).run_tasks(&[task("b", "touch b")], &[]).exits(0);
    project.pleach(&["clean", "--unlanded"]).exits(0);
    assert_eq!(project.sh("ls $HOME/.local/state/pleach"), "");
}

#[test]
fn a_worker_that_a_signal_has_stopped_is_killed_and_its_task_goes_on() {
    let project = Project::confined_simple();
    let latch = project.latch("parked");
    let run = project.with_attempts(1).start_tasks(&[task("a", PARKS)], &[]);
    let _held = latch.reached_once();
    kill_process(first_worker(&project, run.id()), Signal::STOP).unwrap();
    run.finish().exits(0).says(&["its worker ended"]);
    assert_eq!(project.read("work"), "precious\n");
}

#[test]
fn a_repository_that_is_moved_during_a_run_costs_no_attempt_and_is_not_made_again() {
    let mut project = Project::confined_simple();
    let latch = project.latch("parked");
    let run = project.with_attempts(1).start_tasks(&[task("a", PARKS)], &[]);
    let _held = latch.reached_once();
    let (old, new) = (project.dir.clone(), project.dir.with_file_name("moved"));
    std::fs::rename(&old, &new).unwrap();
    run.finish().exits(1).says(&["has been moved or deleted"]);
    assert!(!old.exists());
    project.dir = new;
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.read("work"), "precious\n");
}
