//! Builds runs for the tests of screens, by applying events at fixed times.

use std::sync::Arc;

use pleach_coordinator::core::*;
use pleach_coordinator::home::Home;
use pleach_coordinator::plan::{Plan, TaskSpec};
use pleach_git::{Oid, Repo};
use pleach_meter::{Cap, Fact, Spend, Tokens};

use crate::run_status::RunStatus;
use crate::terminal::sanitize;

const NAMES: [&str; 8] = ["lexer", "parser", "types", "codegen", "linker", "macros", "cli", "docs"];
const ACTIVITIES: [&str; 4] =
    ["edit src/parse/decl.rs", "bash cargo test --workspace", "thinking", "read src/lib.rs"];

/// In a busy run, the tasks before this one have landed, stopped or been queued.
const FIRST_WORKING_TASK: usize = 6;

pub struct RunFixture {
    pub status: RunStatus,
    /// What `run` printed along the way.
    pub progress: Vec<String>,
    _dir: tempfile::TempDir,
}

impl RunFixture {
    /// A run with landed, held, failed, queued, working and waiting tasks.
    pub fn busy(workers: usize, tasks: usize) -> RunFixture {
        let mut fixture = RunFixture::planned(workers, tasks);
        for number in 0..3 {
            fixture.land(number);
        }
        let setbacks = [
            (3, ReasonCode::TestsEdited, "it changed tests/codegen.rs, which is one of your tests"),
            (4, ReasonCode::CheckFailed, "2 tests failed: link::weak, link::order"),
        ];
        for (number, code, text) in setbacks {
            fixture.start_work(number, 0);
            fixture.apply_after(
                40,
                Event::Stopped { task: id(number), reason: Reason::new(code, text) },
            );
        }
        fixture.enqueue(5);
        for slot in 0..workers {
            fixture.start_work(FIRST_WORKING_TASK + slot, slot);
        }
        // Slot 1 runs a command and slot 2 calls a model. Only those two stay silent from here on.
        fixture.status.now += 400_000;
        for slot in (0..workers).filter(|slot| !matches!(slot, 1 | 2)) {
            fixture.apply_after(slot as u64 % 2, activity_event(FIRST_WORKING_TASK + slot, slot));
        }
        fixture.status.now += 2_000;
        fixture
    }

    /// A run whose plan has just arrived.
    pub fn planned(workers: usize, tasks: usize) -> RunFixture {
        let dir = tempfile::tempdir().expect("a temporary folder");
        let run_dir = dir.path().join("pleach/runs/1");
        std::fs::create_dir_all(run_dir.join("transcripts")).expect("the run's folder");
        std::fs::write(run_dir.join("journal.db"), "").expect("the journal");
        let run = Run {
            id: "1".into(),
            goal: Some("Build a C compiler that passes the test suite".into()),
            into: "main".into(),
            origin: commit(0),
            branch_prefix: "pleach/1/".into(),
            plan_only: false,
            makes_target: false,
        };
        let repo = Repo::at(dir.path().to_owned());
        let files = Home::of(&repo).runs().remove(0);
        let status = RunStatus::new(repo, files, RunState::new(run, 0), true).expect("the status");
        let mut fixture =
            RunFixture { status: RunStatus { now: 0, ..status }, progress: vec![], _dir: dir };
        let limits = Limits {
            workers,
            attempts: 3,
            worker_cap: Cap { tokens: Some(5_000_000), usd: None },
            run_cap: Cap { tokens: None, usd: Some(25.0 * workers as f64) },
            cache_read_weight: 1.0,
            ..Limits::default()
        };
        let rule = Rule { test: Some("cargo test".into()), ..Rule::default() };
        fixture.apply_after(
            0,
            Event::LeadStarted(Box::new(Terms { limits, rule, ..Terms::default() })),
        );
        fixture.apply_after(0, Event::TestStarted { test: 1, slot: 0, batch: None });
        fixture.apply_after(9, Event::TestEnded { test: 1, verdict: passing_verdict(12) });
        let tasks = (0..tasks).map(|number| Arc::new(task_spec(number, workers))).collect();
        let plan = Plan { goal: None, test: None, setup: None, tasks };
        fixture.apply_after(50, Event::Planned { plan });
        fixture
    }

