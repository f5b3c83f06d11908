//! The memory of 64 built-in workers and their lead, each in the middle of a long conversation.

use std::sync::{Arc, Barrier};

use pleach_demo::{Reply, Server};

use crate::measure::{megabytes, plan_of};
use crate::support::{KEY, Project};

const WORKERS: usize = 64;

/// Each reads a file of 10 kB, so that a conversation grows to about 200 kB.
const STEPS: usize = 20;

pub fn run() {
    let mut project = Project::simple();
    project.set_variable("ANTHROPIC_API_KEY", KEY);
    (0..STEPS).for_each(|n| project.write(&format!("{n}.txt"), format!("{n:>49}\n").repeat(200)));
    project.commit(&[]);
    let barrier = Arc::new(Barrier::new(WORKERS + 1));
    let all_there = barrier.clone();
    let server = Server::start(move |request| match request.step() {
        step @ ..STEPS => Reply::read(format!("{step}.txt")),
        STEPS => {
            // Once when all have come, and once when they have been measured.
            (0..2).for_each(|_| _ = barrier.wait());
            Reply::write(request.task().unwrap(), "done")
        }
        _ => Reply::text("Done."),
    });
    let (server, workers) = (server.unwrap(), format!("--workers={WORKERS}"));
    let lead = project.start(&[
        "run",
        plan_of(&project, WORKERS),
        &workers,
        "--model=anthropic/claude-sonnet-5-5",
        "--base-url",
        &server.url(),
    ]);

    all_there.wait();
    let children = project.sh(&format!("cat /proc/{}/task/*/children", lead.id()));
    let workers: Vec<u32> = children.split_whitespace().map(|id| id.parse().unwrap()).collect();
    let most = |field| workers.iter().map(|id| megabytes(*id, field)).fold(0.0, f64::max);
    let (share, peak) = (most("Pss:"), most("VmHWM"));
    println!(
        "the largest worker: {share:.1} MB with shared code divided; at its peak, {peak:.1} MB resident (goal: 15)"
    );
    println!("the lead's peak: {:.1} MB (goal: 100)", megabytes(lead.id(), "VmHWM"));
    all_there.wait();
    lead.finish().exits(0);
}
