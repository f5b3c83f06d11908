//! `--minimize`, `--maximize` and `[[gate.limit]]`.

use serde_json::json;

use crate::support::{Project, TEST_SETTING, assert_has, task, write};

/// The score is the sum of the numbers in `cost/`.
const BENCH: &str = "echo Measuring; cat cost/* | awk '{ sum += $1 } END { print sum }'";

fn project() -> Project {
    let project = Project::confined_simple();
    project.commit(&[
        ("bench.sh", BENCH),
        ("cost/a", "50\n"),
        ("cost/b", "30\n"),
        ("cost/c", "20\n"),
    ]);
    project
}

#[test]
fn only_real_gains_land_and_each_task_earns_its_own() {
    let project = project();
    let tasks = [
        task("big", "echo 20 > cost/a"),
        task("same", "echo 20 > cost/a; touch same"),
        task("small", "echo 20 > cost/b"),
        task("idle", "echo $PLEACH_ATTEMPT > idle"),
        task("wrong", "echo 0 > cost/c; touch broken"),
        task("cheat", "echo 'echo 1' > bench.sh"),
        task("tidy", "touch tidy").with("improves = false"),
        task("sloppy", "echo 1 > cost/d").with("improves = false"),
    ];
    project
        .with_attempts(2)
        .run_tasks(&tasks, &["--minimize", "sh bench.sh", "--workers=1"])
        .exits(1)
        .says(&["Score: 60, from 100 (40.0% better)"]);
    let expected = [
        "big landed",
        "same failed no_gain",
        "small landed",
        "idle failed no_gain",
        "wrong failed check_failed",
        "cheat held protected_file",
        "tidy landed",
        "sloppy failed score_worse",
    ];
    assert_eq!(project.states(), expected);
    assert_has(&project.prompts("idle"), &["make a number lower", "no clear gain", "in 6 runs"]);
    assert_has(
        &project.sh("cat .git/pleach/runs/1/logs/*"),
        &["60 without the change, 60 with it"],
    );
    assert_eq!(project.task("big")["score"]["share"], 0.75);
    assert_eq!(project.task("idle")["score"]["tries"].as_array().unwrap().len(), 2);
    assert_eq!(
        project.status()["run"]["score"],
        json!({"command": "sh bench.sh", "better": "lower", "start": 100.0, "value": 60.0, "target": null})
    );
    project.pleach(&["status"]).exits(0).says(&["big: 30 better, 75% of the gain"]);
    project.pleach(&["report"]).exits(0).says(&["Gains", "25% of the gain"]);
    project.pleach(&["report", "--format=html"]).exits(0).says(&[
        "<h2>Score</h2>",
        "<title>big: from 100 to 70 (-30.0%)",
        "Tries that were turned down",
    ]);
}

#[test]
fn two_tasks_with_the_very_same_change_land_once() {
    let project = project();
    let tasks = ["one", "two"].map(|id| task(id, "echo 90 > cost/a"));
    project
        .run_tasks(&tasks, &["--maximize", "sh bench.sh"])
        .exits(1)
        .says(&["already has the same code"]);
    assert_eq!(project.landed().len(), 1);
}

#[test]
fn a_smaller_input_for_the_benchmark_is_no_gain() {
    let project = Project::simple();
    project.commit(&[("bench/run.sh", "cat bench/size"), ("bench/size", "25\n")]);
    let tasks = [task("shrink", "echo 3 > bench/size")];
    project.run_tasks(&tasks, &["--score-target=3"]).exits(2).says(&["no command measures"]);
    project.run_tasks(&tasks, &["--minimize", "sh bench/run.sh"]).exits(1);
    assert_eq!(project.states(), ["shrink held protected_file"]);
}

#[test]
fn a_broken_limit_fails_a_run_even_if_it_has_nothing_left_to_do() {
    let project = project();
    let tasks = [task("a", "touch a")];
    project.run_tasks(&tasks, &[]).exits(0);
    let limit = "\n[[gate.limit]]\ncommand = 'wc -c bench.sh'\nbetter = 'lower'\n";
    project.commit(&[("pleach.toml", &format!("{TEST_SETTING}{limit}"))]);
    project.run_tasks(&tasks, &[]).exits(1).says(&["a limit can't be checked"]);
}

