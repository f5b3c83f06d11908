//! What a remote slot adds to a step of an agent that changes a file: one checkpoint.

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use pleach_demo::{Reply, Server};

use crate::measure::{median, plan_of, project_of};
use crate::support::{KEY, PLEACH};

const STEPS: usize = 100;

pub fn run() {
    for files in [200, 20_000] {
        let (here, there) = (step(files, "--remote=none"), step(files, "--remote=workers"));
        println!(
            "{files} files: a step here: {here:.1?}; through a launcher: {there:.1?}; a checkpoint: {:.1?}",
            there.saturating_sub(here)
        );
    }
}

/// The median time from one model call to the next.
fn step(files: usize, remote: &str) -> Duration {
    let mut project = project_of(files, "true");
    project.set_variable("ANTHROPIC_API_KEY", KEY);
    project.add_to_path(Path::new(PLEACH).parent().unwrap());
    let (called, calls) = mpsc::channel();
    let server = Server::start(move |request| {
        called.send(Instant::now()).unwrap();
        match request.step() {
            step @ ..STEPS => {
                Reply::write(format!("{step}.txt"), format!("{step:>49}\n").repeat(20))
            }
            _ => Reply::text("Done."),
        }
    });
    let (server, plan) = (server.unwrap(), plan_of(&project, 1));
    let model = "--model=anthropic/claude-sonnet-5-5";
    project
        .pleach(&["run", plan, model, "--base-url", &server.url(), "--launcher=env", remote])
        .exits(0);
    let calls: Vec<_> = calls.try_iter().collect();
    median(calls.windows(2).map(|pair| pair[1] - pair[0]).collect())
}
