//! Measures the real core with 1,000 workers and 100,000 tasks, in the tests' simulated world.

#![allow(dead_code, reason = "the tests use the rest of the model")]

#[path = "../../coordinator/tests/simulation/history.rs"]
mod history;
#[path = "../../coordinator/tests/simulation/scenario.rs"]
mod scenario;
#[path = "../../coordinator/tests/simulation/world/mod.rs"]
mod world;

use std::time::Instant;

use scenario::{Pace, Scenario};
use world::World;

const WORKERS: usize = 1000;
const TASKS: usize = 100_000;

const AGENT_SECONDS: u64 = 20 * 60;
const TEST_SECONDS: u64 = 60;

pub fn run() {
    let min_seconds = (TASKS / WORKERS) as u64 * (AGENT_SECONDS + TEST_SECONDS) + TEST_SECONDS;
    println!(
        "an agent takes 20 min and a test 1 min, so the workers alone need {:.1} h",
        min_seconds as f64 / 3600.0
    );
    println!(
        "red at the gate  gate slots  failing tests alone  ratio (goals: 1.15 at 1%, 1.5 at 5%)  real"
    );
    let rows = [
        (0, 2, false),
        (1000, 4, true),
        (1000, 4, false),
        (1000, 16, false),
        (5000, 16, true),
        (5000, 16, false),
    ];
    for (failing_tasks, gate_slots, picks_tests) in rows {
        let pace = Pace::Steady { agent: AGENT_SECONDS, test: TEST_SECONDS };
        let scenario = Scenario {
            picks_tests,
            ..Scenario::large(TASKS, failing_tasks, WORKERS, gate_slots, pace)
        };
        let start = Instant::now();
        let world = World::new(scenario).run();
        let real = start.elapsed();
        let ratio = world.clock as f64 / min_seconds as f64;
        assert_eq!(world.state.exit_code, Some(0));
        println!(
            "{:>14.1}%  {gate_slots:>10}  {picks_tests:>19}  {ratio:>36.2}  {real:.1?}",
            100.0 * failing_tasks as f64 / TASKS as f64
        );
    }
}
