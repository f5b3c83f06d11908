//! Measures how long tasks wait for the gate, and how many agent runs go on conflicts.

use std::time::Duration;

use crate::measure::timed;
use crate::support::{Project, task};

pub fn chain() {
    let project = Project::tested_by("sleep 2");
    let mut tasks = vec![task("t0", "touch t0")];
    for n in 1..8 {
        tasks.push(
            task(&format!("t{n}"), "touch $PLEACH_TASK").with(&format!("after = ['t{}']", n - 1)),
        );
    }
    let time = timed(|| project.run_tasks(&tasks, &[]).exits(0));
    let ratio = time.div_duration_f64(Duration::from_secs(9 * 2));
    println!("a chain of 8 with a 2 s suite: {time:.1?}; ratio to 9 runs {ratio:.2} (goal: 1.15)");
}

pub fn shards() {
    let suite = "for test in $(seq $PLEACH_SHARD $PLEACH_SHARDS 16); do sleep 0.5; echo \"ok - t$test\"; done
        echo 1..$((16 / PLEACH_SHARDS))";
    let [one, four] = [1, 4].map(|shards| {
        let project = Project::tested_by(suite);
        project.set_user_settings(&format!("gate = {{ shards = {shards}, quick = 'true' }}"));
        let time = timed(|| project.run_tasks(&[task("a", "touch a")], &[]).exits(0));
        assert_eq!(project.status()["run"]["tests"]["passed"], 16);
        time
    });
    let ratio = four.div_duration_f64(one);
    println!(
        "a run with an 8 s suite: {one:.1?}; in 4 shards: {four:.1?}; ratio {ratio:.2} (goal: 0.35)"
    );
}

pub fn appends() {
    let agent = "echo >> $OUTSIDE/runs; sed -i '/^[<=>]/d' one two
        grep -qx $PLEACH_TASK one || echo $PLEACH_TASK | tee -a one >> two";
    let tasks: Vec<_> = (0..16).map(|n| task(&format!("t{n}"), agent)).collect();
    let [settled, unsettled] = [true, false].map(|settles| {
        let project = Project::simple();
        project.commit(&[("one", "start\n"), ("two", "start\n")]);
        project.set_user_settings(&format!("gate.settle_conflicts = {settles}"));
        project.run_tasks(&tasks, &["--workers=16"]).exits(0);
        project.lines("runs").len()
    });
    println!(
        "16 tasks that append to two files: {settled} agent runs (goal: 18); {unsettled} with settle_conflicts off"
    );
}
