//! The real core, driven by a seeded model of git, the tests, the agents and the meter.
//!
//! `PLEACH_SEEDS=10000 cargo test -p pleach-coordinator --test simulation` tries more seeds.

#![allow(clippy::unwrap_used)]

mod history;
mod scenario;
mod world;

use pleach_coordinator::core::TaskState;

use scenario::{Nature, Scenario};
use world::World;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("PLEACH_SEEDS").map_or(200, |seeds| seeds.parse().unwrap())
}

/// The world itself asserts, at every landing, that the commit passed and is green.
#[test]
fn the_target_moves_only_to_tested_commits_and_every_good_branch_lands() {
    for seed in seeds() {
        World::new(Scenario::random(seed)).run().assert_promises_were_kept();
    }
}

#[test]
fn the_promises_hold_with_a_crash_possible_at_every_event() {
    for seed in seeds() {
        World::new(Scenario { crash_chance: 0.03, stops: 4, ..Scenario::random(seed) })
            .run()
            .assert_promises_were_kept();
    }
}

/// The most test runs and rounds that it takes to clear 64 queued branches of which 3 are red.
fn worst_backlog(gate_slots: usize) -> (usize, u64) {
    let clear = |seed| {
        let world = World::new(Scenario::backlog(seed, 64, 3, gate_slots)).run();
        world.assert_promises_were_kept();
        assert_eq!(world.state.count(TaskState::Landed), 61);
        (world.test_runs, world.clock)
    };
    let worst = seeds()
        .map(clear)
        .fold((0, 0), |worst, (runs, rounds)| (worst.0.max(runs), worst.1.max(rounds)));
    println!("{gate_slots} slots: at most {} test runs, in at most {} rounds", worst.0, worst.1);
    worst
}

#[test]
fn a_backlog_takes_at_most_23_test_runs_on_one_slot() {
    assert!(worst_backlog(1).0 <= 23);
}

#[test]
fn a_backlog_takes_at_most_12_rounds_on_four_slots() {
    assert!(worst_backlog(4).1 <= 12);
}

#[test]
fn batches_shrink_only_when_failures_are_frequent() {
    let largest_late_batch = |reds| {
        let world = World::new(Scenario::backlog(1, 200, reds, 1)).run();
        assert_eq!(
            world.scenario.tasks.iter().filter(|task| task.nature == Nature::Red).count(),
            reds
        );
        *world.batch_sizes[world.batch_sizes.len() / 2..].iter().max().unwrap()
    };
    assert_eq!(largest_late_batch(4), 16);
    assert!(largest_late_batch(80) <= 4);
}
