//! A cap that can't pay for all tasks is spent on finishing some.

use pleach_demo::{Reply, Request};

use crate::model::{MODELS, run, serve};
use crate::support::Project;

fn eight_steps(request: &Request) -> Reply {
    let steps = request.turns.len() / 2;
    if steps >= 8 {
        return Reply::text("Done.").output_tokens(300);
    }
    let file = format!("{}_{steps}", request.task().unwrap());
    Reply::write(file, "x".repeat(800)).output_tokens(300)
}

fn assert_most_of_the_cap_lands(workers: usize) {
    let ids: Vec<String> = (10..20 + workers).map(|number| format!("t{number}")).collect();
    let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
    let mut project = Project::simple();
    let server = serve(&mut project, eight_steps);
    run(&project, &server, MODELS[0], &["t00"], &[]).exits(0);
    let cap = server.usage().total() * 10;

    let mut project = Project::simple();
    let server = serve(&mut project, eight_steps);
    let flags = ["--workers", &workers.to_string(), "--run-tokens", &cap.to_string()];
    run(&project, &server, MODELS[0], &ids, &flags).exits(3);

    let landed = project.landed();
    println!("{workers} workers: {} landed", landed.len());
    assert!(landed.len() >= 8, "{landed:?}");
    assert!(server.usage().total() <= cap);
    let status = project.status();
    for task in status["tasks"].as_array().unwrap() {
        let id = task["id"].as_str().unwrap();
        if task["state"] != "landed" && task["tokens"]["total"] != 0 {
            assert_eq!(task["reason_code"], "run_tokens");
            project.git(&format!("cat-file -e {}:{id}_0", task["branch"].as_str().unwrap()));
        }
    }
}

#[test]
fn with_4_workers() {
    assert_most_of_the_cap_lands(4);
}

#[test]
fn with_16_workers() {
    assert_most_of_the_cap_lands(16);
}

#[test]
fn with_64_workers() {
    assert_most_of_the_cap_lands(64);
}
