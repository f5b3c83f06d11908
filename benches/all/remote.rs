//! What a remote slot adds to a step of an agent that changes a file: one checkpoint.

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use pleach_demo::{Reply, Server};

use crate::measure::{median, plan_of, processor_time_with_children, project_of};
use crate::support::{KEY, PLEACH};

const STEPS: usize = 100;

pub fn run() {
    for files in [200, 20_000] {
        let (here, lead_here) = step(files, "--remote=none");
        let (there, lead_there) = step(files, "--remote=workers");
        println!(
            "{files} files: a checkpoint adds {:.1?} to a step of {here:.1?}, and {:.1?} to the lead's processor time",
            there.saturating_sub(here),
            lead_there.saturating_sub(lead_here)
        );
    }
}

/// The median time from one model call to the next, and the mean that the lead and its git use.
fn step(files: usize, remote: &str) -> (Duration, Duration) {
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
    let lead =
        project.start(&["run", plan, model, "--base-url", &server.url(), "--launcher=env", remote]);
    let sample = |at| (at, processor_time_with_children(lead.id()));
    // The last call is left out, since the worker may have ended by then.
    let calls: Vec<_> = calls.iter().take(STEPS).map(sample).collect();
    lead.finish().exits(0);
    let gaps = calls.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    (median(gaps), (calls[STEPS - 1].1 - calls[0].1) / (STEPS as u32 - 1))
}
