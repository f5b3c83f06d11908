//! Runs to show in tests, made by folding events at fixed times.

use std::sync::Arc;

use pleach_coordinator::core::*;
use pleach_coordinator::home::Home;
use pleach_coordinator::plan::{Plan, TaskSpec};
use pleach_git::{Oid, Repo};
use pleach_meter::{Cap, Fact, Spend, Tokens};

use crate::sight::Sight;
use crate::terminal::lines;

const NAMES: [&str; 8] = ["lexer", "parser", "types", "codegen", "linker", "macros", "cli", "docs"];
const ACTIVITIES: [&str; 4] =
    ["edit src/parse/decl.rs", "bash cargo test --workspace", "thinking", "read src/lib.rs"];

pub struct Scene {
    pub sight: Sight,
    /// What `run` printed along the way.
    pub progress: Vec<String>,
    _dir: tempfile::TempDir,
}

impl Scene {
    /// A run in full swing, with something of everything.
    pub fn busy(workers: usize, tasks: usize) -> Scene {
        let mut scene = Scene::planned(workers, tasks);
        (0..3).for_each(|number| scene.land(number));
        let setbacks = [
            (3, ReasonCode::TestsEdited, "it changed tests/codegen.rs, which is one of your tests"),
            (4, ReasonCode::CheckFailed, "2 tests failed: link::weak, link::order"),
        ];
        for (number, code, text) in setbacks {
            scene.work(number, 0);
            scene.after(40, Event::Stopped { task: id(number), reason: Reason::new(code, text) });
        }
        scene.enqueue(5);
        (0..workers).for_each(|slot| scene.work(6 + slot, slot));
        // The first command and the first model call then stay silent.
        scene.sight.now += 400_000;
        for slot in (0..workers).filter(|slot| !matches!(slot, 1 | 2)) {
            scene.after(slot as u64 % 2, active(6 + slot, slot));
        }
        scene.sight.now += 2_000;
        scene
    }

    pub fn planned(workers: usize, tasks: usize) -> Scene {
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
        let sight = Sight::of(repo, files, State::new(run, 0), true).expect("a sight");
        let mut scene = Scene { sight: Sight { now: 0, ..sight }, progress: vec![], _dir: dir };
        let limits = Limits {
            workers,
            attempts: 3,
            worker_cap: Cap { tokens: Some(5_000_000), usd: None },
            run_cap: Cap { tokens: None, usd: Some(25.0 * workers as f64) },
            cache_read_weight: 1.0,
            ..Limits::default()
        };
        let rule = Rule { test: Some("cargo test".into()), ..Rule::default() };
        scene.after(0, Event::LeadStarted(Box::new(Terms { limits, rule, ..Terms::default() })));
        scene.after(0, Event::TestStarted { test: 1, slot: 0, batch: None });
        scene.after(9, Event::TestEnded { test: 1, verdict: passed(12) });
        let tasks = (0..tasks).map(|number| {
            Arc::new(TaskSpec {
                id: id(number),
                prompt: format!("Write the {}.", NAMES[number % NAMES.len()]),
                after: (number > 6 + workers && number % 2 == 1)
                    .then(|| id(6))
                    .into_iter()
                    .collect(),
                ..TaskSpec::default()
            })
        });
        let plan = Plan { goal: None, test: None, setup: None, tasks: tasks.collect() };
        scene.after(50, Event::Planned { plan });
        scene
    }

    pub fn after(&mut self, seconds: u64, event: Event) {
        self.sight.now += seconds * 1000;
        self.sight.state.apply(self.sight.now, &event);
        let said = super::Progress::default().lines(&event, &self.sight.state);
        self.progress.extend(said.iter().map(|line| lines(line)));
    }

    pub fn lose_lead(&mut self) {
        self.sight.lead_is_alive = false;
        self.sight.state.lose_lead();
    }

    pub fn land(&mut self, number: usize) {
        self.enqueue(number);
        let (batch, test, tip) = (number as u64 + 1, number as u64 + 2, commit(number + 1));
        let tasks = vec![(id(number), tip.clone())];
        let built = Built { commit: Some(tip.clone()), tasks, ..Built::default() };
        self.after(0, Event::BatchFormed { batch, tasks: vec![id(number)] });
        self.after(0, Event::BatchBuilt { batch, built });
        self.after(0, Event::TestStarted { test, slot: 0, batch: Some(batch) });
        self.after(20, Event::TestEnded { test, verdict: passed(20 + 11 * number) });
        self.after(0, Event::Landed { commit: tip, tasks: vec![id(number)] });
    }

    fn enqueue(&mut self, number: usize) {
        self.work(number, 0);
        let work = Work { base: commit(0), commit: commit(99) };
        let report = Report::Passed { work, flaked: None };
        self.after(200, Event::Reported { task: id(number), report });
        self.after(0, Event::Queued { task: id(number) });
    }

    fn work(&mut self, number: usize, slot: usize) {
        self.after(1, Event::Started { task: id(number), slot, step: Step::Agent });
        let size = 1 + number as u64 * 5 % 9;
        let tokens = Tokens {
            input: 9_000 * size,
            cache_read: 480_000 * size,
            cache_write: 20_000 * size,
            output: 11_000 * size,
        };
        let spend = Spend { tokens, nano_usd: Some(410_000_000 * size) };
        let account = id(number).to_string();
        self.after(0, Event::Meter(Fact::Settled { call: number as u64, account, spend }));
        self.after(0, active(number, slot));
    }
}

pub fn id(number: usize) -> TaskId {
    match (NAMES[number % NAMES.len()], number / NAMES.len()) {
        (name, 0) => name.into(),
        (name, round) => format!("{name}-{round}").into(),
    }
}

fn active(number: usize, slot: usize) -> Event {
    Event::Active { worker: id(number), activity: ACTIVITIES[slot % ACTIVITIES.len()].into() }
}

fn commit(number: usize) -> Oid {
    let hex = format!("{:08x}", (number as u32 + 1).wrapping_mul(0x9e37_79b9)).repeat(5);
    Oid::try_from(hex).expect("forty hex digits")
}

fn passed(passed: usize) -> Option<Verdict> {
    let tally = Some(Tally { passed, failed: 0, skipped: 1 });
    Some(Verdict::Pass(Score { green: true, tally, hint: None }))
}
