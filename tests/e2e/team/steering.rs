//! `drop`, `wait`, `add --plan`, `--keep-open`, `--run`, and a plan that is run again.

use serde_json::Value;

use crate::support::{Project, task, write};

#[test]
fn a_dropped_task_keeps_its_branch_and_no_longer_counts() {
    let project = Project::simple();
    project.with_attempts(1);
    let latch = project.latch("go");
    let tasks = [
        task("bad", "touch broken"),
        task("slow", "touch half; cat $OUTSIDE/go"),
        task("later", "touch later").with("after = ['slow']"),
        task("good", "touch good"),
    ];
    let run = project.start_tasks(&tasks, &[]);
    let _held = latch.reached();
    project.pleach(&["wait", "good"]).exits(0).says(&["good landed on main"]);
    project.pleach(&["wait", "go", "bad"]).exits(1).says(&["bad failed"]);
    project.pleach(&["drop", "sl"]).exits(0).says(&["stays on pleach/1/slow", "later"]);
    run.finish().exits(1);
    assert_eq!(project.saved("slow", "half"), "");

    project.pleach(&["drop", "good"]).exits(2).says(&["pleach undo --run 1 good"]);
    project.pleach(&["drop", "bad"]).exits(0);
    project.pleach(&["wait"]).exits(1);
    project.pleach(&["drop", "later"]).exits(0);
    project.pleach(&["wait"]).exits(0);
    project.pleach(&["resume"]).exits(0);
    assert_eq!(
        project.states(),
        ["bad dropped dropped", "slow dropped dropped", "later dropped dropped", "good landed"]
    );
}

#[test]
fn a_run_that_is_kept_open_takes_plans_until_it_is_stopped() {
    let project = Project::simple();
    project
        .pleach(&["run", "--keep-open", "--detach", "--agent-command", "ls > $PLEACH_TASK"])
        .exits(0);
    project.pleach(&["wait"]).exits(0);
    project.pleach(&["status"]).exits(0).says(&["kept open"]);
    project.pleach(&["add", "first"]).exits(0);
    let plan = "test = 'true'\n[[task]]\nid = 'third'\nprompt = 'C'\nafter = ['second']\n\
                [[task]]\nid = 'second'\nprompt = 'B'\nafter = ['first']\n";
    write(&project.outside("more.toml"), plan);
    project
        .pleach(&["add", "--plan", "../more.toml"])
        .exits(0)
        .says(&["Added 2 tasks", "`test` is not used"]);
    project
        .pleach(&["add", "--plan", "../more.toml"])
        .exits(2)
        .says(&["line 3", "already has a task with the id `third`"]);

    let status: Value =
        serde_json::from_str(&project.pleach(&["wait", "--json"]).exits(0).stdout).unwrap();
    assert_eq!(status["run"]["state"], "running");
    assert_eq!(project.landed(), ["first", "second", "third"]);
    project.pleach(&["stop"]).exits(0);
    project.pleach(&["wait"]).exits(0);
    assert_eq!(project.status()["run"]["exit_code"], 0);
}

#[test]
fn an_earlier_run_is_steered_and_resumed_by_its_number() {
    let project = Project::simple();
    let tasks = [task("parse-a", "test -e $OUTSIDE/ok; touch a"), task("parse-b", "touch b")];
    project.with_attempts(1).run_tasks(&tasks, &[]).exits(1);
    project.run_tasks(&[task("other", "touch other")], &[]).exits(0);
    project.sh("touch ../ok");

    project.pleach(&["retry", "parse-a"]).exits(2).says(&["run 2 has no task"]);
    project.pleach(&["retry", "parse", "--run=1"]).exits(2).says(&["could be parse-a, parse-b"]);
    project.pleach(&["why", "parse-a", "--run=1"]).exits(0).says(&["pleach retry --run 1 parse-a"]);
    project
        .pleach(&["retry", "parse-a", "--run=1"])
        .exits(0)
        .says(&["Next: pleach resume --run 1"]);
    project.pleach(&["resume", "--run=1"]).exits(0);
    assert_eq!(project.landed(), ["parse-b", "other", "parse-a"]);
    project.pleach(&["resume", "--run=9"]).exits(2).says(&["there is no run 9"]);
}

#[test]
fn a_plan_that_is_run_again_skips_what_has_landed_and_is_still_there() {
    let project = Project::simple();
    let script = "echo $PLEACH_TASK >> $OUTSIDE/ran; touch $PLEACH_TASK";
    let mut tasks = vec![
        task("a", script),
        task("b", script).with("after = ['a']"),
        task("c", script).with("after = ['b']"),
    ];
    project.run_tasks(&tasks, &[]).exits(0);
    // A fresh clone has no record of the first run.
    project.sh("git revert --no-edit HEAD; rm -r .git/pleach ../ran");
    tasks.push(task("d", script).with("after = ['c']"));
    project.run_tasks(&tasks, &[]).exits(0).says(&["2 tasks landed in an earlier run", "a, b"]);
    assert_eq!(project.lines("ran"), ["c", "d"]);

    write(&project.outside("other.toml"), "[[task]]\nid = 'a'\nprompt = 'Do something else.'\n");
    project.pleach(&["run", "--plan", "../other.toml", "--agent-command", "touch else"]).exits(0);
    assert!(project.dir.join("else").exists());
}

#[test]
fn a_repository_cannot_turn_the_forge_on() {
    for setting in ["pr = 'run'", "issues = 'bug'", "forge.api_url = 'http://127.0.0.1:9'"] {
        let project = Project::with(&[("pleach.toml", setting)]);
        project
            .run_tasks(&[task("a", "touch a")], &["--test=true"])
            .exits(2)
            .says(&["not trusted with"]);
    }
    let project = Project::simple();
    project
        .run_tasks(&[task("a", "touch a")], &["--pr=run"])
        .exits(2)
        .says(&["need a remote called `origin`"]);
}
