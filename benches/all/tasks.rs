//! Measures pleach's overhead on tasks. The agents are shell commands, and the sandbox is off.

use std::time::Duration;

use serde_json::Value;

use crate::measure::{median, plan_of, project_of, side_by_side, timed};
use crate::support::{Project, task};

const EDIT: &str = "echo $PLEACH_TASK > $PLEACH_TASK";

/// The simplest alternative to pleach: for each task, a worktree, a commit, a test, a merge and
/// a test.
const SERIAL_LOOP: &str = r#"
for n in $(seq 0 63); do
    git worktree add -q -b t$n ../tree
    (cd ../tree; PLEACH_TASK=t$n sh -c "$EDIT"; git add -A; git commit -qm "Task $n."; sh check.sh)
    git merge -q t$n
    sh check.sh
    git worktree remove ../tree
done"#;

fn run(project: &Project, tasks: usize, workers: usize, agent: &str) -> Duration {
    let plan = plan_of(project, tasks);
    let workers = format!("--workers={workers}");
    let time =
        timed(|| project.pleach(&["run", plan, &workers, "--agent-command", agent]).exits(0));
    assert_eq!(project.landed().len(), tasks);
    time
}

pub fn against_a_serial_loop() {
    let serial = || {
        let project = project_of(200, "true");
        timed(|| project.sh(&format!("EDIT='{EDIT}'{SERIAL_LOOP}")))
    };
    let (ours, serial) = side_by_side(5, || run(&project_of(200, "true"), 64, 16, EDIT), serial);
    let ratio = ours.div_duration_f64(serial);
    println!(
        "64 instant tasks: {ours:.2?}; a serial loop: {serial:.2?}; ratio {ratio:.2} (goal: 0.3)"
    );
}

pub fn against_the_limit() {
    // The best possible time is four rounds of an agent and its own check, and then the last gate.
    let limit = Duration::from_secs(4 * (4 + 2) + 2);
    let time = run(&project_of(200, "sleep 2"), 64, 16, &format!("sleep 4; {EDIT}"));
    println!(
        "64 tasks of 4 s: {time:.1?}; ratio to {limit:?} {:.2} (goal: 1.25)",
        time.div_duration_f64(limit)
    );
}

pub fn start_in_a_large_repository() {
    let project = project_of(20_000, "true");
    let ours = median_start_on_used_slot(&project);

    let add_worktree = |n| {
        project.sh("sync");
        timed(|| project.git(&format!("worktree add -q --detach ../tree{n}")))
    };
    let fresh = median((0..5).map(add_worktree).collect());
    let reuse_worktree = |n| {
        timed(|| project.sh(&format!("cd ../tree0; git checkout -qf main~{n}; git clean -fdq")))
    };
    println!("a bare checkout and clean: {:.0?}", median((1..10).map(reuse_worktree).collect()));
    let ratio = ours.div_duration_f64(fresh);
    println!(
        "a start on a used slot: {ours:.0?}; git worktree add: {fresh:.0?}; ratio {ratio:.2} (goal: 0.15)"
    );
}

/// The median time from the lead's decision to start a task to the first command of its agent.
fn median_start_on_used_slot(project: &Project) -> Duration {
    let script = format!("date +%s%3N >> $OUTSIDE/began; {EDIT}");
    let mut tasks = vec![task("t0", &script)];
    // Each task waits for the one before it, so that the gate is idle during every start.
    for n in 1..12 {
        tasks.push(task(&format!("t{n}"), &script).with(&format!("after = ['t{}']", n - 1)));
    }
    project.run_tasks(&tasks, &["--workers=1"]).exits(0);

    let mut decided_at = Vec::new();
    for line in project.pleach(&["events"]).exits(0).stdout.lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        if event["event"] == "started" && event["step"] == "agent" {
            decided_at.push(event["time"].as_u64().unwrap());
        }
    }
    let mut delays = Vec::new();
    // Skip the first task, whose slot is new.
    for (decided_at, began_at) in decided_at.into_iter().zip(project.lines("began")).skip(1) {
        delays.push(Duration::from_millis(began_at.parse::<u64>().unwrap() - decided_at));
    }
    median(delays)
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
