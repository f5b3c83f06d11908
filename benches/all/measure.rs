//! What the benchmarks share.

use std::time::{Duration, Instant};

use crate::support::{Project, write};

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// The median of each. They take turns, so that both meet the same machine.
pub fn side_by_side(
    rounds: usize,
    one: impl Fn() -> Duration,
    other: impl Fn() -> Duration,
) -> (Duration, Duration) {
    let (ones, others) = (0..rounds).map(|_| (one(), other())).unzip();
    (median(ones), median(others))
}

/// A line of `/proc/PID/status` or `smaps_rollup`.
pub fn megabytes(process: u32, field: &str) -> f64 {
    let read = |file| std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap();
    let status = read("status") + &read("smaps_rollup");
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// The processor time that a process's own threads have used.
pub fn processor_time(process: u32) -> Duration {
    time_in_stat(process, 2)
}

/// The same, with that of its children that have ended.
pub fn processor_time_with_children(process: u32) -> Duration {
    time_in_stat(process, 4)
}

fn time_in_stat(process: u32, fields: usize) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let ticks = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(fields);
    Duration::from_millis(10 * ticks.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}

/// A program's path, since a project's own PATH is sealed.
pub fn installed(program: &str) -> String {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found =
        std::env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.exists());
    found.unwrap_or_else(|| panic!("this needs {program} on PATH")).display().to_string()
}

/// A project with this many files of a kilobyte, twenty to a folder.
pub fn project_of(files: usize, test: &str) -> Project {
    let project = Project::tested_by(test);
    for n in 2..files {
        project.write(
            &format!("src/{}/{}/{n}.txt", n / 400, n / 20),
            format!("line {n:>10}\n").repeat(64),
        );
    }
    project.git("config gc.auto 0");
    project.commit(&[]);
    project.sh("git gc -q; sync");
    project
}

/// Writes a plan of the tasks `t0`, `t1` and so on, and returns the flag that runs it.
pub fn plan_of(project: &Project, tasks: usize) -> &'static str {
    let task = |n| format!("[[task]]\nid = 't{n}'\nprompt = 'Task {n}.'\n");
    write(&project.outside("plan.toml"), (0..tasks).map(task).collect::<String>());
    "--plan=../plan.toml"
}
