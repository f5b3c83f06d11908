//! `pleach doctor --live`.

use pleach_demo::{Reply, Request, Server};

use crate::model::{MODELS, serve};
use crate::support::{Ended, Project};

fn obliging(request: &Request) -> Reply {
    if request.step() == 0 { Reply::read("hello.txt").thinking() } else { Reply::text("ready") }
}

fn doctor(project: &Project, server: &Server, model: &str, flags: &[&str]) -> Ended {
    project.pleach(&[&["doctor", "--model", model, "--base-url", &server.url()], flags].concat())
}

#[test]
fn it_makes_two_calls_on_each_wire_and_only_when_asked() {
    for model in MODELS {
        let mut project = Project::simple();
        let server = serve(&mut project, obliging);
        doctor(&project, &server, model, &[]).exits(0);
        assert!(server.exchanges().is_empty());

        let cost = if model == MODELS[2] { "price is not known" } else { "cost $0.0" };
        doctor(&project, &server, model, &["--live"])
            .exits(0)
            .says(&["the key, tool use, caching and usage work", cost]);
        assert_eq!(server.exchanges().len(), 2);
        assert!(server.exchanges()[0].usage.prompt() > 4096, "some models cache nothing shorter");
    }
}

#[test]
fn it_tries_the_model_of_each_role_once() {
    let mut project = Project::simple();
    project.set_user_settings(
        "roles.reviewer.model = 'chat/strict'\nroles.docs.prompt = 'Write docs.'",
    );
    let server = serve(&mut project, obliging);
    doctor(&project, &server, MODELS[2], &["--live"])
        .says(&["worker, docs (chat/local)", "reviewer (chat/strict)"]);
    assert_eq!(server.exchanges().len(), 4);
}

#[test]
fn it_names_what_does_not_work() {
    let mut project = Project::simple();
    let silent = serve(&mut project, |request| obliging(request).without_usage());
    doctor(&project, &silent, MODELS[2], &["--live"]).exits(0).says(&["no usage is reported"]);
    let chatty = serve(&mut project, |_| Reply::text("Hello!"));
    doctor(&project, &chatty, MODELS[2], &["--live"]).exits(1).says(&["made no tool call"]);
    project.set_variable("PLEACH_API_KEY", "wrong");
    doctor(&project, &chatty, MODELS[2], &["--live"]).exits(1).says(&["set PLEACH_API_KEY"]);
}
