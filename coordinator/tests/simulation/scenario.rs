//! What a simulated run is made of.

use std::sync::Arc;

use fastrand::Rng;
use pleach_coordinator::plan::TaskSpec;
use pleach_coordinator::settings::Limits;
use pleach_meter::Cap;

/// How many tests fail at the start of a run under the ratchet.
pub const RED_TESTS: u8 = 3;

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
    /// On the first attempt it does not compile at the gate, which hides every other failure.
    #[allow(dead_code, reason = "for the benchmarks")]
    BrokenOnce,
    /// Never compiles at the gate.
    Broken,
    /// Always fails the whole suite, and never a run of a few tests.
    RedInWholeSuite,
    /// On the first attempt it is red together with the task of this number.
    #[allow(dead_code, reason = "for the benchmarks")]
    ClashesOnceWith(usize),
    /// Red together with any other task of this group.
    Clashes(usize),
    /// In conflict with any other task of this group that its base does not hold.
    Conflicts(usize),
    /// Its agent never stops calling the model.
    Endless,
    /// Under the ratchet, makes this red test pass.
    Fixes(u8),
    /// Under the ratchet, makes this test fail, whether or not a task has fixed it.
    Breaks(u8),
    /// The reviewer objects to its first attempt.
    DislikedOnce,
    /// The reviewer always objects.
    Disliked,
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

/// How many accidents of each kind are still to come.
#[derive(Default)]
pub struct Accidents {
    pub flakes: u32,
    pub lost_workers: u32,
    pub lost_gates: u32,
    pub lost_baselines: u32,
    pub failed_reviews: u32,
    pub commits_by_hand: u32,
    pub stops: u32,
}

pub struct Scenario {
    pub seed: u64,
    pub tasks: Vec<Task>,
    pub limits: Limits,
    pub ratchet: bool,
    /// Failing tests can be run alone.
    pub picks_tests: bool,
    /// The chance that any run of the whole suite fails in a flaky test.
    pub flake_chance: f64,
    pub has_reviewer: bool,
    pub pace: Pace,
    pub accidents: Accidents,
    pub crash_chance: f64,
}

impl Scenario {
    pub fn random(seed: u64) -> Scenario {
        let mut rng = Rng::with_seed(seed);
        let tasks = (0..rng.usize(1..40)).map(|number| random_task(number, &mut rng)).collect();
        let limits = limits(rng.usize(1..24), rng.usize(1..5));
        Scenario {
            seed,
            tasks,
            limits: Limits { attempts: 6, reruns: rng.u32(0..3), ..limits },
            ratchet: false,
            picks_tests: rng.bool(),
            flake_chance: 0.0,
            has_reviewer: false,
            pace: Pace::Random,
            accidents: Accidents {
                flakes: rng.u32(0..3),
                lost_workers: rng.u32(0..4),
                lost_gates: rng.u32(0..4),
                lost_baselines: rng.u32(0..3),
                commits_by_hand: rng.u32(0..4),
                ..Accidents::default()
            },
            crash_chance: 0.0,
        }
    }

    /// Any event may be followed by a crash, and the user stops a few tasks.
    pub fn with_crashes(mut self) -> Scenario {
        self.crash_chance = 0.03;
        self.accidents.stops = 4;
        self
    }

    /// The target starts red, and about half of the good tasks fix or break one of its red tests.
    pub fn with_ratchet(mut self) -> Scenario {
        self.ratchet = true;
        self.change_good_tasks(|rng| match rng.u8(0..4) {
            0 => Nature::Fixes(rng.u8(..RED_TESTS)),
            1 => Nature::Breaks(rng.u8(..RED_TESTS)),
            _ => Nature::Good,
        })
    }

    /// A reviewer sees every task. It objects to some, and now and then it fails.
    pub fn with_reviewer(mut self) -> Scenario {
        self.has_reviewer = true;
        self.accidents.failed_reviews = 2;
        self.change_good_tasks(|rng| match rng.u8(0..6) {
            0 => Nature::Disliked,
            1 | 2 => Nature::DislikedOnce,
            _ => Nature::Good,
        })
    }

