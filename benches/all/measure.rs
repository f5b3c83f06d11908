//! The timers, process statistics and projects that the benchmarks share.

use std::time::{Duration, Instant};

use crate::support::{Project, write};

/// How long `work` takes. Its result is discarded.
pub fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// The median time of each of two measurements. They take turns, so that both meet the same load.
pub fn side_by_side(
    rounds: usize,
    first: impl Fn() -> Duration,
    second: impl Fn() -> Duration,
) -> (Duration, Duration) {
    let mut first_times = Vec::new();
    let mut second_times = Vec::new();
    for _ in 0..rounds {
        first_times.push(first());
        second_times.push(second());
    }
    (median(first_times), median(second_times))
}

/// Reads a memory figure from `/proc/PID/status` or `/proc/PID/smaps_rollup`.
pub fn megabytes(process: u32, field: &str) -> f64 {
    let read = |file| std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap();
    let status = read("status") + &read("smaps_rollup");
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    let kibibytes: f64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
    kibibytes * 1024.0 / 1e6
}

/// The processor time that a process's own threads have used.
pub fn processor_time(process: u32) -> Duration {
    time_in_stat(process, 2)
}

/// The processor time of a process, and of its children that have ended.
pub fn processor_time_with_children(process: u32) -> Duration {
    time_in_stat(process, 4)
}

/// Adds up the first `fields` of utime, stime, cutime and cstime in `/proc/PID/stat`.
fn time_in_stat(process: u32, fields: usize) -> Duration {
    const FIELDS_BETWEEN_NAME_AND_UTIME: usize = 11;
    const MILLIS_PER_TICK: u64 = 10;
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let (_, after_name) = stat.rsplit_once(')').unwrap();
    let times = after_name.split_whitespace().skip(FIELDS_BETWEEN_NAME_AND_UTIME).take(fields);
    let ticks: u64 = times.map(|ticks| ticks.parse::<u64>().unwrap()).sum();
    Duration::from_millis(ticks * MILLIS_PER_TICK)
}

/// Finds a program on this process's PATH, because a test project's own PATH is sealed.
pub fn installed(program: &str) -> String {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found =
        std::env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.exists());
    found.unwrap_or_else(|| panic!("this needs {program} on PATH")).display().to_string()
}

/// A project with this many files of a kilobyte, twenty to a folder.
pub fn project_of(files: usize, test: &str) -> Project {
    let project = Project::tested_by(test);
    // The project starts with two files.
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