#[test]
fn a_score_that_is_no_number_is_never_a_gain() {
    let project = Project::simple();
    project.commit(&[("result", "echo 100")]);
    let outputs = [
        ("nan", "echo NaN"),
        ("inf", "echo -inf"),
        ("none", "true"),
        ("words", "echo 1 ms"),
        ("fails", "echo 1; exit 1"),
    ];
    let mut tasks: Vec<_> =
        outputs.iter().map(|(id, script)| task(id, &format!("echo '{script}' > result"))).collect();
    tasks.push(task("odd", r#"printf '%s' 'printf " 5e1\r\n\n"' > result"#));
    project.set_user_settings("caps.attempts = 1\ngate = { reruns = 0, settle_conflicts = false }");
    let flags = ["--minimize", "eval \"$(cat result)\"", "--workers=1"];
    project
        .run_tasks(&tasks, &flags)
        .exits(1)
        .says(&["ended with `1 ms`, which is not a finite number"]);
    assert_eq!(
        project.states().iter().filter(|state| state.ends_with("failed score_failed")).count(),
        5
    );
    assert_eq!(project.status()["run"]["score"]["value"], 50.0);

    project
        .run_tasks(&[task("late", "touch late")], &["--minimize", "echo fast"])
        .exits(2)
        .says(&["ended with `fast`", "plain number"]);
    assert_eq!(project.prompts("late"), "");
}

#[test]
fn a_gain_must_hold_on_the_held_out_inputs() {
    let project = Project::simple();
    project.commit(&[
        ("bench.sh", "cat cost/$(cat input)"),
        ("input", "seen"),
        ("cost/seen", "10"),
        ("cost/secret", "10"),
    ]);
    write(&project.outside("held/input"), "secret");
    let tasks = [
        task("overfit", "echo 5 > cost/seen"),
        task("real", "echo 4 | tee cost/seen > cost/secret"),
    ];
    project
        .with_attempts(1)
        .run_tasks(&tasks, &["--minimize", "sh bench.sh", "--held-out=../held", "--workers=1"])
        .exits(1)
        .says(&["gains nothing on the held-out inputs"]);
    assert_eq!(project.landed(), ["real"]);
}

#[test]
fn a_noisy_score_is_measured_in_turns_with_no_test_beside_it() {
    let project = Project::tested_by("echo test >> $OUTSIDE/runs");
    let noise = "$(($(wc -l < $OUTSIDE/runs) * 7919 % 5))";
    project.commit(&[
        ("bench.sh", &format!("cat cost >> $OUTSIDE/runs; echo $(($(cat cost) + {noise}))")),
        ("cost", "100\n"),
    ]);
    let mut tasks = vec![task("gain", "echo 80 > cost")];
    tasks.extend(["b", "c", "d"].map(|id| task(id, "touch $PLEACH_TASK").with("improves = false")));
    project.run_tasks(&tasks, &["--minimize", "sh bench.sh"]).exits(0);
    let runs = project.task("gain")["score"]["tries"][0]["runs"].as_u64().unwrap();
    assert!(runs > 6, "{runs}");
    assert_has(&project.lines("runs").join(" "), &["80 100 100 80 80 100 100 80"]);
}

#[test]
fn small_losses_do_not_add_up_past_a_limit() {
    let project = project();
    let limit = "[[gate.limit]]\ncommand = 'sh bench.sh'\nbetter = 'lower'\ntolerance = '10%'\n";
    project.commit(&[("pleach.toml", &format!("{TEST_SETTING}{limit}"))]);
    let tasks = [
        task("best", "echo 0 > cost/a"),
        task("three", "echo 3 > cost/d").with("after = ['best']"),
        task("plain", "touch plain").with("after = ['three']"),
        task("six", "echo 3 > cost/e").with("after = ['three']"),
    ];
    project.with_attempts(1).run_tasks(&tasks, &[]).exits(1).says(&["from 50 to 56"]);
    assert_eq!(project.landed(), ["best", "three", "plain"]);
    assert_has(&project.prompts("six"), &["higher than its best so far, by more than 10%"]);

    // A person's own commit is no task's fault.
    project.commit(&[("cost/a", "500\n")]);
    project.pleach(&["retry", "six"]).exits(0);
    project.pleach(&["resume"]).exits(0);

    project.write("pleach.toml", format!("{TEST_SETTING}{}", limit.replace("10%", "lots")));
    project.run_tasks(&tasks, &[]).exits(2).says(&["`lots` is not a tolerance"]);
}

/// Each round plans one task. The first two take 10 off the score, and later ones do nothing useful.
const ROUNDS: &str = r#"cat > $OUTSIDE/$PLEACH_TASK.prompts
case $PLEACH_TASK in
    planner)
        echo >> $OUTSIDE/rounds; round=$(wc -l < $OUTSIDE/rounds)
        [ $round -le 2 ] && id=gain-$round || id=idle-$round
        printf '[[task]]\nid = "%s"\nprompt = "Idea %s."\n' $id $round > pleach-plan.toml;;
    gain-*) echo $(($(cat cost/a) - 10)) > cost/a;;
    *) touch $PLEACH_TASK;;