    /// Finished branches that all reach the queue at once.
    pub fn backlog(seed: u64, branches: usize, reds: usize, gate_slots: usize) -> Scenario {
        let mut natures = [vec![Nature::Red; reds], vec![Nature::Good; branches - reds]].concat();
        Rng::with_seed(seed).shuffle(&mut natures);
        let mut tasks = Vec::new();
        for (number, nature) in natures.into_iter().enumerate() {
            let spec = Arc::new(TaskSpec { id: id(number), ..TaskSpec::default() });
            tasks.push(Task { spec, nature });
        }
        Scenario {
            seed,
            tasks,
            limits: limits(branches, gate_slots),
            ratchet: false,
            picks_tests: false,
            flake_chance: 0.0,
            has_reviewer: false,
            pace: Pace::Lockstep,
            accidents: Accidents::default(),
            crash_chance: 0.0,
        }
    }

    /// Each task locks a folder of its own, and the red ones are fixed at their second attempt. A
    /// tenth of those don't compile, and a tenth clash with a neighbour. One run in 100 is flaky.
    #[allow(dead_code, reason = "for the benchmarks")]
    pub fn large(
        tasks: usize,
        reds: usize,
        workers: usize,
        gate_slots: usize,
        pace: Pace,
    ) -> Scenario {
        let mut scenario = Scenario::backlog(1, tasks, reds, gate_slots);
        for (number, Task { spec, nature }) in scenario.tasks.iter_mut().enumerate() {
            Arc::make_mut(spec).paths = vec![format!("src/{}/**", spec.id).parse().unwrap()];
            if *nature == Nature::Red {
                *nature = match number % 10 {
                    0 => Nature::BrokenOnce,
                    1 => Nature::ClashesOnceWith(number - 1),
                    _ => Nature::RedOnce,
                };
            }
        }
        Scenario {
            pace,
            flake_chance: 0.01,
            limits: Limits { attempts: 4, reruns: 1, ..limits(workers, gate_slots) },
            ..scenario
        }
    }

    pub fn picking_tests(self) -> Scenario {
        Scenario { picks_tests: true, ..self }
    }

    pub fn nature(&self, id: &str) -> Nature {
        self.tasks[id.parse::<usize>().unwrap()].nature
    }

    fn change_good_tasks(mut self, choose: impl Fn(&mut Rng) -> Nature) -> Scenario {
        let mut rng = Rng::with_seed(!self.seed);
        for task in &mut self.tasks {
            if task.nature == Nature::Good {
                task.nature = choose(&mut rng);
            }
        }
        self
    }
}

fn random_task(number: usize, rng: &mut Rng) -> Task {
    let nature = match rng.u8(0..24) {
        0 | 1 => Nature::Red,
        2 | 3 => Nature::RedOnce,
        4 => Nature::Sloppy,
        5 => Nature::Endless,
        6..=9 => Nature::Clashes(rng.usize(0..2)),
        10..=13 => Nature::Conflicts(rng.usize(0..2)),
        14 => [Nature::Broken, Nature::RedInWholeSuite][rng.usize(..2)],
        _ => Nature::Good,
    };
    let mut spec = TaskSpec { id: id(number), ..TaskSpec::default() };
    for earlier in 0..number {
        if rng.u8(0..40) == 0 {
            spec.after.push(id(earlier));
        }
    }
    for area in 0..4 {
        if rng.u8(0..12) == 0 {
            spec.paths.push(format!("area{area}/**").parse().unwrap());
        }
    }
    if rng.u8(0..12) == 0 {
        spec.edits_tests.push("tests/**".parse().unwrap());
    }
    Task { spec: Arc::new(spec), nature }
}

fn id(number: usize) -> Arc<str> {
    number.to_string().into()
}

fn limits(workers: usize, gate_slots: usize) -> Limits {
    Limits {
        workers,
        gate_slots,
        attempts: 1,
        reruns: 0,
        worker_cap: Cap { tokens: Some(100_000), usd: None },
        run_cap: Cap::default(),
        cache_read_weight: 1.0,
        ..Limits::default()
    }
}
