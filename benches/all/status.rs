//! Measures how long `pleach status` takes on a long run, and what its idle live view costs.

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::measure::installed;
use crate::support::{PLEACH, Project, task};
use pleach_coordinator::core::Event;
use pleach_coordinator::journal;
use pleach_meter::{Fact, Spend, Tokens};
use rustix::process::Signal;

const TASKS: usize = 1000;
const EVENTS: usize = 1_000_000;
/// The journal takes a snapshot after this many events.
const SNAPSHOT_INTERVAL: usize = TASKS / 2;
const WORKERS: usize = 8;
const SAMPLES: usize = 101;
const IDLE_TIME: Duration = Duration::from_secs(10);

pub fn run() {
    let tmux = installed("tmux");
    let project = Project::simple();
    let plan: Vec<_> = (0..TASKS)
        .map(|n| task(&format!("task-{n}"), "sleep 3600").with(&format!("paths = ['src/{n}/**']")))
        .collect();
    let mut run = project.start_tasks(&plan, &["--workers", &WORKERS.to_string()]);
    run.wait_for_count("started", WORKERS);

    // A stopped lead is still alive to `status`, but can't take snapshots that would shorten
    // the tail.
    // Hold the journal's write lock meanwhile, so that the lead is not stopped inside a
    // transaction.
    let mut db = open_journal(&project);
    let write_lock =
        db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate).unwrap();
    run.signal(Signal::STOP);
    drop(write_lock);

    // `tell` takes the snapshot that is due. The events after it are close to the longest
    // possible tail.
    let tail_length = SNAPSHOT_INTERVAL - 50;
    append_events(&project, 0..EVENTS - tail_length);
    project.pleach(&["tell", "task-0", "Go on."]).exits(0);
    append_events(&project, EVENTS - tail_length..EVENTS);

    let mut times: Vec<_> = (0..SAMPLES).map(|_| time_status(&project)).collect();
    times.sort();
    println!("{TASKS} tasks, {EVENTS} events, {WORKERS} workers");
    let (bytes, tail) = snapshot_bytes_and_tail_length(&project);
    println!("read: a snapshot of {} kB, and {tail} events after it", bytes / 1000);
    assert!(tail as usize <= SNAPSHOT_INTERVAL, "the journal's tail is not short");
    println!("status: median {:.1?}, fastest {:.1?} (goal: 20ms)", times[SAMPLES / 2], times[0]);
    println!("idle live view: {:.2}% of a core (goal: 1%)", 100.0 * idle_share(&project, &tmux));
    run.kill();
}

fn open_journal(project: &Project) -> rusqlite::Connection {
    let db = rusqlite::Connection::open(project.dir.join(".git/pleach/runs/1/journal.db")).unwrap();
    db.busy_timeout(Duration::from_secs(600)).unwrap();
    db
}

fn snapshot_bytes_and_tail_length(project: &Project) -> (i64, i64) {
    let sql = "SELECT sum(length(state)), (SELECT max(number) FROM events) - number FROM snapshot";
    open_journal(project).query_row(sql, [], |row| Ok((row.get(0)?, row.get(1)?))).unwrap()
}

/// Writes model calls and activities straight to the journal, as no model could be quick enough.
fn append_events(project: &Project, numbers: Range<usize>) {
    let mut db = open_journal(project);
    let batch = db.transaction().unwrap();
    let tokens = Tokens { input: 10, cache_read: 9000, cache_write: 500, output: 200 };
    let spend = Spend { tokens, nano_usd: Some(7_000_000) };
    for number in numbers {
        // Each call makes three events.
        let call = number as u64 / 3;
        let account = format!("task-{}", number / 3 % TASKS);
        let event = match number % 3 {
            0 => Event::Meter(Fact::Reserved { call, account, bound: spend }),
            1 => Event::Meter(Fact::Settled { call, account, spend, is_assumed: false }),
            _ => Event::Active { worker: account.into(), activity: "edit src/lib.rs".into() },
        };
        let row = (journal::now() as i64, serde_json::to_string(&event).unwrap());
        let sql = "INSERT INTO events (at, event) VALUES (?, ?)";
        batch.prepare_cached(sql).unwrap().execute(row).unwrap();
    }
    batch.commit().unwrap();
}

fn time_status(project: &Project) -> Duration {
    let mut command = project.command(PLEACH);
    let start = Instant::now();
    assert!(command.arg("status").output().unwrap().status.success());
    start.elapsed()
}

/// The share of one core that an idle live view uses.
fn idle_share(project: &Project, program: &str) -> f64 {
    let tmux =
        |args: &str| project.sh(&format!("'{program}' -u -f /dev/null -S $OUTSIDE/tmux {args}"));
    let pid = tmux(&format!("new -d -x120 -y50 -P -F '#{{pane_pid}}' '{PLEACH}' status --watch"));
    let cpu = || {
        let threads = project.sh(&format!("cut -d' ' -f1 /proc/{pid}/task/*/schedstat"));
        Duration::from_nanos(threads.lines().map(|nanos| nanos.parse::<u64>().unwrap()).sum())
    };
    sleep(Duration::from_secs(3));
    let before = cpu();
    sleep(IDLE_TIME);
    let used = cpu() - before;
    let screen = tmux("capture-pane -p");
    tmux("kill-server");
    assert!(screen.contains("q leave"), "{screen}");
    used.div_duration_f64(IDLE_TIME)
}
