//! Nothing lost: whatever ends a worker or the lead, the work is kept and the run goes on.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Project, task};

/// Edits, then waits at a latch. On a later go it finds its edit, and finishes.
const HALFWAY: &str =
    "if [ -e half ]; then touch whole; else echo kept > half; cat $OUTSIDE/halfway; fi";

#[test]
fn ctrl_c_saves_the_work_and_resume_goes_on() {
    let project = Project::simple();
    let latch = project.latch("halfway");
    let run = project.start_tasks(&[task("a", HALFWAY)], &[]);
    let _held = latch.reached();
    run.signal(Signal::INT);
    run.finish().exits(130).says(&["Next: pleach resume"]);
    assert_eq!(project.saved("a", "half"), "kept");

    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.git("show --format= --name-only main"), "half\nwhole");
    assert_eq!(project.task("a")["attempts"], 1);
}

#[test]
fn a_killed_lead_shows_as_interrupted_and_loses_nothing() {
    let project = Project::simple();
    let latch = project.latch("halfway");
    let run = project.start_tasks(&[task("a", HALFWAY)], &[]);
    let _held = latch.reached();
    run.kill();
    assert_eq!(project.status()["run"]["state"], "interrupted");
    assert_eq!(project.status()["locks"].as_array().unwrap().len(), 0);

    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.read("half"), "kept\n");
}

#[test]
fn a_killed_worker_costs_no_attempt() {
    let project = Project::simple();
    let latch = project.latch("halfway");
    let script = format!("cut -d' ' -f4 /proc/$PPID/stat > $OUTSIDE/worker; {HALFWAY}");
    let run = project.start_tasks(&[task("a", &script)], &[]);
    let _held = latch.reached();
    kill_process(Pid::from_raw(project.lines("worker")[0].parse().unwrap()).unwrap(), Signal::KILL)
        .unwrap();
    run.finish().exits(0).says(&["its worker ended"]);
    assert_eq!(project.read("half"), "kept\n");
    assert_eq!(project.task("a")["attempts"], 1);
}

#[test]
fn a_new_run_keeps_the_branches_of_an_unfinished_one() {
    let project = Project::simple();
    project.run_tasks(&[task("a", "echo first > broken")], &[]).exits(1);
    project.run_tasks(&[task("a", "echo second > a")], &[]).exits(0);
    assert_eq!(project.git("show pleach/1/a:broken"), "first");
    assert_eq!(project.status()["run"]["id"], "2");
}

#[test]
fn retry_gives_a_failed_task_new_attempts_and_frees_those_after_it() {
    let project = Project::simple();
    let tasks = [
        task("a", "touch a broken; [ $PLEACH_ATTEMPT -lt 5 ] || rm broken"),
        task("b", "cp a b").with("after = ['a']"),
    ];
    project.run_tasks(&tasks, &[]).exits(1).says(&["pleach retry a"]);
    project.pleach(&["retry", "b"]).exits(2).says(&["skipped"]);
    project.pleach(&["retry", "a"]).exits(0).says(&["Next: pleach resume"]);
    assert_eq!(project.states(), ["a waiting waits_for_slot", "b waiting waits_for_task"]);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.task("a")["attempts"], 5);
}

#[test]
fn a_run_that_could_not_start_does_not_hide_an_unfinished_one() {
    let project = Project::simple();
    project.run_tasks(&[task("a", "touch broken")], &[]).exits(1);
    project.run_tasks(&[task("b", "touch b")], &["--test", "false"]).exits(2);
    assert_eq!(project.states(), ["a failed check_failed"]);
}