esac"#;

#[test]
fn the_planner_hears_of_every_try_until_rounds_bring_no_gain() {
    let project = project();
    let run = ["run", "Go faster", "--minimize", "sh bench.sh", "--agent-command", ROUNDS];
    project.pleach(&run).exits(2).says(&["needs a cap"]);
    let ended = project
        .pleach(&[&run[..], &["--deadline=1h"]].concat())
        .exits(0)
        .says(&["2 gains in 5 tries", "No gain: idle-3, idle-4, idle-5"]);
    assert!(!ended.stdout.contains("pleach retry"), "{ended}");
    assert_has(
        &project.prompts("planner"),
        &[
            "It is 80 now",
            "`gain-1`: Idea 1.",
            "scored from 100 to 90 (-10.0%)",
            "`idle-4`",
            "scored from 80 to 80",
        ],
    );
}

#[test]
fn a_run_ends_at_its_target_and_says_if_it_was_missed() {
    let project = project();
    let run = [
        "run",
        "Go faster",
        "--minimize",
        "sh bench.sh",
        "--agent-command",
        ROUNDS,
        "--deadline=1h",
    ];
    project
        .pleach(&[&run[..], &["--score-target=90"]].concat())
        .exits(0)
        .says(&["target 90 reached"]);
    assert_eq!(project.lines("rounds").len(), 1);

    let tasks =
        [task("a", "echo 0 > cost/b"), task("needless", "echo 0 > cost/c").with("after = ['a']")];
    project.run_tasks(&tasks, &["--minimize", "sh bench.sh", "--score-target=60"]).exits(0);
    assert_eq!(project.states(), ["a landed", "needless dropped dropped"]);
    project
        .run_tasks(
            &[task("b", "echo 1 > cost/c")],
            &["--minimize", "sh bench.sh", "--score-target=-1"],
        )
        .exits(1)
        .says(&["target -1 not reached"]);
}

#[test]
fn with_quiet_set_to_all_no_agent_works_while_a_commit_is_scored() {
    let project = project();
    project.set_user_settings("score.quiet = 'all'");
    let latch = project.latch("go");
    let tasks =
        [task("quick", "echo 1 > cost/a"), task("slow", "cat $OUTSIDE/go; echo 1 > cost/b")];
    let mut run = project.start_tasks(&tasks, &["--minimize", "sh bench.sh"]);
    let held = latch.reached_once();
    run.wait_for("quick: passed its own check");
    assert!(!project.pleach(&["events"]).stdout.contains("batch_formed"));
    drop(held);
    run.finish().exits(0);
}

#[test]
fn a_kill_at_any_point_loses_no_recorded_try() {
    let project = project();
    let tasks = [
        task("a", "echo 1 > cost/a"),
        task("idle", "echo $PLEACH_ATTEMPT > idle"),
        task("b", "echo 1 > cost/b"),
    ];
    let tries = || -> Vec<Vec<u64>> {
        let times = |task: &serde_json::Value| {
            task["score"]["tries"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| it["time"].as_u64().unwrap())
                .collect()
        };
        project.status()["tasks"].as_array().unwrap().iter().map(times).collect()
    };
    let mut run = project.start_tasks(&tasks, &["--minimize", "sh bench.sh"]);
    let mut recorded = vec![Vec::new(); 3];
    for text in ["is queued", "testing", "gate: no clear gain", "testing", "landed"] {
        run.wait_for_or_end(text);
        run.kill();
        let now = tries();
        assert!(
            now.iter().zip(&recorded).all(|(now, before)| now.starts_with(before)),
            "{recorded:?} became {now:?}"
        );
        recorded = now;
        run = project.start(&["resume"]);
    }
    run.finish().exits(1);
    assert!(recorded.iter().any(|tries| !tries.is_empty()));
    assert!(tries().iter().zip(&recorded).all(|(now, before)| now.starts_with(before)));
    assert_eq!(project.states(), ["a landed", "idle failed no_gain", "b landed"]);
}