    pub fn apply_after(&mut self, seconds: u64, event: Event) {
        self.status.now += seconds * 1000;
        self.status.state.apply(self.status.now, &event);
        let printed = super::Progress::default().lines(&event, &self.status.state);
        self.progress.extend(printed.iter().map(|line| sanitize(line)));
    }

    pub fn kill_lead(&mut self) {
        self.status.lead_is_alive = false;
        self.status.state = self.status.state.clone().without_lead();
    }

    pub fn land(&mut self, number: usize) {
        self.enqueue(number);
        let batch = number as u64 + 1;
        let test = batch + 1;
        let tip = commit(number + 1);
        let tasks = vec![(id(number), tip.clone())];
        let built = Built { commit: Some(tip.clone()), tasks, ..Built::default() };
        self.apply_after(0, Event::BatchFormed { batch, tasks: vec![id(number)] });
        self.apply_after(0, Event::BatchBuilt { batch, built });
        self.apply_after(0, Event::TestStarted { test, slot: 0, batch: Some(batch) });
        self.apply_after(20, Event::TestEnded { test, verdict: passing_verdict(20 + 11 * number) });
        self.apply_after(0, Event::Landed { commit: tip, tasks: vec![id(number)] });
    }

    fn enqueue(&mut self, number: usize) {
        self.start_work(number, 0);
        let work = Work { base: commit(0), commit: commit(99) };
        let report = Report::Passed { work, flaked: None, is_untested: false };
        self.apply_after(200, Event::Reported { task: id(number), report });
        self.apply_after(0, Event::Queued { task: id(number) });
    }

    fn start_work(&mut self, number: usize, slot: usize) {
        self.apply_after(1, Event::Started { task: id(number), slot, step: Step::Agent });
        let size = 1 + number as u64 * 5 % 9;
        let tokens = Tokens {
            input: 9_000 * size,
            cache_read: 480_000 * size,
            cache_write: 20_000 * size,
            output: 11_000 * size,
        };
        let spend = Spend { tokens, nano_usd: Some(410_000_000 * size) };
        let account = id(number).to_string();
        self.apply_after(
            0,
            Event::Meter(Fact::Settled { call: number as u64, account, spend, is_assumed: false }),
        );
        self.apply_after(0, activity_event(number, slot));
    }
}

/// Of the tasks that a busy run has no worker for, every second one depends on a working task.
fn task_spec(number: usize, workers: usize) -> TaskSpec {
    let has_dependency = number > FIRST_WORKING_TASK + workers && number % 2 == 1;
    TaskSpec {
        id: id(number),
        prompt: format!("Write the {}.", NAMES[number % NAMES.len()]),
        after: if has_dependency { vec![id(FIRST_WORKING_TASK)] } else { Vec::new() },
        ..TaskSpec::default()
    }
}

pub fn id(number: usize) -> TaskId {
    match (NAMES[number % NAMES.len()], number / NAMES.len()) {
        (name, 0) => name.into(),
        (name, round) => format!("{name}-{round}").into(),
    }
}

fn activity_event(number: usize, slot: usize) -> Event {
    Event::Active { worker: id(number), activity: ACTIVITIES[slot % ACTIVITIES.len()].into() }
}

fn commit(number: usize) -> Oid {
    let hex = format!("{:08x}", (number as u32 + 1).wrapping_mul(0x9e37_79b9)).repeat(5);
    Oid::try_from(hex).expect("forty hex digits")
}

fn passing_verdict(passed: usize) -> Option<Verdict> {
    let tally = Some(Tally { passed, failed: 0, skipped: 1 });
    Some(Verdict::Pass(Score { green: true, tally, ..Score::default() }))
}
