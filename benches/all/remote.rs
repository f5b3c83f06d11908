//! Measures the checkpoint that a remote slot adds to each step in which an agent changes a file.

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use pleach_demo::{Reply, Server};

use crate::measure::{median, plan_of, processor_time_with_children, project_of};
use crate::support::{KEY, PLEACH};

const STEPS: usize = 100;

pub fn run() {
    for files in [200, 20_000] {
        let local = measure_step(files, "--remote=none");
        let remote = measure_step(files, "--remote=workers");
        println!(
            "{files} files: a checkpoint adds {:.1?} to a step of {:.1?}, and {:.1?} to the lead's processor time",
            remote.wall_time.saturating_sub(local.wall_time),
            local.wall_time,
            remote.lead_time.saturating_sub(local.lead_time)
        );
    }
}

struct StepCost {
    /// The median time from one model call to the next.
    wall_time: Duration,
    /// The mean processor time of the lead and its git commands.
    lead_time: Duration,
}

fn measure_step(files: usize, remote: &str) -> StepCost {
    let mut project = project_of(files, "true");
    project.set_variable("ANTHROPIC_API_KEY", KEY);
    project.add_to_path(Path::new(PLEACH).parent().unwrap());
    let (call_sender, calls) = mpsc::channel();
    let server = Server::start(move |request| {
        call_sender.send(Instant::now()).unwrap();
        match request.step() {
            step @ ..STEPS => {
                Reply::write(format!("{step}.txt"), format!("{step:>49}\n").repeat(20))
            }
            _ => Reply::text("Done."),
        }
    });
    let server = server.unwrap();
    let plan = plan_of(&project, 1);
    let model = "--model=anthropic/claude-sonnet-5-5";
    let lead =
        project.start(&["run", plan, model, "--base-url", &server.url(), "--launcher=env", remote]);
    let mut call_times = Vec::new();
    let mut lead_times = Vec::new();
    // The last call is left out, since the worker may have ended by then.
    for called_at in calls.iter().take(STEPS) {
        call_times.push(called_at);
        lead_times.push(processor_time_with_children(lead.id()));
    }
    lead.finish().exits(0);
    let gaps = call_times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let lead_time = (lead_times[STEPS - 1] - lead_times[0]) / (STEPS as u32 - 1);
    StepCost { wall_time: median(gaps), lead_time }
}
