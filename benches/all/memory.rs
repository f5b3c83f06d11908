//! Measures the memory of a lead and 64 built-in workers, each in the middle of a long
//! conversation.

use std::sync::{Arc, Barrier};

use pleach_demo::{Reply, Server};

use crate::measure::{megabytes, plan_of};
use crate::support::{KEY, Project};

const WORKERS: usize = 64;

/// Each step reads a file of 10 kB, so that a conversation grows to about 200 kB.
const STEPS: usize = 20;

pub fn run() {
    let mut project = Project::simple();
    project.set_variable("ANTHROPIC_API_KEY", KEY);
    for n in 0..STEPS {
        project.write(&format!("{n}.txt"), format!("{n:>49}\n").repeat(200));
    }
    project.commit(&[]);
    let barrier = Arc::new(Barrier::new(WORKERS + 1));
    let worker_barrier = barrier.clone();
    let server = Server::start(move |request| match request.step() {
        step @ ..STEPS => Reply::read(format!("{step}.txt")),
        STEPS => {
            // Wait until all workers are at this step, and then until they have been measured.
            worker_barrier.wait();
            worker_barrier.wait();
            Reply::write(request.task().unwrap(), "done")
        }
        _ => Reply::text("Done."),
    });
    let server = server.unwrap();
    let lead = project.start(&[
        "run",
        plan_of(&project, WORKERS),
        &format!("--workers={WORKERS}"),
        "--model=anthropic/claude-sonnet-5-5",
        "--base-url",
        &server.url(),
    ]);

    barrier.wait();
    let children = project.sh(&format!("cat /proc/{}/task/*/children", lead.id()));
    let workers: Vec<u32> = children.split_whitespace().map(|id| id.parse().unwrap()).collect();
    let largest = |field| workers.iter().map(|id| megabytes(*id, field)).fold(0.0, f64::max);
    let share = largest("Pss:");
    let peak = largest("VmHWM");
    println!(
        "the largest worker: {share:.1} MB with shared code divided; at its peak, {peak:.1} MB resident (goal: 15)"
    );
    println!("the lead's peak: {:.1} MB (goal: 100)", megabytes(lead.id(), "VmHWM"));
    barrier.wait();
    lead.finish().exits(0);
}
