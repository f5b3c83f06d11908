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
    println!("red at the gate  gate slots  simulated  real (goal: 60s)");
    for (failing_tasks, gate_slots) in [(0, 2), (0, 4), (100, 4), (1000, 4), (1000, 16), (1000, 64)]
    {
        let scenario = Scenario::large(
            TASKS,
            failing_tasks,
            WORKERS,
            gate_slots,
            Pace::Steady { agent: AGENT_SECONDS, test: TEST_SECONDS },
        );
        let start = Instant::now();
        let world = World::new(scenario).run();
        let real = start.elapsed();
        let hours = world.clock as f64 / 3600.0;
        assert_eq!(world.state.exit_code, Some(0));
        println!(
            "{:>14.1}%  {gate_slots:>10}  {hours:>7.1} h  {real:.1?}",
            100.0 * failing_tasks as f64 / TASKS as f64
        );
    }
}
