//! What pleach adds to the time that tasks take. The agents are shell commands, and the sandbox is off.

use std::time::Duration;

use serde_json::Value;

use crate::measure::{median, plan_of, project_of, side_by_side, timed};
use crate::support::Project;

const EDIT: &str = "echo $PLEACH_TASK > $PLEACH_TASK";

/// What anyone could write: for each task a worktree, a commit, a test, a merge and a test.
const SERIAL_LOOP: &str = r#"
for n in $(seq 0 63); do
    git worktree add -q -b t$n ../tree
    (cd ../tree; PLEACH_TASK=t$n sh -c "$EDIT"; git add -A; git commit -qm "Task $n."; sh check.sh)
    git merge -q t$n
    sh check.sh
    git worktree remove ../tree
done"#;

fn run(project: &Project, tasks: usize, workers: usize, agent: &str) -> Duration {
    let (plan, workers) = (plan_of(project, tasks), format!("--workers={workers}"));
    let time =
        timed(|| drop(project.pleach(&["run", plan, &workers, "--agent-command", agent]).exits(0)));
    assert_eq!(project.landed().len(), tasks);
    time
}

pub fn against_a_serial_loop() {
    let serial = || {
        let project = project_of(200, "true");
        timed(|| drop(project.sh(&format!("EDIT='{EDIT}'{SERIAL_LOOP}"))))
    };
    let (ours, serial) = side_by_side(5, || run(&project_of(200, "true"), 64, 16, EDIT), serial);
    let ratio = ours.div_duration_f64(serial);
    println!(
        "64 instant tasks: {ours:.2?}; a serial loop: {serial:.2?}; ratio {ratio:.2} (goal: 0.3)"
    );
}

pub fn against_the_limit() {
    // Four waves of an agent and its own check, and then the last gate.
    let limit = Duration::from_secs(4 * (4 + 2) + 2);
    let time = run(&project_of(200, "sleep 2"), 64, 16, &format!("sleep 4; {EDIT}"));
    println!(
        "64 tasks of 4 s: {time:.1?}; ratio to {limit:?} {:.2} (goal: 1.25)",
        time.div_duration_f64(limit)
    );
}

pub fn start_in_a_large_repository() {
    let project = project_of(20_000, "true");
    // Each waits for the one before it, so that the gate is not at work during a start.
    let task = |n: usize| {
        let after =
            n.checked_sub(1).map(|before| format!("after = ['t{before}']")).unwrap_or_default();
        crate::support::task(&format!("t{n}"), &format!("date +%s%3N >> $OUTSIDE/began; {EDIT}"))
            .with(&after)
    };
    project.run_tasks(&(0..12).map(task).collect::<Vec<_>>(), &["--workers=1"]).exits(0);
    let events = project.pleach(&["events"]).exits(0).stdout;
    let events = events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let decided = events.filter(|event| event["event"] == "started" && event["step"] == "agent");
    let starts = decided.zip(project.lines("began")).map(|(decided, began)| {
        Duration::from_millis(began.parse::<u64>().unwrap() - decided["time"].as_u64().unwrap())
    });
    let ours = median(starts.skip(1).collect());

    let add = |n| {
        project.sh("sync");
        timed(|| drop(project.git(&format!("worktree add -q --detach ../tree{n}"))))
    };
    let fresh = median((0..5).map(add).collect());
    let reuse = |n| {
        timed(|| {
            drop(project.sh(&format!("cd ../tree0; git checkout -qf main~{n}; git clean -fdq")))
        })
    };
    println!("a bare checkout and clean: {:.0?}", median((1..10).map(reuse).collect()));
    let ratio = ours.div_duration_f64(fresh);
    println!(
        "a start on a used slot: {ours:.0?}; git worktree add: {fresh:.0?}; ratio {ratio:.2} (goal: 0.15)"
    );
}

pub fn ten_times_as_many() {
    // Each task rewrites a file of its own, in projects of the same size.
    let agent = "n=$((${PLEACH_TASK#t} + 2)); echo edited > src/$((n / 400))/$((n / 20))/$n.txt";
    let time = |tasks| run(&project_of(1002, "true"), tasks, 16, agent);
    let (few, many) = side_by_side(3, || time(100), || time(1000));
    println!(
        "100 tasks: {few:.2?}; 1,000: {many:.2?}; ratio {:.1} (goal: 12)",
        many.div_duration_f64(few)
    );
}
