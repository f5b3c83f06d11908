//! The merge queue: batches, the search for the culprit, flakes, and a world that changes under it.

use serde_json::json;

use crate::support::{Project, TAP_RUNNER, Task, task};

/// A project in which only the gate runs `script`. Each run of it is a line of `runs`.
fn gated_by(script: &str, settings: &str) -> Project {
    let settings =
        format!("[caps]\nattempts = 1\n[gate]\ntest = 'sh check.sh'\nquick = 'true'\n{settings}\n");
    Project::with(&[
        ("check.sh", &format!("echo run >> $OUTSIDE/runs\n{script}")),
        ("pleach.toml", &settings),
    ])
}

/// The gate stands still at its first batch until all the others are queued behind it.
#[test]
fn a_backlog_of_64_with_3_red_takes_at_most_23_test_runs() {
    let project = gated_by("test ! -e t0 || cat $OUTSIDE/gate; ! ls | grep -q red", "reruns = 0");
    let (gate, reds) = (project.latch("gate"), [9, 30, 52]);
    let branch = |n| {
        task(&format!("t{n}"), &format!("touch {}{n}", if reds.contains(&n) { "red" } else { "t" }))
    };
    let mut run =
        project.start_tasks(&(0..64).map(branch).collect::<Vec<Task>>(), &["--workers", "1"]);
    let held = gate.reached_once();
    run.wait_for_count("is queued", 64);
    drop(held);
    run.finish().exits(1);

    let failed: Vec<_> =
        project.states().into_iter().filter(|state| !state.ends_with("landed")).collect();
    assert_eq!(failed, reds.map(|n| format!("t{n} failed gate_failed")));
    let runs = project.lines("runs").len();
    println!("{runs} test runs");
    assert!(runs <= 23, "{runs} test runs");
    project.assert_never_red("! ls | grep -q red");
}

#[test]
fn with_two_slots_a_batch_is_tested_on_top_of_one_that_may_yet_fail() {
    for first_is_red in [false, true] {
        let script = "if [ -e a -a -e b ]; then cat $OUTSIDE/both; elif [ -e a ]; then cat $OUTSIDE/first; fi; test ! -s a";
        let project = gated_by(script, "slots = 2\nreruns = 0");
        let [first, both, second_agent] =
            ["first", "both", "second"].map(|name| project.latch(name));
        let tasks = [
            task("a", if first_is_red { "echo red > a" } else { "touch a" }),
            task("b", "cat $OUTSIDE/second; touch b"),
        ];
        let run = project.start_tasks(&tasks, &[]);
        let held = first.reached_once();
        drop(second_agent.reached());
        drop(both.reached_once());
        drop(held);
        run.finish().exits(first_is_red.into());
        assert_eq!(project.landed(), if first_is_red { &["b"][..] } else { &["a", "b"] });
        assert!(first_is_red || project.lines("runs").len() == 3);
    }
}

#[test]
fn test_runs_can_be_limited_to_one_at_a_time() {
    let alone = "mkdir $OUTSIDE/port || { echo clash >> $OUTSIDE/clashes; exit 1; }; seq 20000 | sort >/dev/null; rmdir $OUTSIDE/port";
    let project = Project::with(&[
        ("check.sh", alone),
        ("pleach.toml", "[gate]\ntest = 'sh check.sh'\nslots = 3\nat_once = 1\n"),
    ]);
    let tasks: Vec<_> = (0..12).map(|n| task(&format!("t{n}"), "touch $PLEACH_TASK")).collect();
    project.run_tasks(&tasks, &["--workers", "12"]).exits(0);
    assert_eq!(project.lines("clashes"), [""; 0]);
}

#[test]
fn a_commit_made_during_a_gate_is_kept_and_the_result_tested_again() {
    let project = gated_by("ls | xargs >> $OUTSIDE/trees; test ! -e a || cat $OUTSIDE/gate", "");
    let gate = project.latch("gate");
    let run = project.start_tasks(&[task("a", "touch a")], &[]);
    let held = gate.reached_once();
    let by_hand = project.commit(&[("mine", "")]);
    drop(held);
    run.finish().exits(0).says(&["someone else moved main"]);
    assert_eq!(project.git("rev-parse main^"), by_hand);
    assert_eq!(project.lines("trees").last().unwrap(), "a check.sh mine pleach.toml");
}

#[test]
fn a_flake_is_rerun_and_recorded_and_no_model_is_paid_for_it() {
    let project = gated_by(TAP_RUNNER, "");
    project.commit(&[
        ("tests/flaky.sh", "test ! -e good1 || ! mkdir $OUTSIDE/failed-once"),
        ("tests/sound.sh", "test ! -e bad"),
    ]);
    let tasks = ["good1", "good2", "bad", "good3", "good4", "good5"]
        .map(|id| task(id, "touch $PLEACH_TASK"));
    project.run_tasks(&tasks, &["--workers", "1"]).exits(1).says(&["Flaky: flaky"]);

    assert_eq!(project.landed(), ["good1", "good2", "good3", "good4", "good5"]);
    assert_eq!(project.prompts("good1").matches("# Task").count(), 1);
    assert_eq!(project.status()["run"]["flakes"], json!([{"test": "flaky", "count": 1}]));
}

#[test]
fn a_flake_in_the_own_check_is_rerun_too() {
    let project = Project::tested_by("test ! -e a || ! mkdir $OUTSIDE/failed-once");
    project.run_tasks(&[task("a", "touch a")], &[]).exits(0).says(&["flaky"]);
    assert_eq!(project.task("a")["attempts"], 1);
}

#[test]
fn when_the_target_fails_too_the_run_pauses_and_blames_no_task() {
    let troubles = [
        ("exit 1", "target_red"),
        ("exit 127", "could_not_run"),
        ("echo No space left on device; exit 1", "could_not_run"),
    ];
    for ((trouble, code), quick) in troubles.into_iter().zip(["true", "sh check.sh", "true"]) {
        let settings = format!("[gate]\ntest = 'sh check.sh'\nquick = '{quick}'\n");
        let project = Project::with(&[
            ("check.sh", &format!("if [ -e $OUTSIDE/down ]; then {trouble}; fi")),
            ("pleach.toml", &settings),
        ]);
        project
            .run_tasks(&[task("a", "touch a $OUTSIDE/down")], &[])
            .exits(1)
            .says(&["on main itself", "pleach resume"]);
        let run = &project.status()["run"];
        assert_eq!([&run["state"], &run["reason_code"]], ["paused", code]);
        assert_eq!(project.landed(), [""; 0]);

        project.sh("rm $OUTSIDE/down");
        project.pleach(&["resume"]).exits(0);
        assert_eq!(project.prompts("a").matches("# Task").count(), 1);
    }
}

#[test]
fn a_task_that_breaks_the_set_up_is_blamed_and_can_mend_it() {
    let project = Project::with(&[
        ("Gemfile", "fine\n"),
        ("pleach.toml", "gate.test = 'true'\nworktree.setup = 'grep -q fine Gemfile'\n"),
    ]);
    let script =
        "if [ $PLEACH_ATTEMPT = 1 ]; then echo typo > Gemfile; else echo fine again > Gemfile; fi";
    project
        .run_tasks(&[task("a", script)], &[])
        .exits(0)
        .says(&["sent back: `grep -q fine Gemfile` exited"]);
}
