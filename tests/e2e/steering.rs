//! Steering a run, with and without a live lead.

use pleach_demo::Reply;

use crate::model::{self, MODELS, serve};
use crate::support::{Project, assert_has, task};

const WAITS: &str = "echo kept > $PLEACH_TASK; cat $OUTSIDE/$PLEACH_TASK";

#[test]
fn stop_ends_one_task_and_a_person_can_finish_it() {
    let project = Project::simple();
    let latch = project.latch("a");
    let run =
        project.start_tasks(&[task("a", WAITS), task("b", "cp a b").with("after = ['a']")], &[]);
    let _held = latch.reached();
    project.pleach(&["stop", "a"]).exits(0).says(&["pleach/1/a"]);
    run.finish().exits(1);
    assert_eq!(project.states(), ["a held stopped", "b waiting waits_for_task"]);

    project.sh("git worktree add -q ../mine pleach/1/a; cd ../mine; echo mine >> a; touch broken; git add -A; git commit -qm Mine");
    project.pleach(&["retry", "a", "--as-is"]).exits(0);
    project.pleach(&["resume"]).exits(1).says(&["a: sent back", "pleach/1/a checked out"]);
    assert_eq!(project.landed(), [""; 0], "a person's work passes the same gate");

    project.sh("cd ../mine; git checkout -qf pleach/1/a; printf 'kept\\nmine\\n' > a; git rm -q broken; git commit -qam Mend");
    project.pleach(&["retry", "a", "--as-is"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.read("b"), "kept\nmine\n");
    assert_eq!(
        project.sh("git -C ../mine log -1 --format=%s"),
        "Mend",
        "their checked-out branch is left alone"
    );
}

#[test]
fn a_queued_task_can_be_stopped_at_the_gate() {
    let project =
        Project::tested_by("case $PWD in */gate-*) test ! -e a || cat $OUTSIDE/gate;; esac");
    let gate = project.latch("gate");
    let run = project.start_tasks(&[task("a", "touch a")], &[]);
    let _held = gate.reached_once();
    project.pleach(&["stop", "a"]).exits(0);
    run.finish().exits(1);
    assert_eq!(project.landed(), [""; 0]);
    project.pleach(&["retry", "a"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(project.prompts("a").matches("# Task").count(), 1);
}

#[test]
fn a_bare_stop_saves_and_ends_the_run() {
    let project = Project::simple();
    let latch = project.latch("a");
    let run = project.start_tasks(&[task("a", WAITS)], &[]);
    let _held = latch.reached();
    project.pleach(&["stop"]).exits(0);
    run.finish().exits(130);
    assert_eq!(project.saved("a", "a"), "kept");
    project.pleach(&["stop"]).exits(0).says(&["No run is under way"]);
}

#[test]
fn tell_reaches_the_builtin_agent_between_its_steps() {
    let mut project = Project::simple();
    let latch = project.latch("busy");
    let server = serve(&mut project, |request| {
        match (request.last_prompt().contains("Use tabs."), request.step()) {
            (false, 0) => Reply::bash("cat $OUTSIDE/busy"),
            (true, 0) => Reply::write("style", "tabs"),
            _ => Reply::text("Done."),
        }
    });
    let mut run = model::start(&project, &server, MODELS[0], &["a"], &[]);
    let held = latch.reached();
    project.pleach(&["tell", "a", "Use tabs."]).exits(0);
    run.wait_for("has a message");
    drop(held);
    run.finish().exits(0);
    assert_eq!(project.read("style"), "tabs");
    assert_eq!(model::requests(&server, "a").last().unwrap().prompts(), 2);
    project.pleach(&["tell", "a", "Too late."]).exits(2).says(&["pleach add"]);
}

#[test]
fn a_program_that_missed_a_message_is_run_again_with_it() {
    let project = Project::simple();
    let latch = project.latch("a");
    let run = project.start_tasks(&[task("a", WAITS)], &[]);
    let held = latch.reached_once();
    project.pleach(&["tell", "a", "Use $(tabs)."]).exits(0);
    drop(held);
    run.finish().exits(0);
    assert_has(&project.prompts("a"), &["The user says:\n\nUse $(tabs)."]);
    assert_eq!(project.task("a")["attempts"], 1);
}

#[test]
fn add_and_set_work_on_a_live_run_and_on_one_that_has_ended() {
    let project = Project::simple();
    let latches = ["a", "write-the-docs"].map(|id| project.latch(id));
    project.plan(&[task("write-the-docs", WAITS), task("write-the-docs-2", "touch more")]);
    let run = project.start_tasks(&[task("a", WAITS)], &["--workers", "1"]);
    let first = latches[0].reached();
    project.pleach(&["add", "Write the docs."]).exits(0).says(&["Added write-the-docs."]);
    assert_eq!(project.states(), ["a working", "write-the-docs waiting waits_for_slot"]);
    project.pleach(&["set", "workers", "2"]).exits(0);
    drop((latches[1].reached(), first));
    run.finish().exits(0);

    project
        .pleach(&["add", "Write the docs", "--after", "a"])
        .exits(0)
        .says(&["write-the-docs-2", "pleach resume"]);
    project.pleach(&["resume"]).exits(0).says(&["with 2 workers"]);
    assert_eq!(project.landed().len(), 3);
    project.pleach(&["set", "workrs", "2"]).exits(2).says(&["Did you mean `workers`?"]);
    project.pleach(&["set", "workers", "0"]).exits(2);
    project.pleach(&["stop", "nope"]).exits(2).says(&["no task `nope`"]);
}

#[test]
fn raising_a_cap_lets_a_capped_task_go_on_in_a_live_run() {
    let mut project = Project::simple();
    let latch = project.latch("busy");
    let server = serve(&mut project, |request| match (request.task(), request.turns.len()) {
        (Some("busy"), 1) => Reply::bash("cat $OUTSIDE/busy; touch busy"),
        (Some("big"), ..20) => Reply::bash("echo more >> big").output_tokens(3000),
        _ => Reply::text("Done."),
    });
    let mut run =
        model::start(&project, &server, MODELS[2], &["big", "busy"], &["--worker-tokens", "20k"]);
    let held = latch.reached();
    run.wait_for("big: capped");
    project.pleach(&["set", "worker_tokens", "500k"]).exits(0);
    run.wait_for("big: landed");
    drop(held);
    run.finish().exits(0);
}

#[test]
fn notify_is_run_when_a_person_is_needed_and_at_the_end() {
    let project = Project::simple();
    project.set_user_settings(
        r#"notify = 'echo "$PLEACH_EVENT $PLEACH_TASK $(cat)" >> $OUTSIDE/told'"#,
    );
    project.run_tasks(&[task("a", "echo true > check.sh")], &[]).exits(1);
    let mut told = project.lines("told");
    told.sort();
    assert_eq!(told.len(), 2, "{told:?}");
    assert_has(
        &told.join("\n"),
        &[
            "finished  run 1 ended with exit code 1: 0 of 1 task landed\nneeds_you a a is held: check.sh",
        ],
    );
}

#[test]
fn notify_runs_only_once_status_shows_what_it_tells() {
    let project = Project::simple();
    let script = format!(
        "cd $OUTSIDE/project; {} status --json > $OUTSIDE/$PLEACH_EVENT",
        crate::support::PLEACH
    );
    project.set_user_settings(&format!("notify = '{script}'"));
    project.run_tasks(&[task("a", "echo true > check.sh")], &[]).exits(1);

    let seen =
        |event| serde_json::from_str::<serde_json::Value>(&project.lines(event).concat()).unwrap();
    assert_eq!(seen("needs_you")["tasks"][0]["state"], "held");
    assert_eq!(seen("finished")["run"]["exit_code"], 1);
}
