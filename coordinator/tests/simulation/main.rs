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
        World::new(Scenario::random(seed).with_crashes()).run().assert_promises_were_kept();
    }
}

#[test]
fn a_task_that_others_keep_landing_ahead_of_does_not_run_out_of_attempts() {
    World::new(Scenario::random(1512).with_crashes()).run().assert_promises_were_kept();
}

#[test]
fn under_the_ratchet_a_test_that_has_passed_never_fails_again() {
    for seed in seeds() {
        let scenario = Scenario::random(seed).with_ratchet().with_crashes();
        World::new(scenario).run().assert_promises_were_kept();
    }
}

#[test]
fn nothing_lands_unreviewed_and_a_review_lands_nothing_red() {
    for seed in seeds() {
        let scenario = Scenario::random(seed).with_reviewer().with_crashes();
        World::new(scenario).run().assert_promises_were_kept();
    }
}

/// The most test runs and rounds that it takes to clear 64 queued branches of which 3 are red.
fn worst_backlog(gate_slots: usize) -> (usize, u64) {
    let mut test_runs = 0;
    let mut rounds = 0;
    for seed in seeds() {
        let world = World::new(Scenario::backlog(seed, 64, 3, gate_slots)).run();
        world.assert_promises_were_kept();
        assert_eq!(world.state.count(TaskState::Landed), 61);
        test_runs = test_runs.max(world.test_runs);
        rounds = rounds.max(world.clock);
    }
    println!("{gate_slots} slots: at most {test_runs} test runs, in at most {rounds} rounds");
    (test_runs, rounds)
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
fn where_tests_can_be_picked_a_backlog_takes_three_runs_of_the_suite() {
    let mut picked_runs = 0;
    for seed in seeds() {
        let world = World::new(Scenario::backlog(seed, 64, 6, 1).picking_tests()).run();
        world.assert_promises_were_kept();
        assert_eq!(world.test_runs, 3, "seed {seed}");
        picked_runs = picked_runs.max(world.picked_runs);
    }
    println!("and at most {picked_runs} runs of the failing tests");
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
    assert!(largest_late_batch(4) >= 16);
    assert!(largest_late_batch(0) > 16);
    assert!(largest_late_batch(80) <= 4);
}
