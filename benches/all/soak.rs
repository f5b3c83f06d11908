//! A long run in short: 2,000 tasks on 16 workers, measured tenth by tenth.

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
    (0..FILES).for_each(|file| project.write(&format!("file{file}"), ""));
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
    let mut since = Instant::now();
    for tenth in 1..=10 {
        // The last is taken just short of the end, while the lead still runs.
        let landed = tasks * tenth / 10 - if tenth == 10 { 32 } else { 0 };
        run.wait_for_count("landed;", landed);
        let each =
            since.elapsed().as_secs_f64() * 1000.0 / (landed - tasks * (tenth - 1) / 10) as f64;
        let (memory, disk) = (
            megabytes(run.id(), "VmRSS"),
            project.sh("du -sm --apparent-size ~/.local/state/pleach | cut -f1") + " MiB",
        );
        println!("{tenth:>5}  {each:>11.1}  {memory:>10.1} MB  {disk:>13}");
        since = Instant::now();
    }
    run.finish().exits(0);
    assert_eq!(project.landed().len(), tasks);
}
