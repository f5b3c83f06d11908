//! Measures how speed, memory and disk change over a run of 2,000 tasks on 16 workers.

use std::time::Instant;

use crate::measure::megabytes;
use crate::support::{Project, write};

/// Each task rewrites one of a fixed set of files, so that the project itself does not grow.
const FILES: usize = 100;
const AGENT: &str =
    "echo $PLEACH_TASK > file$((${PLEACH_TASK#t} % 100)); head -c 1000000 /dev/zero > build.out";

pub fn run() {
    let tasks = std::env::var("PLEACH_SOAK_TASKS").map_or(2000, |tasks| tasks.parse().unwrap());
    let project = Project::simple();
    for file in 0..FILES {
        project.write(&format!("file{file}"), "");
    }
    project.commit(&[(".gitignore", "*.out\n")]);
    let task = |n: usize| {
        format!("[[task]]\nid = 't{n}'\nprompt = 'Task {n}.'\npaths = ['file{}']\n", n % FILES)
    };
    write(&project.outside("plan.toml"), (0..tasks).map(task).collect::<String>());

    let mut run = project.start(&[
        "run",
        "--plan",
        "../plan.toml",
        "--workers",
        "16",
        "--agent-command",
        AGENT,
    ]);
    run.wait_for("started");
    println!("tenth  ms per task  lead's memory  slots on disk");
    let mut tenth_started = Instant::now();
    for tenth in 1..=10 {
        // Take the last sample just before the end, while the lead is still running.
        let landed = tasks * tenth / 10 - if tenth == 10 { 32 } else { 0 };
        run.wait_for_count("landed;", landed);
        let landed_in_tenth = landed - tasks * (tenth - 1) / 10;
        let millis_per_task =
            tenth_started.elapsed().as_secs_f64() * 1000.0 / landed_in_tenth as f64;
        let memory = megabytes(run.id(), "VmRSS");
        let disk = project.sh("du -sm --apparent-size ~/.local/state/pleach | cut -f1") + " MiB";
        println!("{tenth:>5}  {millis_per_task:>11.1}  {memory:>10.1} MB  {disk:>13}");
        tenth_started = Instant::now();
    }
    run.finish().exits(0);
    assert_eq!(project.landed().len(), tasks);
}
