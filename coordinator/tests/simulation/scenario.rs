//! What a simulated run is made of.

use std::sync::Arc;

use fastrand::Rng;
use pleach_coordinator::core::Limits;
use pleach_coordinator::plan::TaskSpec;
use pleach_meter::Cap;

/// What a task's work is really like.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Good,
    /// Fails its own check on the first attempt.
    Sloppy,
    /// Passes its own check, but fails the gate on the first attempt.
    RedOnce,
    /// Always fails the gate.
    Red,
    /// Red together with any other task of this group.
    Clashes(u8),
    /// In conflict with any other task of this group that its base does not hold.
    Conflicts(u8),
    /// Its agent never stops calling the model.
    Endless,
}

/// How many ticks each effect takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Random,
    /// Agents and git take no time and each test takes one tick, so that the clock counts rounds.
    Lockstep,
    /// An agent takes this long on average, a check or a test just so long, and git no time.
    #[allow(dead_code, reason = "for the benchmarks")]
    Steady {
        agent: u64,
        test: u64,
    },
}

pub struct Task {
    pub spec: Arc<TaskSpec>,
    pub nature: Nature,
}

pub struct Scenario {
    pub seed: u64,
    pub tasks: Vec<Task>,
    pub limits: Limits,
    pub pace: Pace,
    pub flakes: u32,
    pub lost_workers: u32,
    pub outside_commits: u32,
    pub stops: u32,
    pub crash_chance: f64,
}

impl Scenario {
    pub fn random(seed: u64) -> Scenario {
        let mut rng = Rng::with_seed(seed);
        let task = |number: usize, rng: &mut Rng| {
            let nature = match rng.u8(0..24) {
                0 | 1 => Nature::Red,
                2 | 3 => Nature::RedOnce,
                4 => Nature::Sloppy,
                5 => Nature::Endless,
                6..=9 => Nature::Clashes(rng.u8(0..2)),
                10..=13 => Nature::Conflicts(rng.u8(0..2)),
                _ => Nature::Good,
            };
            let after = (0..number).filter(|_| rng.u8(0..40) == 0).map(id).collect();
            let paths = (0..4)
                .filter(|_| rng.u8(0..12) == 0)
                .map(|area| format!("area{area}/**").parse().unwrap())
                .collect();
            Task {
                spec: Arc::new(TaskSpec { id: id(number), after, paths, ..TaskSpec::default() }),
                nature,
            }
        };
        let tasks = (0..rng.usize(1..40)).map(|number| task(number, &mut rng)).collect();
        let limits = Limits {
            attempts: 6,
            reruns: rng.u32(0..3),
            ..limits(rng.usize(1..24), rng.usize(1..5))
        };
        let (flakes, lost_workers, outside_commits) = (rng.u32(0..3), rng.u32(0..4), rng.u32(0..4));
        Scenario {
            seed,
            tasks,
            limits,
            pace: Pace::Random,
            flakes,
            lost_workers,
            outside_commits,
            stops: 0,
            crash_chance: 0.0,
        }
    }

    pub fn backlog(seed: u64, branches: usize, reds: usize, gate_slots: usize) -> Scenario {
        let mut natures = [vec![Nature::Red; reds], vec![Nature::Good; branches - reds]].concat();
        Rng::with_seed(seed).shuffle(&mut natures);
        let task = |(number, nature)| Task {
            spec: Arc::new(TaskSpec { id: id(number), ..TaskSpec::default() }),
            nature,
        };
        let (tasks, limits) =
            (natures.into_iter().enumerate().map(task).collect(), limits(branches, gate_slots));
        Scenario {
            seed,
            tasks,
            limits,
            pace: Pace::Lockstep,
            flakes: 0,
            lost_workers: 0,
            outside_commits: 0,
            stops: 0,
            crash_chance: 0.0,
        }
    }

    /// Each task locks a folder of its own, and the red ones are mended at their second attempt.
    #[allow(dead_code, reason = "for the benchmarks")]
    pub fn large(
        tasks: usize,
        reds: usize,
        workers: usize,
        gate_slots: usize,
        pace: Pace,
    ) -> Scenario {
        let mut scenario = Scenario::backlog(1, tasks, reds, gate_slots);
        for Task { spec, nature } in &mut scenario.tasks {
            Arc::make_mut(spec).paths = vec![format!("src/{}/**", spec.id).parse().unwrap()];
            *nature = if *nature == Nature::Red { Nature::RedOnce } else { Nature::Good };
        }
        Scenario {
            pace,
            limits: Limits { attempts: 2, reruns: 1, ..limits(workers, gate_slots) },
            ..scenario
        }
    }

    pub fn nature(&self, id: &str) -> Nature {
        self.tasks[id.parse::<usize>().unwrap()].nature
    }
}

fn id(number: usize) -> Arc<str> {
    number.to_string().into()
}

fn limits(workers: usize, gate_slots: usize) -> Limits {
    let worker_cap = Cap { tokens: Some(100_000), usd: None };
    Limits {
        workers,
        gate_slots,
        attempts: 1,
        reruns: 0,
        worker_cap,
        run_cap: Cap::default(),
        cache_read_weight: 1.0,
        ..Limits::default()
    }
}
