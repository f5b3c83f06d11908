//! What a remote slot adds to a step of an agent that changes a file: one checkpoint.

use std::path::Path;

use pleach_demo::{Reply, Server};

use crate::measure::{plan_of, side_by_side, timed};
use crate::support::{KEY, PLEACH, Project};

const STEPS: usize = 100;

pub fn run() {
    let time = |flag: &str| {
        let mut project = Project::simple();
        project.set_variable("ANTHROPIC_API_KEY", KEY);
        project.add_to_path(Path::new(PLEACH).parent().unwrap());
        let server = Server::start(|request| match request.step() {
            step @ ..STEPS => {
                Reply::write(format!("{step}.txt"), format!("{step:>49}\n").repeat(20))
            }
            _ => Reply::text("Done."),
        });
        let server = server.unwrap();
        let run = [
            "run",
            plan_of(&project, 1),
            "--model=anthropic/claude-sonnet-5-5",
            "--base-url",
            &server.url(),
            "--launcher=env",
            flag,
        ];
        timed(|| drop(project.pleach(&run).exits(0)))
    };
    let (here, there) = side_by_side(3, || time("--remote=none"), || time("--remote=workers"));
    let each = there.saturating_sub(here) / STEPS as u32;
    println!(
        "{STEPS} steps here: {here:.2?}; through a launcher: {there:.2?}; a checkpoint: {each:.1?} on both sides together"
    );
}
